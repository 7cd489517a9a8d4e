//! Where an insert will probably write, known without any lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};

use super::kernel::prefetch;
use super::kind::blocked::Probe;
use super::memory::{Line, PageLines};
use super::{Bits, Blocked, Digest};

/// The address and geometry of a filter's newest layer. They are only ever used to prefetch, so it
/// does no harm if they are stale, or half of one layer and half of the next.
#[derive(Default)]
pub(crate) struct PrefetchHint {
    start: AtomicPtr<PageLines>,
    unfolded_pages: AtomicU32,
    folds: AtomicU8,
}

impl PrefetchHint {
    pub fn set(&self, bits: Option<&Bits>) {
        if let Some(blocks) = bits.and_then(Bits::blocks) {
            self.start.store(blocks.pages.as_ptr().cast_mut(), Relaxed);
            self.unfolded_pages.store(blocks.shape.unfolded_pages, Relaxed);
            self.folds.store(blocks.shape.folds, Relaxed);
        }
    }

    /// Starts the cache miss, so that taking the locks falls within it.
    #[inline(always)]
    pub fn prefetch(&self, digest: Digest) {
        let (unfolded_pages, folds) = (self.unfolded_pages.load(Relaxed), self.folds.load(Relaxed));
        let page = Blocked { unfolded_pages, folds, lines: 1 }.page(digest);
        let lines = self.start.load(Relaxed).wrapping_add(page as usize).cast::<Line>();
        prefetch(lines.wrapping_add(Probe::new(digest, 0).line()));
    }
}
