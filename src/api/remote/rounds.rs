//! Work that is repeated on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::status::{RemoteStatus, Standing};
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::pages::Stamp;
use crate::threads::{Rest, Threads};
use crate::transfer::backup::Transfer;

const EVERY_MIN: Duration = Duration::from_millis(10);
const GAUGES_EVERY: Duration = Duration::from_secs(1);

/// One round of publishing or following.
pub(super) trait Work: Send + 'static {
    fn round(&mut self, transfer: Transfer) -> Result<()>;

    /// The version that has been reached.
    fn stamp(&self) -> Option<Stamp>;

    /// Why the pruning failed that followed that version.
    fn prune_error(&self) -> Option<Error> {
        None
    }

    /// Lets the work stop in the middle of an outage, once the flag is set.
    fn stop_when(&mut self, cancelled: Arc<AtomicBool>);
}

pub(super) fn check_interval(every: Duration) -> Result<()> {
    if every >= EVERY_MIN {
        return Ok(());
    }
    Err(Error::Invalid(format!("the interval must be at least {EVERY_MIN:?}, but is {every:?}")))
}

/// The threads of a publisher or a follower, which end when this is dropped.
pub(super) struct RoundThreads {
    context: Arc<Context>,
    role: &'static str,
    standing: Arc<Standing>,
    running: Threads,
}

impl RoundThreads {
    /// Starts with the one for the gauges, which must move while a round hangs. `role` is the
    /// threads' name, and a label on the metrics.
    pub fn start(context: &Arc<Context>, role: &'static str) -> Result<Self> {
        let (standing, running) = (Arc::new(Standing::new(context, role)), Threads::default());
        let mut threads =
            Self { context: context.clone(), role, standing: standing.clone(), running };
        let set_gauges = move || {
            standing.set_gauges();
            true
        };
        threads.repeat(GAUGES_EVERY, Box::new(set_gauges))?;
        Ok(threads)
    }

    /// Runs `step` at once, and then at every interval for as long as it returns `true`.
    fn repeat(&mut self, every: Duration, step: Box<dyn Fn() -> bool + Send>) -> Result<()> {
        if !self.context.env.threads {
            return Ok(());
        }
        let run = move |rest: Rest| {
            let mut started = Instant::now();
            while step() {
                while let Some(left) = every.checked_sub(started.elapsed()) {
                    if !rest.take(left) {
                        return;
                    }
                }
                started = Instant::now();
            }
        };
        self.running.spawn(self.role, self.context.dir.path(), run).map(drop)
    }
}

pub(super) struct Rounds {
    run: Arc<dyn Fn() -> Result<()> + Send + Sync>,
    threads: RoundThreads,
}

impl Rounds {
    /// The first round starts at once.
    pub fn start(
        mut threads: RoundThreads,
        mut work: Box<dyn Work>,
        every: Duration,
    ) -> Result<Self> {
        let (standing, cancelled) = (threads.standing.clone(), threads.running.stopped().clone());
        standing.record(&Ok(()), work.stamp(), None);
        work.stop_when(cancelled.clone());
        let work = Mutex::new(work);
        let run = Arc::new(move || {
            let (mut work, transfer) = (work.lock(), Transfer::default().until(cancelled.clone()));
            let outcome = transfer.advance(0).and_then(|()| work.round(transfer));
            standing.record(&outcome, work.stamp(), work.prune_error());
            outcome
        });
        let repeated = run.clone();
        threads.repeat(every, Box::new(move || !matches!(repeated(), Err(Error::Closed))))?;
        Ok(Self { run, threads })
    }

    /// Runs a round on the caller's thread, after the one that is under way.
    pub fn run_now(&self) -> Result<RemoteStatus> {
        (self.run)().map(|()| self.status())
    }

    pub fn status(&self) -> RemoteStatus {
        self.threads.standing.status()
    }
}
