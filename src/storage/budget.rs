//! Accounts for a store's memory, and shares out its limit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::error::{Error, Result};

/// The most that may wait for a checkpoint when there is no limit.
const BUFFERED_BYTES_DEFAULT: u64 = 256 << 20;
/// The catalog may take this and half the limit. It is a part of what a process needs beyond that.
const CATALOG_BYTES_MIN: u64 = 8 << 20;

/// Of sixteen parts of the limit, resident layers may take twelve, and cached page maps one
/// more. What waits for a checkpoint may fill up to fourteen. Two stay free for the log's queue
/// and for I/O buffers.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    limit: Option<u64>,
    held: AtomicU64,
    /// The part of `held` that cannot be given up.
    pinned: AtomicU64,
    buffered: AtomicU64,
    /// What the filters take apart from their pages. Layers give way to that, up to half their share.
    filter_bytes: AtomicU64,
    /// What the list of filters, snapshots and cursors takes, as of the last checkpoint to begin.
    catalog: AtomicU64,
    /// About what has been added to it since.
    catalog_growth: AtomicU64,
    /// The pages changed since the last checkpoint began, in bytes.
    dirty: AtomicU64,
    /// A layer that could fit was refused, so idle ones should make way.
    pressed: AtomicBool,
}

/// What some filters hold that a checkpoint frees. It counts towards the whole budget too.
#[derive(Debug)]
pub(crate) struct Account {
    budget: Arc<Budget>,
    buffered: AtomicU64,
}

/// Memory that is accounted for until this is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    payer: Payer,
    bytes: u64,
}

#[derive(Debug)]
enum Payer {
    Held(Arc<Budget>),
    Pinned(Arc<Budget>),
    Buffered(Arc<Account>),
}

impl Budget {
    pub fn new(limit: Option<u64>) -> Arc<Self> {
        Arc::new(Self { limit, ..Self::default() })
    }

    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    /// So many sixteenths of the limit.
    pub fn parts(&self, sixteenths: u64) -> Option<u64> {
        self.limit.map(|limit| limit / 16 * sixteenths)
    }

    pub fn layer_bytes_max(&self) -> u64 {
        self.parts(12).unwrap_or(u64::MAX)
    }

    pub fn reserve_layer(self: &Arc<Self>, bytes: u64) -> Option<Charge> {
        let unbuffered = self.parts(14).unwrap_or(u64::MAX).saturating_sub(self.buffered());
        let taken = self.filter_bytes.load(Relaxed).min(self.layer_bytes_max() / 2);
        let charge = self.reserve(bytes, (self.layer_bytes_max() - taken).min(unbuffered));
        if charge.is_none() && bytes <= self.layer_bytes_max() {
            self.pressed.store(true, Relaxed);
        }
        charge
    }

    pub fn reserve_cache(self: &Arc<Self>, bytes: u64) -> Option<Charge> {
        self.reserve(bytes, self.parts(13).unwrap_or(u64::MAX))
    }

    fn reserve(self: &Arc<Self>, bytes: u64, held_max: u64) -> Option<Charge> {
        let fits = |held: u64| held.checked_add(bytes).filter(|&held| held <= held_max);
        self.held.fetch_update(Relaxed, Relaxed, fits).ok()?;
        Some(Charge { payer: Payer::Held(self.clone()), bytes })
    }

    /// An empty charge for memory that stays. Its owner asks [`Budget::may_pin`] before it grows.
    pub fn pin(self: &Arc<Self>) -> Charge {
        Charge { payer: Payer::Pinned(self.clone()), bytes: 0 }
    }

    /// All that is pinned may take a quarter of the limit.
    pub fn may_pin(&self, bytes: u64) -> bool {
        self.parts(4).is_none_or(|most| self.pinned.load(Relaxed) + bytes <= most)
    }

    pub fn account(self: &Arc<Self>) -> Arc<Account> {
        Arc::new(Account { budget: self.clone(), buffered: 0.into() })
    }

    pub fn dirty(&self) -> u64 {
        self.dirty.load(Relaxed)
    }

    #[inline]
    pub fn add_dirty(&self, bytes: u64) {
        if bytes > 0 {
            self.dirty.fetch_add(bytes, Relaxed);
        }
    }

