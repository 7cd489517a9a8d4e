//! A layer as lookups see it, and when it comes into memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::paged::{Paged, rehearse_by_mark};
use crate::error::Result;
use crate::filter::{Bits, BitsMut, Digest, PAGE_WORDS, Page, RateMeter, Shape};
use crate::storage::budget::{Budget, Charge};
use crate::storage::pages::{LayerDefinition, LayerEntry, PageMap};
use crate::sync::Mutex;

/// A layer this small is loaded at its first use.
const SMALL_PAGES: u32 = 16;
/// A larger one is loaded once it has been used by page once for so many of its pages. By then,
/// loading costs only a few times what has been spent.
const PAGES_PER_USE: u32 = 4;

#[derive(Clone)]
pub(crate) struct LayerView {
    head: Arc<LayerHead>,
    body: Body,
    expiry: u64,
}

/// What all views of one layer share.
struct LayerHead {
    definition: LayerDefinition,
    saturated_pages: u32,
    budget: Arc<Budget>,
    count: AtomicU64,
    stored_bytes: AtomicU64,
    /// Digests looked up or inserted by page since the last attempt to load the layer.
    paged_uses: AtomicU64,
    /// From the start of a load until the writer has taken the result.
    loading: AtomicBool,
    loaded: Mutex<Option<Box<LoadedBits>>>,
}

/// Both give the same answers.
#[derive(Clone)]
pub(super) enum Body {
    Resident(Arc<Resident>),
    Paged(Arc<Paged>),
}

/// A layer's bits, and their place in the memory budget. They are valid for as long as this lives.
pub(super) struct Resident {
    bits: Arc<Bits>,
    _charge: Charge,
}

impl Drop for Resident {
    fn drop(&mut self) {
        // A sleeping thread's shortcut must not keep the memory.
        self.bits.release();
    }
}

/// A page map's pages in memory. Whoever read them leaves them for the writer, which alone can add
/// the inserts that wait, so that a lookup never has to wait for the writer's lock.
pub(super) struct LoadedBits {
    pub from: Arc<PageMap>,
    pub bits: BitsMut,
    pub resident: Arc<Resident>,
}

