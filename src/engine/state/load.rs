//! From the files to filters in memory: the manifest, then the log on top of it.

use std::sync::Arc;

use crate::engine::live::{Filters, Writer};
use crate::engine::state::stored_version::{Fit, Version};
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::log::{Event, Record, Replayed, Scanner};
use crate::storage::pages::{FilterDefinition, LogStart, Manifest};

/// How often a reader starts again because a writer deleted files from under it.
const READ_ATTEMPTS_MAX: usize = 100;

pub(in crate::engine) struct Loaded {
    pub version: Version,
    pub filters: Filters,
    pub replayed: Replayed,
    /// What the replay had buffered before the last frame, and the most that one frame has added.
    buffered: u64,
    frame_buffered_max: u64,
}

/// Runs `read` on the current version. It starts again if `read` gives [`Error::overtaken`], or
/// meets damage that a live writer's checkpoint explains.
pub(crate) fn beside_writer<T>(
    context: &Arc<Context>,
    mut read: impl FnMut(Version) -> Result<T>,
) -> Result<T> {
    for _ in 0..READ_ATTEMPTS_MAX {
        let version = Version::open(context)?;
        let serial = version.manifest().serial;
        match read(version) {
            Err(Error::Busy(_)) => {}
            Err(Error::Corrupt(_)) if has_moved_on(context, serial)? => {}
            outcome => return outcome,
        }
    }
    Err(Error::overtaken())
}

fn has_moved_on(context: &Context, serial: u64) -> Result<bool> {
    Ok(Manifest::read(&context.dir)?.is_some_and(|(now, _)| now.serial != serial))
}

impl Loaded {
    /// The filters as the manifest has them, or as one of its snapshots does.
    fn new(context: &Arc<Context>, version: Version, snapshot: Option<&str>) -> Result<Self> {
        if let Some(damage) = version.bad_copy() {
            context.repaired(damage.clone());
        }
        for file in version.files().values() {
            file.check_length()?;
        }
        let manifest = version.manifest();
        let (entries, cursors) = match snapshot.map(|name| manifest.snapshot(name)).transpose()? {
            Some(snapshot) => (&snapshot.filters, &snapshot.cursors),
            None => (&manifest.filters, &manifest.cursors),
        };
        let filters = Filters::packed(context, entries, version.files()).with_cursors(cursors);
        Ok(Self {
            version,
            filters,
            replayed: Replayed::default(),
            buffered: 0,
            frame_buffered_max: 0,
        })
    }

    /// For whoever holds the writer's lock.
    pub fn for_writer(context: &Arc<Context>) -> Result<Self> {
        let mut loaded = Self::new(context, Version::open(context)?, None)?;
        match loaded.replay(context, Self::save_if_full) {
            Err(full) if full.is_full_disk() => {
                drop(loaded);
                loaded = Self::for_reader(context, None, &[], &|_, _| None).map_err(|_| full)?;
            }
            replayed => drop(replayed?),
        }
        if let Some(damage) = &loaded.replayed.torn_tail {
            tracing::warn!(%damage, "dropped a torn tail");
        }
        Ok(loaded)
    }

    /// Changes no file. For the ids that were `open`, `earlier` may give up the same filter in the same
    /// epoch, whose resident layers then stay so.
    pub fn for_reader(
        context: &Arc<Context>,
        snapshot: Option<&str>,
        open: &[u64],
        earlier: &dyn Fn(u64, &FilterDefinition) -> Option<Writer>,
    ) -> Result<Self> {
        beside_writer(context, &|version| {
            let mut loaded = Self::new(context, version, snapshot)?;
            if snapshot.is_some() {
                return Ok(loaded);
            }
            for &id in open {
                loaded.filters.open_one(id);
            }
            for writer in loaded.filters.all_mut() {
                let epoch = loaded.version.manifest().epoch;
                if let Some(earlier) = earlier(epoch, &writer.head().definition()) {
                    writer.adopt(earlier)?;
                }
            }
            // Some of a new filter's keys are only in the checkpoint just before it takes over.
            let took_over = loaded.replay(context, Self::check_fit)?;
            if took_over && has_moved_on(context, loaded.version.manifest().serial)? {
                return Err(Error::overtaken());
            }
            Ok(loaded)
        })
    }

    /// Tells whether a filter took over from another.
    fn replay(
        &mut self,
        context: &Arc<Context>,
        after_frame: fn(&mut Self, &Context, LogStart) -> Result<()>,
    ) -> Result<bool> {
        let mut took_over = false;
        let mut scanner = Scanner::open(context, self.version.manifest().log)?;
        while let Some(event) = scanner.next()? {
            let (records, end) = match event {
                Event::Frame { records, end } => (records, end),
                Event::Gap(damage) => return Err(Error::Corrupt(damage)),
            };
            for record in &records {
                self.filters.apply(record)?;
                took_over |= matches!(record, Record::TakeOver { .. });
            }
            after_frame(self, context, end)?;
        }
        self.replayed = scanner.finish();
        for damage in self.replayed.harmless.drain(..) {
            context.repaired(damage);
        }
        self.filters.drop_staged();
        Ok(took_over)
    }

    /// Stores what has been replayed up to `end`, if it has filled its share of memory. It commits
    /// a version, so that an open that is cut short keeps its progress. A recovery spills without one.
    fn save_if_full(&mut self, context: &Context, end: LogStart) -> Result<()> {
        if self.filters.buffered() > context.budget.buffered_max() {
            let (mut frozen, emptying) = (self.filters.freeze(), self.version.excess_files());
            let (unopened, cursors) = (self.filters.unopened(), self.filters.cursors().clone());
            self.version.save(&mut frozen, unopened, cursors, Some(end), &emptying, Fit::Beside)?;
            self.filters.thaw(&frozen);
            self.filters.restock(&self.version.manifest().filters, self.version.files());
        }
        Ok(())
    }

    fn check_fit(&mut self, context: &Context, _end: LogStart) -> Result<()> {
        let (budget, buffered) = (&context.budget, self.filters.buffered());
        let Some(limit) = budget.limit() else { return Ok(()) };
        let added = buffered.saturating_sub(std::mem::replace(&mut self.buffered, buffered));
        self.frame_buffered_max = self.frame_buffered_max.max(added);
        // A writer with the same limit may be a batch or two past its share, however large they are.
        let buffered = buffered.saturating_sub(2 * self.frame_buffered_max);
        if buffered <= budget.buffered_max() || budget.held() + buffered <= limit + limit / 4 {
            return Ok(());
        }
        Err(Error::OutOfMemory(format!(
            "the store's log does not fit a memory limit of {}; raise the limit, or compact the store first",
            bytesize::ByteSize(limit)
        )))
    }
}
