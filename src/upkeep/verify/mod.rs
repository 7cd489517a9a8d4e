//! Reading a whole store, and working out what a recovery would make of it. Nothing here writes.

mod pages;
mod report;
mod salvage;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use pages::PageCheck;
pub use report::{AffectedFilter, VerifyReport};
pub(crate) use salvage::Salvage;

use crate::engine::live::{Filters, Writer};
use crate::engine::report::filter_stats;
use crate::engine::{Version, beside_writer, holder, require_store};
use crate::error::{Error, Result};
use crate::health::Health;
use crate::storage::context::Context;
use crate::storage::log::Record;
use crate::storage::pages::{Files, FilterEntry, FilterList, PackedFilter, PageMapSpec};

pub(crate) fn verify(context: &Arc<Context>) -> Result<VerifyReport> {
    require_store(&context.dir)?;
    let writer = holder(&context.dir);
    let (mut report, _) = survey(context)?;
    report.writer = writer.or_else(|| holder(&context.dir));
    // Beside a live writer, an unfinished write is only one that is under way.
    if report.writer.is_some() {
        report.torn_tail = None;
    }
    Ok(report)
}

/// Gives the report, and the version that it is about if there is a manifest to read.
pub(crate) fn survey(context: &Arc<Context>) -> Result<(VerifyReport, Option<Version>)> {
    // Only this first part can be upset by a live writer. After it, every file is open.
    let mut latest = None;
    let outcome = beside_writer(context, |version| {
        let outline = latest.insert(Outline::read(context, version)?);
        outline.version.files().values().try_for_each(|file| file.handle().map(drop))?;
        outline.log.gaps.first().cloned().map_or(Ok(()), |gap| Err(Error::Corrupt(gap)))
    });
    match (outcome, latest) {
        (Ok(()) | Err(Error::Corrupt(_)), Some(outline)) => outline.check(context),
        (Err(Error::Corrupt(damage)), None) => Ok((VerifyReport::beyond_recovery(damage), None)),
        (outcome, _) => Err(outcome.expect_err("a read that succeeds leaves an outline")),
    }
}

/// The filters as the log leaves them, but for their bits and digests.
struct Outline {
    version: Version,
    log: Salvage,
    /// By name.
    filters: Vec<PackedFilter>,
}

impl Outline {
    fn read(context: &Arc<Context>, version: Version) -> Result<Self> {
        let stored = &version.manifest().filters;
        // Only those that the log is about are opened, which takes many times the memory.
        let bare: FilterList = stored.iter().map(without_pages).collect();
        let mut filters = Filters::packed(context, &bare, &Files::new());
        let mut inserted = HashMap::<(u64, u32), u64>::new();
        let log = Salvage::replay(context, &version, &mut filters, &mut |filters, record| {
            match *record {
                Record::Insert { filter, layer, digests } => {
                    *inserted.entry((filter, layer)).or_default() += digests.len() as u64;
                }
                Record::Probes { filter, kind, probes } => {
                    let count = probes.len() / kind.bytes();
                    *inserted.entry((filter, kind.layer())).or_default() += count as u64;
                }
                Record::Enter { filter, kind, entries } => {
                    if let Some(writer) = filters.get_mut(filter) {
                        writer.count_entries(kind, entries);
                    }
                }
                Record::Keep { .. }
                | Record::Remove { .. }
                | Record::RemoveUntil { .. }
                | Record::Job { .. } => {}
                _ => filters.apply(record)?,
            }
            Ok(())
        })?;

        filters.drop_staged();
        let as_stored = |filter: PackedFilter| stored.get(filter.id()).cloned();
        let mut outlined: Vec<_> = filters.unopened().into_iter().filter_map(as_stored).collect();
        for frozen in filters.freeze() {
            let mut entry = frozen.entry().clone();
            let (id, was) =
                (entry.definition.id, stored.get(entry.definition.id).map(|it| it.unpack()));
            for layer in &mut entry.layers {
                let (number, mut old) =
                    (layer.definition.number, was.iter().flat_map(|f| &f.layers));
                let old = old.find(|old| old.definition.number == number);
                layer.page_map = old.map(|old| old.page_map.clone()).unwrap_or_default();
                if let Some(shape) = layer.definition.spec.shape.bloom() {
                    let count = layer.count + inserted.get(&(id, number)).unwrap_or(&0);
                    layer.count = count.min(shape.bits());
                }
            }
            if let Some(was) = was {
                (entry.kept, entry.tombstones, entry.jobs) = (was.kept, was.tombstones, was.jobs);
            }
            outlined.push(PackedFilter::of(&entry));
        }
        outlined.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        Ok(Self { version, log, filters: outlined })
    }

