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

use super::digest::xxh3;
use super::kernel::{Blocks, Kernel};
use super::memory::PageLines;
use super::table::{Generation, Table};
use super::{Bits, Blocked, Chain, Digest, Hash, Hasher};

/// Filters that share a place take turns, which costs time only.
const PLACES: usize = 16;

/// A view that is one blocked layer or one table under XXH3, with all that a lookup needs in one
/// cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Direct {
    number: u64,
    seed: u64,
    layer: DirectLayer,
}

#[derive(Clone, Copy)]
enum DirectLayer {
    Blocked { bits: *const Bits, pages: *const [PageLines], shape: Blocked, kernel: Kernel },
    Table { table: *const Table, live: Generation, until_micros: Option<u64> },
}

impl Direct {
    const EMPTY: Self = Self {
        number: 0,
        seed: 0,
        layer: DirectLayer::Table { table: std::ptr::null(), live: 0, until_micros: None },
    };

    fn new(ViewNumber(number): ViewNumber, hasher: Hasher, chain: &Chain) -> Option<Self> {
        let blocked = || {
            let bits = chain.only_bloom()?;
            let Blocks { pages, shape } = bits.blocks()?;
            Some(DirectLayer::Blocked { bits, pages, shape, kernel: bits.kernel() })
        };
        let table = chain.only_table().map(|(table, live, until_micros)| DirectLayer::Table {
            table,
            live,
            until_micros,
        });
        let layer = table.or_else(blocked).filter(|_| hasher.hash == Hash::Xxh3)?;
        Some(Self { number, seed: hasher.seed, layer })
    }
}

/// Each with its view's number. They keep alive what [`DIRECT`] points to.
struct Holds([Option<(u64, Arc<Chain>)>; PLACES]);

impl Drop for Holds {
    fn drop(&mut self) {
        for place in 0..PLACES {
            DIRECT.with(|places| places[place].set(Direct::EMPTY));
        }
    }
}

thread_local! {
    /// Apart from the holds, since a value with nothing to drop needs no check that it is alive.
    static DIRECT: [Cell<Direct>; PLACES] = const { [const { Cell::new(Direct::EMPTY) }; PLACES] };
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

    /// `None` unless this thread has a hold on the current view, that is [`Direct`], and
    /// `is_before` vouches that its time is not up.
    #[inline(always)]
    pub fn contains(&self, key: &[u8], is_before: impl FnOnce(u64) -> bool) -> Option<bool> {
        let direct = DIRECT.with(|places| places[self.place % PLACES].as_ptr());
        // SAFETY: the place is this thread's and is never dropped. Only `hold` and the thread's end
        // write to it, and neither can run during this call.
        let direct = unsafe { &*direct };
        let number = direct.number;
        if self.number.load(Acquire) != number {
            return None;
        }
        let digest = xxh3(key, direct.seed);
        let found = match direct.layer {
            DirectLayer::Blocked { bits, pages, shape, kernel } => {
                // SAFETY: a number is never 0, so the place is not empty, and this thread's `HOLDS`
                // has the `Arc` that both point into. Whoever lets go of that changes the place first.
                let (bits, pages) = unsafe { ((*bits).touch(), &*pages) };
                match shape.lines {
                    1 => kernel.has_line(Blocks { pages, shape }, digest, 0),
                    _ => bits.contains_in_steps(digest),
                }
            }
            DirectLayer::Table { table, live, until_micros } => {
                until_micros.is_none_or(is_before).then_some(())?;
                // SAFETY: as for a blocked layer.
                unsafe { &*table }.touch().contains(digest, live)
            }
        };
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
    pub fn hold(&self, number: ViewNumber, hasher: Hasher, chain: &Arc<Chain>) {
        // A thread that is ending takes no hold, and needs none.
        let _ = HOLDS.try_with(|holds| {
            let hold = &mut holds.borrow_mut().0[self.place % PLACES];
            let direct = Direct::new(number, hasher, chain).unwrap_or(Direct::EMPTY);
            DIRECT.with(|places| places[self.place % PLACES].set(direct));
            #[cfg(test)]
            crate::sync::checked::keep_while_interleaving(hold.take());
            *hold = Some((number.0, chain.clone()));
        });
    }
}
