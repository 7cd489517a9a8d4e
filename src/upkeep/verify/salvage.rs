//! Replaying a log that may have gaps. Opening stops at the first; this keeps all that is intact.
//!
//! Nothing says whose frames a gap held, so every filter that existed then counts as lossy. Its
//! cursors and the store's stay where they were, since a later value would claim that nothing before
//! it is missing.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::engine::Version;
use crate::engine::live::{Filters, Writer};
use crate::error::{Damage, Result};
use crate::filter::Digest;
use crate::filter::table::Generation;
use crate::storage::context::Context;
use crate::storage::log::{Event, ProbeKind, Record, Replayed, Scanner};

/// The most gaps that are listed.
const PLACES_MAX: usize = 1000;

#[derive(Default)]
pub(crate) struct Salvage {
    pub gaps: Vec<Damage>,
    pub replayed: Replayed,
    pub lossy: BTreeSet<u64>,
    /// The filters, layers and generations that took inserts, but whose definitions are lost.
    pub lost_layers: HashSet<(u64, u32, Generation)>,
    /// The filters that take inserts after a gap, and that nothing defines.
    pub lost_filters: BTreeSet<u64>,
}

impl Salvage {
    /// Hands each record that still makes sense to `apply`.
    pub fn replay(
        context: &Arc<Context>,
        version: &Version,
        filters: &mut Filters,
        apply: &mut dyn FnMut(&mut Filters, &Record) -> Result<()>,
    ) -> Result<Self> {
        let mut salvage = Self::default();
        let mut scanner = Scanner::open(context, version.manifest().log)?;
        while let Some(event) = scanner.next()? {
            match event {
                Event::Frame { records, .. } => {
                    if !salvage.gaps.is_empty() {
                        salvage.note_lost_filters(&records, filters);
                    }
                    for record in records {
                        if let Some(id) = record.filter() {
                            filters.open_one(id);
                        }
                        for amended in salvage.amend(context, record, filters, &mut Vec::new()) {
                            apply(filters, &amended)?;
                        }
                    }
                }
                Event::Gap(damage) => {
                    salvage.gap(damage, filters);
                    // The gap may have put an expiry time off, which must not cost the whole filter.
                    for filter in filters.all().map(Writer::id).collect::<Vec<_>>() {
                        apply(filters, &Record::Expiry { filter, micros: None })?;
                    }
                }
            }
        }
        salvage.replayed = scanner.finish();
        Ok(salvage)
    }

    /// Opens every filter, since any may have lost something.
    fn gap(&mut self, damage: Damage, filters: &mut Filters) {
        for filter in filters.unopened() {
            filters.open_one(filter.id());
        }
        self.lossy.extend(filters.all().map(Writer::id));
        if self.gaps.len() < PLACES_MAX {
            self.gaps.push(damage);
        }
    }

    fn note_lost_filters(&mut self, frame: &[Record], filters: &Filters) {
        for record in frame {
            let Some(id) = record.filter() else { continue };
            match filters.get(id) {
                None if matches!(
                    record,
                    Record::Insert { .. } | Record::Probes { .. } | Record::Enter { .. }
                ) =>
                {
                    self.lost_filters.insert(id);
                }
                // Copies for its rebuild may follow, and that is unknown too until a manifest has it.
                Some(writer) if writer.head().settings().keep_digests => return,
                _ => {}
            }
        }
    }

    fn note_lost_layer(
        &mut self,
        context: &Context,
        lost: (u64, u32, Generation),
        filters: &mut Filters,
    ) {
        if !self.lossy.contains(&lost.0) {
            let problem = "the log fills a layer that was never added";
            self.gap(Damage::new(context.dir.path(), 0, problem), filters);
        }
        self.lost_layers.insert(lost);
    }

    /// What to apply in place of a record. It may borrow digests that this puts in `whole`.
    fn amend<'a>(
        &mut self,
        context: &Context,
        record: Record<'a>,
        filters: &mut Filters,
        whole: &'a mut Vec<Digest>,
    ) -> Vec<Record<'a>> {
        let writer = record.filter().and_then(|id| filters.get(id));
        let lacks_place = writer.is_some_and(|writer| !writer.has_place_for(&record));
        match record {
            Record::Cursor { filter, .. } if self.lossy.contains(&filter) => Vec::new(),
            Record::StoreCursor { .. } if !self.gaps.is_empty() => Vec::new(),
            Record::Insert { filter, layer, digests } if lacks_place => {
                self.note_lost_layer(context, (filter, layer, 0), filters);
                vec![Record::Keep { filter, digests }]
            }
            Record::Probes { filter, kind, .. } if lacks_place => {
                self.note_lost_layer(context, (filter, kind.layer(), 0), filters);
                let first = probed_layer(filters, filter).filter(|&(_, its_kind)| its_kind == kind);
                first.map_or_else(Vec::new, |(first, _)| vec![first, record])
            }
            // A batch adds its layers before it logs its keys, and no layer can be put before another.
            Record::AddLayer { filter, layer }
                if layer.number > 0 && self.lossy.contains(&filter) =>
            {
                probed_layer(filters, filter)
                    .map(|(first, _)| first)
                    .into_iter()
                    .chain([record])
                    .collect()
            }
            Record::Enter { filter, kind, entries } if lacks_place => {
                self.note_lost_layer(context, (filter, kind.layer, kind.generation), filters);
                *whole = if kind.whole { kind.digests(entries) } else { Vec::new() };
                vec![Record::Keep { filter, digests: whole }]
            }
            _ if self.gaps.is_empty() => vec![record],
            _ => {
                let taker = name_taken(&record, filters);
                let aside =
                    taker.into_iter().flat_map(|(id, name)| self.set_aside(filters, id, &name));
                aside.chain([record]).collect()
            }
        }
    }

    /// Renames the filter whose name `taker` takes, if a gap may have held its own rename. So too
    /// if the taker is unknown: it may be lost, and then no other may answer for the name.
    fn set_aside(&mut self, filters: &Filters, taker: u64, name: &str) -> Vec<Record<'static>> {
        let mut renames = Vec::new();
        for other in filters.all().filter(|other| !other.is_staged() && other.head().is_named(name))
        {
            let filter = other.id();
            if filter != taker && (self.lossy.contains(&filter) || filters.get(taker).is_none()) {
                self.lossy.insert(filter);
                renames.push(Record::Rename { filter, name: format!("recovered-{filter:016x}") });
            }
        }
        renames
    }
}

/// Defines the first layer again, for a filter that has none, if its inserts may be logged as probes.
/// Those fit no other layer.
fn probed_layer(filters: &Filters, filter: u64) -> Option<(Record<'static>, ProbeKind)> {
    match filters.get(filter)?.opening_records().ok()?.as_slice() {
        [record @ Record::AddLayer { layer, .. }] if layer.number == 0 => {
            Some((record.clone(), ProbeKind::of(layer)?))
        }
        _ => None,
    }
}

/// The filter to which the record gives a name, and that name.
fn name_taken(record: &Record, filters: &Filters) -> Option<(u64, String)> {
    match *record {
        Record::Create { ref definition, staged: false } => {
            Some((definition.id, definition.name.clone()))
        }
        Record::Rename { filter, ref name } => Some((filter, name.clone())),
        Record::TakeOver { filter } => Some((filter, filters.get(filter)?.head().name())),
        _ => None,
    }
}
