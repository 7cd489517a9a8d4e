//! Compaction: freeing garbage, rebuilding chains and folding layers.

mod build;
mod fold;
mod garbage;
mod plan;
mod rebuild;
mod reclaim;
mod redate;
mod shuffle;
mod sorter;

use std::sync::Arc;

use fold::fold;
use garbage::{Garbage, free_garbage};
use plan::{FilterWork, plan_step, rebuild_pays};
pub(crate) use rebuild::Goal;
use rebuild::rebuild;
use redate::redate;
use serde::{Deserialize, Serialize};
pub(crate) use shuffle::for_each_shuffled;

use crate::engine::Engine;
use crate::engine::live::View;
use crate::error::{Error, Result};
use crate::filter::Room;
use crate::setters::setters;
use crate::sync::Mutex;

/// What [`Store::compact`](crate::Store::compact) should do. The default is every filter, with its rate and capacity kept.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct CompactOptions {
    pub(crate) filter: Option<String>,
    pub(crate) goal: Goal,
    pub(crate) dry_run: bool,
}

impl CompactOptions {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Leaves the other filters' layers as they are.
        fn filter(name: impl Into<String>) { self.filter = Some(name.into()) }
        /// Gives up unused capacity. A growing filter grows again; a fixed one stays smaller.
        fn shrink(shrink: bool) { self.goal.shrink = shrink }
        /// Rebuilds at a new false-positive rate, which needs kept digests.
        fn fp_rate(fp_rate: f64) { self.goal.fp_rate = Some(fp_rate) }
        /// Only estimates. This works on a read-only store too.
        fn dry_run(dry_run: bool) { self.dry_run = dry_run }
    }
}

/// What a compaction did, or is estimated to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompactReport {
    /// Nothing was changed.
    pub dry_run: bool,
    /// The space that the store took.
    pub disk_bytes_before: u64,
    /// The space that it takes afterwards.
    pub disk_bytes_after: u64,
    /// The difference, if it is a gain.
    pub freed_bytes: u64,
    /// The free space that the largest step needs.
    pub needed_bytes: u64,
    /// By name.
    pub filters: Vec<CompactedFilter>,
}

/// One filter in a [`CompactReport`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompactedFilter {
    /// The filter's name.
    pub name: String,
    /// What happened to its layers.
    pub action: CompactAction,
    /// How many layers it had.
    pub layers_before: u64,
    /// How many it has afterwards.
    pub layers_after: u64,
    /// The size that its bit arrays had.
    pub bytes_before: u64,
    /// Their size afterwards.
    pub bytes_after: u64,
}

/// What a compaction does to a filter's layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CompactAction {
    /// Nothing.
    Unchanged,
    /// Under-filled layers are made smaller.
    Folded,
    /// They are replaced by one layer, built from the kept digests.
    Rebuilt,
    /// Their dates, which were in the future, are brought back to the system's clock.
    Redated,
}

/// Lets one compaction of a store run at a time.
pub(crate) struct Compactor {
    engine: Arc<Engine>,
    /// Taken before any of the engine's locks.
    turn: Mutex<()>,
}

