//! Getting a working store back after a failure, with more faults on the way.

use std::time::Duration;

use super::Simulation;
use super::harm::Harmed;
use super::oracle::{BROKEN, Outcome, States};
use super::sets::Change;
use super::steps::{Ending, Step};
use super::view::Sighting;
use crate::simulation::rig::STORE;
use crate::{Durability, Options, Store};

/// After so many attempts the disk is calm, and the next few must succeed.
const STORMY_ATTEMPTS: u32 = 4;
const ATTEMPTS_MAX: u32 = STORMY_ATTEMPTS + 6;

impl Simulation {
    /// Returns with a writer that is well, and that holds what the model allows.
    pub(super) fn bring_up(&self) {
        let mut loses_keys = false;
        for attempt in 0..ATTEMPTS_MAX {
            let harmed = self.progress.lock().harmed;
            let troubled = std::mem::take(&mut self.progress.lock().troubled);
            let alive = self.writer.lock().as_ref().map(|(_, process)| process.is_alive());
            if (alive == Some(true) && !troubled) || harmed == Harmed::Lossy {
                return;
            }
            if attempt >= STORMY_ATTEMPTS || (troubled && self.one_in(2)) {
                self.rig.disk.calm();
            }
            if attempt < STORMY_ATTEMPTS
                && (self.rig.disk.faults_struck() > 0 || harmed == Harmed::Evidently)
                && self.one_in(if harmed == Harmed::Evidently { 2 } else { 4 })
                && let Step::Schedule(skipped, fault) = self.dealer.lock().fault()
            {
                self.rig.disk.schedule(skipped, fault);
            }
            if self.one_in(3) {
                self.rig.disk.evict();
                // It may have read what a failed sync lost.
                self.reader.lock().take();
            }
            match alive {
                _ if harmed == Harmed::Evidently => {
                    let ending = self.dealer.lock().ending();
                    self.end_writer(ending);
                    super::harm::recover(self, &mut loses_keys, attempt >= STORMY_ATTEMPTS);
                }
                Some(true) if self.one_in(3) => {
                    let ending = self.dealer.lock().ending();
                    self.end_writer(ending);
                }
                Some(true) => self.reopen(),
                _ => self.open(),
            }
        }
        panic!("{BROKEN}: the store does not come back on a calm disk");
    }

    pub(super) fn end_writer(&self, ending: Ending) {
        self.trace(format_args!("    ending: {ending:?}"));
        let Some((store, process)) = self.writer.lock().take() else { return };
        match ending {
            Ending::Kill => process.kill(),
            Ending::PowerCut => {
                self.rig.disk.cut_power();
                self.reader.lock().take();
            }
            Ending::Close => {
                self.call("close", (Change::Nothing, Outcome::Durable), || store.close());
            }
        }
    }

    pub(super) fn with_random_limit(&self, options: Options) -> Options {
        let memory_limit = self.dealer.lock().pick(&[None, None, Some(32 << 10), Some(160 << 10)]);
        Options { memory_limit: memory_limit.filter(|_| self.paging), ..options }
    }

    fn open(&self) {
        self.writer.lock().take();
        let process = self.rig.disk.start_process();
        let interval = Durability::Interval(Duration::from_secs(1));
        let durability = self.dealer.lock().pick(&[Durability::Sync, Durability::Sync, interval]);
        let options = self.with_random_limit(self.rig.options_in(&process).durability(durability));
        self.trace(format_args!("    opening: {options:?}"));
        let Some(store) = self.look(options.open(STORE)) else { return };
        if !store.health().writable {
            // The disk is full, so it has stored nothing.
            return process.kill();
        }
        self.count("open");
        let possible = self.oracle.lock().after_crash.clone();
        if self.check_stored(&store, &possible) {
            *self.writer.lock() = Some((store, process));
        } else {
            process.kill();
        }
    }

    fn reopen(&self) {
        // Lookups go on, whatever has failed.
        self.check();
        let store = self.store();
        if store.health().writable {
            return;
        }
        if self.acknowledged() == Outcome::Durable {
            // It goes back to what the disk has.
            let mut oracle = self.oracle.lock();
            let stored = oracle.after_crash.clone();
            let mut either = oracle.now();
            either.add(&stored);
            oracle.settle(either, false);
        }
        if self.look(store.reopen()).is_some() {
            self.count("reopen");
            let possible = self.oracle.lock().now();
            self.check_stored(&store, &possible);
        } else if self.rig.disk.has_filled() {
            self.oracle.lock().allow_expired_filters_to_go_first();
        }
    }

    /// Checks a store that has just stored all it holds. `false` if a fault got in the way.
    fn check_stored(&self, store: &Store, possible: &States) -> bool {
        let Some(view) = self.view(store, Sighting::with_snapshots) else { return false };
        let mut oracle = self.oracle.lock();
        let seen = possible.matching(&view, &oracle.facts);
        oracle.settle(seen, true);
        true
    }
}
