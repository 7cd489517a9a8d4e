//! Opening, refreshing and closing.
//!
//! A writer never appends to a log that it found. It replays it, stores the result as a version,
//! and starts a new run, so nothing is built on bytes that only the cache may hold.

use std::sync::Arc;
use std::time::Duration;

use super::lock::{WriterLock, holds_store, require_store};
use super::writer_status::Trouble;
use crate::engine::Engine;
use crate::engine::state::directory::Directory;
use crate::engine::state::durability::Durability;
use crate::engine::state::journal::Journal;
use crate::engine::state::load::Loaded;
use crate::engine::state::stored_version::Version;
use crate::engine::state::versions::Versions;
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::pages::Manifest;
use crate::sync::Mutex;
use crate::threads::Threads;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Access {
    Create,
    Write,
    Read,
    Snapshot(String),
}

impl Access {
    pub fn writes(&self) -> bool {
        matches!(self, Self::Create | Self::Write)
    }

    fn snapshot(&self) -> Option<&str> {
        if let Self::Snapshot(name) = self { Some(name) } else { None }
    }
}

/// Takes the writer's lock. With `create`, a missing or empty directory becomes a store.
pub(crate) fn lock_store(context: &Context, wait: Duration, create: bool) -> Result<WriterLock> {
    let dir = &context.dir;
    if !create {
        require_store(dir)?;
    } else if !holds_store(dir)? {
        dir.make()?;
    }
    // Before the lock file is touched, so that a newer store is left exactly as it was.
    if let Err(error @ Error::NewerFormat { .. }) = Manifest::read(dir) {
        return Err(error);
    }
    let lock = WriterLock::take(context, wait)?;
    if holds_store(dir)? {
        // The last holder may have died between naming a manifest and syncing that name.
        dir.sync()?;
    } else {
        Version::create(context)?;
    }
    Ok(lock)
}

impl Engine {
    pub fn open(
        context: &Arc<Context>,
        access: Access,
        durability: Durability,
        lock_wait: Duration,
    ) -> Result<Arc<Self>> {
        let (lock, loaded) = if access.writes() {
            let lock = lock_store(context, lock_wait, access == Access::Create)?;
            (Some(lock), Loaded::for_writer(context)?)
        } else {
            require_store(&context.dir)?;
            (None, Loaded::for_reader(context, access.snapshot(), &[], &|_, _| None)?)
        };
        let journal = Journal::new(context, durability);
        let directory = Directory::new(&journal);
        let cursors = Arc::default();
        let versions = Versions::new(&journal, &directory, &cursors, loaded);
        if access.writes() {
            match versions.lock().start_run(&mut journal.alone()) {
                // It can answer lookups, and free space.
                Err(error) if error.is_full_disk() => drop(journal.stop(error)),
                started => started?,
            }
        }
        let (lock, (rebuild_turn, transaction_turn)) = (Mutex::new(lock), Default::default());
        Ok(Arc::new(Self {
            access,
            journal,
            directory,
            cursors,
            versions,
            rebuild_turn,
            transaction_turn,
            lock,
        }))
    }

    /// Lets other processes see a writer's trouble.
    pub fn post(&self, trouble: &Trouble) -> Result<()> {
        self.lock.lock().as_ref().map_or(Ok(()), |lock| lock.post(trouble))
    }

    pub fn refresh(&self) -> Result<()> {
        let mut version = self.versions.lock();
        self.journal.check_open()?;
        if self.access != Access::Read {
            return Ok(());
        }
        let epoch = version.manifest().epoch;
        let slots = self.directory.slots();
        let open: Vec<u64> = slots.iter().map(|slot| slot.last_view().head().id()).collect();
        let loaded = Loaded::for_reader(self.context(), None, &open, &|new_epoch, filter| {
            let slot = self.directory.get(&filter.name).ok()?;
            let mut guard = slot.lock();
            let is_same = new_epoch == epoch && guard.current_id() == Some(filter.id);
            if is_same { guard.take_current() } else { None }
        })?;
        version.take_up(&self.journal.alone(), loaded);
        Ok(())
    }

    /// Turns away writes, stops the store's threads, stores everything, and lets go of the store.
    pub fn close(&self, threads: &mut Threads) -> Result<()> {
        if !self.journal.close() {
            return Ok(());
        }
        threads.stop();
        let (mut version, mut alone) = (self.versions.lock(), self.journal.alone());
        let mut outcome = Ok(());
        if let Some(log) = alone.last_log() {
            // Even after a failed checkpoint, what the log can still take should be kept.
            let flushed = log.flush();
            log.abandon(Error::Closed);
            outcome = match self.journal.failure() {
                Some(failure) => Err(Error::Stopped(Box::new(failure))),
                None => flushed.and_then(|()| version.end_run(&alone)),
            };
        }
        let failure = self.journal.failure().or(outcome.clone().err());
        if failure.is_some_and(|why| why.is_full_disk()) && version.check_in_place().is_ok() {
            // If the disk is still full, the next writer does it.
            let _ = Manifest::restore_second_copy(&self.context().dir);
        }
        alone.set_log(None);
        self.directory.close(&alone);
        version.close_files();
        self.lock.lock().take();
        outcome
    }
}
