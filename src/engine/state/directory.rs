//! Which slot has which name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::journal::{Alone, Journal, Pass};
use super::shelf::Names;
use super::slot::{Attempt, Slot, SlotGuard};
use crate::engine::live::{Filters, FrozenFilter, View, Writer};
use crate::error::{Error, Result};
use crate::storage::log::Record;
use crate::storage::pages::{Files, FilterDefinition, FilterList, PackedFilter};
use crate::sync::RwLock;

/// A slot leaves it under the slot's own lock, and is retired before that lock is free.
pub(crate) struct Directory {
    journal: Arc<Journal>,
    names: RwLock<Names>,
    /// With more filters open than this, some should go back on the shelf.
    crowded_at: AtomicUsize,
    /// With more than this, writers wait until some have.
    overcrowded_at: AtomicUsize,
}

/// All of a store's filters at the moment a checkpoint began.
pub(in crate::engine) struct Frozen {
    /// By id.
    pub open: Vec<FrozenFilter>,
    pub shelved: Vec<PackedFilter>,
}

/// How new filters follow the ones that a store has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Succession {
    /// They hold every key that the old ones did.
    SameEpoch,
    /// They may not, so all that relied on that ends.
    NewEpoch,
}

impl Directory {
    pub(in crate::engine) fn new(journal: &Arc<Journal>) -> Arc<Self> {
        let (names, crowded_at, overcrowded_at) = Default::default();
        Arc::new(Self { journal: journal.clone(), names, crowded_at, overcrowded_at })
    }

    /// The slot of a filter that exists.
    pub fn get(&self, name: &str) -> Result<Arc<Slot>> {
        let mut found = self.find(name);
        while let Some(slot) = found {
            if slot.is_present() {
                return Ok(slot);
            }
            // A filter with another hasher may just have taken the name, in a new slot.
            found = self.find(name).filter(|now| !Arc::ptr_eq(now, &slot));
        }
        self.journal.check_open()?;
        Err(Error::FilterNotFound(name.into()))
    }

    /// The slot with this name, whether or not it has a filter.
    pub(in crate::engine) fn find(&self, name: &str) -> Option<Arc<Slot>> {
        let names = self.names.read();
        if let Some(slot) = names.open().get(name) {
            slot.set_idle_ticks(0);
            return Some(slot.clone());
        }
        names.on_shelf(name)?;
        drop(names);
        self.names.write().slot(&self.journal, name)
    }

    /// Whether a filter of this name exists. It opens none.
    #[cfg(feature = "server")]
    pub fn contains(&self, name: &str) -> bool {
        let names = self.names.read();
        if let Some(filter) = names.on_shelf(name) {
            return filter.expiry_micros().is_none_or(|at| at > self.journal.context().now());
        }
        // Asking does not count as a use, or a regular scan would keep every filter open.
        let is_open = names.open().get(name).is_some_and(|slot| slot.is_present());
        drop(names);
        is_open || self.get(name).is_ok()
    }

    /// The open ones by name, with those whose first filter is still being built.
    pub fn slots(&self) -> Vec<Arc<Slot>> {
        self.names.read().open().values().cloned().collect()
    }

    pub fn open_count(&self) -> usize {
        self.names.read().open().len()
    }

    pub(in crate::engine) fn is_crowded(&self) -> bool {
        self.open_count() > self.crowded_at.load(Relaxed)
    }

    pub(in crate::engine) fn is_overcrowded(&self) -> bool {
        self.open_count() > self.overcrowded_at.load(Relaxed)
    }

    pub(in crate::engine) fn set_crowded_at(&self, crowded: usize, overcrowded: usize) {
        self.crowded_at.store(crowded, Relaxed);
        self.overcrowded_at.store(overcrowded, Relaxed);
    }

    /// The filters that exist, by name.
    pub fn views(&self) -> impl Iterator<Item = Arc<View>> + use<> {
        self.views_with(&|_| true)
    }

