//! Other threads and processes, taking their turns between a step's disk operations.

use std::sync::Arc;

use super::Simulation;
use super::rewrites::depends_on_false_positives;
use super::steps::Step;
use crate::simulation::rig::keys;
use crate::storage::disk::simulated::{Action, Operation};

/// Each racing write multiplies the states that the oracle follows.
const TURNS_MAX: u32 = 4;

pub(super) fn race(sim: &Arc<Simulation>, step: &Step) {
    let this = sim.clone();
    let odds = sim.dealer.lock().pick(&[2, 6, 16]);
    let raced = step.clone();
    if let Step::Read | Step::Verify | Step::Backup = step {
        // The writer deletes files from under the reader, or changes what the log builds on.
        let mut done = false;
        let turn = move |_: Operation| {
            if !done && this.one_in(odds) {
                done = true;
                racing_write(&this, &raced);
                let commit = this.dealer.lock().commit();
                this.perform(&commit);
                racing_write(&this, &raced);
            }
        };
        return sim.rig.disk.with_hook(turn, || sim.perform(step));
    }
    let (mut turns, mut in_log) = (0, false);
    let turn = move |operation: Operation| {
        // Making a segment ends with a sync of the directory.
        in_log = operation.path.extension().is_some_and(|extension| extension == "log")
            || in_log && operation.action == Action::SyncDir;
        if turns < TURNS_MAX && this.one_in(odds) {
            turns += 1;
            racing_lookup(&this);
            if this.one_in(4) {
                this.read();
            } else if !in_log && may_write(&this) {
                racing_write(&this, &raced);
            }
        }
    };
    sim.rig.disk.with_hook(turn, || sim.perform(step));
}

/// The write runs on the raced call's thread, so it must not have to wait for that call. It would if
/// opening its filters took the store over its share of memory, so they are all opened first.
fn may_write(sim: &Simulation) -> bool {
    let (store, names) = (sim.store(), sim.dealer.lock().names().to_vec());
    let _open: Vec<_> = names.iter().map(|name| store.open_filter(name)).collect();
    store.engine().writers_may_go()
}

fn racing_write(sim: &Arc<Simulation>, raced: &Step) {
    let write = sim.dealer.lock().write();
    // A merge is atomic in its target, but reads its source, and meets removals, key by key.
    if let Step::Merge { from, .. } = raced
        && !matches!(write, Step::Insert(name, ..) if name != *from)
    {
        return;
    }
    if matches!(*raced, Step::Replace(name, _) if depends_on_false_positives(sim, name, &write)) {
        return;
    }
    sim.perform(&write);
    sim.count("racing write");
}

/// A lookup that waited for anything would hang here.
fn racing_lookup(sim: &Simulation) {
    let (store, states) = (sim.store(), sim.oracle.lock().now());
    let end = sim.progress.lock().keys_used;
    let start = end.saturating_sub(100);
    for &name in states.0[0].filters.keys() {
        let found = store.open_filter(name).and_then(|f| f.contains_many(keys(start..end)));
        let Some(found) = sim.look(found) else { continue };
        // A lookup may see some of the keys of a batch that has not returned.
        let together = if sim.oracle.lock().is_in_batch() { 1 } else { found.len().max(1) };
        for (first, part) in (start..).step_by(together).zip(found.chunks(together)) {
            sim.check_answers(&states, name, first, part.iter().copied());
        }
    }
}
