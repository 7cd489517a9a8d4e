//! What an insert set in a blocked layer of one line a key, as the log holds it.
//!
//! Such a layer takes a page's number and 54 bits from a digest. So 8 or 9 bytes say all that its 16
//! would, and the disk, which bounds a synced batch, has about half as much to write.

use crate::filter::{Blocked, BloomShape, Digest, Probe, Shape};
use crate::storage::pages::LayerDefinition;

/// What a list of probes has in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ProbeKind {
    layer: u32,
    /// The layer's pages before any fold.
    pages: u32,
}

impl ProbeKind {
    /// The bits of a probe that choose a bit in each word. The number of the line follows them.
    const WORD_BITS: u32 = 48;
    const LINE_BITS: u32 = 6;

    /// `None` if the layer needs more of a digest.
    #[inline]
    pub fn of(layer: &LayerDefinition) -> Option<Self> {
        match layer.spec.shape {
            Shape::Bloom(BloomShape::Blocked(Blocked { unfolded_pages, lines: 1, .. })) => {
                Some(Self { layer: layer.number, pages: unfolded_pages })
            }
            _ => None,
        }
    }

    pub fn layer(self) -> u32 {
        self.layer
    }

    #[inline]
    pub(super) fn word(self) -> u64 {
        u64::from(self.layer) | u64::from(self.pages) << 32
    }

    pub(super) fn from_word(word: u64) -> Option<Self> {
        Some(Self { layer: word as u32, pages: (word >> 32) as u32 }).filter(|kind| kind.pages > 0)
    }

    /// The length of each probe.
    #[inline]
    pub fn bytes(self) -> usize {
        let page_bits = u32::BITS - (self.pages - 1).leading_zeros();
        (Self::WORD_BITS + Self::LINE_BITS + page_bits).div_ceil(8) as usize
    }

    /// The probe is the first [`ProbeKind::bytes`] of these.
    #[inline(always)]
    pub fn probe(self, digest: Digest) -> [u8; 16] {
        let page = Blocked { unfolded_pages: self.pages, folds: 0, lines: 1 }.page(digest);
        let line = u64::from(page) << Self::LINE_BITS | Probe::new(digest, 0).line() as u64;
        let words = digest.low & ((1 << Self::WORD_BITS) - 1);
        (u128::from(line) << Self::WORD_BITS | u128::from(words)).to_le_bytes()
    }

    /// The probes of the digests that `chosen` flags.
    pub fn probes(self, digests: &[Digest], chosen: &[bool]) -> Vec<u8> {
        let (bytes, mut end) = (self.bytes(), 0);
        let mut out = vec![0; digests.len() * bytes + 16];
        for (&digest, &is_chosen) in digests.iter().zip(chosen) {
            // A copy of one length is quicker, and the next writes over what is too much.
            out[end..end + 16].copy_from_slice(&self.probe(digest));
            end += bytes * usize::from(is_chosen);
        }
        out.truncate(end);
        out
    }

    /// Digests that have the same bits in the layer as those that were logged.
    pub fn digests(self, probes: &[u8]) -> Vec<Digest> {
        let digest = |probe: &[u8]| {
            let mut bytes = [0; 16];
            bytes[..probe.len()].copy_from_slice(probe);
            let probe = u128::from_le_bytes(bytes);
            let line = (probe >> Self::WORD_BITS) as u64;
            let page = u128::from(line >> Self::LINE_BITS);
            Digest {
                high: (page << 64).div_ceil(self.pages.into()) as u64,
                low: line << (64 - Self::LINE_BITS) | probe as u64 & ((1 << Self::WORD_BITS) - 1),
            }
        };
        probes.chunks_exact(self.bytes()).map(digest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::Kind;

    #[test]
    fn a_probe_sets_the_bits_of_its_digest_at_any_size_and_fold() {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes = [(1, 7), (4, 7), (5, 8), (1024, 8), (1025, 9), (1 << 18, 9), (u32::MAX, 11)];
        for (pages, bytes) in sizes {
            let kind = ProbeKind { layer: 0, pages };
            let mut digests: Vec<Digest> = (0..2000).map(|_| random.u128(..).into()).collect();
            digests.extend([0, u128::MAX].map(Digest::from));
            let chosen: Vec<_> = (0..digests.len()).map(|place| place % 7 != 3).collect();
            let probes = kind.probes(&digests, &chosen);
            let wanted = digests.iter().zip(&chosen).filter(|(_, chosen)| **chosen);
            assert_eq!(probes.len(), wanted.clone().count() * bytes);
            for ((&digest, _), read) in wanted.zip(kind.digests(&probes)) {
                for folds in [0, 1, 5] {
                    let layer = Blocked { unfolded_pages: pages, folds, lines: 1 };
                    assert!(layer.marks(digest).eq(layer.marks(read)), "{digest:?} in {layer:?}");
                }
            }
        }
    }
}
