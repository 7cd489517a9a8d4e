//! What a table holds of a key.

use serde::{Deserialize, Serialize};

use crate::filter::Digest;

/// Numbers the generations of one table from 0. A table with no window has only the first.
pub(crate) type Generation = u16;

/// A prefix of a digest, then a one that marks its end, then zeros, and last its generation.
/// Entries that lie within one position sort as their slots do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Entry(pub(super) Digest);

impl Entry {
    pub const LENGTH_MAX: u8 = 127 - Generation::BITS as u8;

    #[inline]
    pub fn new(digest: Digest, length: u8, generation: Generation) -> Self {
        let marker = 1 << (127 - length);
        Self::from_bits(u128::from(digest) & !(marker - 1) | marker | u128::from(generation))
    }

    #[inline(always)]
    fn from_bits(bits: u128) -> Self {
        Self(bits.into())
    }

    /// The prefix and its marker.
    #[inline(always)]
    pub(super) fn marked(self) -> u128 {
        u128::from(self.0) & !u128::from(Generation::MAX)
    }

    pub fn is_valid(self) -> bool {
        self.marked() != 0
    }

    #[inline]
    pub fn length(self) -> u8 {
        127 - self.marked().trailing_zeros() as u8
    }

    #[inline(always)]
    pub fn generation(self) -> Generation {
        self.0.low as Generation
    }

    #[inline]
    pub fn in_generation(self, generation: Generation) -> Self {
        Self::from_bits(self.marked() | u128::from(generation))
    }

    /// The first digest that it covers.
    #[inline]
    pub fn first(self) -> Digest {
        (self.marked() & (self.marked() - 1)).into()
    }

    /// The chance that a stranger's digest begins with a prefix of this length.
    #[inline]
    pub fn rate(length: u8) -> f64 {
        f64::from_bits((1023 - u64::from(length)) << 52)
    }

    /// The entries of `length` bits that cover the same digests, or itself if it is no shorter.
    pub(super) fn pieces(self, length: u8) -> impl Iterator<Item = Self> {
        let length = length.max(self.length());
        let piece = move |index: u128| {
            let first = u128::from(self.first()) | index << 1 << (127 - length);
            Self::new(first.into(), length, self.generation())
        };
        (0..1 << (length - self.length())).map(piece)
    }
}
