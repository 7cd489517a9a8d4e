//! The two threads that an engine needs: one syncs the log, and one makes checkpoints.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::forget_damage::forget_mended;
use super::tick::tick;
use crate::engine::{Durability, Engine};
use crate::error::{Error, Result};
use crate::threads::{Rest, Threads};

const TICK: Duration = Duration::from_secs(1);
/// A log that has been quiet for this long gets a mark.
const IDLE: Duration = Duration::from_millis(200);
/// How often damage is looked at again.
const DAMAGE_TICKS: u32 = 5;
/// A log that is never quiet has its end noted this often.
const NOTE_END_EVERY: Duration = Duration::from_secs(1);

impl Engine {
    pub fn start_threads(self: &Arc<Self>, threads: &mut Threads) -> Result<()> {
        let (context, wakers) = (self.context(), self.journal.wakers());
        let mut spawn = |name, run: fn(&Self, &Rest)| {
            let engine = self.clone();
            threads.spawn(name, context.dir.path(), move |rest| run(&engine, &rest))
        };
        if self.access.writes() || context.budget.limit().is_some() {
            wakers.checkpointer.attach(spawn("everbloom-checkpoint", run_checkpointer)?);
        }
        if self.access.writes() {
            wakers.flusher.attach(spawn("everbloom-flush", run_flusher)?);
        }
        Ok(())
    }

    /// Does one piece of background work, and tells whether it went well. A panic stops the store's
    /// writes and not the thread, which is needed again after a reopen.
    pub fn attempt(&self, job: &'static str, work: &dyn Fn() -> Result<()>) -> bool {
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        let outcome = outcome.unwrap_or_else(|_| Err(self.journal.stop(Error::Panicked)));
        let went_well = outcome.is_ok();
        self.journal.note_background(job, outcome);
        went_well
    }
}

fn run_flusher(engine: &Engine, rest: &Rest) {
    let journal = &engine.journal;
    let period = match journal.durability() {
        Durability::Sync => IDLE,
        // Half, so that the sync itself has time to finish.
        Durability::Interval(interval) => (interval / 2).max(Duration::from_millis(1)),
    };
    let (mut seen, mut quiet_since, mut flushed_at) = (None, Instant::now(), Instant::now());
    let mut noted_at = Instant::now();
    while rest.take(period.saturating_sub(flushed_at.elapsed()).min(IDLE)) {
        if journal.wakers().take_flush_wanted() {
            engine.attempt("flush", &|| journal.flush());
        }
        if noted_at.elapsed() >= NOTE_END_EVERY {
            noted_at = Instant::now();
            journal.note_end();
        }
        engine.attempt("lock", &|| journal.check_held());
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
            engine.attempt("flush", &|| journal.flush());
        }
        if quiet_since.elapsed() >= IDLE {
            engine.attempt("mark", &|| journal.mark());
        }
    }
}

fn run_checkpointer(engine: &Engine, rest: &Rest) {
    let (mut ticked_at, mut ticks) = (Instant::now(), 0u32);
    while rest.take(TICK.saturating_sub(ticked_at.elapsed())) {
        engine.attempt("checkpoint", &|| engine.versions.checkpoint_if_due());
        if ticked_at.elapsed() >= TICK {
            ticked_at = Instant::now();
            engine.attempt("tick", &|| tick(engine));
            if ticks.is_multiple_of(DAMAGE_TICKS) {
                forget_mended(engine);
            }
            ticks = ticks.wrapping_add(1);
        }
    }
}
