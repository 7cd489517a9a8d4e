//! Running a job, for the first time or again.

use std::ops::Range;

use super::Simulation;
use super::oracle::BROKEN;
use super::sets::{Change, Name};
use crate::Batch;
use crate::simulation::rig::keys;

pub(super) fn run(sim: &Simulation, name: Name, numbers: Range<usize>, job: usize) {
    // The model cannot tell which jobs a recovery has lost.
    if sim.oracle.lock().facts.has_lost_jobs {
        return;
    }
    sim.use_keys(&numbers, false);
    let before = sim.oracle.lock().now();
    let batch = Batch::new().keys(keys(numbers.clone())).job(job.to_string());
    let change = (Change::Job(name, numbers, job), sim.acknowledged());
    let Some(new) = sim.call("job", change, || sim.store().open_filter(name)?.commit(batch)) else {
        return;
    };
    let (after, is_blurred) = {
        let oracle = sim.oracle.lock();
        (oracle.now(), oracle.facts.is_blurred())
    };
    let mut first_runs = after.0.iter().filter_map(|state| state.filters.get(name)?.jobs.get(&job));
    let agrees = |(found, &new): (&Option<bool>, &bool)| *found != Some(new) || is_blurred && !new;
    let allowed =
        first_runs.any(|found| found.len() == new.len() && found.iter().zip(&new).all(agrees));
    assert!(allowed, "{BROKEN}: job {job} in {name} did not answer as it first did");
    if before.0.iter().all(|it| it.filters.get(name).is_some_and(|set| set.jobs.contains_key(&job)))
    {
        sim.count("repeated job");
    }
}
