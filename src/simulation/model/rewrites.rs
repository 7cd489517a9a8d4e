//! The steps that put a new filter in an old one's place.

use std::ops::Range;
use std::sync::Arc;

use super::Simulation;
use super::oracle::Outcome::{Acknowledged, Durable};
use super::sets::{Change, Name, config};
use super::steps::Step;
use crate::simulation::rig::keys;
use crate::{CompactAction, CompactOptions, ExportOptions, ImportOptions};

pub(super) fn compact(sim: &Simulation, shrink: bool, new_rate_for: Option<Name>) {
    if !shrink && new_rate_for.is_none() && sim.one_in(2) {
        sim.call("settle", (Change::Nothing, Acknowledged), || sim.store().settle());
        return;
    }
    let mut options = CompactOptions::new().shrink(shrink);
    if let Some(name) = new_rate_for {
        options = options.filter(name).fp_rate(1e-13);
    }
    let compact = || sim.store().compact(&options);
    let Some(report) = sim.call("compact", (Change::Nothing, Durable), compact) else {
        return;
    };
    for filter in report.filters {
        match filter.action {
            CompactAction::Unchanged | CompactAction::Redated => {}
            CompactAction::Folded => sim.count("fold"),
            CompactAction::Rebuilt => sim.count("rebuild"),
        }
    }
}

pub(super) fn merge(sim: &Simulation, to: Name, from: Name) {
    let what = if from.ends_with("kept") { "merge digests" } else { "merge bits" };
    let store = sim.store();
    sim.call(what, (Change::Merge { to, from }, Durable), || {
        store.open_filter(to)?.merge(&store.open_filter(from)?)
    });
}

pub(super) fn import(sim: &Simulation, from: Name, to: Name) {
    let (store, mut file) = (sim.store(), Vec::new());
    sim.call("import", (Change::Import { from, to }, Durable), || {
        store.open_filter(from)?.export_to(&mut file, &ExportOptions::new().digests(true))?;
        store.import_from(to, file.as_slice(), &ImportOptions::new().replace(true).shrink(true))
    });
}

/// Builds a replacement in two halves, with other steps between them.
pub(super) fn replace(sim: &Arc<Simulation>, name: Name, numbers: Range<usize>) -> Option<()> {
    sim.use_keys(&numbers, false);
    let begin = || sim.store().replace_filter(name, config(name));
    let replacement = sim.call("stage", (Change::Stage(name), Acknowledged), begin)?;
    let middle = numbers.start.midpoint(numbers.end);
    for half in [numbers.start..middle, middle..numbers.end] {
        let change = (Change::InsertStaged(half.clone()), Acknowledged);
        sim.call("insert staged", change, || replacement.insert_many(keys(half)))?;
        let write = sim.dealer.lock().write();
        let step = sim.dealer.lock().pick(&[write, Step::Checkpoint, Step::Flush]);
        if !depends_on_false_positives(sim, name, &step) {
            sim.perform(&step);
        }
    }
    if sim.one_in(5) {
        return None;
    }
    sim.call("replace", (Change::TakeOver, sim.acknowledged()), || {
        replacement.shrink(true).commit()
    })?;
    Some(())
}

/// A removal takes from a replacement the keys that the old filter reports, which sets cannot foresee
/// where it has false positives.
pub(super) fn depends_on_false_positives(sim: &Simulation, replaced: Name, step: &Step) -> bool {
    matches!(*step, Step::Remove(from, _) if from == replaced)
        && (replaced.starts_with("crowded") || sim.oracle.lock().facts.is_blurred())
}
