//! RedisBloom's hash and layers.

use serde::{Deserialize, Serialize};

use super::{Kind, foreign};
use crate::filter::Digest;
use crate::filter::page::Mark;

/// `hashes` bits among the first `bits`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RedisBloom {
    pub bits: u64,
    pub hashes: u32,
}

/// MurmurHash64A twice. The second is the better mixed, and a blocked layer takes most from `low`.
pub(in crate::filter) fn digest(key: &[u8]) -> Digest {
    let high = murmur2::murmur64a(key, 0xc6a4_a793_5bd1_e995);
    Digest { high, low: murmur2::murmur64a(key, high) }
}

impl Kind for RedisBloom {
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
    fn marks(self, digest: Digest) -> impl Iterator<Item = Mark> {
        (0..u64::from(self.hashes)).map(move |index| {
            Mark::bit(digest.high.wrapping_add(index.wrapping_mul(digest.low)) % self.bits)
        })
    }

    fn is_imported(self) -> bool {
        true
    }

    fn rate_at(self, fill: f64) -> f64 {
        foreign::rate_at(self, fill)
    }
}
