//! The core of an open store. Each thing has one owner:
//!
//! | Owner | Owns |
//! | --- | --- |
//! | [`Journal`] | The log, whether writes have stopped, and the barrier between writes and cuts |
//! | [`Slot`] | A filter's view for lookups, and the lock around its writer and any successor |
//! | [`Directory`] | Which slot has which name |
//! | [`StoreCursors`] | The cursors that belong to no filter |
//! | [`Versions`] | Checkpoints, rewrites and snapshots |
//!
//! The floors above can look, wait and ask for a checkpoint, with the methods here. To change what the
//! store holds they must call an operation in [`ops`]: the journal, a slot's lock and the editing of
//! a version are private to this module. `docs/architecture.md` has the order of the locks.

mod door;
mod life;
mod limits;
pub(crate) mod live;
mod ops;
pub(crate) mod report;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use life::catch_up::catch_up;
pub(crate) use life::forget_damage::forget_mended;
#[cfg(feature = "tokio")]
pub(crate) use life::lock::wait_while_wanted;
pub(crate) use life::lock::{WriterLock, holder, holds_store, notice, require_store};
pub(crate) use life::open::{Access, lock_store};
#[cfg(any(test, fuzzing))]
pub(crate) use life::tick::tick;
pub(crate) use life::writer_status::Trouble;
pub(crate) use limits::BATCH_KEYS_MAX;
pub(crate) use ops::job::{JobRun, JobStore};
#[cfg(feature = "server")]
pub(crate) use ops::lifetime::EXPIRY_MICROS_MAX;
pub(crate) use ops::staged::Staged;
pub(crate) use ops::write::Write;
pub(crate) use state::block_set::BlockSet;
use state::cursors::StoreCursors;
use state::directory::Directory;
pub use state::durability::Durability;
use state::journal::Journal;
pub(crate) use state::journal::Ticket;
pub(crate) use state::load::beside_writer;
pub(crate) use state::slot::{Reach, Slot};
use state::stored_version::disk_is_low;
pub(crate) use state::stored_version::{Fit, RESTORING, Version};
use state::versions::{Summary, VersionGuard, Versions};

use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::sync::{Mutex, MutexGuard};

/// The owners of one open store.
pub(crate) struct Engine {
    access: Access,
    journal: Arc<Journal>,
    directory: Arc<Directory>,
    cursors: Arc<StoreCursors>,
    versions: Versions,
    /// Held for the whole of a rebuild, so that the door can wait for its end.
    rebuild_turn: Mutex<()>,
    transaction_turn: Mutex<()>,
    lock: Mutex<Option<WriterLock>>,
}

impl Engine {
    pub fn access(&self) -> &Access {
        &self.access
    }

    pub fn context(&self) -> &Arc<Context> {
        self.journal.context()
    }

    /// From outside, it can only be read.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// From outside, they can only be read.
    pub fn cursors(&self) -> &StoreCursors {
        &self.cursors
    }

    /// The stored version. Only the holder's own checkpoints replace it meanwhile.
    pub fn version(&self) -> VersionGuard<'_> {
        self.versions.lock()
    }

    pub fn version_summary(&self) -> Summary {
        self.versions.summary()
    }

    /// The space that the store takes, and the log's part of that.
    pub fn disk_and_log_bytes(&self) -> (u64, u64) {
        let summary = self.versions.summary();
        let log = self.journal.log_bytes().unwrap_or(summary.replayed_bytes);
        (summary.stored_bytes + log, log)
    }

    pub fn check_open(&self) -> Result<()> {
        self.journal.check_open()
    }

    pub fn check_writable(&self) -> Result<()> {
        self.journal.check_writable()
    }

    /// Whether a full disk has stopped writes.
    pub fn lacks_room(&self) -> bool {
        self.journal.lack_of_room().is_some()
    }

    /// Why writes have stopped, and why background work fails.
    pub fn failures(&self) -> (Option<Error>, Option<Error>) {
        (self.journal.failure(), self.journal.background_failure())
    }

    /// Returns when the store's durability mode lets the write be acknowledged.
    pub fn acknowledge(&self, ticket: Ticket) -> Result<()> {
        self.journal.acknowledge(ticket)
    }

    /// For a caller that queues many writes before it waits for any: waits if the queue is too long.
    pub fn bound_queue(&self, ticket: Ticket) -> Result<()> {
        self.journal.bound_queue(ticket)
    }

    /// Returns when the write is durable, in either mode.
    pub fn sync(&self, ticket: Ticket) -> Result<()> {
        self.journal.sync(ticket)
    }

    pub fn flush(&self) -> Result<()> {
        self.journal.flush()
    }

    pub fn checkpoint(&self) -> Result<()> {
        self.version().checkpoint()
    }

    /// Between the steps of long work: makes a checkpoint if the filters that have ended leave much
    /// garbage, or the disk needs the little that they do.
    pub fn free_ended_filters(&self) -> Result<()> {
        const MUCH_BYTES: u64 = 1 << 20;
        let (mut version, garbage) = (self.version(), self.journal.wakers().garbage_bytes());
        let least = if disk_is_low(self.context()) { 1 } else { MUCH_BYTES };
        let pays = garbage >= least && version.pays_to_free(garbage);
        if pays { version.checkpoint() } else { Ok(()) }
    }

    /// For whoever has just opened a filter. It never waits.
    #[inline]
    pub fn shelve_if_crowded(&self) {
        if self.context().budget.limit().is_some()
            && self.directory.is_crowded()
            && let Some(version) = self.versions.try_lock()
        {
            version.shelve();
        }
    }

    /// Keeps a server's transaction and another process's edit apart. Take it before the store's other locks.
    pub fn transaction_turn(&self) -> MutexGuard<'_, ()> {
        self.transaction_turn.lock()
    }
}

/// Simulations do the background threads' work, at moments of their own choosing.
#[cfg(any(test, fuzzing))]
impl Engine {
    pub fn mark_log(&self) -> Result<()> {
        self.journal.mark()
    }

    pub fn checkpoint_if_due(&self) -> Result<()> {
        self.versions.checkpoint_if_due()
    }

    /// Whether a write would get through now. One that had to wait would wait for its own thread.
    pub fn writers_may_go(&self) -> bool {
        !self.journal.is_entered()
            && !self.is_over_share()
            && self.directory.slots().iter().all(|slot| slot.try_lock().is_some())
            && self.journal.log().is_ok_and(|log| !self.journal.is_behind(&log))
    }
}
