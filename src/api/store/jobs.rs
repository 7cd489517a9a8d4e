//! Listing a filter's jobs, and the two ways to run one in many batches.

use super::filter::hashed;
use super::{Filter, Rehearsal};
use crate::engine::report::JobInfo;
use crate::engine::{JobRun, Write};
use crate::error::Result;
use crate::storage::context::system_time;
use crate::storage::jobs::JobHead;

/// How many of the newest jobs an input is compared with.
const COMPARED_JOBS: usize = 1000;
/// A window's stream may never end, and a job can only be dropped whole.
const WINDOW_JOB_KEYS: u64 = 1 << 28;

impl Filter {
    /// The jobs that are kept, oldest first. See [`Batch::job`](crate::Batch::job).
    pub fn jobs(&self) -> Result<Vec<JobInfo>> {
        let heads = self.slot().view()?.head().jobs().newest(usize::MAX)?;
        Ok(heads.into_iter().rev().map(JobInfo::from).collect())
    }
}

/// A job of any length, for Python.
pub struct NamedJob {
    filter: Filter,
    run: JobRun,
}

impl NamedJob {
    /// Nothing is recorded before the first call.
    pub fn new(filter: &Filter, name: &str) -> Result<Self> {
        Ok(Self { filter: filter.clone(), run: JobRun::new(name)? })
    }

    /// Answers for the keys that come next. In a repeat, up to 1,023 answers wait for a later call.
    pub fn insert_many(&mut self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<bool>> {
        self.answer(hashed(self.filter.hasher(), keys), false)
    }

    /// Takes the last keys, and gives all the answers that are left.
    pub fn finish(mut self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<bool>> {
        self.answer(hashed(self.filter.hasher(), keys), true)
    }

    fn answer(&mut self, write: Write, is_last: bool) -> Result<Vec<bool>> {
        let (store, slot) = (self.filter.store(), self.filter.slot());
        let (answers, ticket) = self.run.answer(&*store.0.compactor, slot, write, is_last)?;
        store.wait(ticket).map(|()| answers)
    }
}

/// The job that `dedupe` records when it is given no name, with the answers that it has printed.
pub struct UnnamedJob {
    filter: Filter,
    run: JobRun,
    has_window: bool,
    /// Earlier jobs that found something new, and are longer than the input so far. Longest first.
    longer: Vec<JobHead>,
    /// Those whose keys the input began with.
    matched: Vec<JobHead>,
}

impl UnnamedJob {
    /// Nothing is recorded before the first key.
    pub fn new(filter: &Filter) -> Result<Self> {
        let view = filter.slot().view()?;
        let mut longer = view.head().jobs().newest(COMPARED_JOBS)?;
        longer.retain(|job| job.new > 0);
        longer.sort_by_cached_key(|job| u64::MAX - job.end.keys);
        let (run, has_window) = (Self::new_run(filter)?, view.head().settings().window.is_some());
        Ok(Self { filter: filter.clone(), run, has_window, longer, matched: Vec::new() })
    }

    fn new_run(filter: &Filter) -> Result<JobRun> {
        let context = filter.store().context();
        let time = humantime::format_rfc3339_seconds(system_time(context.now())).to_string();
        JobRun::new(&format!("{}-{:08x}", time.replace(['-', ':'], ""), context.new_id()? as u32))
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        self.run.name()
    }

    /// Inserts what was rehearsed as one batch, with the answers that it got.
    pub fn record(&mut self, Rehearsal { write, new, .. }: &Rehearsal) -> Result<()> {
        if self.has_window && self.run.progress().keys >= WINDOW_JOB_KEYS {
            self.run = Self::new_run(&self.filter)?;
            self.longer.clear();
        }
        let digests = write.one_digest_each();
        let (mut at, mut rest) = (self.run.progress(), &*digests);
        while let Some(job) = self.longer.pop_if(|it| it.end.keys - at.keys <= rest.len() as u64) {
            let (start, later) = rest.split_at((job.end.keys - at.keys) as usize);
            (at, rest) = (at.after(start), later);
            self.matched.extend((at == job.end).then_some(job));
        }
        self.submit(write, new, false)
    }

    /// Gives the earlier jobs that found something new in this same input, or were cut short in it.
    /// So may the longest have been that had only its start, if that came from a pipe.
    pub fn finish(mut self) -> Result<Vec<JobInfo>> {
        let keys = self.run.progress().keys;
        if keys > 0 {
            self.submit(&Write::default(), &[], true)?;
        }
        let ends = self.matched.iter().map(|job| job.end.keys);
        let longest_start = ends.filter(|&end| end < keys).max().unwrap_or(keys);
        self.matched.retain(|job| job.end.keys >= longest_start || !job.finished);
        Ok(self.matched.into_iter().map(JobInfo::from).collect())
    }

    fn submit(&mut self, write: &Write, answers: &[bool], is_last: bool) -> Result<()> {
        let (store, slot) = (self.filter.store(), self.filter.slot());
        store.wait(self.run.record(&*store.0.compactor, slot, write, answers, is_last)?)
    }
}
