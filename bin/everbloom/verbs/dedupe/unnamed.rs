//! `dedupe` with no job's name, whose rerun prints only what is new.
//!
//! A key is printed, and synced if the output is a file, before it is recorded. So this cannot use
//! the answers of an insert, which come too late: it looks up, prints, and then inserts.

use everbloom::internal::{Numbers, UnnamedJob};
use everbloom::{Batch, Filter, FilterStats};
use foldhash::{HashSet, HashSetExt};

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
        while !batch.is_empty() {
            let mut documents = self.target().hash_documents(batch.keys());
            let new = match &mut documents {
                Some(documents) => {
                    let filters: Vec<_> = self.real.iter().chain([&self.filter]).collect();
                    documents.rehearse(&filters, self.room().unwrap_or(u64::MAX))?
                }
                None => self.fitting(self.new_keys(batch.keys())?),
            };
            if new.is_empty() && !batch.keys().is_empty() {
                return Err(self.full());
            }
            let now = batch.take_front(new.len());
            let records = now.records_where(new.iter().copied());
            self.printer.print(records).and_then(|()| self.printer.sync()).map_err(|error| {
                output::write_failed(error).and("the keys not written were not recorded")
            })?;
            // Repeats go in too: they renew a window, and a false positive's digest must be kept.
            let changed = new.iter().filter(|&&new| new).count() as u64;
            self.keys_added += match documents {
                Some(documents) => documents.record_in(job, &new)?,
                None => job.record(now.keys(), &new).map(|()| changed)?,
            };
            self.tally.add(new.len(), changed);
        }
        Ok(())
    }

    /// For each key, whether neither the filter nor the keys before it have it.
    fn new_keys(&self, keys: &[&[u8]]) -> Result<Vec<bool>> {
        let mut present = self.filter.contains_many(keys)?;
        if let Some(real) = &self.real {
            for (present, held) in present.iter_mut().zip(real.contains_many(keys)?) {
                *present |= held;
            }
        }
        let mut earlier = HashSet::with_capacity(keys.len());
        Ok(keys.iter().zip(present).map(|(key, present)| !present && earlier.insert(key)).collect())
    }

    /// The answers for the keys that there is room for, so that none is printed and then refused.
    fn fitting(&self, mut new: Vec<bool>) -> Vec<bool> {
        let too_many = |room| (0..new.len()).filter(|&index| new[index]).nth(room as usize);
        new.truncate(self.room().and_then(too_many).unwrap_or(usize::MAX));
        new
    }

    /// How many more keys a fixed filter takes.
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
