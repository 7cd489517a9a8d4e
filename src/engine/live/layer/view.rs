//! A layer as lookups see it, and when it comes into memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::bloom::view::{BloomView, LoadedBits};
use super::table::view::{LoadedTable, TableView};
use crate::error::Result;
use crate::filter::{Bits, Chain, Digest, Idleness, PAGE_BYTES};
use crate::storage::budget::Budget;
use crate::storage::pages::{LayerDefinition, LayerEntry};
use crate::sync::Mutex;

/// A layer this small is loaded at its first use.
const SMALL_PAGES: u64 = 16;
/// A larger one is loaded once it has been used by page once for so many of its pages. By then,
/// loading costs only a few times what has been spent.
const PAGES_PER_USE: u64 = 4;

#[derive(Clone)]
pub(crate) struct LayerView {
    head: Arc<LayerHead>,
    body: Body,
    expiry: u64,
}

/// What all views of one layer share.
struct LayerHead {
    definition: LayerDefinition,
    lost_share: f64,
    budget: Arc<Budget>,
    count: AtomicU64,
    pages: AtomicU64,
    stored_bytes: AtomicU64,
    /// Digests looked up or inserted by page since the last attempt to load the layer.
    paged_uses: AtomicU64,
    /// From the start of a load until the writer has taken the result.
    loading: AtomicBool,
    loaded: Mutex<Option<Box<Loaded>>>,
}

#[derive(Clone)]
pub(crate) enum Body {
    Bloom(BloomView),
    Table(TableView),
}

/// A layer's stored pages in memory. Whoever read them leaves them for the writer, which alone can
/// add the inserts that wait, so that a lookup never has to wait for the writer's lock.
pub(super) enum Loaded {
    Bloom(LoadedBits),
    Table(LoadedTable),
}

impl LayerView {
    pub(super) fn new(entry: &LayerEntry, expiry: u64, budget: &Arc<Budget>, body: Body) -> Self {
        let pages = entry.table.as_ref().map_or(entry.page_numbers(), |table| table.pages);
        let head = LayerHead {
            definition: entry.definition,
            lost_share: entry.lost_share(),
            budget: budget.clone(),
            count: entry.count.into(),
            pages: u64::from(pages).into(),
            stored_bytes: entry.page_map.bytes().into(),
            paged_uses: 0.into(),
            loading: false.into(),
            loaded: Mutex::new(None),
        };
        Self { head: Arc::new(head), body, expiry }
    }

    #[inline]
    pub fn definition(&self) -> &LayerDefinition {
        &self.head.definition
    }

    /// The keys that it took as new, with those of a table's generations that are not yet dropped.
    #[inline]
    pub fn count(&self) -> u64 {
        self.head.count.load(Relaxed)
    }

    /// The same without the generations that have expired by now.
    pub fn count_at(&self, now: Option<u64>) -> u64 {
        match &self.body {
            Body::Table(table) if now.is_some() => table.sum(now, |generation| generation.count),
            Body::Table(_) | Body::Bloom(_) => self.count(),
        }
    }

    /// The new keys that it takes before it is sealed.
    #[inline]
    pub fn room(&self) -> u64 {
        self.definition().spec.capacity.saturating_sub(self.count())
    }

    #[inline]
    pub(super) fn set_count(&mut self, count: u64) {
        self.head.count.store(count, Relaxed);
    }

    pub fn pages(&self) -> u64 {
        self.head.pages.load(Relaxed)
    }

    pub(super) fn set_pages(&mut self, pages: u64) {
        self.head.pages.store(pages, Relaxed);
    }

    /// The memory that its pages take, or would.
    pub fn bytes(&self) -> u64 {
        self.pages() * PAGE_BYTES as u64
    }

    /// The space that its pages took at the last checkpoint.
    pub fn stored_bytes(&self) -> u64 {
        self.head.stored_bytes.load(Relaxed)
    }

    pub(super) fn set_stored_bytes(&mut self, bytes: u64) {
        self.head.stored_bytes.store(bytes, Relaxed);
    }

    /// The share of all digests that it reports because their pages were lost.
    pub fn lost_share(&self) -> f64 {
        self.head.lost_share
    }

    /// As many pages as that share comes to.
    pub fn saturated_pages(&self) -> u32 {
        let pages = (self.lost_share() * self.pages() as f64).round() as u32;
        pages.max((self.lost_share() > 0.0).into())
    }

    /// When all its keys are gone, or `u64::MAX` for never.
    #[inline]
    pub fn expiry(&self) -> u64 {
        self.expiry
    }

    /// When the first of its keys are gone.
    pub fn first_expiry(&self) -> u64 {
        match &self.body {
            Body::Bloom(_) => self.expiry,
            Body::Table(table) => table.first_expiry(),
        }
    }

    #[inline]
    pub fn body(&self) -> &Body {
        &self.body
    }

    pub(super) fn set_body(&mut self, body: Body) {
        if let Body::Table(table) = &body {
            self.expiry = table.expiry();
        }
        self.body = body;
    }

