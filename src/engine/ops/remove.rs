//! Removing keys, from a filter that keeps digests or from a window.

use crate::engine::Engine;
use crate::engine::door::Change;
use crate::engine::limits::check_batch;
use crate::engine::live::Writer;
use crate::engine::live::flags::chosen;
use crate::engine::state::journal::{Pass, Ticket};
use crate::engine::state::slot::Slot;
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::log::Record;

/// A remover makes a checkpoint once its tombstones take more memory than this, and more than that
/// checkpoint has pages to write.
const UNSAVED_TOMBSTONE_BYTES: u64 = 8 << 20;
/// Up to this rate, the filter's word for a key saves a search of its kept digests.
const TRUSTED_RATE_MAX: f64 = 1e-9;

impl Engine {
    /// Tells for each digest whether the filter held it until now.
    pub fn remove(&self, slot: &Slot, digests: &[Digest]) -> Result<(Vec<bool>, Ticket)> {
        check_batch(digests.len())?;
        let unsaved = slot.view()?.head().tombstones().unsaved_bytes();
        if unsaved > UNSAVED_TOMBSTONE_BYTES.max(self.context().budget.dirty()) {
            self.checkpoint()?;
        }
        self.change_one(slot, &Removal(digests)).map(|(done, ticket)| (done.found, ticket))
    }
}

struct Removal<'d>(&'d [Digest]);

#[derive(Default)]
struct TakenOut {
    filter: u64,
    /// For each digest that was given, whether this took it out.
    found: Vec<bool>,
    digests: Vec<Digest>,
    /// In a window, the time by which their bits are gone.
    until_micros: Option<u64>,
}

impl Change for Removal<'_> {
    /// With the digests that the filter reports.
    type Plan<'a>
        = (&'a mut Writer, Vec<bool>)
    where
        Self: 'a;
    type Done = TakenOut;

    fn prepare<'a>(&'a self, _pass: &Pass, writer: &'a mut Writer) -> Result<Self::Plan<'a>> {
        let head = writer.head().clone();
        let (settings, name) = (head.settings(), head.name());
        if settings.documents.is_some() {
            return Err(Error::Unsupported(format!(
                "filter {name:?} holds documents, which share their keys, so removing one would \
                 lose others; replace it with one built from the documents that should stay"
            )));
        }
        if let Some(source) = settings.imported_from() {
            return Err(Error::Unsupported(format!(
                "filter {name:?} was imported from {source} and has no digests, so keys cannot be \
                 removed from it; replace it with one built from the keys that should stay"
            )));
        }
        if !settings.keep_digests && settings.window.is_none() {
            return Err(Error::Unsupported(format!(
                "filter {name:?} keeps no digests, so keys cannot be removed from it; create it with \
                 kept digests or a window, or replace it with one built from the keys that should stay"
            )));
        }
        let mut found = writer.contains_many(self.0)?;
        // A tombstone for a false positive would take a key off the count that was never on it.
        if head.can_rebuild() && has_false_positives(writer) {
            head.kept().confirm(self.0, &mut found)?;
        }
        if settings.window.is_some() && found.contains(&true) {
            let count = found.iter().filter(|&&found| found).count();
            head.removals().check_room(head.context(), &name, count as u64)?;
        }
        Ok((writer, found))
    }

    fn apply<'a>(&'a self, _pass: &Pass, (writer, found): Self::Plan<'a>) -> TakenOut {
        take_out(writer, self.0, found)
    }

    /// A successor that cannot remove keys keeps them.
    fn copy(&self, _pass: &Pass, done: &TakenOut, next: &mut Writer) -> Result<TakenOut> {
        let found = match next.head().settings().keep_digests {
            true => next.contains_many(&done.digests)?,
            false => vec![true; done.digests.len()],
        };
        Ok(take_out(next, &done.digests, found))
    }

    fn records(done: &TakenOut) -> impl Iterator<Item = Record<'_>> {
        let (filter, digests) = (done.filter, done.digests.as_slice());
        let record = match done.until_micros {
            Some(micros) => Record::RemoveUntil { filter, micros, digests },
            None => Record::Remove { filter, digests },
        };
        (!digests.is_empty()).then_some(record).into_iter()
    }
}

fn has_false_positives(writer: &Writer) -> bool {
    let (settings, view) = (writer.head().settings(), writer.view());
    settings.fp_rate > TRUSTED_RATE_MAX
        || settings.explicit.is_some()
        || view.layers().iter().any(|layer| layer.saturated_pages() > 0)
}

/// Takes out the digests that `found` flags.
fn take_out(writer: &mut Writer, digests: &[Digest], mut found: Vec<bool>) -> TakenOut {
    let filter = writer.id();
    if writer.head().settings().keep_digests {
        writer.remove_found(digests, &mut found);
        let digests = chosen(digests, &found, true);
        return TakenOut { filter, found, digests, until_micros: None };
    }
    let digests = chosen(digests, &found, true);
    let Some((first, micros)) = writer.remove_from_window(&digests) else {
        return TakenOut { found, ..TakenOut::default() };
    };
    for (found, first) in found.iter_mut().filter(|found| **found).zip(first) {
        *found = first;
    }
    TakenOut { filter, found, digests, until_micros: Some(micros) }
}
