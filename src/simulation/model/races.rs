//! Other threads and processes, taking their turns between a step's disk operations.

use std::sync::Arc;

use super::Simulation;
use super::steps::Step;
use crate::disk::simulated::{Action, Operation};
use crate::simulation::rig::keys;

/// Each racing write multiplies the states that the oracle follows.
const TURNS_MAX: u32 = 4;

impl Simulation {
    pub(super) fn race(self: &Arc<Self>, step: &Step) {
        let this = self.clone();
        let odds = self.dealer.lock().pick(&[2, 6, 16]);
        let raced = step.clone();
        if let Step::Read | Step::Verify | Step::Backup = step {
            // The writer deletes files from under the reader, or changes what the log builds on.
            let mut done = false;
            let turn = move |_: Operation| {
                if !done && this.one_in(odds) {
                    done = true;
                    this.racing_write(&raced);
                    let commit = this.dealer.lock().commit();
                    this.perform(&commit);
                    this.racing_write(&raced);
                }
            };
            return self.rig.disk.with_hook(turn, || self.perform(step));
        }
        let (mut turns, mut in_log) = (0, false);
        let turn = move |operation: Operation| {
            // Making a segment ends with a sync of the directory.
            in_log = operation.path.extension().is_some_and(|extension| extension == "log")
                || in_log && operation.action == Action::SyncDir;
            if turns < TURNS_MAX && this.one_in(odds) {
                turns += 1;
                this.racing_lookup();
                if this.one_in(4) {
                    this.read();
                } else if !in_log && this.writers_may_go() {
                    this.racing_write(&raced);
                }
            }
        };
        self.rig.disk.with_hook(turn, || self.perform(step));
    }

    /// Whether a write would get through now. One that had to wait would wait for its own thread.
    fn writers_may_go(&self) -> bool {
        let store = self.store();
        let (journal, slots) = (store.insides().journal(), store.insides().directory().slots());
        !journal.is_entered()
            && slots.iter().all(|slot| slot.try_lock().is_some())
            && journal.log().is_ok_and(|log| !journal.is_behind(&log))
    }

    fn racing_write(self: &Arc<Self>, raced: &Step) {
        let write = self.dealer.lock().write();
        // A merge is atomic in its target, but reads its source, and meets removals, key by key.
        if let Step::Merge { from, .. } = raced
            && !matches!(write, Step::Insert(name, ..) if name != *from)
        {
            return;
        }
        self.perform(&write);
        self.count("racing write");
    }

    /// A lookup that waited for anything would hang here.
    fn racing_lookup(&self) {
        let (store, states) = (self.store(), self.oracle.lock().now());
        let end = self.progress.lock().keys_used;
        let start = end.saturating_sub(100);
        for &name in states.0[0].filters.keys() {
            let found = store.open_filter(name).and_then(|f| f.contains_many(keys(start..end)));
            if let Some(found) = self.look(found) {
                self.check_answers(&states, name, start, found.iter().copied());
            }
        }
    }
}