    fn check(self, context: &Arc<Context>) -> Result<(VerifyReport, Option<Version>)> {
        let Self { version, log, filters } = self;
        let (manifest, mut pages) = (version.manifest(), PageCheck::new(&version));
        // Opening reads those of the filters that the log goes on to drop, too.
        manifest.filters.iter().try_for_each(|entry| pages.losses(&entry).map(drop))?;
        let current = filters.iter().map(|filter| (filter.unpack(), None));
        let past = manifest.snapshots.iter().flat_map(|snapshot| {
            snapshot.filters.iter().map(|entry| (entry, Some(snapshot.name.clone())))
        });
        let (mut health, mut affected) = (Health::Ok, Vec::new());
        for (entry, snapshot) in current.chain(past) {
            let loses_keys = snapshot.is_none() && log.lossy.contains(&entry.definition.id);
            let filter = assess(context, &entry, &mut pages, snapshot, loses_keys)?;
            if filter.snapshot.is_none() {
                let until_rebuilt = if filter.rebuilt { Health::Degraded } else { Health::Ok };
                health = health.max(filter.health).max(until_rebuilt);
            }
            let lost = filter.lost_pages
                + filter.lost_digests
                + filter.lost_tombstones
                + filter.lost_job_pages;
            if lost > 0 || loses_keys || filter.rebuilt {
                affected.push(filter);
            }
        }

        let (mut damage, mut repairable) = pages.finish(context)?;
        damage.extend(log.gaps.iter().cloned());
        repairable.extend(version.bad_copy().cloned().into_iter().chain(log.replayed.harmless));
        let report = VerifyReport {
            health: if damage.is_empty() { health } else { Health::Damaged },
            version: manifest.version,
            checked_bytes: version.bytes() + log.replayed.bytes,
            writer: None,
            torn_tail: log.replayed.torn_tail,
            repairable,
            damage,
            recoverable: true,
            loses_keys: !log.gaps.is_empty(),
            lost_filters: log.lost_filters.len() as u64,
            filters: affected,
        };
        Ok((report, Some(version)))
    }
}

/// What can be opened without reading a page.
fn without_pages(entry: FilterEntry) -> FilterEntry {
    let mut bare = FilterEntry { tombstones: Default::default(), ..entry };
    for (_, page_map) in bare.page_maps_mut() {
        *page_map =
            PageMapSpec { saturated_pages: page_map.saturated_pages, ..PageMapSpec::default() };
    }
    bare
}

/// Reads a filter's pages, and tells how it would stand after a recovery.
fn assess(
    context: &Arc<Context>,
    entry: &FilterEntry,
    pages: &mut PageCheck,
    snapshot: Option<String>,
    loses_keys: bool,
) -> Result<AffectedFilter> {
    let (lost, mut after) = (pages.losses(entry)?, without_pages(entry.clone()));
    let was_lost = entry.layers.iter().any(|layer| layer.lost_share() > 0.0);
    let rebuilt = (was_lost || lost.saturated.iter().any(|&pages| pages > 0))
        && snapshot.is_none()
        && entry.definition.settings.keep_digests
        && !entry.digests_incomplete
        && lost.digests == 0;
    for (layer, &saturated) in after.layers.iter_mut().zip(&lost.saturated) {
        layer.page_map.saturated_pages = if rebuilt { 0 } else { saturated };
        if let Some(table) = layer.table.as_mut().filter(|_| rebuilt) {
            table.lost = 0.0;
        }
    }
    after.lossy |= loses_keys;
    let stats = filter_stats(&Writer::open(context, after, &Files::new()).view());
    Ok(AffectedFilter {
        name: stats.name,
        snapshot,
        lost_pages: lost.pages,
        lost_digests: lost.digests,
        lost_tombstones: lost.tombstones,
        lost_job_pages: lost.job_pages,
        loses_keys,
        rebuilt,
        health: stats.health,
        fp_rate: stats.fp_rate,
        estimated_fp_rate: stats.estimated_fp_rate,
        cursors: stats.cursors,
    })
}
