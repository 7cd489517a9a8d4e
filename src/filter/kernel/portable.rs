//! The kernel that runs on any CPU, and that the others must agree with.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Job, Lanes, Line, Probe, RunWords, TAGS, WIDE_RUN, covers};

#[derive(Debug, Clone, Copy)]
pub(in crate::filter) struct Portable;

impl Portable {
    /// Out of line like the others, so that it does not crowd a caller's registers.
    #[inline(never)]
    pub(super) fn run<J: Job>(self, job: J) -> J::Output {
        job.run(self)
    }
}

impl Lanes for Portable {
    #[inline(always)]
    fn has(self, line: &Line, probe: Probe) -> bool {
        let words = line.0.iter().enumerate();
        words.fold(1, |all, (w, word)| all & (word.load(Relaxed) >> probe.bit(w))) == 1
    }

    #[inline(always)]
    fn set(self, line: &Line, probe: Probe) -> bool {
        let mut clear = 0;
        for (w, word) in line.0.iter().enumerate() {
            let (old, bit) = (word.load(Relaxed), 1 << probe.bit(w));
            word.store(old | bit, Relaxed);
            clear |= bit & !old;
        }
        clear != 0
    }

    /// Finds the byte by its running count of ones, and then the bit within it in the same way.
    #[inline(always)]
    fn select(self, word: u64, rank: u32) -> u32 {
        const ONES: u64 = 0x0101_0101_0101_0101;
        const TOPS: u64 = ONES << 7;
        let passed = |counts: u64, rank: u64| {
            let at_most = ((rank * ONES) | TOPS).wrapping_sub(counts) & TOPS;
            ((at_most >> 7).wrapping_mul(ONES) >> 56) as u32
        };
        let pairs = word - (word >> 1 & (0x55 * ONES));
        let nibbles = (pairs & (0x33 * ONES)) + (pairs >> 2 & (0x33 * ONES));
        let counts = ((nibbles + (nibbles >> 4)) & (0x0f * ONES)).wrapping_mul(ONES);
        let rank = u64::from(rank % 64);
        let shift = passed(counts, rank) * 8;
        let rank = rank.wrapping_sub((counts << 8).wrapping_shr(shift) % 256) % 8;
        let spread = (word.wrapping_shr(shift) % 256 * ONES) & 0x8040_2010_0804_0201;
        let counts = (((spread + !TOPS) & TOPS) >> 7).wrapping_mul(ONES);
        (shift + passed(counts, rank)).min(64)
    }

    #[inline(always)]
    fn covering(
        self,
        words: &RunWords,
        bit: u32,
        width: u32,
        print: u64,
        dead: Option<u64>,
    ) -> u32 {
        let tags = if dead.is_some() { TAGS } else { 0 };
        (0..WIDE_RUN).fold(0, |covering, index| {
            let start = (bit + index * width) as usize;
            let word = |index: usize| u128::from(words[start / 64 % 4 + index].load(Relaxed));
            let slot =
                ((word(0) | word(1) << 64) >> (start % 64)) as u64 & u64::MAX >> (64 - width);
            let counts = covers(slot & !tags, print) & (slot & tags >= dead.unwrap_or(0));
            covering | u32::from(counts) << index
        })
    }

    #[inline(always)]
    fn open(self, bucket: &[AtomicU64], bit: usize, width: u32, value: u64) {
        let Some((first, later)) = bucket[bit / 64..].split_first() else { return };
        let (old, shift) = (first.load(Relaxed), bit % 64);
        let stays = old & !(u64::MAX << shift);
        let mut carried = u128::from(old ^ stays) << width | u128::from(value) << shift;
        first.store(carried as u64 | stays, Relaxed);
        for word in later {
            carried = carried >> 64 | u128::from(word.load(Relaxed)) << width;
            word.store(carried as u64, Relaxed);
        }
    }
}
