//! A table's generations, and what each adds to its count and its rate.
//!
//! Each entry is tagged with its generation, counted from a base that each region has. A repack drops
//! what has expired and moves the base, so tags never come round.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::filter::table::{Entry, Generation};
use crate::storage::pages::GenerationEntry;

/// Anyone may read it, and only the table's writer changes it.
pub(crate) struct LiveGeneration {
    pub number: Generation,
    pub end_micros: Option<u64>,
    /// When its keys are gone, or `u64::MAX` for never.
    pub expiry: u64,
    count: AtomicU64,
    /// The bits of a float.
    rate: AtomicU64,
}

impl LiveGeneration {
    pub fn new(entry: &GenerationEntry, expiry: u64) -> Arc<Self> {
        let GenerationEntry { number, end_micros, count, rate } = *entry;
        Arc::new(Self {
            number,
            end_micros,
            expiry,
            count: count.into(),
            rate: rate.to_bits().into(),
        })
    }

    #[inline]
    pub fn entry(&self) -> GenerationEntry {
        let (count, rate) = (self.count.load(Relaxed), f64::from_bits(self.rate.load(Relaxed)));
        GenerationEntry { number: self.number, end_micros: self.end_micros, count, rate }
    }

    /// Counts so many entries of this length, or with a negative number takes them away. Tells by
    /// how much its count changed.
    #[inline]
    pub fn add(&self, entries: i64, length: u8) -> i64 {
        let GenerationEntry { count, rate, .. } = self.entry();
        let entries = entries.max(-count.cast_signed());
        self.count.store(count.wrapping_add_signed(entries), Relaxed);
        self.rate.store((rate + entries as f64 * Entry::rate(length)).max(0.0).to_bits(), Relaxed);
        entries
    }
}
