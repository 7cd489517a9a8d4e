//! Guava's layers.

use serde::{Deserialize, Serialize};

use super::{Kind, foreign};
use crate::filter::Digest;
use crate::filter::page::Mark;

/// `hashes` bits among the first `bits`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Guava {
    pub bits: u64,
    pub hashes: u32,
    /// Strategy 0, whose probes have 31 bits.
    pub narrow: bool,
}

impl Kind for Guava {
    fn is_valid(self) -> bool {
        foreign::is_valid(self)
    }

    fn bits(self) -> u64 {
        self.bits
    }

    fn hashes(self) -> u32 {
        self.hashes
    }

    #[inline]
    fn marks(self, Digest { high, low }: Digest) -> impl Iterator<Item = Mark> {
        (0..self.hashes).map(move |index| {
            let probe = if self.narrow {
                let step = (index as i32 + 1).wrapping_mul((low >> 32) as i32);
                let sum = (low as i32).wrapping_add(step);
                (if sum < 0 { !sum } else { sum }) as u64
            } else {
                low.wrapping_add(u64::from(index).wrapping_mul(high)) & (u64::MAX >> 1)
            };
            Mark::bit(probe % self.bits)
        })
    }

    fn is_imported(self) -> bool {
        true
    }

    fn rate_at(self, fill: f64) -> f64 {
        foreign::rate_at(self, fill)
    }
}
