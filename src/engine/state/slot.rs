//! A name's place in a store: the view that lookups read, and the lock around the filter's writer.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use arc_swap::ArcSwap;

use super::journal::{Journal, PanicWatch};
use super::successor::Successor;
use crate::engine::live::{View, Writer};
use crate::error::{Error, Result};
use crate::filter::{Aim, CHUNK, Digest, Hasher, Shortcut};
use crate::storage::pages::FilterDefinition;
use crate::sync::{Mutex, MutexGuard};

/// Lookups in layers on disk take so many keys at a time, to read each page once for all of them.
const PAGED_BATCH_KEYS: usize = 1 << 18;

/// What a filter's handles share. It outlives rebuilds, rollbacks and reopening, as long as keys
/// are hashed the same way.
pub(crate) struct Slot {
    name: String,
    hasher: Hasher,
    journal: Arc<Journal>,
    view: ArcSwap<View>,
    shortcut: Shortcut,
    aim: Aim,
    switches: AtomicU64,
    /// For so long nobody has held it or asked for it.
    idle_ticks: AtomicU32,
    writers: Mutex<Writers>,
}

struct Writers {
    /// `None` before the filter is created and after it has gone, and in a read-only store from
    /// when a refresh takes its memory until that succeeds.
    current: Option<Writer>,
    successor: Option<Box<Successor>>,
    /// The same as the slot's view, which costs more to load.
    shown: Arc<View>,
    retired: bool,
    /// The filter is as the last checkpoint to begin has it.
    is_stored: bool,
}

/// The writer's lock. Dropping it shows lookups whatever has changed.
pub(crate) struct SlotGuard<'a> {
    _watch: PanicWatch<'a>,
    slot: &'a Slot,
    writers: MutexGuard<'a, Writers>,
}

impl Slot {
    /// A place for this filter, which is not there yet.
    pub(in crate::engine) fn vacant(
        journal: &Arc<Journal>,
        definition: &FilterDefinition,
    ) -> Arc<Self> {
        let absent = Error::FilterNotFound(definition.name.clone());
        Self::new(journal, View::gone(journal.context(), definition, absent), None, false)
    }

    pub(in crate::engine) fn holding(
        journal: &Arc<Journal>,
        writer: Writer,
        is_stored: bool,
    ) -> Arc<Self> {
        Self::new(journal, writer.view(), Some(writer), is_stored)
    }

