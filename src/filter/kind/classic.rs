//! The classic layout: a digest has its bits anywhere in the layer.

use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use super::{BloomShape, Kind};
use crate::filter::digest::mix;
use crate::filter::page::Mark;
use crate::filter::{Digest, Hashing};

/// `hashes` bits among the first `bits`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Classic {
    pub bits: u64,
    pub hashes: u32,
    pub hashing: Hashing,
}

pub(crate) const HASHES_MAX: u32 = 128;

impl Kind for Classic {
    fn is_valid(self) -> bool {
        (1..=BloomShape::BITS_MAX).contains(&self.bits) && (1..=HASHES_MAX).contains(&self.hashes)
    }

    fn bits(self) -> u64 {
        self.bits
    }

    fn hashes(self) -> u32 {
        self.hashes
    }

    /// The sequences are those of Dillinger and Manolios, "Bloom Filters in Probabilistic
    /// Verification", with one change. The paper works modulo the number of bits m, so that two of
    /// n keys share all their probes at a rate of n / m² under double hashing: 1e-5 for 100 keys in
    /// an array sized for 1e-6. Here the terms keep all 64 bits, and each is mixed before scaling.
    #[inline]
    fn marks(self, digest: Digest) -> impl Iterator<Item = Mark> {
        let (mut x, mut y) = (digest.low, digest.high);
        let z = mix(x ^ y);
        (1..self.hashes + 1).map(move |index| {
            let bit = ((u128::from(mix(x)) * u128::from(self.bits)) >> 64) as u64;
            x = x.wrapping_add(y);
            y = y.wrapping_add(match self.hashing {
                Hashing::EnhancedDouble => u64::from(index),
                Hashing::Triple => z,
            });
            Mark::bit(bit)
        })
    }
}

/// The textbook's m / n = -ln p / (ln 2)².
pub(crate) fn bits_per_key(fp_rate: f64) -> f64 {
    -fp_rate.ln() / (LN_2 * LN_2)
}

/// The textbook's k = (m / n) ln 2.
pub(crate) fn best_hashes(bits_per_key: f64) -> u32 {
    ((bits_per_key * LN_2).round() as u32).clamp(1, HASHES_MAX)
}
