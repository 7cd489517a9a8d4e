//! The store against a model made of plain sets.
//!
//! A seed decides a schedule of steps and faults, and everything that comes of it.
//! `docs/recovery.md` tells how to run many, and how to replay one.

mod copies;
mod harm;
mod jobs;
mod oracle;
mod perform;
mod races;
mod restart;
mod rewrites;
mod sets;
mod steps;
mod tests;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::simulation::rig::Rig;
use harm::Harmed;
use oracle::{BROKEN, Oracle, Outcome, States};
use parking_lot::Mutex;
use sets::Change;
use steps::{Dealer, Step};

use crate::storage::disk::simulated::Process;
use crate::{Error, Result, Store};

/// How often each thing happened, to show that the schedules reach it.
type Tally = BTreeMap<&'static str, u64>;

/// Each part has its own lock, so that a racing step can run in the middle of another.
struct Simulation {
    rig: Rig,
    dealer: Mutex<Dealer>,
    oracle: Mutex<Oracle>,
    writer: Mutex<Option<(Store, Process)>>,
    reader: Mutex<Option<Store>>,
    progress: Mutex<Progress>,
    /// Whether a store may be opened with a memory limit.
    paging: bool,
    verbose: bool,
}

#[derive(Default)]
struct Progress {
    keys_used: usize,
    cursors_used: u32,
    /// A call has failed since the store was last seen to be well.
    troubled: bool,
    harmed: Harmed,
    tally: Tally,
}

impl Simulation {
    fn new(seed: u64, paging: bool) -> Arc<Self> {
        let simulation = Arc::new(Self {
            rig: Rig::new(seed),
            dealer: Mutex::new(Dealer::new(!seed)),
            oracle: Mutex::new(Oracle::new()),
            writer: Mutex::default(),
            reader: Mutex::default(),
            progress: Mutex::default(),
            paging,
            verbose: std::env::var_os("EVERBLOOM_REPLAY").is_some(),
        });
        simulation.set_clock(1000);
        simulation
    }

    fn run(self: &Arc<Self>, steps: &[Step]) -> Tally {
        for step in steps {
            if !matches!(step, Step::Schedule(..)) {
                self.bring_up();
            }
            if self.progress.lock().harmed == Harmed::Lossy {
                break;
            }
            self.perform(step);
        }
        self.bring_up();
        std::mem::take(&mut self.progress.lock().tally)
    }

    fn run_random(self: &Arc<Self>) -> Tally {
        let steps = self.dealer.lock().schedule();
        self.run(&steps)
    }

    fn store(&self) -> Store {
        self.writer.lock().as_ref().expect("a step starts with a store open").0.clone()
    }

    fn one_in(&self, times: u32) -> bool {
        self.dealer.lock().rng.u32(..times) == 0
    }

    fn count(&self, what: &'static str) {
        self.trace(format_args!("    {what}"));
        *self.progress.lock().tally.entry(what).or_default() += 1;
    }

    fn trace(&self, line: std::fmt::Arguments) {
        if self.verbose {
            eprintln!("{:>5} {line}", self.rig.disk.operations());
        }
    }

    /// Makes a call, and tells the oracle how it went. `success` is what `Ok` promises.
    fn call<T>(
        &self,
        what: &'static str,
        (change, success): (Change, Outcome),
        call: impl FnOnce() -> Result<T>,
    ) -> Option<T> {
        self.oracle.lock().begin(change);
        let result = call();
        let outcome = result.as_ref().map_or_else(|error| self.judge(error), |_| success);
        self.oracle.lock().end(outcome);
        result.ok().inspect(|_| self.count(what))
    }

    /// The same, with the states that the call's answers may come from.
    fn ask<T>(
        &self,
        what: &'static str,
        effect: (Change, Outcome),
        call: impl FnOnce() -> Result<T>,
    ) -> Option<(T, States)> {
        self.call(what, effect, || call().map(|answers| (answers, self.oracle.lock().met())))
    }

    /// Panics at an error that nothing in the schedule explains.
    fn judge(&self, error: &Error) -> Outcome {
        self.trace(format_args!("    error: {error}"));
        let mut progress = self.progress.lock();
        match error {
            Error::FilterNotFound(_)
            | Error::FilterExists(_)
            | Error::SnapshotNotFound(_)
            | Error::SnapshotExists(_)
            | Error::BackupNotFound(_)
            | Error::Full { .. }
            | Error::Invalid(_)
            | Error::Unsupported(_)
            | Error::Busy(_)
            | Error::NoSpace { .. }
            | Error::OutOfMemory(_) => return Outcome::Refused,
            Error::Stopped(cause) => {
                drop(progress);
                let outcome = self.judge(cause);
                assert!(outcome == Outcome::Failed, "{BROKEN}: {error}");
                return outcome;
            }
            Error::Io { .. } if self.rig.disk.faults_struck() > 0 => {}
            Error::Corrupt(_) if matches!(progress.harmed, Harmed::Badly | Harmed::Evidently) => {
                progress.harmed = Harmed::Evidently;
            }
            _ => panic!("{BROKEN}: {error}"),
        }
        progress.troubled = true;
        Outcome::Failed
    }

    /// Runs a call that only reads, and gives with its result the states that it may have seen:
    /// those that a crash could have left at some moment, if the cache survived it.
    fn watching<T>(&self, call: impl FnOnce() -> T) -> (T, States) {
        let mut oracle = self.oracle.lock();
        oracle.watched = Some(oracle.after_crash.clone());
        drop(oracle);
        let result = call();
        (result, self.oracle.lock().watched.take().expect("one reader runs at a time"))
    }

    /// The value of a call that changes nothing.
    fn look<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| _ = self.judge(error)).ok()
    }
}
