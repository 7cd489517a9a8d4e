//! A name's place in a store: the view that lookups read, and the lock around the filter's writer.

mod lookup;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use arc_swap::ArcSwap;
pub(crate) use lookup::Reach;

use super::journal::{Journal, PanicWatch, Pass};
use super::successor::{Claim, Successor};
use crate::engine::live::{View, Writer};
use crate::error::{Error, Result};
use crate::filter::{Digest, Hasher, PrefetchHint, Shortcut};
use crate::storage::pages::FilterDefinition;
use crate::sync::{Mutex, MutexGuard};

/// What a filter's handles share. It outlives rebuilds, rollbacks and reopening, as long as keys
/// are hashed the same way.
pub(crate) struct Slot {
    name: String,
    hasher: Hasher,
    journal: Arc<Journal>,
    view: ArcSwap<View>,
    shortcut: Shortcut,
    hint: PrefetchHint,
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
pub(in crate::engine) struct SlotGuard<'a> {
    _watch: PanicWatch<'a>,
    slot: &'a Slot,
    writers: MutexGuard<'a, Writers>,
}

/// Why work that needs a name to itself did not get it. The door waits for a rebuild, and this
/// type keeps such work from being run in any other way.
pub(in crate::engine) enum Refusal {
    Rebuilding(Error),
    Failed(Error),
}

pub(in crate::engine) type Attempt<T> = Result<T, Refusal>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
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
        let (shown, hint) = (Arc::new(view), PrefetchHint::default());
        hint.set(shown.newest_bits());
        Arc::new(Self {
            name: shown.head().name(),
            hasher: shown.head().settings().hasher(),
            journal: journal.clone(),
            view: ArcSwap::new(shown.clone()),
            shortcut: Shortcut::new(shown.number()),
            hint,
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
        self.hint.prefetch(digest);
    }

    #[inline]
    pub(in crate::engine) fn lock(&self) -> SlotGuard<'_> {
        SlotGuard { writers: self.writers.lock(), _watch: self.journal.watch(), slot: self }
    }

    /// The lock, on a store that takes writes. A write is applied and queued under it, so each
    /// filter's records are in the log in the order that they took effect.
    #[inline]
    pub(in crate::engine) fn lock_to_write<'a>(&'a self, _pass: &'a Pass) -> Result<SlotGuard<'a>> {
        let guard = self.lock();
        // Whoever had the lock before may have panicked, and left bits that are in no frame.
        self.journal.check_writable()?;
        Ok(guard)
    }

    /// The filter's lineage, and [`Slot::switches`] at a moment when it had that.
    pub fn lineage(&self) -> Result<(u64, u64)> {
        let _guard = self.lock();
        Ok((self.view()?.head().definition().lineage, self.switches()))
    }

    pub(in crate::engine) fn try_lock(&self) -> Option<SlotGuard<'_>> {
        let writers = self.writers.try_lock()?;
        Some(SlotGuard { writers, _watch: self.journal.watch(), slot: self })
    }
}

