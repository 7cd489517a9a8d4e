//! The two ways to commit a version: beside writers, or with all of them held back.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use super::cursors::StoreCursors;
use super::directory::{Directory, Frozen, Succession};
use super::idle_filters::shelve;
use super::journal::{Alone, Journal, PanicWatch};
use super::load::Loaded;
use super::slot::{Attempt, Slot};
use super::stored_version::{Fit, Version};
use crate::engine::live::{Filters, FrozenFilter, Outputs};
use crate::error::{Damage, Error, Result};
use crate::storage::log::{Log, Replayed, Turn};
use crate::storage::pages::{Cursors, Files, LogStart, Manifest};
use crate::sync::{Mutex, MutexGuard};

pub(crate) struct Versions {
    journal: Arc<Journal>,
    directory: Arc<Directory>,
    cursors: Arc<StoreCursors>,
    /// Held for the whole of a checkpoint, and of anything else that commits a manifest.
    current: Mutex<Version>,
    summary: Mutex<Summary>,
}

/// What can be asked about the stored version without waiting.
#[derive(Clone, Default)]
pub(crate) struct Summary {
    pub version: u64,
    pub stored_bytes: u64,
    /// How much log was replayed on top of it.
    pub replayed_bytes: u64,
    pub torn_tail: Option<Damage>,
}

/// The right to commit the next version.
pub(crate) struct VersionGuard<'a> {
    _watch: PanicWatch<'a>,
    versions: &'a Versions,
    version: MutexGuard<'a, Version>,
}

/// A checkpoint whose moment has been marked.
struct Cut {
    log: Arc<Log>,
    turn: Turn,
    filters: Frozen,
    cursors: Cursors,
    started: Instant,
}

impl Versions {
    pub(in crate::engine) fn new(
        journal: &Arc<Journal>,
        directory: &Arc<Directory>,
        cursors: &Arc<StoreCursors>,
        loaded: Loaded,
    ) -> Self {
        let Loaded { version, filters, replayed, .. } = loaded;
        let versions = Self {
            journal: journal.clone(),
            directory: directory.clone(),
            cursors: cursors.clone(),
            current: Mutex::new(version),
            summary: Mutex::default(),
        };
        let (guard, alone) = (versions.lock(), journal.alone());
        guard.show(&alone, filters, replayed, Succession::NewEpoch);
        drop((alone, guard));
        versions
    }

    pub fn lock(&self) -> VersionGuard<'_> {
        VersionGuard { version: self.current.lock(), _watch: self.journal.watch(), versions: self }
    }

    pub(in crate::engine) fn try_lock(&self) -> Option<VersionGuard<'_>> {
        let version = self.current.try_lock()?;
        Some(VersionGuard { version, _watch: self.journal.watch(), versions: self })
    }

    pub fn summary(&self) -> Summary {
        self.summary.lock().clone()
    }

    pub fn checkpoint_if_due(&self) -> Result<()> {
        if self.journal.checkpoint_is_due(&*self.journal.log()?) {
            self.lock().checkpoint()
        } else {
            Ok(())
        }
    }

    /// Holds a writer up until checkpoints have caught up.
    #[cold]
    pub fn catch_up_with_writers(&self) -> Result<()> {
        // The lock is held by the checkpoint that is running, which may be enough.
        let mut version = self.lock();
        if self.journal.is_behind(&*self.journal.log()?) { version.checkpoint() } else { Ok(()) }
    }

    /// Holds writers back, with all that they have written stored.
    pub(in crate::engine) fn quiesce(&self) -> Result<(VersionGuard<'_>, Alone<'_>)> {
        let mut version = self.lock();
        // Most of what has changed is stored before anyone has to wait.
        version.checkpoint()?;
        let (mut alone, emptying) = (self.journal.alone(), version.files_to_empty());
        if let Some(cut) = version.cut(&mut alone, &emptying)? {
            self.directory.thaw(&alone, &version.save(cut, &emptying)?);
        }
        Ok((version, alone))
    }

    /// Makes a new version out of the stored one. Writers wait meanwhile; lookups do not.
    ///
    /// A staged filter would let writers go on, but only digests can be copied to one. A rollback,
    /// a fold and a union of bits work on pages, and have nothing to catch up from.
    pub(in crate::engine) fn rewrite(
        &self,
        edit: &mut dyn FnMut(&Version, &mut Manifest, &mut Outputs) -> Attempt<()>,
    ) -> Attempt<()> {
        let (mut version, mut alone) = self.quiesce()?;
        let (mut next, mut out) = (version.manifest().clone(), version.outputs(&BTreeSet::new()));
        edit(&version, &mut next, &mut out)?;
        let files = out.finish()?;
        let old = version.manifest();
        if next == *old {
            return Ok(());
        }
        let old_filters = old.filters.clone();
        let succession =
            if next.epoch == old.epoch { Succession::SameEpoch } else { Succession::NewEpoch };

        // In the same run, a reader of an earlier manifest would go on to frames that do not fit it.
        let (log, start) = Log::start(self.journal.context()).map_err(|e| self.journal.stop(e))?;
        next.log = Some(start);
        version
            .version
            .commit(next, files, Fit::Beside)
            .map_err(|error| self.journal.stop(error))?;
        alone.set_log(Some(log));
        let new = &version.manifest().filters;
        let filters = Filters::packed(self.journal.context(), new, version.files());
        let is_same = |id| new.get(id).is_some_and(|filter| old_filters.get(id) == Some(filter));
        self.directory.install(&alone, filters, &is_same, succession);
        version.summarize();
        self.cursors.install(&alone, version.manifest().cursors.clone());
        Ok(())
    }
}

