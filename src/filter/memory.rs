//! The memory behind a resident layer.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};

use super::page::{LINE_WORDS, PAGE_BYTES, PAGE_LINES};

/// Smaller layers live on the heap, since a process may only have so many mappings.
const MAPPED_BYTES_MIN: usize = 256 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// One cache line of a layer.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [AtomicU64; LINE_WORDS]);

/// One page of a layer.
pub(crate) type PageLines = [Line; PAGE_LINES];

/// Zeroed lines that any thread may read while one writes.
pub(crate) struct Lines {
    lines: NonNull<[PageLines]>,
    owner: Backing,
}

enum Backing {
    Heap(#[expect(dead_code, reason = "held only to be freed")] Vec<PageLines>),
    Mapped(MmapRaw),
}

// SAFETY: `lines` points into `owner`, which is `Send`, and is only ever used as atomics.
unsafe impl Send for Lines {}
// SAFETY: shared access gives `&Line`, and `Line` is `Sync`.
unsafe impl Sync for Lines {}

impl Lines {
    /// `None` if the system has no such memory to give.
    pub fn zeroed(pages: u32) -> Option<Self> {
        let bytes = (pages as usize).checked_mul(PAGE_BYTES)?;
        let count = pages as usize;
        if bytes < MAPPED_BYTES_MIN {
            let mut heap = Vec::new();
            heap.try_reserve_exact(count).ok()?;
            heap.resize_with(count, || std::array::from_fn(|_| Line::default()));
            return Some(Self {
                lines: NonNull::from(heap.as_slice()),
                owner: Backing::Heap(heap),
            });
        }
        // Room to start on a huge page's boundary. What is never touched costs nothing.
        let mapped = bytes.checked_add(HUGE_PAGE_BYTES)?;
        let map = MmapRaw::from(MmapOptions::new().len(mapped).map_anon().ok()?);
        let skip = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
        // Only a hint: without huge pages, lookups miss the TLB more often.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, skip, bytes);
        let start = NonNull::new(map.as_mut_ptr().wrapping_add(skip).cast())?;
        Some(Self {
            lines: NonNull::slice_from_raw_parts(start, count),
            owner: Backing::Mapped(map),
        })
    }

    /// Gives the memory of a large layer back to the system. Its lines may then read as zeros.
    pub fn release(&self) {
        if let Backing::Mapped(map) = &self.owner {
            // SAFETY: the mapping stays valid, and is only ever used as atomics, which may change
            // under a shared reference.
            let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}

impl Deref for Lines {
    type Target = [PageLines];

    #[inline(always)]
    fn deref(&self) -> &[PageLines] {
        // SAFETY: the lines are aligned, lie within `owner`, which neither moves nor frees its
        // memory before `self` is dropped, and began as zeros, which are valid atomics.
        unsafe { self.lines.as_ref() }
    }
}

/// Hands out the pages of a layer that grows, from chunks that are a small part of its size.
#[derive(Default)]
pub(crate) struct PagePool {
    /// The address of the next page, in a chunk that someone else owns.
    next: AtomicPtr<PageLines>,
    left: u32,
    taken: u64,
}

impl PagePool {
    /// `None` if the system has no such memory to give. `own` must keep the chunk.
    pub fn reserve(&mut self, pages: u32, own: impl FnOnce(Lines)) -> Option<()> {
        let chunk = Lines::zeroed(pages)?;
        (self.next, self.left) = (chunk.as_ptr().cast_mut().into(), pages);
        own(chunk);
        Some(())
    }

    /// A page of zeros, which lives as long as `own` keeps the chunks.
    pub fn take(&mut self, own: impl FnOnce(Lines)) -> *const PageLines {
        const HUGE_PAGES: u32 = (HUGE_PAGE_BYTES / PAGE_BYTES) as u32;
        if self.left == 0 {
            let pages = (self.taken / 16 + 1) as u32;
            let is_large = self.taken >= u64::from(HUGE_PAGES);
            let pages = if is_large { pages.next_multiple_of(HUGE_PAGES) } else { pages };
            if self.reserve(pages, own).is_none() {
                handle_alloc_error(Layout::new::<PageLines>());
            }
        }
        (self.left, self.taken) = (self.left - 1, self.taken + 1);
        let next = self.next.get_mut();
        std::mem::replace(next, next.wrapping_add(1)).cast_const()
    }

    #[inline]
    pub fn taken(&self) -> u64 {
        self.taken
    }
}

/// How long a layer's memory has gone unused.
#[derive(Default)]
pub(crate) struct Idleness(AtomicU32);

impl Idleness {
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Marks the memory as in use, without making threads fight over the cache line.
    #[inline(always)]
    pub fn touch(&self) {
        if self.is_idle() {
            self.0.store(0, Relaxed);
        }
    }

    /// Counts one more tick since the last [`Idleness::touch`], and gives the total.
    pub fn age(&self) -> u32 {
        self.0.fetch_add(1, Relaxed).saturating_add(1)
    }
}