    /// The open filters and the `wanted` ones from the shelf, which stay there, by name.
    pub fn views_with(
        &self,
        wanted: &dyn Fn(&PackedFilter) -> bool,
    ) -> impl Iterator<Item = Arc<View>> + use<> {
        let names = self.names.read();
        let open: Vec<_> = names.open().values().cloned().collect();
        let mut shelved: Vec<_> = names.shelved().filter(|it| wanted(it)).cloned().collect();
        let (context, files) = (self.journal.context().clone(), names.files().clone());
        drop(names);
        shelved.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        let (mut open, mut shelved) = (open.into_iter().peekable(), shelved.into_iter().peekable());
        let all = std::iter::from_fn(move || {
            match shelved.next_if(|it| open.peek().is_none_or(|slot| it.name() < slot.name())) {
                Some(filter) => {
                    Some(Arc::new(Writer::open(&context, filter.unpack(), &files).view()))
                }
                None => open.next().map(|slot| slot.last_view()),
            }
        });
        all.filter(|view| view.is_present())
    }

    /// Visits the filters that exist in no order, each with whether it has an expiry time.
    pub fn for_each_name(&self, mut visit: impl FnMut(&str, bool)) {
        let (now, names) = (self.journal.context().now(), self.names.read());
        for (name, slot) in names.open().iter().filter(|(_, slot)| slot.is_present()) {
            visit(name, slot.last_view().head().expiry_micros().is_some());
        }
        for filter in names.shelved().filter(|it| it.expiry_micros().is_none_or(|at| at > now)) {
            visit(filter.name(), filter.expiry_micros().is_some());
        }
    }

    /// All the filters, and those of them that have an expiry time.
    #[cfg(feature = "server")]
    pub fn count_filters(&self) -> (usize, usize) {
        let (mut filters, mut expiring) = (0, 0);
        self.for_each_name(|_, expires| {
            filters += 1;
            expiring += usize::from(expires);
        });
        (filters, expiring)
    }

    /// Opens up to so many of the filters on the shelf that have something to expire.
    pub(in crate::engine) fn open_due(&self, most: usize) {
        let (now, names) = (self.journal.context().now(), self.names.read());
        let due: Vec<_> = names.shelved().filter(|it| it.is_due(now)).take(most).cloned().collect();
        drop(names);
        for filter in due {
            self.find(filter.name());
        }
    }

    /// Puts those of these filters back on the shelf that nobody holds or has written to.
    pub(in crate::engine) fn shelve(&self, ids: &[u64]) {
        for &id in ids {
            // Held, so that the slot is not freed under the directory's lock.
            let _slot = self.names.write().shelve(id);
        }
    }

    /// Follows every commit, so that the shelf is that of the stored version.
    pub(in crate::engine) fn restock(&self, stored: &FilterList, files: &Files) {
        let stale = self.names.read().stale(stored);
        let _old_files = self.names.write().restock(&stale, stored, files);
    }

    /// Runs `work` under the lock of the slot with the definition's name, made for it if need be.
    pub(in crate::engine) fn with_name<T>(
        &self,
        pass: &Pass,
        definition: &FilterDefinition,
        work: impl FnOnce(&Arc<Slot>, &mut SlotGuard) -> Attempt<T>,
    ) -> Attempt<T> {
        let vacant = Slot::vacant(&self.journal, definition);
        let mut slot;
        let (slot, mut guard) = loop {
            // Locked before anyone else can find it, so that it gets the filter it was made for.
            let guard = vacant.lock();
            slot = self.enter(&vacant);
            if Arc::ptr_eq(&slot, &vacant) {
                break (&vacant, guard);
            }
            drop(guard);
            let mut guard = slot.lock();
            self.drop_if_expired(pass, &mut guard);
            if !guard.is_retired() {
                break (&slot, guard);
            }
        };
        let outcome =
            self.journal.check_writable().map_err(Into::into).and_then(|()| work(slot, &mut guard));
        self.remove_if_vacant(&mut guard);
        outcome
    }

