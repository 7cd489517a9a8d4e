//! Damage to a store's files, and the recovery that an operator would then run.

use std::sync::Arc;

use super::Simulation;
use super::oracle::BROKEN;
use super::steps::{Harm, Step};
use super::view::View;
use crate::disk::simulated::BLOCK_BYTES;
use crate::simulation::rig::STORE;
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

impl Simulation {
    pub(super) fn harm(self: &Arc<Self>, harm: Harm) {
        if self.progress.lock().harmed != Harmed::Not {
            return;
        }
        let disk = &self.rig.disk;
        disk.calm();
        self.progress.lock().harmed = Harmed::Badly;
        if let Harm::Write(fault) = harm {
            let (skipped, write) = {
                let mut dealer = self.dealer.lock();
                (dealer.rng.u64(..16), dealer.write())
            };
            disk.schedule(skipped, fault);
            [write, Step::Checkpoint].iter().for_each(|step| self.perform(step));
            disk.calm();
        }
        // Damage to the very end of the log cannot be told from a torn tail. An abandoned
        // replacement puts frames there that do not matter.
        drop(self.store().replace_filter("unseen", FilterConfig::default()));
        self.perform(&Step::Flush);
        self.look(self.store().insides().journal().mark());
        if matches!(harm, Harm::Cut | Harm::Delete) || self.one_in(2) {
            let ending = self.dealer.lock().ending();
            self.end_writer(ending);
        }

        let mut dealer = self.dealer.lock();
        let file = dealer.pick(&self.rig.files("."));
        let Some(block) = dealer.rng.choice(disk.blocks(&file)) else { return };
        let (len, rng) = (disk.len(&file), &mut dealer.rng);
        self.trace(format_args!("    harming {} at {block}", file.display()));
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
            self.progress.lock().harmed = Harmed::Lightly;
        }
    }

    pub(super) fn verify(&self) {
        let Some(report) = self.look(self.rig.options().verify(STORE)) else { return };
        let sound = match self.progress.lock().harmed {
            Harmed::Not | Harmed::Recovered => report.is_clean(),
            Harmed::Lightly => report.damage.is_empty(),
            _ => report.recoverable,
        };
        assert!(sound, "{BROKEN}: {report:#?}");
        self.count("verify");
    }

    /// One attempt, which faults may interrupt. Only what a dry run announces may be lost.
    pub(super) fn recover(&self, loses_keys: &mut bool, calm: bool) {
        let how = RecoverOptions::new().dry_run(true);
        let plan = self.rig.disk.sparing(|| self.rig.options().recover(STORE, &how));
        let plan = plan.unwrap_or_else(|error| panic!("{BROKEN}: {error}")).found;
        self.trace(format_args!("    recovering: {plan:?}"));
        *loses_keys |= plan.loses_keys;
        let mut filters = plan.filters.iter();
        self.oracle.lock().facts.blurred |=
            filters.any(|f| f.lost_tombstones > 0 || (f.lost_pages > 0 && !f.rebuilt));

        let options = self.rig.options();
        let options = if calm { options } else { self.with_random_limit(options) };
        let how = RecoverOptions::new().accept_loss(plan.loses_keys);
        if self.look(options.recover(STORE, &how)).is_none() {
            return self.count("interrupted recover");
        }
        self.count("recover");
        plan.filters.iter().filter(|f| f.rebuilt).for_each(|_| self.count("recover by rebuild"));
        self.reader.lock().take();
        self.progress.lock().harmed = Harmed::Recovered;
        self.rig.disk.sparing(|| self.verify());
        if *loses_keys {
            self.progress.lock().harmed = Harmed::Lossy;
            self.check_loss_is_marked();
        }
    }

    fn check_loss_is_marked(&self) {
        self.rig.disk.calm();
        let store = self.rig.options().open_existing(STORE);
        let store = store.unwrap_or_else(|error| panic!("{BROKEN}: {error}"));
        let view = self.view(&store, View::of_filters).expect("nothing is left to fail");
        let oracle = self.oracle.lock();
        for (name, answers) in view.filters.iter().filter(|(_, f)| f.health != Health::Lossy) {
            let mut sets =
                oracle.after_crash.0.iter().filter_map(|s| s.filters.get_key_value(&**name));
            let whole =
                sets.any(|(name, set)| answers.difference(name, set, &oracle.facts).is_none());
            assert!(whole, "{BROKEN}: {name} has lost keys, and is not marked");
        }
        drop(oracle);
        self.count("accepted loss");
    }
}
