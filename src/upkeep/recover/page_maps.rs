//! Making a version whose page maps point to no page that is past repair.

use crate::engine::live::Outputs;
use crate::engine::{Fit, Version};
use crate::error::Result;
use crate::storage::jobs::StoredJobs;
use crate::storage::pages::{
    BlockRef, DigestsEntry, FilterEntry, JobsEntry, LayerEntry, PageMapEditor,
};
use crate::upkeep::verify::PageCheck;

/// Writes new leaves only. Pages that can be read stay where they are, and stay shared.
pub(super) fn mend(version: &mut Version) -> Result<()> {
    let (mut next, out) = (version.manifest().clone(), version.outputs(&Default::default()));
    let mut mender = Mender { version, pages: PageCheck::new(version), out };
    let past = next.snapshots.iter_mut().map(|snapshot| &mut snapshot.filters);
    for list in [&mut next.filters].into_iter().chain(past) {
        let mended = list.iter().map(|mut filter| mender.filter(&mut filter).map(|()| filter));
        *list = mended.collect::<Result<_>>()?;
    }
    let files = mender.out.finish()?;
    version.commit(next, files, Fit::Beside)
}

struct Mender<'a> {
    version: &'a Version,
    pages: PageCheck<'a>,
    out: Outputs,
}

impl Mender<'_> {
    fn filter(&mut self, filter: &mut FilterEntry) -> Result<()> {
        let lost = self.pages.losses(filter)?;
        if lost.pages > 0 {
            filter.layers.iter_mut().try_for_each(|layer| self.saturate(layer))?;
        }
        if lost.digests > 0 {
            filter.digests_incomplete = true;
            self.close_up(&mut filter.kept)?;
        }
        if lost.tombstones > 0 {
            self.close_up(&mut filter.tombstones)?;
        }
        if lost.job_pages > 0 {
            self.mend_jobs(&mut filter.jobs)?;
        }
        Ok(())
    }

    /// A volume that has lost a page goes whole, and its jobs stay in the indexes as ones that cannot
    /// be repeated. What an index has lost is found again in the volumes.
    fn mend_jobs(&mut self, jobs: &mut JobsEntry) -> Result<()> {
        let (volumes, mut lacks_names) = (std::mem::take(&mut jobs.volumes), false);
        for volume in &volumes {
            if self.pages.lost_pages(&volume.cells)? == 0 {
                jobs.volumes.push(volume.clone());
            }
        }
        for index in &mut jobs.indexes {
            if self.pages.lost_pages(index)? > 0 {
                lacks_names = true;
                self.close_up(index)?;
            }
        }
        if lacks_names {
            // Nothing may be left to say that a job had a later piece, and it would pass for shorter.
            if jobs.volumes.len() < volumes.len() {
                jobs.volumes.clear();
            }
            jobs.indexes.retain(|index| index.count > 0);
            let out = &mut self.out.digests;
            let stored = StoredJobs::open(out.context(), jobs.clone(), self.version.files());
            jobs.indexes.push(stored.index_anew(out)?.entry());
        }
        Ok(())
    }

    fn saturate(&mut self, layer: &mut LayerEntry) -> Result<()> {
        let (old, out) = (self.version.page_map(&layer.page_map), &mut self.out.bits);
        let mut editor = PageMapEditor::empty(out);
        self.pages.walk(&old.spec, layer.page_numbers(), &mut |number, at| {
            editor.point(number, at.unwrap_or(BlockRef::SATURATED), &old, out)
        })?;
        layer.page_map = editor.finish(out)?.spec.clone();
        Ok(())
    }

    /// Leaves the lost pages out of a list. Only its last page can be short, and stays last.
    fn close_up(&mut self, list: &mut DigestsEntry) -> Result<()> {
        let (old, out) = (self.version.page_map(&list.page_map), &mut self.out.digests);
        let (mut editor, mut pages, mut count) = (PageMapEditor::empty(out), 0, 0);
        self.pages.walk(&old.spec, list.pages() as u32, &mut |number, at| {
            let Some(at) = at else { return Ok(()) };
            (pages, count) = (pages + 1, count + list.count_in_page(number));
            editor.point(pages - 1, at, &old, out)
        })?;
        *list = DigestsEntry { count, page_map: editor.finish(out)?.spec.clone() };
        Ok(())
    }
}
