//! RedisBloom's layers.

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
