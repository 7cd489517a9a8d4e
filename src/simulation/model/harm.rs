//! Damage to a store's files, and the recovery that an operator would then run.

use std::sync::Arc;

use super::Simulation;
use super::oracle::BROKEN;
use super::steps::{Harm, Step};
use super::view::Sighting;
use crate::simulation::rig::STORE;
use crate::storage::disk::simulated::BLOCK_BYTES;
use crate::storage::pages::MANIFESTS;
use crate::{FilterConfig, Health, RecoverOptions};

/// How far a schedule has come with its one piece of damage.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Harmed {
    #[default]
    Not,
    /// No call may fail over it.
    Lightly,
    Badly,
    /// A call has failed over it.
    Evidently,
    Recovered,
    /// A recovery announced lost keys, which ends the schedule.
    Lossy,
}

pub(super) fn harm(sim: &Arc<Simulation>, harm: Harm) {
    if sim.progress.lock().harmed != Harmed::Not {
        return;
    }
    let disk = &sim.rig.disk;
    disk.calm();
    if disk.has_filled() && !has_both_manifests(sim) {
        // A deletion on a full disk took the space of one. The next tick or reopening owes it back.
        sim.perform(&Step::Background);
        sim.bring_up();
        disk.calm();
        assert!(has_both_manifests(sim), "{BROKEN}: the manifest stays without its second copy");
    }
    sim.progress.lock().harmed = Harmed::Badly;
    if let Harm::Write(fault) = harm {
        let (skipped, write) = {
            let mut dealer = sim.dealer.lock();
            (dealer.rng.u64(..16), dealer.write())
        };
        disk.schedule(skipped, fault);
        [write, Step::Checkpoint].iter().for_each(|step| sim.perform(step));
        disk.calm();
    }
    // Damage to the very end of the log cannot be told from a torn tail. An abandoned
    // replacement puts frames there that do not matter.
    drop(sim.store().replace_filter("unseen", FilterConfig::default()));
    sim.perform(&Step::Flush);
    sim.look(sim.store().engine().mark_log());
    if matches!(harm, Harm::Cut | Harm::Delete) || sim.one_in(2) {
        let ending = sim.dealer.lock().ending();
        sim.end_writer(ending);
    }

    let mut dealer = sim.dealer.lock();
    let file = dealer.pick(&sim.rig.files("."));
    let Some(block) = dealer.rng.choice(disk.blocks(&file)) else { return };
    let (len, rng) = (disk.len(&file), &mut dealer.rng);
    sim.trace(format_args!("    harming {} at {block}", file.display()));
    match harm {
        Harm::Write(_) => return,
        Harm::Bit => disk.flip_bit(&file, rng.u64(block * 8..len.min(block + BLOCK_BYTES) * 8)),
        Harm::Block => disk.overwrite(&file, block, &[0; BLOCK_BYTES as usize]),
        Harm::Cut => disk.truncate(&file, rng.u64(..len)),
        Harm::Delete => disk.delete(&file),
    }
    let has_extension = |wanted| file.extension().is_some_and(|its| its == wanted);
    let is_small = matches!(harm, Harm::Bit | Harm::Block);
    if !has_extension("log") && (is_small || !has_extension("pages")) {
        sim.progress.lock().harmed = Harmed::Lightly;
    }
}

fn has_both_manifests(sim: &Simulation) -> bool {
    let files = sim.rig.files("MANIFEST");
    MANIFESTS.iter().all(|name| files.iter().any(|file| file.ends_with(name)))
}

pub(super) fn verify(sim: &Simulation) {
    let Some(report) = sim.look(sim.rig.options().verify(STORE)) else { return };
    // On a full disk, a deletion may have taken the space of the manifest's second copy.
    let lacks_room = sim.rig.disk.has_filled()
        && report.damage.is_empty()
        && matches!(&report.repairable[..], [only] if only.file.ends_with(MANIFESTS[1])
            && only.problem == "the file is missing");
    let sound = match sim.progress.lock().harmed {
        Harmed::Not | Harmed::Recovered => report.is_clean() || lacks_room,
        Harmed::Lightly => report.damage.is_empty(),
        _ => report.recoverable,
    };
    assert!(sound, "{BROKEN}: {report:#?}");
    sim.count("verify");
}

/// One attempt, which faults may interrupt. Only what a dry run announces may be lost.
pub(super) fn recover(sim: &Simulation, loses_keys: &mut bool, calm: bool) {
    let how = RecoverOptions::new().dry_run(true);
    let plan = sim.rig.disk.sparing(|| sim.rig.options().recover(STORE, &how));
    let plan = plan.unwrap_or_else(|error| panic!("{BROKEN}: {error}")).found;
    sim.trace(format_args!("    recovering: {plan:?}"));
    *loses_keys |= plan.loses_keys;
    if plan.filters.iter().any(|f| f.lost_tombstones > 0 || (f.lost_pages > 0 && !f.rebuilt)) {
        sim.oracle.lock().facts.blur();
    }

    sim.oracle.lock().facts.has_lost_jobs |= plan.filters.iter().any(|f| f.lost_job_pages > 0);

    let options = sim.rig.options();
    let options = if calm { options } else { sim.with_random_limit(options) };
    let how = RecoverOptions::new().accept_loss(plan.loses_keys);
    if sim.look(options.recover(STORE, &how)).is_none() {
        return sim.count("interrupted recover");
    }
    sim.count("recover");
    plan.filters.iter().filter(|f| f.rebuilt).for_each(|_| sim.count("recover by rebuild"));
    sim.reader.lock().take();
    sim.progress.lock().harmed = Harmed::Recovered;
    sim.rig.disk.sparing(|| verify(sim));
    if *loses_keys {
        sim.progress.lock().harmed = Harmed::Lossy;
        check_loss_is_marked(sim);
    }
}

fn check_loss_is_marked(sim: &Simulation) {
    sim.rig.disk.calm();
    let store = sim.rig.options().open_existing(STORE);
    let store = store.unwrap_or_else(|error| panic!("{BROKEN}: {error}"));
    let view = sim.view(&store, Sighting::of_filters).expect("nothing is left to fail");
    let oracle = sim.oracle.lock();
    for (name, answers) in view.filters.iter().filter(|(_, f)| f.health != Health::Lossy) {
        let mut sets = oracle.after_crash.0.iter().filter_map(|s| s.filters.get_key_value(&**name));
        let whole = sets.any(|(name, set)| answers.difference(name, set, &oracle.facts).is_none());
        assert!(whole, "{BROKEN}: {name} has lost keys, and is not marked");
    }
    drop(oracle);
    sim.count("accepted loss");
}
