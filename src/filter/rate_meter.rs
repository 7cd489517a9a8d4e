//! A layer's false-positive rate, from the bits that are really set.

use super::{BloomShape, Kind, PAGE_BITS, Page, dispatch};

/// Takes a layer's pages one at a time, in any order. Those never added count as zero.
pub(crate) struct RateMeter {
    shape: BloomShape,
    set_bits: u64,
    /// For a kind whose pages each add to the rate.
    page_rates: Option<f64>,
}

impl RateMeter {
    pub fn new(shape: BloomShape) -> Self {
        Self { shape, set_bits: 0, page_rates: None }
    }

    pub fn add(&mut self, page_number: u32, page: &Page) {
        // A saturated page also has ones past the end of a classic array.
        let mut bits_left = self.shape.bits().saturating_sub(u64::from(page_number) * PAGE_BITS);
        for word in page {
            let mask = if bits_left < 64 { (1 << bits_left) - 1 } else { u64::MAX };
            self.set_bits += u64::from((word & mask).count_ones());
            bits_left = bits_left.saturating_sub(64);
        }
        if let Some(rate) = dispatch!(self.shape, kind => kind.page_rate(page_number, page)) {
            *self.page_rates.get_or_insert(0.0) += rate;
        }
    }

    /// The chance that a random digest finds all its bits set.
    pub fn rate(&self) -> f64 {
        let fill = self.set_bits as f64 / self.shape.bits() as f64;
        self.page_rates.unwrap_or(dispatch!(self.shape, kind => kind.rate_at(fill))).min(1.0)
    }

    pub fn set_bits(&self) -> u64 {
        self.set_bits
    }
}
