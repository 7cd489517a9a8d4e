//! The cursors that belong to the store, and not to one of its filters.

use super::journal::{Alone, Pass};
use crate::engine::limits::admit_cursors;
use crate::error::Result;
use crate::storage::budget::Budget;
use crate::storage::log::Record;
use crate::storage::pages::Cursors;
use crate::sync::{Mutex, MutexGuard};

#[derive(Default)]
pub(crate) struct StoreCursors {
    /// Held from before a change is logged until it shows, so that both happen in one order.
    turn: Mutex<()>,
    values: Mutex<Cursors>,
}

/// The right to make a change that has been checked.
pub(in crate::engine) struct CursorChange<'a> {
    _turn: MutexGuard<'a, ()>,
    values: &'a Mutex<Cursors>,
    changed: &'a Cursors,
}

impl StoreCursors {
    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        self.values.lock().get(name).cloned()
    }

    pub fn all(&self) -> Cursors {
        self.values.lock().clone()
    }

    pub(in crate::engine) fn begin<'a>(
        &'a self,
        _pass: &'a Pass,
        budget: &Budget,
        changed: &'a Cursors,
    ) -> Result<CursorChange<'a>> {
        let turn = self.turn.lock();
        admit_cursors(budget, "store", &self.values.lock(), changed)?;
        Ok(CursorChange { _turn: turn, values: &self.values, changed })
    }

    /// Repeats what the log says, in a store that takes no writes.
    pub(in crate::engine) fn replay(&self, name: &str, value: &[u8]) {
        self.values.lock().insert(name.into(), value.into());
    }

    pub(in crate::engine) fn install(&self, _alone: &Alone, values: Cursors) {
        *self.values.lock() = values;
    }
}

impl CursorChange<'_> {
    pub fn records(&self) -> impl Iterator<Item = Record<'static>> {
        self.changed.clone().into_iter().map(|(name, value)| Record::StoreCursor { name, value })
    }

    /// Call it once the keys that came with the cursors show.
    pub fn show(self) {
        self.values.lock().extend(self.changed.clone());
    }
}
