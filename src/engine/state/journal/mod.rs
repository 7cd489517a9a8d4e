//! The log, whether writes have stopped, and the barrier between writes and a checkpoint's cut.

mod barrier;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread;

pub(crate) use barrier::{Alone, PanicWatch, Pass};

use super::durability::Durability;
use super::wakers::Wakers;
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::log::{Log, Turn};
use crate::storage::pages::MANIFESTS;
use crate::sync::{Mutex, RwLock};

/// With an interval, a queue this long is synced early.
const QUEUE_BYTES: u64 = 2 << 20;
/// A queue that is so many times longer holds up writers.
const QUEUE_OVERRUN: u64 = 4;
/// The log may grow to this many times the dirty pages, so that writing those out adds at most
/// half to the bytes written.
const LOG_PER_DIRTY_BYTE: u64 = 2;

pub(crate) struct Journal {
    context: Arc<Context>,
    durability: Durability,
    queue_bytes: u64,
    /// Writers share it. It holds the log, so that they need no other lock to reach that.
    barrier: RwLock<Option<Arc<Log>>>,
    status: Mutex<Status>,
    /// What `status` says, for the path of a write.
    writable: AtomicBool,
    /// Something has changed since the last cut.
    changed: AtomicBool,
    wakers: Wakers,
}

/// What can be asked at any time, without waiting.
#[derive(Default)]
struct Status {
    /// `None` unless the store is open for writing.
    log: Option<Arc<Log>>,
    closed: bool,
    /// Why writes have stopped.
    failure: Option<Error>,
    /// Memory may hold half a write, whatever `failure` says.
    panicked: bool,
    /// The background jobs whose last run failed without stopping writes.
    failing_jobs: BTreeMap<&'static str, Error>,
}

/// A write that is in memory and queued for the log. It stands for every earlier one too, unless
/// the store was reopened between them.
#[must_use]
#[derive(Clone)]
pub(crate) struct Ticket(Option<(Arc<Log>, Turn)>);

impl Ticket {
    /// For a write that a version has stored, without the log.
    pub(in crate::engine) const STORED: Self = Self(None);

    fn latest(log: &Arc<Log>) -> Self {
        Self(Some((log.clone(), log.latest())))
    }
}

impl Journal {
    /// It takes no writes until it is given a log.
    pub fn new(context: &Arc<Context>, durability: Durability) -> Arc<Self> {
        let share = context.budget.parts(1).map_or(QUEUE_BYTES, |bytes| bytes / 8);
        Arc::new(Self {
            context: context.clone(),
            durability,
            queue_bytes: share.clamp(1, QUEUE_BYTES),
            barrier: RwLock::new(None),
            status: Mutex::default(),
            writable: false.into(),
            changed: false.into(),
            wakers: Wakers::default(),
        })
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn durability(&self) -> Durability {
        self.durability
    }

    pub fn wakers(&self) -> &Wakers {
        &self.wakers
    }

    #[inline]
    pub fn watch(&self) -> PanicWatch<'_> {
        PanicWatch { journal: self, was_panicking: thread::panicking() }
    }

