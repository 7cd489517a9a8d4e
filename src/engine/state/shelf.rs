//! Where each name's filter is: open in a slot, or on the shelf.
//!
//! A filter on the shelf is exactly what the stored version says, and takes a tenth of the memory of
//! an open one. It is opened when it is first asked for, and may go back once it is stored and idle.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashSetExt;

use super::journal::Journal;
use super::slot::Slot;
use crate::engine::live::{Unopened, Writer};
use crate::storage::pages::{Files, FilterList, PackedFilter};

/// A name is in one of the two at most.
#[derive(Default)]
pub(in crate::engine) struct Names {
    open: BTreeMap<String, Arc<Slot>>,
    shelf: foldhash::HashSet<ByName>,
    /// The version or snapshot that the shelf is from, and its files.
    stored: FilterList,
    files: Files,
}

struct ByName(PackedFilter);

impl Borrow<str> for ByName {
    fn borrow(&self) -> &str {
        self.0.name()
    }
}

impl Hash for ByName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name().hash(state);
    }
}

impl PartialEq for ByName {
    fn eq(&self, other: &Self) -> bool {
        self.0.name() == other.0.name()
    }
}

impl Eq for ByName {}

impl Names {
    pub fn open(&self) -> &BTreeMap<String, Arc<Slot>> {
        &self.open
    }

    pub fn shelved(&self) -> impl Iterator<Item = &PackedFilter> {
        self.shelf.iter().map(|filter| &filter.0)
    }

    pub fn on_shelf(&self, name: &str) -> Option<&PackedFilter> {
        self.shelf.get(name).map(|filter| &filter.0)
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// The slot with this name, which is opened if it is on the shelf.
    pub fn slot(&mut self, journal: &Arc<Journal>, name: &str) -> Option<Arc<Slot>> {
        if let Some(ByName(filter)) = self.shelf.take(name) {
            let writer = Writer::open(journal.context(), filter.unpack(), &self.files);
            self.open.insert(name.into(), Slot::holding(journal, writer, true));
        }
        self.open.get(name).cloned()
    }

    /// Gives the slot that had the name.
    pub fn insert(&mut self, slot: &Arc<Slot>) -> Option<Arc<Slot>> {
        self.shelf.remove(slot.name());
        self.open.insert(slot.name().into(), slot.clone())
    }

    pub fn remove(&mut self, name: &str) -> Option<Arc<Slot>> {
        self.open.remove(name)
    }

    /// Puts a filter in the place of its slot, unless anyone else has that or has written to it.
    pub fn shelve(&mut self, id: u64) -> Option<Arc<Slot>> {
        let filter = self.stored.get(id)?;
        let slot = self.open.get(filter.name())?;
        // Nobody can get hold of it meanwhile, since that takes the lock around all this.
        if Arc::strong_count(slot) > 1 || slot.try_lock()?.stored_id() != Some(id) {
            return None;
        }
        self.shelf.insert(ByName(filter.clone()));
        self.open.remove(filter.name())
    }

    /// Those on the shelf that `stored` has changed or left out.
    pub fn stale(&self, stored: &FilterList) -> Vec<PackedFilter> {
        let is_stale = |filter: &&PackedFilter| {
            stored.get(filter.id()).is_none_or(|now| now.address() != filter.address())
        };
        self.shelved().filter(is_stale).cloned().collect()
    }

    /// Follows a commit, which may have moved the pages of what is on the shelf or left some out.
    /// Gives the old files, since the last close of a deleted one is slow.
    #[must_use]
    pub fn restock(&mut self, stale: &[PackedFilter], stored: &FilterList, files: &Files) -> Files {
        for old in stale {
            if self.shelf.remove(old.name()) {
                self.shelf.extend(stored.get(old.id()).cloned().map(ByName));
            }
        }
        self.stored = stored.clone();
        std::mem::replace(&mut self.files, files.clone())
    }

    /// Makes these the filters on the shelf, but for those whose names are open, which it gives back.
    pub fn replace_shelf(&mut self, unopened: Unopened) -> Vec<PackedFilter> {
        let filters = unopened.filters.into_values();
        self.shelf = foldhash::HashSet::with_capacity(filters.len());
        self.shelf.extend(filters.filter(|filter| !filter.is_staged()).map(ByName));
        (self.stored, self.files) = (unopened.stored, unopened.files);
        let taken = self.open.keys().filter_map(|name| self.shelf.take(name.as_str()));
        taken.map(|filter| filter.0).collect()
    }
}