impl Deref for VersionGuard<'_> {
    type Target = Version;

    fn deref(&self) -> &Version {
        &self.version
    }
}

impl VersionGuard<'_> {
    pub fn checkpoint(&mut self) -> Result<()> {
        self.checkpoint_emptying(&self.files_to_empty())
    }

    /// Stores the state at one log position while inserts go on, and moves the pages out of the
    /// `emptying` files.
    pub fn checkpoint_emptying(&mut self, emptying: &BTreeSet<u64>) -> Result<()> {
        let Versions { journal, directory, .. } = self.versions;
        let Some(cut) = self.cut(&mut journal.alone(), emptying)? else { return Ok(()) };
        let saved = self.save(cut, emptying)?;
        directory.thaw(&journal.alone(), &saved);
        // The old buffers and files go with `saved`, once writers are under way again.
        drop(saved);
        self.shelve();
        if self.has_pinned_files() {
            journal.note_change();
            return self.checkpoint_emptying(&BTreeSet::new());
        }
        Ok(())
    }

    /// A filter as it is in memory, in a store that takes no writes. This lock keeps a refresh or a
    /// reopen away from it.
    pub fn freeze(&self, slot: &Slot) -> Result<FrozenFilter> {
        Ok(slot.lock().current()?.freeze())
    }

    pub(in crate::engine) fn shelve(&self) {
        shelve(&self.versions.journal, &self.versions.directory);
    }

    /// `None` if there is nothing to store.
    fn cut(&self, alone: &mut Alone, emptying: &BTreeSet<u64>) -> Result<Option<Cut>> {
        let (log, started) = (self.versions.journal.log()?, Instant::now());
        if !alone.take_changed() && emptying.is_empty() {
            return Ok(None);
        }
        let (turn, filters) = (log.cut(), self.versions.directory.freeze(alone));
        Ok(Some(Cut { log, turn, filters, cursors: self.versions.cursors.all(), started }))
    }

    fn save(&mut self, cut: Cut, emptying: &BTreeSet<u64>) -> Result<Vec<FrozenFilter>> {
        let journal = &self.versions.journal;
        let start = cut.log.wait_cut(cut.turn).map_err(|error| journal.stop(error))?;
        let Frozen { mut open, shelved } = cut.filters;
        self.version
            .save(&mut open, shelved, cut.cursors, Some(start), emptying, Fit::Beside)
            .map_err(|e| journal.stop(e))?;
        self.note_commit();
        let (version, took) = (self.manifest().version, cut.started.elapsed());
        tracing::debug!(version, ?took, "checkpoint");
        let store = journal.context().label();
        metrics::histogram!("everbloom_checkpoint_seconds", "store" => store).record(took);
        Ok(open)
    }

    /// Commits an edit of the current manifest that leaves its filters alone.
    pub(in crate::engine) fn amend(&mut self, next: Manifest) -> Result<()> {
        assert!(next.filters == self.manifest().filters);
        self.versions.journal.check_writable()?;
        self.commit(next, Fit::Beside)
    }

    /// Commits the current manifest with something left out, even on a full disk.
    pub(in crate::engine) fn shed(&mut self, next: Manifest) -> Result<()> {
        self.commit(next, Fit::Tight)
    }

    fn commit(&mut self, next: Manifest, fit: Fit) -> Result<()> {
        self.version
            .commit(next, Files::new(), fit)
            .map_err(|error| self.versions.journal.stop(error))?;
        self.note_commit();
        Ok(())
    }

    fn note_commit(&self) {
        self.versions.directory.restock(&self.manifest().filters, self.files());
        self.summarize();
    }

    fn summarize(&self) {
        let stored_bytes = self.bytes();
        self.versions.journal.context().budget.set_catalog(self.manifest().memory_bytes());
        let mut summary = self.versions.summary.lock();
        (summary.stored_bytes, summary.version) = (stored_bytes, self.manifest().version);
    }

    /// Goes on from what was read from the disk, in place of what is in memory.
    pub(in crate::engine) fn take_up(&mut self, alone: &Alone, loaded: Loaded) {
        let is_same = loaded.version.manifest().epoch == self.manifest().epoch;
        *self.version = loaded.version;
        let succession = if is_same { Succession::SameEpoch } else { Succession::NewEpoch };
        self.versions.directory.drop_successors(alone);
        self.show(alone, loaded.filters, loaded.replayed, succession);
    }

    fn show(&self, alone: &Alone, filters: Filters, replayed: Replayed, succession: Succession) {
        let cursors = filters.cursors().clone();
        self.versions.directory.install(alone, filters, &|_| false, succession);
        self.versions.cursors.install(alone, cursors);
        self.summarize();
        let mut summary = self.versions.summary.lock();
        (summary.torn_tail, summary.replayed_bytes) = (replayed.torn_tail, replayed.bytes);
        drop(summary);
        self.shelve();
    }

    /// Stores what is in memory, and lets writes begin in a new log.
    pub(in crate::engine) fn start_run(&mut self, alone: &mut Alone) -> Result<()> {
        let mut outcome = self.start_log(alone);
        // A checkpoint that was killed may have filled the disk. Until a commit of our own, the copies
        // of the manifest may differ, and nothing can be deleted.
        if outcome.as_ref().is_err_and(Error::is_full_disk) && self.has_garbage() {
            self.versions.directory.drop_successors(alone);
            self.shed(self.manifest().clone())?;
            self.version.sweep();
            outcome = self.start_log(alone);
        }
        match outcome {
            // The old log, and the pages of what it dropped, may be all the room that there is.
            Err(error) if error.is_full_disk() && self.manifest().log.is_some() => {
                self.store_without_log(alone, None)?;
                self.start_log(alone)
            }
            outcome => outcome,
        }
    }

    fn start_log(&mut self, alone: &mut Alone) -> Result<()> {
        let (log, start) = Log::start(self.versions.journal.context())?;
        alone.take_changed();
        if let Err(error) = self.store_all(alone, Some(start), &self.excess_files(), None) {
            if error.is_full_disk() {
                self.discard_run(start);
            }
            return Err(error);
        }
        self.version.sweep();
        alone.set_log(Some(log));
        alone.resume();
        Ok(())
    }

    /// Stores what is in memory, but for one filter, in as little space as it can.
    pub(in crate::engine) fn store_without_log(
        &mut self,
        alone: &mut Alone,
        but: Option<u64>,
    ) -> Result<()> {
        self.store_all(alone, None, &BTreeSet::new(), but)?;
        self.version.sweep();
        alone.set_log(None);
        Ok(())
    }

    /// Stores what is in memory, so that the next open has no log to replay.
    pub(in crate::engine) fn end_run(&mut self, alone: &Alone) -> Result<()> {
        self.store_all(alone, None, &self.files_to_empty(), None)
    }

    fn store_all(
        &mut self,
        alone: &Alone,
        log: Option<LogStart>,
        emptying: &BTreeSet<u64>,
        but: Option<u64>,
    ) -> Result<()> {
        let Versions { directory, cursors, .. } = self.versions;
        directory.drop_successors(alone);
        let Frozen { open: mut frozen, mut shelved } = directory.freeze(alone);
        frozen.retain(|filter| Some(filter.id()) != but);
        shelved.retain(|filter| Some(filter.id()) != but);
        // Only a version that frees the log is worth doing without the second copy for a moment.
        let fit = if log.is_none() { Fit::Tight } else { Fit::Beside };
        self.version.save(&mut frozen, shelved, cursors.all(), log, emptying, fit)?;
        directory.thaw(alone, &frozen);
        self.note_commit();
        Ok(())
    }

    pub(in crate::engine) fn close_files(&mut self) {
        self.version.close_files();
    }
}