    /// A thread must not hold two at once, since a cut that waits between them blocks the second.
    #[inline]
    pub fn enter(&self) -> Result<Pass<'_>> {
        let pass = Pass { journal: self, log: self.barrier.read() };
        self.check_writable()?;
        Ok(pass)
    }

    /// `None` if it would have to wait. The caller checks that the store takes writes.
    #[inline]
    pub fn try_enter(&self) -> Option<Pass<'_>> {
        Some(Pass { journal: self, log: self.barrier.try_read()? })
    }

    /// Waits for the writes that are under way, and holds back the rest.
    pub fn alone(&self) -> Alone<'_> {
        Alone { log: self.barrier.write(), _watch: self.watch(), journal: self }
    }

    #[cfg(any(test, fuzzing))]
    pub fn is_entered(&self) -> bool {
        self.barrier.is_locked()
    }

    /// The log, if the store takes writes.
    pub fn log(&self) -> Result<Arc<Log>> {
        let status = self.status.lock();
        match (&status.failure, &status.log) {
            _ if status.closed => Err(Error::Closed),
            (Some(failure), _) => Err(Error::Stopped(Box::new(failure.clone()))),
            (None, log) => log.clone().ok_or(Error::ReadOnly),
        }
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        if self.writable.load(Acquire) { Ok(()) } else { self.log().map(drop) }
    }

    pub fn check_open(&self) -> Result<()> {
        if self.status.lock().closed { Err(Error::Closed) } else { Ok(()) }
    }

    fn change_status<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        let mut status = self.status.lock();
        let outcome = change(&mut status);
        let writable = status.log.is_some() && status.failure.is_none() && !status.closed;
        self.writable.store(writable, Release);
        outcome
    }

    /// Stops all writes until the store is reopened, and gives the error back.
    #[cold]
    pub fn stop(&self, error: Error) -> Error {
        let is_first = self.change_status(|status| {
            status.panicked |= matches!(error, Error::Panicked);
            let is_first = status.failure.is_none();
            status.failure.get_or_insert_with(|| error.clone());
            is_first
        });
        if is_first {
            tracing::error!(%error, "writes have stopped");
            self.wakers.checkpointer.wake();
        }
        error
    }

    /// Like [`Journal::stop`], unless the store has been reopened since `log` was its log.
    fn stop_for(&self, log: &Arc<Log>, error: Error) -> Error {
        let is_current = self.status.lock().log.as_ref().is_some_and(|now| Arc::ptr_eq(now, log));
        if is_current { self.stop(error) } else { error }
    }

    /// Turns away every later write. `false` if that was done before.
    pub fn close(&self) -> bool {
        self.change_status(|status| !std::mem::replace(&mut status.closed, true))
    }

    /// Why writes have stopped.
    pub fn failure(&self) -> Option<Error> {
        self.status.lock().failure.clone()
    }

    /// The same, if it is a full disk and the store is open.
    pub fn lack_of_room(&self) -> Option<Error> {
        let status = self.status.lock();
        status
            .failure
            .clone()
            .filter(|why| why.is_full_disk() && !status.closed && !status.panicked)
    }

    pub fn has_panicked(&self) -> bool {
        self.status.lock().panicked
    }

    /// Keeps a failure for `health` until the job next goes well, unless that already shows it.
    pub fn note_background(&self, job: &'static str, outcome: Result<()>) {
        match outcome {
            Ok(()) => drop(self.status.lock().failing_jobs.remove(job)),
            Err(Error::Closed | Error::Stopped(_) | Error::ReadOnly) => {}
            Err(_) if self.failure().is_some() => {}
            Err(error) => {
                tracing::error!(job, %error, "background work failed");
                self.status.lock().failing_jobs.insert(job, error);
            }
        }
    }

    pub fn background_failure(&self) -> Option<Error> {
        self.status.lock().failing_jobs.values().next().cloned()
    }

    /// The size of the log since the last cut. `None` unless the store was opened for writing.
    pub fn log_bytes(&self) -> Option<u64> {
        self.status.lock().log.as_ref().map(|log| log.bytes_since_cut())
    }

    /// Whether the queue is long enough to sync early.
    pub fn is_crowded(&self, log: &Log) -> bool {
        log.queued_bytes() >= self.queue_bytes
    }

    #[inline]
    fn is_overrun(&self, log: &Log) -> bool {
        log.queued_bytes() >= self.queue_bytes * QUEUE_OVERRUN
    }

    pub fn checkpoint_is_due(&self, log: &Log) -> bool {
        let (budget, tuning) = (&self.context.budget, self.context.env.tuning);
        let enough = ((budget.dirty() + MANIFESTS.len() as u64 * budget.catalog())
            * LOG_PER_DIRTY_BYTE)
            .clamp(tuning.checkpoint_log_bytes_min, tuning.checkpoint_log_bytes_max);
        log.bytes_since_cut() >= enough || budget.buffered() > budget.buffered_max() / 2
    }

    /// Whether checkpoints are so far behind that writers must wait for one.
    #[inline]
    pub fn is_behind(&self, log: &Log) -> bool {
        let (budget, tuning) = (&self.context.budget, &self.context.env.tuning);
        budget.buffered() > budget.buffered_max()
            || log.bytes_since_cut() > 2 * tuning.checkpoint_log_bytes_max
    }

    pub fn waits_for_syncs(&self) -> bool {
        self.durability == Durability::Sync
    }

    /// Returns when the store's durability mode lets the write be acknowledged.
    pub fn acknowledge(&self, ticket: Ticket) -> Result<()> {
        if self.waits_for_syncs() { self.sync(ticket) } else { self.bound_queue(ticket) }
    }

    /// For a writer that does not wait for its sync: waits only if the queue is too long.
    pub fn bound_queue(&self, ticket: Ticket) -> Result<()> {
        let waits = ticket.0.as_ref().is_some_and(|(log, _)| self.is_overrun(log));
        if waits { self.sync(ticket) } else { Ok(()) }
    }

    /// Returns when the write is durable, in either mode.
    pub fn sync(&self, ticket: Ticket) -> Result<()> {
        let Some((log, turn)) = ticket.0 else { return Ok(()) };
        log.wait(turn).map_err(|error| self.stop_for(&log, error))
    }

    pub fn flush(&self) -> Result<()> {
        self.sync(Ticket::latest(&self.log()?))
    }

    /// Says outside the log how far it is synced, even if writes have stopped since.
    pub fn note_end(&self) {
        let log = self.status.lock().log.clone();
        if let Some(log) = log {
            log.note_end();
        }
    }

    /// Stops writes if the store's directory is no longer this writer's. Every change to a file finds
    /// that out too, but a write may be acknowledged before it makes one.
    pub fn check_held(&self) -> Result<()> {
        let dir = &self.context.dir;
        dir.check_held().map_err(|error| if dir.is_lost() { self.stop(error) } else { error })
    }

    /// Vouches for the log's last sync, which no later frame has done.
    pub fn mark(&self) -> Result<()> {
        self.note_end();
        let log = self.log()?;
        log.mark().map_err(|error| self.stop_for(&log, error))
    }

    #[inline]
    pub fn note_change(&self) {
        // Read first, so that writers on other cores do not fight over the cache line.
        if !self.changed.load(Relaxed) {
            self.changed.store(true, Relaxed);
        }
    }
}
