//! The threads that do a store's own work.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::Options;
use super::telemetry::Reporter;
use crate::api::requests::{self, Channel, EDITS, UPKEEP};
use crate::engine::{Durability, Engine, Waker, forget_mended, tick};
use crate::error::{Error, Result};
use crate::upkeep::compact::Compactor;

const TICK: Duration = Duration::from_secs(1);
/// A log that has been quiet for this long gets a mark.
const IDLE: Duration = Duration::from_millis(200);
/// How often damage is looked at again.
const DAMAGE_TICKS: u32 = 5;
/// A log that is never quiet has its end noted this often.
const NOTE_END_EVERY: Duration = Duration::from_secs(1);
/// How often to look for a filter worth rebuilding, and how long to wait after one failed.
const COMPACT_EVERY: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(300);
/// How often to look for requests from other processes, and how many to serve at once.
const LISTEN_EVERY: Duration = Duration::from_millis(200);
const SESSIONS_MAX: usize = 64;

/// They run until the journal is closed.
#[derive(Default)]
pub(super) struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    /// Keeps each thread as it starts, so that all are joined even if one cannot.
    pub fn start(&mut self, compactor: &Arc<Compactor>, options: &Options) -> Result<()> {
        let engine = compactor.engine();
        let (context, wakers) = (engine.context(), engine.journal().wakers());
        let writes = engine.access().writes();
        if context.env.threads && (writes || options.follows || context.budget.limit().is_some()) {
            self.spawn("everbloom-report", engine, &wakers.reporter, run_reporter)?;
        }
        if context.env.threads && (writes || context.budget.limit().is_some()) {
            self.spawn("everbloom-checkpoint", engine, &wakers.checkpointer, run_checkpointer)?;
        }
        if context.env.threads && writes {
            self.spawn("everbloom-flush", engine, &wakers.flusher, run_flusher)?;
            let (its_compactor, accept_edits) = (compactor.clone(), options.accept_edits);
            let run = move |_: &_| run_listener(&its_compactor, accept_edits);
            self.spawn("everbloom-listen", engine, &Waker::default(), run)?;
        }
        if context.env.threads && writes && options.auto_compact {
            let compactor = compactor.clone();
            let run = move |_: &_| run_housekeeper(&compactor);
            self.spawn("everbloom-compact", engine, &wakers.housekeeper, run)?;
        }
        Ok(())
    }

    fn spawn(
        &mut self,
        name: &str,
        engine: &Arc<Engine>,
        waker: &Waker,
        run: impl FnOnce(&Engine) + Send + 'static,
    ) -> Result<()> {
        let its_engine = engine.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || run(&its_engine));
        let thread =
            thread.map_err(|e| Error::io("start a thread for", engine.context().dir.path(), e))?;
        waker.attach(thread.thread());
        self.0.push(thread);
        Ok(())
    }

    pub fn join(&mut self) {
        for thread in self.0.drain(..) {
            thread.thread().unpark();
            // A thread that panicked has said so itself.
            let _ = thread.join();
        }
    }
}

/// Does one piece of work, and tells whether it went well. A panic stops the store's writes and
/// not the thread, which is needed again after a reopen.
fn attempt(engine: &Engine, job: &'static str, work: impl FnOnce() -> Result<()>) -> bool {
    let journal = engine.journal();
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let outcome = outcome.unwrap_or_else(|_| Err(journal.stop(Error::Panicked)));
    let went_well = outcome.is_ok();
    journal.note_background(job, outcome);
    went_well
}

/// Sleeps until woken or for `period`. `false` once the store is closing.
fn rest(engine: &Engine, period: Duration) -> bool {
    if engine.journal().check_open().is_ok() {
        thread::park_timeout(period);
    }
    engine.journal().check_open().is_ok()
}

