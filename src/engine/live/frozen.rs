//! A filter at the moment a checkpoint began.

use std::sync::Arc;

use super::jobs::JobsNow;
use super::kept::KeptDigests;
use super::layer::FrozenLayer;
use super::tombstones::StoredTombstones;
use super::{FilterHead, Removed};
use crate::error::Result;
use crate::storage::jobs::StoredJobs;
use crate::storage::pages::{
    FileKind, Files, FilterEntry, LayerEntry, PageFile, PageMap, PageWriter, files_by_id,
};
use crate::storage::runs::DigestList;

/// The page files that one version adds.
pub(crate) struct Outputs {
    pub bits: PageWriter,
    pub digests: PageWriter,
}

impl Outputs {
    pub fn of(&mut self, kind: FileKind) -> &mut PageWriter {
        match kind {
            FileKind::Bits => &mut self.bits,
            FileKind::Digests => &mut self.digests,
        }
    }

    /// Makes the files' contents durable, and gives those that took any page.
    pub fn finish(self) -> Result<Files> {
        Ok(files_by_id(self.bits.finish()?.into_iter().chain(self.digests.finish()?)))
    }
}

pub(crate) struct FrozenFilter {
    head: Arc<FilterHead>,
    /// Its page maps are empty until it is saved.
    entry: FilterEntry,
    layers: Vec<FrozenLayer>,
    digests: (KeptDigests, Removed),
    jobs: Option<JobsNow>,
    /// Once saved, in the order of the entry's layers.
    page_maps: Vec<Arc<PageMap>>,
    saved_digests: Option<(DigestList, Arc<StoredTombstones>)>,
    saved_jobs: Option<Arc<StoredJobs>>,
}

impl FrozenFilter {
    pub(super) fn new(
        head: &Arc<FilterHead>,
        staged: bool,
        next_layer: u32,
        layers: Vec<(LayerEntry, FrozenLayer)>,
    ) -> Self {
        let (entries, layers) = layers.into_iter().unzip();
        let digests = (head.kept().now(), head.tombstones().now());
        let entry = FilterEntry {
            lossy: head.is_lossy(),
            digests_incomplete: head.has_lost_digests(),
            time_micros: head.logged_time(),
            next_layer,
            layers: entries,
            cursors: head.cursors(),
            expiry_micros: head.expiry_micros(),
            removals: head.removals().to_entry(),
            ..FilterEntry::new(head.definition(), staged)
        };
        Self {
            head: head.clone(),
            entry,
            layers,
            digests,
            page_maps: Vec::new(),
            saved_digests: None,
            jobs: head.jobs().now(),
            saved_jobs: None,
        }
    }

    pub fn id(&self) -> u64 {
        self.head.id()
    }

    pub(super) fn is_of(&self, head: &Arc<FilterHead>) -> bool {
        Arc::ptr_eq(&self.head, head)
    }

    pub fn entry(&self) -> &FilterEntry {
        &self.entry
    }

    pub fn mark_lossy(&mut self) {
        self.entry.lossy = true;
    }

    pub fn save(&mut self, out: &mut Outputs) -> Result<()> {
        for (layer, entry) in self.layers.iter().zip(&mut self.entry.layers) {
            self.page_maps.push(layer.save(entry, &mut out.bits)?);
        }
        let kept = self.digests.0.save(self.head.context(), &mut out.digests)?;
        let tombstones = self.digests.1.save(&mut out.digests)?;
        (self.entry.kept, self.entry.tombstones) = (kept.entry(), tombstones.list().entry());
        self.saved_digests = Some((kept, tombstones));
        if let Some(jobs) = &self.jobs {
            let saved = jobs.save(self.head.context(), &mut out.digests)?;
            self.entry.jobs = self.saved_jobs.insert(saved).entry();
        }
        Ok(())
    }

    /// Writes all but its jobs to one file, which is emptying every file that it uses. It is not
    /// thawed.
    pub fn save_whole(&mut self, out: &mut PageWriter, with_digests: bool) -> Result<()> {
        let (entry, (kept, tombstones)) = (&mut self.entry, &self.digests);
        for (layer, entry) in self.layers.iter().zip(&mut entry.layers) {
            layer.save(entry, out)?;
        }
        entry.tombstones = tombstones.save(out)?.list().entry();
        if with_digests {
            entry.kept = kept.save(self.head.context(), out)?.entry();
        } else {
            entry.forget_digests();
        }
        Ok(())
    }

    /// The files that its saved page maps use.
    pub fn files(&self) -> impl Iterator<Item = &Arc<PageFile>> {
        let lists = self.saved_digests.iter().flat_map(|(kept, removed)| [kept, removed.list()]);
        self.page_maps
            .iter()
            .chain(lists.map(DigestList::page_map))
            .chain(self.saved_jobs.iter().flat_map(|jobs| jobs.page_maps()))
            .flat_map(|page_map| page_map.files.values())
    }

    /// Each saved layer's entry and page map.
    pub(super) fn layer_page_maps(&self) -> impl Iterator<Item = (&LayerEntry, &Arc<PageMap>)> {
        self.entry.layers.iter().zip(&self.page_maps)
    }

    pub(super) fn thaw_digests(&self) {
        let (kept, tombstones) = self.saved_digests.as_ref().expect("a thaw follows a save");
        self.head.kept().thaw(&self.digests.0, kept);
        self.head.tombstones().thaw(&self.digests.1, tombstones);
        if let Some((jobs, saved)) = self.jobs.as_ref().zip(self.saved_jobs.as_ref()) {
            self.head.jobs().thaw(jobs, saved);
        }
    }
}