impl Compactor {
    pub fn new(engine: &Arc<Engine>) -> Arc<Self> {
        Arc::new(Self { engine: engine.clone(), turn: Mutex::default() })
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// It waits for a compaction that is under way.
    pub fn compact(&self, options: &CompactOptions) -> Result<CompactReport> {
        let (engine, context) = (&self.engine, self.engine.context());
        let _turn = (!options.dry_run).then(|| self.turn.lock());
        // Before a resume drops the old log, which is space that this frees.
        let (before, log_bytes) = engine.disk_and_log_bytes();
        if !options.dry_run {
            engine.resume_if_room()?;
        }
        if options.dry_run || engine.lacks_room() {
            engine.check_open()
        } else {
            engine.check_writable()
        }?;
        let steps: Result<Vec<FilterWork>> = match &options.filter {
            Some(name) => {
                Ok(vec![plan_step(context, &*engine.directory().get(name)?.view()?, options)?])
            }
            None => {
                engine.directory().views().map(|view| plan_step(context, &view, options)).collect()
            }
        };
        let mut steps = steps?;
        // Among very many filters, a new version would cost far more than the work on one small one.
        let is_slight = options.filter.is_some()
            && !engine.lacks_room()
            && !engine.version().pays_to_free(steps[0].filter.bytes_before + steps[0].freed_bytes);
        let garbage = if is_slight { Garbage::default() } else { Garbage::of(&engine.version())? };
        let tidy_up = || if is_slight { engine.flush() } else { free_garbage(engine) };
        let step_bytes = steps.iter().map(|step| step.needed_bytes).max().unwrap_or(0);
        let needed_bytes = step_bytes.max(garbage.needed_bytes()).max(context.budget.unsaved());

        let after = if options.dry_run && is_slight {
            before
        } else if options.dry_run {
            let freed: u64 = steps.iter().map(|step| step.freed_bytes).sum();
            let stored = before - log_bytes + context.budget.buffered();
            stored.saturating_sub(garbage.freed_bytes() + freed)
        } else {
            tidy_up()?;
            context.dir.check_space(step_bytes)?;
            let has_work = steps.iter().any(|step| step.filter.action != CompactAction::Unchanged);
            let mut undone = Ok(());
            for FilterWork { filter, .. } in &mut steps {
                match self.carry_out(filter, options.goal) {
                    Ok(()) => {}
                    // Someone else has dropped, renamed, cleared or begun to replace this one.
                    Err(error @ (Error::FilterNotFound(_) | Error::Busy(_))) => {
                        filter.action = CompactAction::Unchanged;
                        filter.layers_after = filter.layers_before;
                        filter.bytes_after = filter.bytes_before;
                        let keeps_old_rate = options.goal.fp_rate.is_some()
                            && engine.directory().get(&filter.name).is_ok();
                        if options.filter.is_some() || keeps_old_rate {
                            undone = undone.and(Err(error));
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
            if has_work {
                tidy_up()?;
            }
            undone?;
            engine.disk_and_log_bytes().0
        };
        Ok(CompactReport {
            dry_run: options.dry_run,
            disk_bytes_before: before,
            disk_bytes_after: after,
            freed_bytes: before.saturating_sub(after),
            needed_bytes,
            filters: steps.into_iter().map(|step| step.filter).collect(),
        })
    }

    fn carry_out(&self, filter: &mut CompactedFilter, goal: Goal) -> Result<()> {
        let engine = &self.engine;
        match filter.action {
            CompactAction::Unchanged => return Ok(()),
            CompactAction::Redated => redate(engine, &filter.name)?,
            CompactAction::Folded => fold(engine, &filter.name)?,
            CompactAction::Rebuilt => rebuild(engine, &filter.name, goal, Room::Little)?,
        }
        engine.free_ended_filters()?;
        let view = engine.directory().get(&filter.name)?.view()?;
        filter.layers_after = view.layers().len() as u64;
        filter.bytes_after = view.layers().iter().map(|layer| layer.bytes()).sum();
        Ok(())
    }

    /// Rebuilds the filters for which that pays. It waits for a compaction that is under way.
    pub fn settle(&self) -> Result<()> {
        let _turn = self.turn.lock();
        self.rebuild_due()
    }

    /// Like [`Compactor::settle`], but does nothing if a compaction is under way.
    pub fn settle_unless_busy(&self) -> Result<()> {
        let Some(_turn) = self.turn.try_lock() else { return Ok(()) };
        self.rebuild_due()
    }

    /// One filter's failure does not keep the others from their turn.
    fn rebuild_due(&self) -> Result<()> {
        let (engine, mut outcome) = (&self.engine, Ok(()));
        engine.check_writable()?;
        let views = engine.directory().views_with(&|filter| filter.may_need_rebuild());
        for view in views.filter(|view| rebuild_pays(view)) {
            match self.rebuild_unasked(view, Room::ToGrow) {
                Ok(()) | Err(Error::Busy(_) | Error::FilterNotFound(_)) => {}
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// Keeps the filter's rate and capacity, and fails first if the disk lacks the space.
    fn rebuild_unasked(&self, view: Arc<View>, room: Room) -> Result<()> {
        let context = self.engine.context();
        let step = plan_step(context, &view, &CompactOptions::new())?;
        drop(view);
        context.dir.check_space(step.needed_bytes)?;
        rebuild(&self.engine, &step.filter.name, Goal::default(), room)
    }
}
