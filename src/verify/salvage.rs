//! Replaying a log that may have gaps. Opening stops at the first; this keeps all that is intact.
//!
//! Nothing says whose frames a gap held, so every filter that existed then counts as lossy. Its
//! cursors and the store's stay where they were, since a later value would claim that nothing before
//! it is missing.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::context::Context;
use crate::engine::Version;
use crate::error::{Damage, Result};
use crate::live::{Filters, Writer};
use crate::log::{Record, Replayed, Step, replay};

/// The most gaps that are listed.
const PLACES_MAX: usize = 1000;

#[derive(Default)]
pub(crate) struct Salvage {
    pub gaps: Vec<Damage>,
    pub replayed: Replayed,
    pub lossy: BTreeSet<u64>,
    /// The filters and numbers of layers that took inserts, but whose definitions are lost.
    pub lost_layers: BTreeSet<(u64, u32)>,
    /// The filters that take inserts after a gap, and that nothing defines.
    pub lost_filters: BTreeSet<u64>,
}

impl Salvage {
    /// Hands each record that still makes sense to `apply`.
    pub fn replay(
        context: &Arc<Context>,
        version: &Version,
        filters: &mut Filters,
        mut apply: impl FnMut(&mut Filters, &Record) -> Result<()>,
    ) -> Result<Self> {
        let mut salvage = Self::default();
        let replayed = replay(context, version.manifest().log, |step| {
            match step {
                Step::Frame(records, _) => {
                    // A rebuild that no manifest came to know is unknown too. But its records are
                    // copies, which never lead a frame.
                    if let Some(&Record::Insert { filter, .. }) = records.first()
                        && filters.get(filter).is_none()
                        && !salvage.gaps.is_empty()
                    {
                        salvage.lost_filters.insert(filter);
                    }
                    for record in records {
                        for amended in salvage.amend(context, record.clone(), filters) {
                            apply(filters, &amended)?;
                        }
                    }
                }
                Step::Gap(damage) => {
                    salvage.gap(damage, filters);
                    // The gap may have put an expiry time off, which must not cost the whole filter.
                    for filter in filters.all().map(Writer::id).collect::<Vec<_>>() {
                        apply(filters, &Record::Expiry { filter, micros: None })?;
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        salvage.replayed = replayed;
        Ok(salvage)
    }

    fn gap(&mut self, damage: Damage, filters: &Filters) {
        self.lossy.extend(filters.all().map(Writer::id));
        if self.gaps.len() < PLACES_MAX {
            self.gaps.push(damage);
        }
    }

    /// What to apply in place of a record.
    fn amend<'a>(
        &mut self,
        context: &Context,
        record: Record<'a>,
        filters: &Filters,
    ) -> Vec<Record<'a>> {
        match record {
            Record::Cursor { filter, .. } if self.lossy.contains(&filter) => Vec::new(),
            Record::StoreCursor { .. } if !self.gaps.is_empty() => Vec::new(),
            Record::Insert { filter, layer, digests } => {
                let Some(writer) = filters.get(filter) else { return vec![record] };
                if writer.has_layer(layer) {
                    return vec![record];
                }
                if !self.lossy.contains(&filter) {
                    let problem = "the log fills a layer that was never added";
                    self.gap(Damage::new(context.dir.path(), 0, problem), filters);
                }
                self.lost_layers.insert((filter, layer));
                vec![Record::Keep { filter, digests }]
            }
            // If the name is taken, the gap held a drop or a rename. Nothing says which.
            Record::Create { ref definition, staged: false } if !self.gaps.is_empty() => {
                let mut records = self.set_aside(filters, &definition.name, definition.id);
                records.push(record);
                records
            }
            // The name went to a filter that is lost, so no other may go on answering for it.
            Record::Rename { filter, ref name }
                if !self.gaps.is_empty() && filters.get(filter).is_none() =>
            {
                self.set_aside(filters, name, filter)
            }
            _ => vec![record],
        }
    }

    /// Renames any filter but `id` that has this name.
    fn set_aside(&mut self, filters: &Filters, name: &str, id: u64) -> Vec<Record<'static>> {
        let others = filters.all().filter(|other| other.id() != id && !other.is_staged());
        let namesakes = others.filter(|other| other.head().is_named(name)).map(Writer::id);
        let rename = |filter| {
            self.lossy.insert(filter);
            Record::Rename { filter, name: format!("recovered-{filter:016x}") }
        };
        namesakes.map(rename).collect()
    }
}
