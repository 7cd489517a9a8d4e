//! The kinds of Bloom layer: how a digest becomes bits. Each kind is one file.
//!
//! To add one, implement [`Kind`], and give it a variant of [`BloomShape`] and an arm in `dispatch`. The
//! order of the variants, and of each kind's fields, is part of the file format. No match on a kind
//! has a wildcard arm, so the compiler finds what is missing.

pub(crate) mod blocked;
pub(crate) mod classic;
mod foreign;
pub(crate) mod guava;
pub(crate) mod redisbloom;

use serde::{Deserialize, Serialize};

use blocked::Blocked;
use classic::Classic;
use guava::Guava;
use redisbloom::RedisBloom;

use super::Digest;
use super::page::{Mark, PAGE_BITS, PAGE_BYTES, Page};

/// A layer's geometry. A digest is present if all its marks are set, so for every kind a page of
/// ones can stand in for a lost one.
pub(crate) trait Kind: Copy {
    /// Whether the other methods may be used on a value that was read from a file.
    fn is_valid(self) -> bool;

    /// The bits that keys can land on.
    fn bits(self) -> u64;

    /// The bits that one key sets, at most.
    fn hashes(self) -> u32;

    fn marks(self, digest: Digest) -> impl Iterator<Item = Mark>;

    /// The expected false-positive rate after `keys` distinct keys, over all hash seeds.
    fn mean_rate(self, keys: f64) -> f64 {
        self.rate_at(self.mean_fill(keys))
    }

    /// The false-positive rate with this share of the bits set, all over the layer alike.
    fn rate_at(self, fill: f64) -> f64 {
        fill.powi(self.hashes() as i32)
    }

    /// Whether it is another library's. Such a layer comes full, and no filter grows by one.
    fn is_imported(self) -> bool {
        false
    }

    /// A rate that the layer exceeds after `keys` distinct keys with very few hash seeds.
    fn unlucky_rate(self, keys: f64) -> f64 {
        let fill = self.mean_fill(keys);
        let sigma = (fill * (1.0 - fill) / self.bits() as f64).sqrt();
        (fill + MARGIN_SIGMAS * sigma).powi(self.hashes() as i32)
    }

    /// The expected share of set bits after `keys` distinct keys.
    fn mean_fill(self, keys: f64) -> f64 {
        fill_after(keys, self.hashes(), self.bits())
    }

    /// What one page adds to the layer's rate. `None` if only the whole layer's fill decides it.
    fn page_rate(self, _number: u32, _page: &Page) -> Option<f64> {
        None
    }

    /// The page that holds all of a digest's bits. A kind that has one costs one read a key on
    /// disk, and can be built a page at a time. One that has none must fit in memory to be fast.
    fn page_of(self, _digest: Digest) -> Option<u32> {
        None
    }

    /// The geometry that the vector kernels can test and set, if it is this kind's.
    #[inline(always)]
    fn as_blocked(self) -> Option<Blocked> {
        None
    }
}

/// The standard deviations of bad luck that a layer is sized to absorb.
const MARGIN_SIGMAS: f64 = 4.0;

fn fill_after(keys: f64, hashes: u32, bits: u64) -> f64 {
    -(-keys * f64::from(hashes) / bits as f64).exp_m1()
}

/// A Bloom layer of any kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum BloomShape {
    Blocked(Blocked),
    Classic(Classic),
    RedisBloom(RedisBloom),
    Guava(Guava),
}

/// Compiles `$body` once for each kind, so that a loop inside it chooses the kind only once.
macro_rules! dispatch {
    ($shape:expr, $kind:ident => $body:expr) => {
        match $shape {
            $crate::filter::BloomShape::Blocked($kind) => $body,
            $crate::filter::BloomShape::Classic($kind) => $body,
            $crate::filter::BloomShape::RedisBloom($kind) => $body,
            $crate::filter::BloomShape::Guava($kind) => $body,
        }
    };
}
pub(crate) use dispatch;

impl BloomShape {
    pub const BITS_MAX: u64 = u32::MAX as u64 * PAGE_BITS;

    pub fn is_valid(self) -> bool {
        dispatch!(self, kind => kind.is_valid())
    }

    #[inline]
    pub fn bits(self) -> u64 {
        dispatch!(self, kind => kind.bits())
    }

    #[inline]
    pub fn pages(self) -> u32 {
        self.bits().div_ceil(PAGE_BITS) as u32
    }

    /// The memory that the layer's pages take.
    pub fn bytes(self) -> u64 {
        u64::from(self.pages()) * PAGE_BYTES as u64
    }

    pub fn hashes(self) -> u32 {
        dispatch!(self, kind => kind.hashes())
    }

    /// Whether each digest has all its bits in one page.
    pub fn is_page_local(self) -> bool {
        dispatch!(self, kind => kind.page_of(Digest::default()).is_some())
    }

    pub fn halved(self) -> Option<Self> {
        dispatch!(self, kind => kind.as_blocked())?.halved().map(Self::Blocked)
    }
}
