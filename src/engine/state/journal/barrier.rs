//! The two ways to hold the journal's barrier, and what each allows.
//!
//! A panic under the versions, the barrier alone or a slot's lock, or while the log is being written,
//! may have left half a write in memory. So the guard stops the store before the lock is free: every
//! write that waits or follows fails with `Error::Panicked`, and no checkpoint stores that memory.
//! Lookups go on, and may see keys of the write that was cut short.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::{Journal, Ticket};
use crate::engine::Durability;
use crate::error::Error;
use crate::storage::log::{Frames, Log, Record};
use crate::sync::{RwLockReadGuard, RwLockWriteGuard};

/// A share of the barrier. While it is held, no cut falls and the log stays the same.
pub(crate) struct Pass<'a> {
    pub(super) journal: &'a Journal,
    pub(super) log: RwLockReadGuard<'a, Option<Arc<Log>>>,
}

/// The whole barrier. While it is held, no write is under way and no filter changes its slot.
pub(crate) struct Alone<'a> {
    pub(super) _watch: PanicWatch<'a>,
    pub(super) journal: &'a Journal,
    pub(super) log: RwLockWriteGuard<'a, Option<Arc<Log>>>,
}

/// Stops the store if a panic drops it. Put it before the lock that it watches, so that whoever
/// gets the lock next finds the store stopped.
pub(crate) struct PanicWatch<'a> {
    pub(super) journal: &'a Journal,
    /// A handle that some other panic drops may still write.
    pub(super) was_panicking: bool,
}

impl Drop for PanicWatch<'_> {
    #[inline]
    fn drop(&mut self) {
        if thread::panicking() && !self.was_panicking {
            self.journal.stop(Error::Panicked);
        }
    }
}

impl Pass<'_> {
    #[inline]
    fn log(&self) -> &Arc<Log> {
        self.log.as_ref().expect("a store that takes writes has a log")
    }

    #[inline]
    pub fn is_behind(&self) -> bool {
        self.journal.is_behind(self.log())
    }

    /// Queues records that are replayed all or none.
    #[inline]
    pub fn append(&self, records: &[Record]) {
        let joined_a_frame = self.log().append_records(records);
        if !joined_a_frame {
            self.after_frame();
        }
    }

    /// Queues records that later ones depend on.
    pub fn append_definition(&self, records: &[Record]) {
        let mut frames = Frames::default();
        frames.push_definition(records);
        self.log().append(&frames);
        self.after_frame();
    }

    /// A cut ends the last frame, so the first write after it always comes here.
    fn after_frame(&self) {
        let journal = self.journal;
        journal.note_change();
        if journal.durability != Durability::Sync && journal.is_crowded(self.log()) {
            journal.wakers.flusher.wake();
        }
        if journal.checkpoint_is_due(self.log()) {
            journal.wakers.checkpointer.wake();
        }
    }

    /// Stands for every write so far. A duplicate waits for this, since its bits may be theirs.
    pub fn ticket(&self) -> Ticket {
        Ticket::latest(self.log())
    }

    /// The ticket, unless the write can be acknowledged at once.
    #[inline]
    pub fn ticket_to_sync(&self) -> Option<Ticket> {
        let waits =
            self.journal.durability == Durability::Sync || self.journal.is_overrun(self.log());
        waits.then(|| self.ticket())
    }
}

impl Alone<'_> {
    /// Whether anything has changed since the last call.
    pub fn take_changed(&mut self) -> bool {
        self.journal.changed.swap(false, Relaxed)
    }

    /// The log, even if writes have stopped.
    pub fn last_log(&self) -> Option<&Arc<Log>> {
        self.log.as_ref()
    }

    pub fn set_log(&mut self, log: Option<Arc<Log>>) {
        self.log.clone_from(&log);
        self.journal.change_status(|status| status.log = log);
    }

    /// Lets writes go on after a failure.
    pub fn resume(&mut self) {
        self.journal.change_status(|status| (status.failure, status.panicked) = (None, false));
    }
}
