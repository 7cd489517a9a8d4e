//! Which pages each region has in memory, and how a lookup learns that it met a change.
//!
//! Each region has a **state**, which the writer marks as busy before it changes a page, and gives
//! a new version after. A lookup reads the state before and after the page, and tries again unless
//! both are the same. Pages are never freed while the table lives, so a late lookup reads nothing
//! worse than another arrangement.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, fence};

use super::geometry::Geometry;
use super::search::{Form, SharedPage};
use super::{Generation, REGION_PAGES, Region};
use crate::filter::kernel::prefetch;
use crate::filter::{Digest, LINE_WORDS, PAGE_WORDS, Page};

/// From the lowest bits: two flags, the geometry, the base generation, and the version.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct State(u64);

impl State {
    /// The pages alone decide every answer.
    const PLAIN: u64 = 1;
    /// The crowd has some of the region's entries.
    const CROWDED: u64 = 2;
    const GEOMETRY_SHIFT: u32 = 6;
    const BASE_SHIFT: u32 = 17;
    const VERSION: u64 = 1 << 33;

    /// The next version, for other pages.
    pub fn then(self, form: Form, crowded: bool) -> Self {
        let version = self.next().0 & Self::VERSION.wrapping_neg();
        let geometry = u64::from(form.geometry.index) << Self::GEOMETRY_SHIFT;
        let flag = if crowded { Self::CROWDED } else { Self::PLAIN };
        Self(version | u64::from(form.base) << Self::BASE_SHIFT | geometry | flag)
    }

    #[inline(always)]
    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(Self::VERSION))
    }

    /// It has no page yet.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.0 & Self::PLAIN != 0
    }

    pub fn is_crowded(self) -> bool {
        self.0 & Self::CROWDED != 0
    }

    /// Neither flag, and not empty. A directory that was replaced stays so for good.
    #[inline(always)]
    fn busy(self) -> Self {
        Self(self.0 & !(Self::PLAIN | Self::CROWDED) | 4)
    }

    #[inline(always)]
    pub fn geometry(self) -> &'static Geometry {
        Geometry::at((self.0 >> Self::GEOMETRY_SHIFT) as usize)
    }

    #[inline(always)]
    pub fn base(self) -> Generation {
        (self.0 >> Self::BASE_SHIFT) as Generation
    }

    pub fn pages(self) -> usize {
        if self.is_empty() { 0 } else { self.geometry().pages.into() }
    }
}

/// One region's state and pages.
pub(super) struct Cell {
    state: AtomicU64,
    /// Each is set once, before any state counts it.
    pages: [AtomicPtr<SharedPage>; REGION_PAGES],
}

/// Stands in for a page that a region does not have, and is never written.
static NO_PAGE: SharedPage = [const { AtomicU64::new(0) }; PAGE_WORDS];

impl Cell {
    fn new() -> Self {
        let pages = std::array::from_fn(|_| std::ptr::from_ref(&NO_PAGE).cast_mut().into());
        Self { state: 0.into(), pages }
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        State(self.state.load(Acquire))
    }

    /// Whether all that was read since `state` belongs to it.
    #[inline(always)]
    pub fn is_still(&self, state: State) -> bool {
        #[cfg(test)]
        crate::sync::checked::switch_point();
        fence(Acquire);
        self.state.load(Relaxed) == state.0
    }

    /// Zeros, unless the region has this page or is just getting it.
    #[inline(always)]
    pub fn page(&self, index: usize) -> &SharedPage {
        // SAFETY: it is a static, or by `Cell::set_page` lives as long as the cell.
        unsafe { &*self.pages[index % REGION_PAGES].load(Acquire) }
    }

    /// # Safety
    ///
    /// The page must live as long as this cell.
    pub unsafe fn set_page(&self, index: usize, page: *const SharedPage) {
        self.pages[index].store(page.cast_mut(), Release);
    }

    /// Starts each page on its way from memory, since the CPU's own guesses end with a page.
    pub fn prefetch_pages(&self, count: usize) {
        for page in (0..count).map(|index| self.page(index)) {
            page.chunks(LINE_WORDS).take(8).for_each(|line| prefetch(line.as_ptr().cast()));
        }
    }

    /// For the writer, or for a thread that keeps it out.
    pub fn copy_pages(&self, count: usize, into: &mut Vec<Page>) {
        let pages = (0..count).map(|index| self.page(index));
        into.clear();
        into.extend(pages.map(|page| page.each_ref().map(|word| word.load(Relaxed))));
    }

    /// For the writer alone: makes a change that no lookup sees a part of.
    pub fn change(&self, before: State, after: State, change: impl FnOnce()) {
        self.begin_change(before);
        change();
        self.end_change(after);
    }

    #[inline(always)]
    pub fn end_change(&self, state: State) {
        #[cfg(test)]
        crate::sync::checked::switch_point();
        self.state.store(state.0, Release);
    }

    /// Until the change ends, every lookup starts again.
    #[inline(always)]
    pub fn begin_change(&self, state: State) {
        self.state.store(state.busy().0, Relaxed);
        fence(Release);
    }
}

pub(super) struct Directory {
    pub depth: u8,
    pub cells: Box<[Cell]>,
}

impl Directory {
    pub fn new(depth: u8) -> Self {
        Self { depth, cells: Region::all(depth).map(|_| Cell::new()).collect() }
    }

    pub fn bytes(depth: u8) -> u64 {
        (size_of::<Cell>() as u64) << depth
    }

    /// A large table's inserts push its directory out of the nearer caches.
    #[inline(always)]
    pub fn prefetch(&self, digest: Digest) {
        let cell = std::ptr::from_ref(self.cell(digest)).cast::<u8>();
        prefetch(cell.cast());
        prefetch(cell.wrapping_add(size_of::<Cell>() - 1).cast());
    }

    #[inline(always)]
    pub fn cell(&self, digest: Digest) -> &Cell {
        let number = (u128::from(digest.high) * self.cells.len() as u128) >> 64;
        // SAFETY: a fraction of the length is less than the length, which is at least 1.
        unsafe { self.cells.get_unchecked(number as usize) }
    }
}