impl LayerView {
    pub(super) fn new(entry: &LayerEntry, expiry: u64, budget: &Arc<Budget>, body: Body) -> Self {
        let head = LayerHead {
            definition: entry.definition,
            saturated_pages: entry.page_map.saturated_pages,
            budget: budget.clone(),
            count: entry.count.into(),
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

    #[inline]
    pub fn shape(&self) -> Shape {
        self.head.definition.spec.shape
    }

    /// The inserts that set a bit in it.
    #[inline]
    pub fn count(&self) -> u64 {
        self.head.count.load(Relaxed)
    }

    #[inline]
    pub(super) fn add_count(&mut self, keys: u64) {
        self.head.count.store((self.count() + keys).min(self.shape().bits()), Relaxed);
    }

    /// The space that its pages took at the last checkpoint.
    pub fn stored_bytes(&self) -> u64 {
        self.head.stored_bytes.load(Relaxed)
    }

    pub(super) fn set_stored_bytes(&mut self, bytes: u64) {
        self.head.stored_bytes.store(bytes, Relaxed);
    }

    pub fn saturated_pages(&self) -> u32 {
        self.head.saturated_pages
    }

    /// When its keys are gone, or `u64::MAX` for never.
    #[inline]
    pub fn expiry(&self) -> u64 {
        self.expiry
    }

    pub(super) fn body(&self) -> &Body {
        &self.body
    }

    pub(super) fn set_body(&mut self, body: Body) {
        self.body = body;
    }

    #[inline]
    pub fn bits(&self) -> Option<&Arc<Bits>> {
        match &self.body {
            Body::Resident(resident) => Some(&resident.bits),
            Body::Paged(_) => None,
        }
    }

    #[inline]
    pub fn is_resident(&self) -> bool {
        self.bits().is_some()
    }

    #[inline]
    pub(in crate::engine::live) fn is_same(&self, other: &Self) -> bool {
        match (&self.body, &other.body) {
            (Body::Resident(a), Body::Resident(b)) => Arc::ptr_eq(a, b),
            (Body::Paged(a), Body::Paged(b)) => Arc::ptr_eq(a, b),
            (Body::Resident(_), Body::Paged(_)) | (Body::Paged(_), Body::Resident(_)) => false,
        }
    }

    /// Sets `found` for each digest that any of the layers has, and clears none. May read pages.
    pub(in crate::engine::live) fn any_contains<'a>(
        layers: impl DoubleEndedIterator<Item = &'a Self> + Clone,
        digests: &[Digest],
        found: &mut [bool],
    ) -> Result<()> {
        let resident = layers.clone().filter_map(Self::bits).map(|bits| bits.touch());
        Bits::any_contains(&resident.collect::<Vec<_>>(), digests, found);
        let found = std::cell::Cell::from_mut(found).as_slice_of_cells();
        // The newest is the largest, and so the likeliest to spare the others a read.
        for layer in layers.rev() {
            if let Body::Paged(paged) = &layer.body {
                let open = (0..digests.len()).filter(|&place| !found[place].get());
                paged.rehearse(digests, open, 0, |place, present| found[place].set(present))?;
            }
        }
        Ok(())
    }

    /// Tells for each digest whether it would lack a bit, if the first `inserted` went in in order.
    pub(super) fn rehearse(&self, digests: &[Digest], inserted: usize) -> Result<Vec<bool>> {
        let (mut absent, places) = (vec![false; digests.len()], 0..digests.len());
        let answer = |place: usize, present: bool| absent[place] = !present;
        match &self.body {
            Body::Paged(paged) => paged.rehearse(digests, places, inserted, answer)?,
            Body::Resident(resident) => {
                let has_mark = |mark| Ok(resident.bits.has_mark(mark));
                rehearse_by_mark(self.shape(), has_mark, digests, places, inserted, answer)?;
            }
        }
        Ok(absent)
    }

    /// Visits in order every page that may have a bit, with the changes made before the call.
    pub fn for_each_page(&self, mut visit: impl FnMut(u32, &Page) -> Result<()>) -> Result<()> {
        match &self.body {
            Body::Resident(resident) => {
                let mut page = [0; PAGE_WORDS];
                for number in 0..self.shape().pages() {
                    resident.bits.copy_page(number, &mut page);
                    visit(number, &page)?;
                }
                Ok(())
            }
            Body::Paged(paged) => {
                let mut pages = paged.changed_pages();
                for &leaf in paged.stored().spec.root.keys() {
                    for (number, _) in paged.stored().leaf_entries(leaf, self.shape().pages())? {
                        pages.add(number);
                    }
                }
                paged.for_each_of(pages.strides().flat_map(|(_, pages)| pages), visit)
            }
        }
    }

    /// Reads one page, with the changes made before the call.
    pub fn read_page(&self, number: u32, page: &mut Page) -> Result<()> {
        match &self.body {
            Body::Resident(resident) => resident.bits.copy_page(number, page),
            Body::Paged(paged) => paged.for_each_of([number], |_, read| {
                *page = *read;
                Ok(())
            })?,
        }
        Ok(())
    }

    pub fn measure(&self) -> Result<RateMeter> {
        let mut meter = RateMeter::new(self.shape());
        self.for_each_page(|number, page| {
            meter.add(number, page);
            Ok(())
        })?;
        Ok(meter)
    }

    /// Counts a use of so many digests, and loads the layer if that pays by now. Tells whether a
    /// loaded copy may be waiting for the writer.
    pub(in crate::engine::live) fn use_for(&self, digests: usize) -> bool {
        let (Body::Paged(paged), head) = (&self.body, &*self.head) else { return false };
        let (pages, digests) = (self.shape().pages(), digests as u64);
        let uses = head.paged_uses.fetch_add(digests, Relaxed) + digests;
        let pays = pages <= SMALL_PAGES || uses >= u64::from(pages / PAGES_PER_USE);
        if pays && !head.loading.swap(true, Acquire) {
            head.paged_uses.store(0, Relaxed);
            match self.load(paged.stored()) {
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
    fn load(&self, stored: &Arc<PageMap>) -> Result<Option<LoadedBits>> {
        let shape = self.shape();
        let Some(charge) = self.head.budget.reserve_layer(shape.bytes()) else { return Ok(None) };
        let Some(mut bits) = BitsMut::zeroed(shape) else { return Ok(None) };
        stored.for_each_page(shape.pages(), |number, page| {
            bits.or_page(number, page);
            Ok(())
        })?;
        let resident = Arc::new(Resident { bits: bits.shared().clone(), _charge: charge });
        Ok(Some(LoadedBits { from: stored.clone(), bits, resident }))
    }

    pub fn is_loading(&self) -> bool {
        self.head.loading.load(Relaxed)
    }

    pub(super) fn take_loaded(&mut self) -> Option<Box<LoadedBits>> {
        if !self.is_loading() {
            return None;
        }
        let loaded = self.head.loaded.lock().take()?;
        self.head.loading.store(false, Release);
        Some(loaded)
    }
}