    /// Runs `work` under the locks of two slots: that of the filter `from`, and that of the other
    /// name `to`, made for it if need be.
    pub(in crate::engine) fn with_names<T>(
        &self,
        pass: &Pass,
        from: &str,
        to: &str,
        work: impl FnOnce(&mut SlotGuard, &mut SlotGuard) -> Attempt<T>,
    ) -> Attempt<T> {
        loop {
            let source = self.get(from)?;
            let taken = self.find(to);
            let target = taken.clone().unwrap_or_else(|| {
                let definition = source.last_view().head().definition();
                Slot::vacant(&self.journal, &FilterDefinition { name: to.into(), ..definition })
            });
            let early = (target.rank() < source.rank()).then(|| target.lock());
            let mut old = source.lock();
            let mut new = early.unwrap_or_else(|| target.lock());
            self.journal.check_writable()?;
            self.drop_if_expired(pass, &mut new);
            let enter = || Arc::ptr_eq(&self.enter(&target), &target);
            if old.is_retired() || new.is_retired() || (taken.is_none() && !enter()) {
                continue;
            }
            let outcome = work(&mut old, &mut new);
            self.remove_if_vacant(&mut new);
            return outcome;
        }
    }

    /// Gives the slot its name, unless another has that. Returns the one that has it now.
    fn enter(&self, slot: &Arc<Slot>) -> Arc<Slot> {
        let mut names = self.names.write();
        if let Some(other) = names.slot(&self.journal, slot.name()) {
            return other;
        }
        names.insert(slot);
        slot.clone()
    }

    /// Logs the end of the slot's filter and of its successor, and retires the slot.
    pub(in crate::engine) fn drop_filter(&self, pass: &Pass, guard: &mut SlotGuard) {
        let ids = guard.successor().map(|next| next.id()).into_iter().chain(guard.current_id());
        pass.append_definition(&ids.map(|filter| Record::Drop { filter }).collect::<Vec<_>>());
        self.journal.wakers().add_garbage(guard.bytes());
        self.remove(guard);
    }

    pub(in crate::engine) fn drop_if_expired(&self, pass: &Pass, guard: &mut SlotGuard) {
        if guard.has_expired() {
            self.drop_filter(pass, guard);
        }
    }

    pub(in crate::engine) fn remove_if_vacant(&self, guard: &mut SlotGuard) {
        if guard.is_vacant() && !guard.is_retired() {
            self.remove(guard);
        }
    }

    pub(in crate::engine) fn remove(&self, guard: &mut SlotGuard) {
        assert!(!guard.is_retired(), "the name may be another slot's by now");
        let name = guard.slot().name().to_owned();
        // Held, so that the slot is not freed under the directory's lock.
        let _slot = self.names.write().remove(&name);
        guard.retire(Error::FilterNotFound(name));
    }

    /// Makes `writer` the filter of the slot's name. The handles follow if it hashes keys the same
    /// way, and otherwise it gets a new slot, which is returned.
    pub(in crate::engine) fn replace(
        &self,
        guard: &mut SlotGuard,
        writer: Writer,
    ) -> Option<Arc<Slot>> {
        if guard.slot().hasher() == writer.head().settings().hasher() {
            guard.set_current(writer);
            return None;
        }
        let slot = Slot::holding(&self.journal, writer, false);
        let _old = self.names.write().insert(&slot);
        guard.retire(Error::FilterNotFound(slot.name().into()));
        Some(slot)
    }

