//! The entries that an insert added to a table, as the log holds them.

use crate::filter::Digest;
use crate::filter::table::{Entry, Generation};

/// What a list of entries has in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct EntryKind {
    pub layer: u32,
    pub generation: Generation,
    /// For entries that were there already, how many generations older they were; else 0, or
    /// [`EntryKind::COVERED`].
    pub renewed_by: u8,
    pub length: u8,
    /// Whether each is its whole digest, which is to be kept.
    pub whole: bool,
}

impl EntryKind {
    const WHOLE: u8 = 1 << 7;
    /// For digests that needed no entry when they came. A replay may have to add one, uncounted.
    pub const COVERED: u8 = u8::MAX;

    #[inline]
    pub(super) fn word(self) -> u64 {
        let length = self.length | if self.whole { Self::WHOLE } else { 0 };
        u64::from(self.layer)
            | u64::from(self.generation) << 32
            | u64::from(self.renewed_by) << 48
            | u64::from(length) << 56
    }

    pub(super) fn from_word(word: u64) -> Option<Self> {
        let last = (word >> 56) as u8;
        let (length, whole) = (last & !Self::WHOLE, last & Self::WHOLE != 0);
        let (layer, generation, renewed_by) =
            (word as u32, (word >> 32) as u16, (word >> 48) as u8);
        let kind = Self { layer, generation, renewed_by, length, whole };
        (1..=Entry::LENGTH_MAX).contains(&length).then_some(kind)
    }

    /// Each entry is so many of its digest's first bytes, the highest first.
    #[inline]
    pub fn bytes(self) -> usize {
        if self.whole { size_of::<Digest>() } else { self.length.div_ceil(8).into() }
    }

    /// The generation that the entries were in before.
    pub fn from(self) -> Option<Generation> {
        self.generation.checked_sub(self.renewed_by.into()).filter(|_| self.renewed_by > 0)
    }

    /// It copies a whole digest and takes back the rest, which is quicker than a copy of any length.
    #[inline(always)]
    pub fn put(self, digest: Digest, out: &mut Vec<u8>) {
        let end = out.len() + self.bytes();
        out.extend_from_slice(&u128::from(digest).to_be_bytes());
        out.truncate(end);
    }

    /// The bits that were not logged are zeros.
    pub fn digests(self, entries: &[u8]) -> Vec<Digest> {
        let digest = |entry: &[u8]| {
            let mut bytes = [0; size_of::<Digest>()];
            bytes[..entry.len()].copy_from_slice(entry);
            u128::from_be_bytes(bytes).into()
        };
        entries.chunks_exact(self.bytes()).map(digest).collect()
    }
}