    fn new(
        journal: &Arc<Journal>,
        view: View,
        current: Option<Writer>,
        is_stored: bool,
    ) -> Arc<Self> {
        let (shown, aim) = (Arc::new(view), Aim::default());
        aim.set(shown.newest_bits());
        Arc::new(Self {
            name: shown.head().name(),
            hasher: shown.head().settings().hasher(),
            journal: journal.clone(),
            view: ArcSwap::new(shown.clone()),
            shortcut: Shortcut::new(shown.number()),
            aim,
            switches: 0.into(),
            idle_ticks: 0.into(),
            writers: Mutex::new(Writers {
                current,
                successor: None,
                shown,
                retired: false,
                is_stored,
            }),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn hasher(&self) -> Hasher {
        self.hasher
    }

    /// Whoever locks several slots does so in this order, which nothing changes.
    pub(in crate::engine) fn rank(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(in crate::engine) fn is_in(&self, journal: &Journal) -> bool {
        std::ptr::eq(&*self.journal, journal)
    }

    pub fn view(&self) -> Result<Arc<View>> {
        let view = self.last_view();
        view.check_present()?;
        Ok(view)
    }

    /// An empty one if the filter is gone.
    pub fn last_view(&self) -> Arc<View> {
        self.view.load_full()
    }

    pub(in crate::engine) fn idle_ticks(&self) -> u32 {
        self.idle_ticks.load(Relaxed)
    }

    pub(in crate::engine) fn set_idle_ticks(&self, ticks: u32) {
        // Read first, so that lookups on other cores do not fight over the cache line.
        if self.idle_ticks() != ticks {
            self.idle_ticks.store(ticks, Relaxed);
        }
    }

    pub fn is_present(&self) -> bool {
        self.view.load().is_present()
    }

    /// Goes up just before the handles are pointed at another lineage or epoch.
    #[inline]
    pub fn switches(&self) -> u64 {
        self.switches.load(SeqCst)
    }

    #[inline]
    pub(in crate::engine) fn prefetch(&self, digest: Digest) {
        self.aim.prefetch(digest);
    }

    #[inline]
    pub fn lock(&self) -> SlotGuard<'_> {
        SlotGuard { writers: self.writers.lock(), _watch: self.journal.watch(), slot: self }
    }

    pub fn try_lock(&self) -> Option<SlotGuard<'_>> {
        let writers = self.writers.try_lock()?;
        Some(SlotGuard { writers, _watch: self.journal.watch(), slot: self })
    }

    /// The few instructions that answer for most filters. `None` if [`Slot::contains`] must.
    #[inline(always)]
    pub fn contains_directly(&self, key: &[u8]) -> Option<bool> {
        self.shortcut.contains(key)
    }

    /// Without `may_read`, gives `None` instead of reading a page.
    #[inline(never)]
    pub fn contains(&self, key: &[u8], may_read: bool) -> Result<Option<bool>> {
        let digest = self.hasher.digest(key);
        let is_before = |micros| self.journal.context().is_well_before(micros);
        match self.shortcut.chain_contains(digest, is_before) {
            Some(found) => Ok(Some(found)),
            None => self.contains_in_view(digest, may_read),
        }
    }

    #[inline(never)]
    fn contains_in_view(&self, digest: Digest, may_read: bool) -> Result<Option<bool>> {
        let view = self.view.load();
        view.check_present()?;
        if let Some(chain) = view.chain() {
            self.shortcut.hold(view.number(), self.hasher, chain);
        }
        let found = view.contains_in_memory(digest);
        if found.is_some() || !may_read {
            return Ok(found);
        }
        drop(view);
        Ok(Some(self.contains_digests(&[digest])?[0]))
    }

    /// Without `may_read`, gives `None` instead of reading a page.
    pub fn contains_many(
        &self,
        mut keys: impl Iterator<Item: AsRef<[u8]>>,
        may_read: bool,
    ) -> Result<Option<Vec<bool>>> {
        let mut answers = Vec::with_capacity(keys.size_hint().0);
        let mut scratch = [Digest::default(); CHUNK];
        loop {
            let (view, before) = (self.view.load(), answers.len());
            view.check_present()?;
            let mut wanted = CHUNK;
            if view.is_in_memory() {
                let rest = view.contains_chunk(keys, &mut scratch, &mut answers, may_read)?;
                let Some(rest) = rest else { return Ok(None) };
                keys = rest;
            } else if may_read {
                drop(view);
                wanted = PAGED_BATCH_KEYS;
                let digests =
                    keys.by_ref().take(wanted).map(|key| self.hasher.digest(key.as_ref()));
                answers.extend(self.contains_digests(&digests.collect::<Vec<_>>())?);
            } else {
                return Ok(None);
            }
            if answers.len() - before < wanted {
                return Ok(Some(answers));
            }
        }
    }

    /// May read pages, and load the layers that have been used enough.
    pub fn contains_digests(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        // If the writer is busy, it or a later lookup takes the layers in.
        if self.view()?.use_for(digests.len())
            && let Some(mut guard) = self.try_lock()
            && let Some(writer) = &mut guard.writers.current
        {
            writer.take_loaded();
        }
        self.view()?.contains_many(digests)
    }
}

impl SlotGuard<'_> {
    /// Fails if the filter is gone.
    pub fn current(&mut self) -> Result<&mut Writer> {
        Ok(self.both()?.0)
    }

    /// The filter, and the one that gets a copy of its writes. Fails if the filter is gone.
    #[inline]
    pub(in crate::engine) fn both(&mut self) -> Result<(&mut Writer, Option<&mut Successor>)> {
        let Writers { current, successor, shown, is_stored, .. } = &mut *self.writers;
        *is_stored = false;
        match current {
            Some(current) if current.head().has_expired() => {
                Err(Error::FilterNotFound(self.slot.name.clone()))
            }
            Some(current) => {
                Ok((current, successor.as_deref_mut().filter(|next| next.takes_copies())))
            }
            None => Err(shown.check_present().err().unwrap_or(Error::ReadOnly)),
        }
    }

    /// The filter and its successor, as far as they exist.
    pub(in crate::engine) fn all(&mut self) -> impl Iterator<Item = &mut Writer> {
        let Writers { current, successor, .. } = &mut *self.writers;
        current.iter_mut().chain(successor.as_mut().and_then(|successor| successor.writer()))
    }

    pub fn current_id(&self) -> Option<u64> {
        self.writers.current.as_ref().map(Writer::id)
    }

    /// The same, if the filter is as it was stored and nothing is being built to take over.
    pub(in crate::engine) fn stored_id(&self) -> Option<u64> {
        self.current_id().filter(|_| self.writers.is_stored && self.writers.successor.is_none())
    }

    pub(in crate::engine) fn note_stored(&mut self, is_stored: bool) {
        self.writers.is_stored = is_stored;
    }

    pub(in crate::engine) fn has_expired(&self) -> bool {
        self.writers.current.as_ref().is_some_and(|writer| writer.head().has_expired())
    }

    pub(in crate::engine) fn set_current(&mut self, writer: Writer) {
        assert!(!self.writers.retired && !writer.is_staged());
        assert_eq!(writer.head().settings().hasher(), self.slot.hasher);
        let shown = &self.writers.shown;
        if shown.is_present()
            && shown.head().definition().lineage != writer.head().definition().lineage
        {
            self.note_switch();
        }
        (self.writers.current, self.writers.is_stored) = (Some(writer), false);
    }

    /// Lookups keep the view that they have.
    pub(in crate::engine) fn take_current(&mut self) -> Option<Writer> {
        self.writers.current.take()
    }

    pub(in crate::engine) fn note_switch(&self) {
        self.slot.switches.fetch_add(1, SeqCst);
    }

    pub(in crate::engine) fn successor(&mut self) -> Option<&mut Successor> {
        self.writers.successor.as_deref_mut()
    }

    pub(in crate::engine) fn take_successor(&mut self) -> Option<Successor> {
        self.writers.successor.take().map(|successor| *successor)
    }

    /// The filter's id. Fails if it is gone, or if another is being built to take over.
    pub fn sole_id(&mut self) -> Result<u64> {
        self.check_no_successor()?;
        Ok(self.current()?.id())
    }

    pub(in crate::engine) fn check_no_successor(&self) -> Result<()> {
        if self.writers.successor.is_none() {
            return Ok(());
        }
        let name = self.slot.name();
        Err(Error::Busy(format!(
            "filter {name:?} is being rebuilt or replaced; try again when that is done"
        )))
    }

    /// Reserves the right to take over, for the filter with this id.
    pub(in crate::engine) fn claim(&mut self, id: u64) -> Result<&mut Successor> {
        self.check_no_successor()?;
        Ok(self.writers.successor.insert(Box::new(Successor::new(id))))
    }

    /// Whether it has neither a filter nor the promise of one.
    pub(in crate::engine) fn is_vacant(&self) -> bool {
        self.writers.current.is_none() && self.writers.successor.is_none()
    }

    pub(in crate::engine) fn is_retired(&self) -> bool {
        self.writers.retired
    }

    pub(in crate::engine) fn slot(&self) -> &Slot {
        self.slot
    }

    /// Makes every later call fail, and lets go of the filter's memory and files.
    pub(in crate::engine) fn retire(&mut self, why: Error) {
        let name = self.slot.name.clone();
        let definition = FilterDefinition { name, ..self.writers.shown.head().definition() };
        self.publish(View::gone(self.slot.journal.context(), &definition, why));
        (self.writers.current, self.writers.successor, self.writers.retired) = (None, None, true);
    }

    #[inline]
    pub(in crate::engine) fn show_changes(&mut self) {
        if let Some(current) = &self.writers.current
            && !current.is_shown_by(&self.writers.shown)
        {
            self.publish(current.view());
        }
    }

    /// Shows the filter now, and ends every thread's shortcut to its bits.
    pub(in crate::engine) fn republish(&mut self) {
        if let Some(current) = &self.writers.current {
            self.publish(current.view());
        }
    }

    #[cold]
    fn publish(&mut self, view: View) {
        let view = Arc::new(view);
        self.slot.shortcut.renumber(view.number());
        self.slot.aim.set(view.newest_bits());
        self.slot.view.store(view.clone());
        self.writers.shown = view;
    }
}

impl Drop for SlotGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.show_changes();
    }
}
