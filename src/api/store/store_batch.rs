//! Keys for several filters, and cursors of the store, that are committed together.

use std::sync::Arc;

use super::filter::hashed;
use super::{Filter, Store};
use crate::engine::{Slot, Ticket, Write};
use crate::error::Result;
use crate::storage::pages::Cursors;

/// Keys for any of a store's filters, and cursors of the store itself, for
/// [`Store::commit`], which stores all or none.
///
/// A cursor is a named note of up to 4 KiB, such as a queue offset. Those of the store outlive any
/// of its filters. A batch may hold up to 16,777,216 keys in all.
#[derive(Clone, Default)]
#[must_use]
pub struct StoreBatch {
    parts: Vec<(Arc<Slot>, Write)>,
    cursors: Cursors,
}

impl std::fmt::Debug for StoreBatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let filters: Vec<_> = self.parts.iter().map(|(slot, _)| slot.name()).collect();
        f.debug_struct("StoreBatch").field("filters", &filters).finish_non_exhaustive()
    }
}

impl StoreBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds keys for a filter, sync or async. The commit gives one list of answers for each call.
    pub fn keys(
        mut self,
        filter: &impl AsRef<Filter>,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Self {
        let filter = filter.as_ref();
        self.parts.push((filter.slot().clone(), hashed(filter.hasher(), keys)));
        self
    }

    /// Sets a cursor of the store.
    pub fn cursor(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.cursors.insert(name.into(), value.as_ref().into());
        self
    }

    pub(crate) fn submit(self, store: &Store) -> Result<(Vec<Vec<bool>>, Ticket)> {
        store.making_room(|| store.engine().commit(&self.parts, &self.cursors))
    }
}
