//! Backing the store up, and restoring over it.

use std::path::Path;

use super::Simulation;
use super::harm::Harmed;
use super::oracle::BROKEN;
use super::view::Sighting;
use crate::simulation::rig::STORE;
use crate::{BackupOptions, RestoreOptions};

const BACKUP: &str = "/backup";

/// A backup holds what a reader could have seen, and holds it durably.
pub(super) fn backup(sim: &Simulation) {
    let (options, how) = (sim.rig.options(), BackupOptions::new().take_over(true));
    let (outcome, possible) = sim.watching(|| options.backup(STORE, Path::new(BACKUP), &how));
    if sim.look(outcome).is_none() {
        return sim.oracle.lock().backed_up.add(&possible);
    }
    let elsewhere = sim.rig.fork();
    elsewhere.disk.cut_power();
    let restored = elsewhere.options().restore(Path::new(BACKUP), "/copy", &RestoreOptions::new());
    let copy = restored.and_then(|_| elsewhere.options().open_read_only("/copy"));
    let copy = copy.unwrap_or_else(|error| panic!("{BROKEN}: {error}"));
    let view = sim.view(&copy, Sighting::with_snapshots).expect("the other machine has no faults");
    let mut oracle = sim.oracle.lock();
    oracle.backed_up = possible.matching(&view, &oracle.facts);
    drop(oracle);
    sim.count("backup");
}

pub(super) fn restore(sim: &Simulation) {
    let is_harmed = sim.progress.lock().harmed != Harmed::Not;
    if is_harmed || sim.oracle.lock().backed_up.0.is_empty() {
        return;
    }
    let ending = sim.dealer.lock().ending();
    sim.end_writer(ending);
    let how = RestoreOptions::new().overwrite(true);
    let restored = sim.look(sim.rig.options().restore(Path::new(BACKUP), STORE, &how));
    let backed_up = sim.oracle.lock().backed_up.clone();
    if restored.is_some() {
        sim.count("restore");
        sim.oracle.lock().settle(backed_up, true);
    } else {
        sim.oracle.lock().after_crash.add(&backed_up);
    }
}
