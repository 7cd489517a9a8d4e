//! `dedupe` with no job's name, whose rerun prints only what is new.
//!
//! A key is printed, and synced if the output is a file, before it is recorded. So this cannot use
//! the answers of an insert, which come too late: it looks up, prints, and then inserts.

use everbloom::internal::{Numbers, Rehearsal, UnnamedJob};
use everbloom::{Batch, Filter, FilterStats};

use crate::console::failure::{Failure, Result};
use crate::console::{output, text};
use crate::input::{KeyBatch, Keys, Printer, Summary};
use crate::options::filter::{has_explicit_bits, unit};
use crate::verbs::common::tally::Tally;

pub struct UnnamedRun {
    /// Where keys are recorded.
    filter: Filter,
    /// In a dry run, the filter that is only read.
    real: Option<Filter>,
    limited: bool,
    printer: Printer,
    tally: Tally,
    /// The new keys so far, of which a document has several.
    keys_added: u64,
}

impl UnnamedRun {
    pub fn new(filter: &Filter, real: Option<&Filter>, printer: Printer) -> Self {
        let stats = real.unwrap_or(filter).stats();
        let limited = stats.fixed && !has_explicit_bits(&stats);
        let (filter, real) = (filter.verbatim(), real.map(Filter::verbatim));
        Self { filter, real, limited, printer, tally: Tally::default(), keys_added: 0 }
    }

    /// Gives the job that has recorded the answers, and is still to be finished.
    pub fn pass_all(mut self, keys: Keys) -> Result<(Tally, Summary, UnnamedJob)> {
        let mut job = UnnamedJob::new(&self.filter)?;
        match keys.each_batch(&mut |batch| self.pass(batch, &mut job)) {
            Ok(input) => Ok((self.tally, input, job)),
            Err(failure) => Err(self.tally.stopped(failure)),
        }
    }

    /// The filter that the user named.
    fn target(&self) -> &Filter {
        self.real.as_ref().unwrap_or(&self.filter)
    }

    fn pass(&mut self, mut batch: KeyBatch, job: &mut UnnamedJob) -> Result<()> {
        if let Some(value) = batch.numbers() {
            self.filter.commit(Batch::new().cursor(Numbers::CURSOR, value))?;
        }
        let filters: Vec<_> = self.real.iter().chain([&self.filter]).collect();
        while !batch.is_empty() {
            let rehearsal = Rehearsal::new(&filters, batch.keys(), self.room())?;
            let new = &rehearsal.new;
            if new.is_empty() && !batch.keys().is_empty() {
                return Err(self.full());
            }
            let now = batch.take_front(new.len());
            let records = now.records_where(new.iter().copied());
            self.printer.print(records).and_then(|()| self.printer.sync()).map_err(|error| {
                output::write_failed(error).and("the keys not written were not recorded")
            })?;
            // Repeats go in too: they renew a window, and a false positive's digest must be kept.
            job.record(&rehearsal)?;
            self.keys_added += rehearsal.new_keys;
            self.tally.add(new.len(), new.iter().filter(|&&new| new).count() as u64);
        }
        Ok(())
    }

    /// How many more keys a fixed filter takes, so that none is printed and then refused.
    fn room(&self) -> Option<u64> {
        self.limited.then(|| {
            let FilterStats { layers, tombstones, .. } = self.target().stats();
            let room: u64 = layers.iter().map(|it| it.capacity.saturating_sub(it.count)).sum();
            let rehearsed = if self.real.is_some() { self.keys_added } else { 0 };
            // An insert that needs the room of removed keys gets it, by a rebuild.
            (room + tombstones).saturating_sub(rehearsed)
        })
    }

    fn full(&self) -> Failure {
        let stats = self.target().stats();
        Failure::new(format_args!(
            "filter {:?} is fixed at {} and is full; use a larger or a growing filter",
            stats.name,
            text::counted(stats.capacity, unit(&stats))
        ))
    }
}
