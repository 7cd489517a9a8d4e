//! Publishing: a backup at every interval in which the store changed.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::RemoteStatus;
use super::rounds::{RoundThreads, Rounds, Work, check_interval};
use crate::api::store::Store;
use crate::engine::Durability;
use crate::error::{Error, Result};
use crate::storage::pages::Stamp;
use crate::transfer::backup::{BackupOptions, KEEP_DEFAULT, Location, Sender, Transfer};

/// An unchanged store is published again this often, so that followers can tell a quiet
/// publisher from a dead one.
const HEARTBEAT_MICROS: u64 = 60_000_000;

/// Publishes a store in the background, until it is dropped. See [`Store::publish`].
///
/// Dropping it abandons a version that is under way, and waits for at most one request; in
/// object storage, for a second or two.
#[must_use = "publishing stops when this is dropped"]
pub struct Publisher(Rounds);

struct Publishing {
    store: Store,
    sender: Sender,
}

impl Store {
    /// Publishes the store's changes to a directory or an `s3://` URL at every interval, for
    /// [`Follower`](crate::Follower)s to read. Each version is a [backup](Self::backup).
    ///
    /// It fails if the destination is out of reach or belongs to another store. Later failures
    /// show in [`Publisher::status`], and never hold up the store's writes.
    pub fn publish(
        &self,
        to: impl Into<Location>,
        every: Duration,
        options: &BackupOptions,
    ) -> Result<Publisher> {
        check_interval(every)?;
        self.check_open()?;
        let options = options.clone().keep(options.keep.unwrap_or(KEEP_DEFAULT));
        let sender =
            self.opened_with().clone().sender(self.absolute_path(), &to.into(), &options)?;
        sender.check()?;
        let work = Box::new(Publishing { store: self.clone(), sender });
        Rounds::start(RoundThreads::start(self.context(), "publisher")?, work, every).map(Publisher)
    }
}

impl Publisher {
    /// Returns once every write that was acknowledged before is published. Call it before a
    /// planned shutdown.
    pub fn publish_now(&self) -> Result<RemoteStatus> {
        self.0.run_now()
    }

    /// The last version that was published, and the last failure. It never blocks.
    pub fn status(&self) -> RemoteStatus {
        self.0.status()
    }
}

impl std::fmt::Debug for Publisher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Publisher").field(&self.status()).finish()
    }
}

impl Work for Publishing {
    fn round(&mut self, transfer: Transfer) -> Result<()> {
        self.store.flush_for_backup()?;
        let now = self.store.context().now();
        let is_recent = |stamp: Stamp| now.abs_diff(stamp.taken_micros) < HEARTBEAT_MICROS;
        if !(self.stamp().is_some_and(is_recent) && self.sender.is_current()?) {
            self.sender.send(transfer)?;
        }
        match self.store.engine().check_writable() {
            // Some acknowledged writes may be in memory only.
            Err(stopped @ Error::Stopped(_))
                if self.store.opened_with().durability != Durability::Sync =>
            {
                Err(stopped)
            }
            _ => Ok(()),
        }
    }

    fn stop_when(&mut self, cancelled: Arc<AtomicBool>) {
        self.sender.stop_when(cancelled);
    }

    fn prune_error(&self) -> Option<Error> {
        self.sender.prune_error()
    }

    fn stamp(&self) -> Option<Stamp> {
        self.sender.last()
    }
}