impl SlotGuard<'_> {
    /// Fails if the filter is gone.
    pub fn current(&mut self) -> Result<&mut Writer> {
        Ok(self.both()?.0)
    }

    /// The filter, and the one that gets a copy of its writes. Fails if the filter is gone.
    #[inline]
    pub fn both(&mut self) -> Result<(&mut Writer, Option<&mut Successor>)> {
        let Writers { current, successor, shown, is_stored, .. } = &mut *self.writers;
        *is_stored = false;
        match current {
            Some(current) if current.head().has_expired() => {
                Err(Error::FilterNotFound(self.slot.name.clone()))
            }
            Some(current) => {
                Ok((current, successor.as_deref_mut().filter(|next| next.claim() != Claim::Apart)))
            }
            None => Err(shown.check_present().err().unwrap_or(Error::ReadOnly)),
        }
    }

    /// The filter and its successor, as far as they exist.
    pub fn all(&mut self) -> impl Iterator<Item = &mut Writer> {
        let Writers { current, successor, .. } = &mut *self.writers;
        current.iter_mut().chain(successor.as_mut().and_then(|successor| successor.writer()))
    }

    /// The filter, and the one that gets a copy of its writes, as far as they exist.
    pub fn with_follower(&mut self) -> impl Iterator<Item = &mut Writer> {
        let Writers { current, successor, .. } = &mut *self.writers;
        current.iter_mut().chain(successor.as_mut().and_then(|successor| successor.follower()))
    }

    /// See [`Writer::bytes`]. It is for the filter and its successor.
    pub fn bytes(&self) -> u64 {
        let Writers { current, successor, .. } = &*self.writers;
        current.as_ref().map_or(0, Writer::bytes) + successor.as_ref().map_or(0, |it| it.bytes())
    }

    pub fn current_id(&self) -> Option<u64> {
        self.writers.current.as_ref().map(Writer::id)
    }

    /// The same, if the filter is as it was stored and nothing is being built to take over.
    pub fn stored_id(&self) -> Option<u64> {
        self.current_id().filter(|_| self.writers.is_stored && self.writers.successor.is_none())
    }

    pub fn note_stored(&mut self, is_stored: bool) {
        self.writers.is_stored = is_stored;
    }

    pub fn has_expired(&self) -> bool {
        self.writers.current.as_ref().is_some_and(|writer| writer.head().has_expired())
    }

    pub fn set_current(&mut self, writer: Writer) {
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
    pub fn take_current(&mut self) -> Option<Writer> {
        self.writers.current.take()
    }

    pub fn note_switch(&self) {
        self.slot.switches.fetch_add(1, SeqCst);
    }

    pub fn successor(&mut self) -> Option<&mut Successor> {
        self.writers.successor.as_deref_mut()
    }

    pub fn take_successor(&mut self) -> Option<Successor> {
        self.writers.successor.take().map(|successor| *successor)
    }

    /// The filter's id. Fails if it is gone, or if another is being built to take over.
    pub fn sole_id(&mut self) -> Attempt<u64> {
        self.check_no_successor()?;
        Ok(self.current()?.id())
    }

    pub fn check_no_successor(&self) -> Attempt<()> {
        let Some(successor) = &self.writers.successor else { return Ok(()) };
        let busy = Error::Busy(format!(
            "filter {:?} is being rebuilt or replaced; try again when that is done",
            self.slot.name()
        ));
        Err(if successor.claim() == Claim::Rebuild {
            Refusal::Rebuilding(busy)
        } else {
            busy.into()
        })
    }

    /// Reserves the right to take over, for the filter with this id.
    pub fn claim(&mut self, id: u64, claim: Claim) -> Attempt<&mut Successor> {
        self.check_no_successor()?;
        Ok(self.writers.successor.insert(Box::new(Successor::new(id, claim))))
    }

    /// Whether it has neither a filter nor the promise of one.
    pub fn is_vacant(&self) -> bool {
        self.writers.current.is_none() && self.writers.successor.is_none()
    }

    pub fn is_retired(&self) -> bool {
        self.writers.retired
    }

    pub fn slot(&self) -> &Slot {
        self.slot
    }

    /// Makes every later call fail, and lets go of the filter's memory and files.
    pub fn retire(&mut self, why: Error) {
        let name = self.slot.name.clone();
        let definition = FilterDefinition { name, ..self.writers.shown.head().definition() };
        self.publish(View::gone(self.slot.journal.context(), &definition, why));
        (self.writers.current, self.writers.successor, self.writers.retired) = (None, None, true);
    }

    #[inline]
    pub fn show_changes(&mut self) {
        if let Some(current) = &self.writers.current
            && !current.is_shown_by(&self.writers.shown)
        {
            self.publish(current.view());
        }
    }

    /// Shows the filter now, and ends every thread's shortcut to its bits.
    pub fn republish(&mut self) {
        if let Some(current) = &self.writers.current {
            self.publish(current.view());
        }
    }

    #[cold]
    fn publish(&mut self, view: View) {
        let view = Arc::new(view);
        self.slot.shortcut.renumber(view.number());
        self.slot.hint.set(view.newest_bits());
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