fn run_flusher(engine: &Engine) {
    let journal = engine.journal();
    let period = match journal.durability() {
        Durability::Sync => IDLE,
        // Half, so that the sync itself has time to finish.
        Durability::Interval(interval) => (interval / 2).max(Duration::from_millis(1)),
    };
    let (mut seen, mut quiet_since, mut flushed_at) = (None, Instant::now(), Instant::now());
    let mut noted_at = Instant::now();
    while rest(engine, period.saturating_sub(flushed_at.elapsed()).min(IDLE)) {
        if noted_at.elapsed() >= NOTE_END_EVERY {
            noted_at = Instant::now();
            journal.note_end();
        }
        attempt(engine, "lock", || journal.check_held());
        let Ok(log) = journal.log() else {
            flushed_at = Instant::now();
            continue;
        };
        let latest = Some(log.latest());
        if latest != seen {
            (seen, quiet_since) = (latest, Instant::now());
        }
        if flushed_at.elapsed() >= period || journal.is_crowded(&log) {
            flushed_at = Instant::now();
            attempt(engine, "flush", || journal.flush());
        }
        if quiet_since.elapsed() >= IDLE {
            attempt(engine, "mark", || journal.mark());
        }
    }
}

fn run_reporter(engine: &Engine) {
    let mut reporter = Reporter::default();
    // A reader that is soon closed again, such as an `inspect`, leaves the gauges to the writer.
    if engine.access().writes() {
        reporter.report(engine);
    }
    while rest(engine, TICK) {
        reporter.report(engine);
    }
}

fn run_checkpointer(engine: &Engine) {
    let (mut ticked_at, mut ticks) = (Instant::now(), 0u32);
    while rest(engine, TICK.saturating_sub(ticked_at.elapsed())) {
        attempt(engine, "checkpoint", || engine.versions().checkpoint_if_due());
        if ticked_at.elapsed() >= TICK {
            ticked_at = Instant::now();
            attempt(engine, "tick", || tick(engine));
            if ticks.is_multiple_of(DAMAGE_TICKS) {
                forget_mended(engine);
            }
            ticks = ticks.wrapping_add(1);
        }
    }
}

/// Long work, which must not hold up checkpoints.
fn run_housekeeper(compactor: &Compactor) {
    let (engine, mut compact_at) = (compactor.engine(), Instant::now() + COMPACT_EVERY);
    while rest(engine, IDLE) {
        if Instant::now() >= compact_at {
            let went_well = attempt(engine, "compact", || compactor.settle_unless_busy());
            compact_at = Instant::now() + if went_well { COMPACT_EVERY } else { RETRY };
        }
    }
}

/// Gives each process that asks for something a thread, so that none waits for another's work.
fn run_listener(compactor: &Arc<Compactor>, accept_edits: bool) {
    let (engine, dir) = (compactor.engine(), &compactor.engine().context().dir);
    let is_call = |name: &String| name.ends_with(UPKEEP) || accept_edits && name.ends_with(EDITS);
    thread::scope(|scope| {
        let mut sessions: Vec<ScopedJoinHandle<()>> = Vec::new();
        while rest(engine, LISTEN_EVERY) {
            sessions.retain(|session| !session.is_finished());
            // Whatever keeps the directory from being listed shows in the next write.
            let calls = dir.list().ok().flatten().unwrap_or_default().into_iter().filter(is_call);
            for name in calls.take(SESSIONS_MAX - sessions.len()) {
                let started = Channel::accept(dir, name).and_then(|channel| {
                    let Some(channel) = channel else { return Ok(None) };
                    let serve = || requests::serve(compactor, channel).unwrap_or_else(warn);
                    let thread = thread::Builder::new().name("everbloom-request".into());
                    let session = thread.spawn_scoped(scope, serve);
                    session.map(Some).map_err(|e| Error::io("start a thread for", dir.path(), e))
                });
                match started {
                    Ok(session) => sessions.extend(session),
                    Err(error) => warn(error),
                }
            }
        }
    });
}

/// The asker sees the failure too, and the store is none the worse.
fn warn(error: Error) {
    tracing::warn!(%error, "could not answer another process");
}