    /// Swaps in other filters, but for the open ones whose id is `kept`.
    pub(in crate::engine) fn install(
        &self,
        _alone: &Alone,
        filters: Filters,
        kept: &dyn Fn(u64) -> bool,
        succession: Succession,
    ) {
        let (writers, unopened) = filters.into_parts();
        // In order, so that a simulation's seed gives the slots the same ranks each time.
        let mut by_name = BTreeMap::new();
        by_name.extend(writers.into_iter().map(|writer| (writer.0.head().name(), writer)));
        // In one step, so that a lookup misses no name, and opens no filter of the old version later.
        let mut names = self.names.write();
        let slots = names.open().clone();
        // Held, so that none is closed under the directory's lock.
        let _old_files = names.files().clone();
        let (wanted, files) = (names.replace_shelf(unopened), names.files().clone());
        let is_new = |name: &String, _: &mut _| !names.open().contains_key(name);
        let new: Vec<_> = by_name.extract_if(.., is_new).collect();
        for (_, (writer, is_stored)) in new {
            names.insert(&Slot::holding(&self.journal, writer, is_stored));
        }
        drop(names);

        for filter in wanted.iter().filter(|filter| !kept(filter.id())) {
            let writer = Writer::open(self.journal.context(), filter.unpack(), &files);
            by_name.insert(filter.name().into(), (writer, true));
        }
        // As in a rename, a filter takes its new name before it leaves the old.
        let new_names = by_name.iter().map(|(name, (writer, _))| (writer.id(), name.clone()));
        let new_names: HashMap<_, _> = new_names.collect();
        for slot in destinations_first(slots, &new_names) {
            let mut guard = slot.lock();
            if succession == Succession::NewEpoch {
                guard.note_switch();
                guard.take_successor();
            }
            if let Some((writer, is_stored)) = by_name.remove(slot.name()) {
                self.replace(&mut guard, writer);
                guard.note_stored(is_stored);
            } else if !guard.current_id().is_some_and(kept) {
                guard.take_current();
                self.remove_if_vacant(&mut guard);
            }
        }
    }

    /// Abandons every rebuild and replacement.
    pub(in crate::engine) fn drop_successors(&self, _alone: &Alone) {
        for slot in self.slots() {
            let mut guard = slot.lock();
            if guard.take_successor().is_some() {
                self.remove_if_vacant(&mut guard);
            }
        }
    }

    /// Marks the moment that a checkpoint will store.
    pub(in crate::engine) fn freeze(&self, _alone: &Alone) -> Frozen {
        self.journal.context().budget.reset_dirty();
        self.journal.wakers().forget_garbage();
        let names = self.names.read();
        let slots: Vec<_> = names.open().values().cloned().collect();
        let (mut open, shelved) = (Vec::new(), names.shelved().cloned().collect());
        drop(names);
        for slot in slots {
            let mut guard = slot.lock();
            open.extend(guard.all().map(Writer::freeze));
            guard.note_stored(true);
        }
        open.sort_by_cached_key(FrozenFilter::id);
        Frozen { open, shelved }
    }

    /// A filter that this missed would go on building on files that have been deleted, so none may
    /// be on its way between two slots.
    pub(in crate::engine) fn thaw(&self, _alone: &Alone, saved: &[FrozenFilter]) {
        for slot in self.slots() {
            for writer in slot.lock().all() {
                if let Ok(index) = saved.binary_search_by_key(&writer.id(), FrozenFilter::id) {
                    writer.thaw(&saved[index]);
                }
            }
        }
    }

    pub(in crate::engine) fn close(&self, _alone: &Alone) {
        let names = std::mem::take(&mut *self.names.write());
        for slot in names.open().values() {
            slot.lock().retire(Error::Closed);
        }
    }
}

/// Orders the slots so that each comes after the one that its filter moves to, if that is among them.
fn destinations_first(
    mut left: BTreeMap<String, Arc<Slot>>,
    new_names: &HashMap<u64, String>,
) -> Vec<Arc<Slot>> {
    let mut ordered = Vec::new();
    while let Some((_, first)) = left.pop_first() {
        let destination =
            |slot: &Arc<Slot>| left.remove(new_names.get(&slot.last_view().head().id())?);
        let chain: Vec<_> = std::iter::successors(Some(first), destination).collect();
        ordered.extend(chain.into_iter().rev());
    }
    ordered
}
