//! Going on after writes have stopped.

use crate::engine::state::journal::Alone;
use crate::engine::state::load::Loaded;
use crate::engine::state::versions::VersionGuard;
use crate::engine::{Durability, Engine};
use crate::error::{Error, Result};

impl Engine {
    /// After a panic under `Interval`, the log must first take what was acknowledged. If it has failed
    /// too, this refuses, and the store must be closed and opened.
    pub(super) fn reopen(&self) -> Result<()> {
        let mut version = self.versions.lock();
        let failure = match self.journal.check_writable() {
            Err(Error::Stopped(failure)) => *failure,
            not_stopped => return not_stopped,
        };
        let mut alone = self.wind_up(&mut version, failure)?;
        version.start_run(&mut alone)?;
        tracing::info!("writes have resumed");
        Ok(())
    }

    /// Ends the log of a store whose writes have stopped, and leaves in memory what it goes on from.
    pub(super) fn wind_up(&self, version: &mut VersionGuard, failure: Error) -> Result<Alone<'_>> {
        if !self.access.writes() {
            return Err(Error::ReadOnly);
        }
        version.check_in_place()?;
        let mut alone = self.journal.alone();
        // Under `Sync`, every acknowledged key is on disk, and a failed batch should be new when it
        // is tried again. With an interval some are only in memory, so that is kept, unless a panic
        // may have left half a write there. Then the log has to take them first.
        let is_synced = self.journal.durability() == Durability::Sync;
        let has_panicked = self.journal.has_panicked();
        let is_full_disk = failure.is_full_disk();
        if let Some(log) = alone.last_log() {
            if !is_synced
                && let Err(error) = log.flush()
                && has_panicked
            {
                return Err(Error::Stopped(Box::new(error)));
            }
            log.abandon(failure);
        }
        if has_panicked || (is_synced && alone.last_log().is_some()) {
            version.take_up(&alone, Loaded::for_writer(self.context())?);
            if is_full_disk {
                // Memory has what the disk has, so the tries that follow need not load it again.
                alone.set_log(None);
            }
        }
        Ok(alone)
    }
}
