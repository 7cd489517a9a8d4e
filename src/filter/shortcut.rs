//! Each thread's own hold on a filter whose layers are in memory, for single lookups.
//!
//! A lookup in a large filter is one cache miss, and how many of those overlap depends on how few
//! instructions lie between them. Taking hold of the shared view doubles that number. With a hold of
//! its own, a thread only reads the view's number, before and after. A hold keeps no large layer's
//! memory: that is released under it once the number has changed, and the answer thrown away.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

use super::{Bits, Chain, Digest};

/// Filters that share a place take turns, which costs time only.
const PLACES: usize = 16;
const EMPTY: (u64, *const Bits) = (0, std::ptr::null());

/// Each with its view's number. They keep alive what [`NUMBERED`] points to.
struct Holds([Option<(u64, Arc<Chain>)>; PLACES]);

impl Drop for Holds {
    fn drop(&mut self) {
        for place in 0..PLACES {
            NUMBERED.with(|places| places[place].set(EMPTY));
        }
    }
}

thread_local! {
    /// The holds that are one layer. A value with nothing to drop needs no check that it is alive.
    static NUMBERED: [Cell<(u64, *const Bits)>; PLACES] = const { [const { Cell::new(EMPTY) }; PLACES] };
    static HOLDS: RefCell<Holds> = const { RefCell::new(Holds([const { None }; PLACES])) };
}

/// A number that no other view in the process has. It is never 0.
#[derive(Clone, Copy)]
pub(crate) struct ViewNumber(u64);

impl ViewNumber {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

pub(crate) struct Shortcut {
    place: usize,
    /// Of the filter's current view.
    number: AtomicU64,
}

impl Shortcut {
    pub fn new(number: ViewNumber) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self { place: NEXT.fetch_add(1, Relaxed), number: number.0.into() }
    }

    /// Ends every thread's hold. Call it before the old view is dropped.
    pub fn renumber(&self, number: ViewNumber) {
        self.number.store(number.0, SeqCst);
    }

    /// `None` unless this thread has a hold on the current view, and that is one layer.
    #[inline(always)]
    pub fn contains(&self, digest: Digest) -> Option<bool> {
        let (number, bits) = NUMBERED.with(|places| places[self.place % PLACES].get());
        if self.number.load(Acquire) != number {
            return None;
        }
        // SAFETY: a number is never 0, so the place is not empty, and this thread's `HOLDS` has the
        // `Arc` that it points into. Only `hold` and the thread's end let go of that; both change
        // the place first, and neither can run during this call.
        let found = unsafe { &*bits }.touch().contains(digest);
        fence(Acquire);
        (self.number.load(Relaxed) == number).then_some(found)
    }

    /// `None` if this thread has no hold on the current view, or [`Chain::contains`] gives none.
    #[inline(always)]
    pub fn chain_contains(
        &self,
        digest: Digest,
        is_before: impl FnOnce(u64) -> bool,
    ) -> Option<bool> {
        let in_hold = |holds: &RefCell<Holds>| {
            let holds = holds.borrow();
            let (number, chain) = holds.0[self.place % PLACES].as_ref()?;
            if self.number.load(Acquire) != *number {
                return None;
            }
            let found = chain.contains(digest, is_before);
            fence(Acquire);
            found.filter(|_| self.number.load(Relaxed) == *number)
        };
        HOLDS.try_with(in_hold).ok()?
    }

    /// Gives this thread a hold on that view.
    pub fn hold(&self, number: ViewNumber, chain: &Arc<Chain>) {
        // A thread that is ending takes no hold, and needs none.
        let _ = HOLDS.try_with(|holds| {
            let hold = &mut holds.borrow_mut().0[self.place % PLACES];
            let layer =
                chain.only_layer().map_or(EMPTY, |bits| (number.0, std::ptr::from_ref(bits)));
            NUMBERED.with(|places| places[self.place % PLACES].set(layer));
            *hold = Some((number.0, chain.clone()));
        });
    }
}