    /// About what the next checkpoint writes.
    pub fn unsaved(&self) -> u64 {
        self.dirty() + self.buffered()
    }

    pub fn reset_dirty(&self) {
        self.dirty.store(0, Relaxed);
        self.catalog.fetch_add(self.catalog_growth.swap(0, Relaxed), Relaxed);
    }

    #[inline]
    pub fn catalog(&self) -> u64 {
        self.catalog.load(Relaxed)
    }

    pub fn set_catalog(&self, bytes: u64) {
        self.catalog.store(bytes, Relaxed);
    }

    /// The catalog cannot leave memory, so it has a share of its own.
    fn catalog_max(&self) -> u64 {
        self.parts(8).map_or(u64::MAX, |half| half + CATALOG_BYTES_MIN)
    }

    /// Takes room in the catalog, for a new filter or a longer cursor.
    pub fn grow_catalog(&self, bytes: u64) -> Result<()> {
        let Some(limit) = self.limit.filter(|_| bytes > 0) else { return Ok(()) };
        let room = self.catalog_max().saturating_sub(self.catalog());
        let fits = |growth: u64| Some(growth + bytes).filter(|&growth| growth <= room);
        self.catalog_growth.fetch_update(Relaxed, Relaxed, fits).map(drop).map_err(|_| {
            Error::OutOfMemory(format!(
                "a memory limit of {} has no room for more filters or cursors; raise the limit, \
                 drop filters or delete snapshots",
                bytesize::ByteSize(limit)
            ))
        })
    }

    /// Whether it is three quarters full.
    pub fn catalog_is_tight(&self) -> bool {
        self.catalog() + self.catalog_growth.load(Relaxed) > self.catalog_max() / 4 * 3
    }

    /// Whether so much of its size is only an estimate that a checkpoint should measure it again.
    pub fn catalog_is_stale(&self) -> bool {
        self.catalog_growth.load(Relaxed) > self.catalog_max() / 8
    }

    /// Whether a layer was refused since the last call.
    pub fn take_pressed(&self) -> bool {
        self.pressed.swap(false, Relaxed)
    }

    #[inline]
    pub fn buffered(&self) -> u64 {
        self.buffered.load(Relaxed)
    }

    /// Past this many buffered bytes, writers wait for a checkpoint.
    #[inline]
    pub fn buffered_max(&self) -> u64 {
        let Some((all, least)) = self.parts(14).zip(self.parts(1)) else {
            return BUFFERED_BYTES_DEFAULT;
        };
        let taken = self.held.load(Relaxed) + self.filter_bytes.load(Relaxed);
        all.saturating_sub(taken).max(least).max(1)
    }

    pub fn held(&self) -> u64 {
        self.held.load(Relaxed)
    }

    pub fn used(&self) -> u64 {
        self.held() + self.buffered() + self.filter_bytes.load(Relaxed)
    }

    pub fn set_filter_bytes(&self, bytes: u64) {
        self.filter_bytes.store(bytes, Relaxed);
    }
}

impl Account {
    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    pub fn buffered(&self) -> u64 {
        self.buffered.load(Relaxed)
    }

    /// An empty charge for memory that a checkpoint frees.
    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge { payer: Payer::Buffered(self.clone()), bytes: 0 }
    }
}

impl Charge {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn set(&mut self, bytes: u64) {
        let change = bytes.wrapping_sub(self.bytes);
        match &self.payer {
            _ if change == 0 => {}
            Payer::Held(budget) => drop(budget.held.fetch_add(change, Relaxed)),
            Payer::Pinned(budget) => {
                budget.held.fetch_add(change, Relaxed);
                budget.pinned.fetch_add(change, Relaxed);
            }
            Payer::Buffered(account) => {
                account.buffered.fetch_add(change, Relaxed);
                account.budget.buffered.fetch_add(change, Relaxed);
            }
        }
        self.bytes = bytes;
    }

    /// Takes over another charge of the same kind.
    pub fn join(&mut self, mut other: Self) {
        assert_eq!(std::mem::discriminant(&self.payer), std::mem::discriminant(&other.payer));
        self.bytes += std::mem::take(&mut other.bytes);
    }

    pub fn add(&mut self, bytes: u64) {
        self.set(self.bytes + bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
