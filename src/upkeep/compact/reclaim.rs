//! Giving the room of removed keys to new ones, in a fixed filter.
//!
//! A removed key's bits stay until a rebuild, and a fixed filter has no share of its rate left for
//! another layer. So the write that finds it full waits for that rebuild.

use super::Compactor;
use crate::engine::{Engine, JobStore};
use crate::error::{Error, Result};
use crate::filter::Room;

impl Compactor {
    /// Runs a write that changes nothing if it does not fit, and again once there may be room.
    #[inline]
    pub fn making_room<T>(&self, write: impl Fn() -> Result<T>) -> Result<T> {
        match write() {
            Err(Error::Full { filter, .. }) => self.reclaim_for(filter, &write),
            outcome => outcome,
        }
    }

    #[cold]
    fn reclaim_for<T>(&self, mut full: String, write: &dyn Fn() -> Result<T>) -> Result<T> {
        loop {
            let rebuilt = self.reclaim(&full)?;
            // It runs even with no rebuild, since another writer may just have made one.
            match write() {
                Err(Error::Full { filter, .. }) if rebuilt || filter != full => full = filter,
                outcome => return outcome,
            }
        }
    }

    /// Tells whether it rebuilt the filter.
    fn reclaim(&self, name: &str) -> Result<bool> {
        let with_removals = || -> Result<_> {
            let view = self.engine.directory().get(name)?.view()?;
            Ok((view.head().can_rebuild() && view.head().tombstones().len() > 0).then_some(view))
        };
        // First without the turn, so that a filter that is simply full waits for no compaction.
        if with_removals()?.is_none() {
            return Ok(false);
        }
        let _turn = self.turn.lock();
        let Some(view) = with_removals()? else { return Ok(false) };
        match self.rebuild_unasked(view, Room::Little) {
            Err(Error::Busy(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}

impl JobStore for Compactor {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn with_room<T>(&self, write: impl Fn() -> Result<T>) -> Result<T> {
        self.making_room(write)
    }
}