    /// For a Bloom layer in memory.
    #[inline]
    pub fn bits(&self) -> Option<&Arc<Bits>> {
        match &self.body {
            Body::Bloom(bloom) => bloom.bits(),
            Body::Table(_) => None,
        }
    }

    /// For a layer in memory.
    #[inline]
    pub(in crate::engine::live) fn idleness(&self) -> Option<&Idleness> {
        match &self.body {
            Body::Bloom(bloom) => bloom.bits().map(|bits| bits.idleness()),
            Body::Table(table) => table.in_memory().map(|table| table.idleness()),
        }
    }

    #[inline]
    pub fn is_resident(&self) -> bool {
        self.idleness().is_some()
    }

    #[inline]
    pub(in crate::engine::live) fn is_same(&self, other: &Self) -> bool {
        match (&self.body, &other.body) {
            (Body::Bloom(a), Body::Bloom(b)) => a.is_same(b),
            (Body::Table(a), Body::Table(b)) => a.is_same(b),
            (Body::Bloom(_), Body::Table(_)) | (Body::Table(_), Body::Bloom(_)) => false,
        }
    }

    /// `None` unless it is in memory.
    pub(in crate::engine::live) fn add_to(&self, chain: &mut Chain) -> Option<()> {
        match &self.body {
            Body::Bloom(bloom) => chain.add_bloom(bloom.bits()?),
            Body::Table(table) => chain.add_table(table.in_memory()?, table.live(None)),
        }
        Some(())
    }

    /// Asks for the memory that a lookup of this digest will read.
    #[inline]
    pub(in crate::engine::live) fn prefetch(&self, digest: Digest) {
        match &self.body {
            Body::Bloom(bloom) => drop(bloom.bits().inspect(|bits| bits.prefetch(digest))),
            Body::Table(table) => drop(table.in_memory().inspect(|table| table.prefetch(digest))),
        }
    }

    /// `None` unless it is in memory.
    #[inline]
    pub(in crate::engine::live) fn contains(
        &self,
        digest: Digest,
        now: Option<u64>,
    ) -> Option<bool> {
        Some(match &self.body {
            Body::Bloom(bloom) => bloom.bits()?.touch().contains(digest),
            Body::Table(table) => table.in_memory()?.touch().contains(digest, table.live(now)),
        })
    }

    /// Sets `found` for each digest that any of the layers has, and clears none. May read pages.
    pub(in crate::engine::live) fn any_contains<'a>(
        layers: impl DoubleEndedIterator<Item = &'a Self> + Clone,
        now: Option<u64>,
        digests: &[Digest],
        found: &mut [bool],
    ) -> Result<()> {
        let resident = layers.clone().filter_map(Self::bits).map(|bits| bits.touch());
        Bits::any_contains(&resident.collect::<Vec<_>>(), digests, found);
        // The newest is the largest, and so the likeliest to spare the others a read.
        for layer in layers.rev() {
            match &layer.body {
                Body::Bloom(bloom) => bloom.contains_on_disk(digests, found)?,
                Body::Table(table) => table.contains_many(now, digests, found)?,
            }
        }
        Ok(())
    }

    /// Counts a use of so many digests, and loads the layer if that pays by now. Tells whether a
    /// loaded copy may be waiting for the writer.
    pub(in crate::engine::live) fn use_for(&self, digests: usize) -> bool {
        if self.is_resident() {
            return false;
        }
        let (head, pages, digests) = (&*self.head, self.pages(), digests as u64);
        let uses = head.paged_uses.fetch_add(digests, Relaxed) + digests;
        let pays = pages <= SMALL_PAGES || uses >= pages / PAGES_PER_USE;
        if pays && !head.loading.swap(true, Acquire) {
            head.paged_uses.store(0, Relaxed);
            match self.load() {
                Ok(Some(loaded)) => *head.loaded.lock() = Some(Box::new(loaded)),
                Ok(None) => head.loading.store(false, Release),
                // A page that cannot be read fails only the calls that need that page.
                Err(error) => {
                    tracing::debug!(%error, "a layer stays on disk");
                    head.loading.store(false, Release);
                }
            }
        }
        self.is_loading()
    }

    /// `None` if it does not fit.
    fn load(&self) -> Result<Option<Loaded>> {
        let budget = &self.head.budget;
        Ok(match &self.body {
            Body::Bloom(bloom) => bloom.load(budget)?.map(Loaded::Bloom),
            Body::Table(table) => table.load(budget, self.pages())?.map(Loaded::Table),
        })
    }

    pub fn is_loading(&self) -> bool {
        self.head.loading.load(Relaxed)
    }

    pub(super) fn take_loaded(&mut self) -> Option<Loaded> {
        if !self.is_loading() {
            return None;
        }
        let loaded = self.head.loaded.lock().take()?;
        self.head.loading.store(false, Release);
        Some(*loaded)
    }
}
