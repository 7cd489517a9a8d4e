//! Which slot has which name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::journal::{Alone, Journal, Pass};
use super::slot::{Slot, SlotGuard};
use crate::error::{Error, Result};
use crate::live::{FrozenFilter, View, Writer};
use crate::log::Record;
use crate::pages::FilterDefinition;
use crate::sync::RwLock;

/// A slot leaves it under the slot's own lock, and is retired before that lock is free.
pub(crate) struct Directory {
    journal: Arc<Journal>,
    slots: RwLock<BTreeMap<String, Arc<Slot>>>,
}

/// How new filters follow the ones that a store has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Succession {
    /// They hold every key that the old ones did.
    SameEpoch,
    /// They may not, so all that relied on that ends.
    NewEpoch,
}

impl Directory {
    pub(super) fn new(journal: &Arc<Journal>) -> Arc<Self> {
        Arc::new(Self { journal: journal.clone(), slots: RwLock::default() })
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

    fn find(&self, name: &str) -> Option<Arc<Slot>> {
        self.slots.read().get(name).cloned()
    }

    /// By name, with those whose first filter is still being built.
    pub fn slots(&self) -> Vec<Arc<Slot>> {
        self.slots.read().values().cloned().collect()
    }

    /// The filters that exist, by name.
    pub fn views(&self) -> impl Iterator<Item = Arc<View>> + use<> {
        self.slots().into_iter().filter_map(|slot| slot.view().ok())
    }

    /// Runs `work` under the lock of the slot with the definition's name, made for it if need be.
    pub(super) fn with_name<T>(
        &self,
        pass: &Pass,
        definition: &FilterDefinition,
        work: impl FnOnce(&Arc<Slot>, &mut SlotGuard) -> Result<T>,
    ) -> Result<T> {
        let vacant = Slot::vacant(&self.journal, definition);
        let mut slot;
        let (slot, mut guard) = loop {
            // Locked before anyone else can find it, so that it gets the filter it was made for.
            let guard = vacant.lock();
            slot = self.slots.write().entry(vacant.name().into()).or_insert(vacant.clone()).clone();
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
        let outcome = self.journal.check_writable().and_then(|()| work(slot, &mut guard));
        self.remove_if_vacant(&mut guard);
        outcome
    }

    /// Runs `work` under the locks of two slots: that of the filter `from`, and that of the other
    /// name `to`, made for it if need be.
    pub(super) fn with_names<T>(
        &self,
        pass: &Pass,
        from: &str,
        to: &str,
        work: impl FnOnce(&mut SlotGuard, &mut SlotGuard) -> Result<T>,
    ) -> Result<T> {
        loop {
            let source = self.get(from)?;
            let taken = self.slots.read().get(to).cloned();
            let target = taken.clone().unwrap_or_else(|| {
                let definition = source.last_view().head().definition();
                Slot::vacant(&self.journal, &FilterDefinition { name: to.into(), ..definition })
            });
            let early = (target.rank() < source.rank()).then(|| target.lock());
            let mut old = source.lock();
            let mut new = early.unwrap_or_else(|| target.lock());
            self.journal.check_writable()?;
            self.drop_if_expired(pass, &mut new);
            if old.is_retired() || new.is_retired() || (taken.is_none() && !self.enter(&target)) {
                continue;
            }
            let outcome = work(&mut old, &mut new);
            self.remove_if_vacant(&mut new);
            return outcome;
        }
    }

    /// Gives the slot its name, unless another has that.
    fn enter(&self, slot: &Arc<Slot>) -> bool {
        Arc::ptr_eq(self.slots.write().entry(slot.name().into()).or_insert(slot.clone()), slot)
    }

    /// Logs the end of the slot's filter and of its successor, and retires the slot.
    pub(super) fn drop_filter(&self, pass: &Pass, guard: &mut SlotGuard) {
        let ids = guard.successor().map(|next| next.id()).into_iter().chain(guard.current_id());
        pass.append_definition(&ids.map(|filter| Record::Drop { filter }).collect::<Vec<_>>());
        self.remove(guard);
        self.journal.wakers().want_checkpoint();
    }

    pub(super) fn drop_if_expired(&self, pass: &Pass, guard: &mut SlotGuard) {
        if guard.has_expired() {
            self.drop_filter(pass, guard);
        }
    }

    pub(super) fn remove_if_vacant(&self, guard: &mut SlotGuard) {
        if guard.is_vacant() && !guard.is_retired() {
            self.remove(guard);
        }
    }

    pub(super) fn remove(&self, guard: &mut SlotGuard) {
        assert!(!guard.is_retired(), "the name may be another slot's by now");
        let name = guard.slot().name().to_owned();
        // Held, so that the slot is not freed under the directory's lock.
        let _slot = self.slots.write().remove(&name);
        guard.retire(Error::FilterNotFound(name));
    }

    /// Makes `writer` the filter of the slot's name. The handles follow if it hashes keys the same
    /// way, and otherwise it gets a new slot, which is returned.
    pub(super) fn replace(&self, guard: &mut SlotGuard, writer: Writer) -> Option<Arc<Slot>> {
        if guard.slot().hasher() == writer.head().settings().hasher() {
            guard.set_current(writer);
            return None;
        }
        let slot = self.add(writer);
        guard.retire(Error::FilterNotFound(slot.name().into()));
        Some(slot)
    }

    fn add(&self, writer: Writer) -> Arc<Slot> {
        let slot = Slot::holding(&self.journal, writer);
        let _old = self.slots.write().insert(slot.name().into(), slot.clone());
        slot
    }

    /// Swaps in other filters. Of the present ones, only those whose id is `kept` stay.
    pub(super) fn install(
        &self,
        _alone: &Alone,
        writers: impl Iterator<Item = Writer>,
        kept: impl Fn(u64) -> bool,
        succession: Succession,
    ) {
        let mut by_name: BTreeMap<_, _> = writers.map(|w| (w.head().name(), w)).collect();
        for slot in self.slots() {
            let mut guard = slot.lock();
            if succession == Succession::NewEpoch {
                guard.note_switch();
                guard.take_successor();
            }
            if let Some(writer) = by_name.remove(slot.name()) {
                self.replace(&mut guard, writer);
            } else if !guard.current_id().is_some_and(&kept) {
                guard.take_current();
                self.remove_if_vacant(&mut guard);
            }
        }
        for writer in by_name.into_values() {
            self.add(writer);
        }
    }

    /// Abandons every rebuild and replacement.
    pub(super) fn drop_successors(&self, _alone: &Alone) {
        for slot in self.slots() {
            let mut guard = slot.lock();
            if guard.take_successor().is_some() {
                self.remove_if_vacant(&mut guard);
            }
        }
    }

    /// Marks the moment that a checkpoint will store. The filters come sorted by id.
    pub(super) fn freeze(&self, _alone: &Alone) -> Vec<FrozenFilter> {
        self.journal.context().budget.reset_dirty();
        let mut frozen = Vec::new();
        for slot in self.slots() {
            frozen.extend(slot.lock().all().map(Writer::freeze));
        }
        frozen.sort_unstable_by_key(FrozenFilter::id);
        frozen
    }

    /// A filter that this missed would go on building on files that have been deleted, so none may
    /// be on its way between two slots.
    pub(super) fn thaw(&self, _alone: &Alone, saved: &[FrozenFilter]) {
        for slot in self.slots() {
            for writer in slot.lock().all() {
                if let Ok(index) = saved.binary_search_by_key(&writer.id(), FrozenFilter::id) {
                    writer.thaw(&saved[index]);
                }
            }
        }
    }

    pub(super) fn close(&self, _alone: &Alone) {
        let slots = std::mem::take(&mut *self.slots.write());
        for slot in slots.values() {
            slot.lock().retire(Error::Closed);
        }
    }
}
