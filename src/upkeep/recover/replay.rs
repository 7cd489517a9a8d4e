//! Storing what is intact in the log as one version, within the memory limit.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::live::{Filters, FrozenFilter, Insertion, Writer};
use crate::engine::{Fit, Version};
use crate::error::Result;
use crate::filter::Digest;
use crate::storage::context::Context;
use crate::storage::log::Record;
use crate::storage::pages::{Files, files_by_id};
use crate::upkeep::verify::Salvage;

/// Also moves all pages out of the `emptying` files.
pub(super) fn store_intact_log(
    context: &Arc<Context>,
    version: &mut Version,
    emptying: &BTreeSet<u64>,
) -> Result<()> {
    let manifest = version.manifest();
    let mut filters = Filters::open(context, manifest.filters.iter(), version.files())
        .with_cursors(&manifest.cursors);
    let mut spill = Spill { context, version, files: Files::new() };
    let salvage = Salvage::replay(context, version, &mut filters, &mut |filters, record| {
        filters.apply(record)?;
        spill.if_needed(filters)
    })?;
    filters.drop_staged();
    if !salvage.lost_layers.is_empty() {
        // Last, since a layer that this adds would take a number that the log uses.
        let mut unused = Filters::empty(context);
        Salvage::replay(context, version, &mut unused, &mut |_, record| match *record {
            Record::Insert { filter, layer, digests }
                if salvage.lost_layers.contains(&(filter, layer, 0)) =>
            {
                insert_anew(&mut filters, filter, digests)?;
                spill.if_needed(&mut filters)
            }
            Record::Enter { filter, kind, entries }
                if salvage.lost_layers.contains(&(filter, kind.layer, kind.generation)) =>
            {
                if let Some(writer) = reopened(&mut filters, filter)? {
                    writer.enter_anew(kind, entries)?;
                }
                spill.if_needed(&mut filters)
            }
            _ => Ok(()),
        })?;
    }
    drop(spill);

    let mut frozen = filters.freeze();
    for filter in frozen.iter_mut().filter(|filter| salvage.lossy.contains(&filter.id())) {
        filter.mark_lossy();
    }
    if !salvage.gaps.is_empty() {
        // Whoever relies on keys staying present within an epoch must start again.
        version.start_epoch()?;
    }
    version.save(
        &mut frozen,
        filters.unopened(),
        filters.cursors().clone(),
        None,
        emptying,
        Fit::Beside,
    )
}

/// The filter, ready for an insert.
fn reopened(filters: &mut Filters, filter: u64) -> Result<Option<&mut Writer>> {
    let Some(writer) = filters.get_mut(filter) else { return Ok(None) };
    if writer.head().settings().window.is_some() && writer.head().now().is_none() {
        // The gap held all that was known of its event time.
        return Ok(None);
    }
    writer.apply_own(&writer.opening_records()?);
    Ok(Some(writer))
}

/// Finds a place for digests whose layer is lost, as if they came now.
fn insert_anew(filters: &mut Filters, filter: u64, digests: &[Digest]) -> Result<()> {
    let Some(writer) = reopened(filters, filter)? else { return Ok(()) };
    let head = writer.head().clone();
    let mut digests = head.tombstones().select(digests, false)?;
    digests.retain(|digest| !head.removals().contains(digest));
    Insertion::prepare(writer, &digests, true)?.apply();
    Ok(())
}

/// Moves replayed changes from memory to page files, but commits no manifest. One that was past a
/// gap would hide the gap from a second attempt.
struct Spill<'a> {
    context: &'a Context,
    version: &'a Version,
    /// The files that the last spill left in use.
    files: Files,
}

impl Spill<'_> {
    fn if_needed(&mut self, filters: &mut Filters) -> Result<()> {
        let (budget, files_max) = (&self.context.budget, self.context.env.tuning.page_files_max);
        if budget.buffered() <= budget.buffered_max() {
            return Ok(());
        }
        let mut by_size: Vec<_> = self.files.values().map(|file| file.entry()).collect();
        by_size.sort_by_cached_key(|file| u64::from(file.blocks));
        let merged = if by_size.len() > files_max { by_size.len() / 2 + 1 } else { 0 };
        let mut out = self.version.outputs(&by_size[..merged].iter().map(|file| file.id).collect());
        let mut frozen = filters.freeze();
        for filter in &mut frozen {
            filter.save(&mut out)?;
        }
        out.finish()?;
        self.files = files_by_id(frozen.iter().flat_map(FrozenFilter::files).cloned());
        self.files.retain(|id, _| !self.version.files().contains_key(id));
        filters.thaw(&frozen);
        Ok(())
    }
}
