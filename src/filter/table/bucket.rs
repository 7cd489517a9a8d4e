//! The usual lookup, which one bucket decides with no branch on what it holds.
//!
//! It may meet the bucket in the middle of a change, and its answer is then thrown away.

use std::hint::select_unpredictable;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::geometry::{Geometry, TAG_BITS};
use super::search::SharedPage;
use crate::filter::kernel::{Lanes, TAGS, WIDE_RUN, prefetch};
use crate::filter::{LINE_WORDS, PAGE_WORDS};

const BUCKET_WORDS_MAX: usize = 4 * LINE_WORDS;
const REACH_WORDS: usize = BUCKET_WORDS_MAX + LINE_WORDS;

/// A bucket, and enough of what follows it that no read needs a check.
#[derive(Clone, Copy)]
pub(super) struct Bucket<'a>(&'a [AtomicU64; REACH_WORDS]);

/// The slots of one position in its bucket.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub first: u32,
    /// [`Run::quick`] counts no further than 63.
    pub len: u32,
}

impl Run {
    #[inline(always)]
    pub fn quick(lanes: impl Lanes, header: u128, position: u32) -> Self {
        let (low, high) = (header as u64, (header >> 64) as u64);
        let zeros = low.count_zeros();
        let is_low = position < zeros;
        let word = select_unpredictable(is_low, low, high);
        let zero = lanes
            .select(!word, select_unpredictable(is_low, position, position.wrapping_sub(zeros)));
        // A run in the second word ends there, so what follows that word does not matter.
        let from_zero = ((u128::from(word) | u128::from(high) << 64) >> (zero % 64)) as u64;
        let first = select_unpredictable(is_low, zero, zero + 64).wrapping_sub(position);
        Self { first, len: (from_zero >> 1).trailing_ones() }
    }

    /// Whether the bucket is full up to here, so that the spare may have more of the position.
    /// It is also true of a lost bucket.
    #[inline(always)]
    pub fn may_spill(self, geometry: &Geometry) -> bool {
        self.first.wrapping_add(self.len) >= u32::from(geometry.slots)
    }
}

impl<'a> Bucket<'a> {
    #[inline(always)]
    pub fn new(page: &'a SharedPage, word: usize) -> Self {
        Self(
            page[word.min(PAGE_WORDS - REACH_WORDS)..]
                .first_chunk()
                .expect("it ends within the page"),
        )
    }

    /// The address need not be in the bucket.
    #[inline(always)]
    pub fn prefetch(self, bit: usize) {
        prefetch(self.0.as_ptr().cast::<u8>().wrapping_add(bit / 8).cast());
    }

    #[inline(always)]
    pub fn prefetch_whole(self, lines: u8) {
        self.prefetch(0);
        if lines > 1 {
            self.prefetch(512);
        }
        if lines > 2 {
            self.prefetch(1024);
            self.prefetch(1536);
        }
    }

    #[inline(always)]
    pub fn run(self, lanes: impl Lanes, position: u32) -> Run {
        let header =
            u128::from(self.0[0].load(Relaxed)) | u128::from(self.0[1].load(Relaxed)) << 64;
        Run::quick(lanes, header, position)
    }

    /// Where a lookup reads wide slots. For an empty run, that is in the header's cache line.
    #[inline(always)]
    pub fn run_bit(geometry: &Geometry, run: Run) -> usize {
        select_unpredictable(run.len == 0, 0, geometry.slot_bit(0, run.first))
    }

    /// Whether a slot of the run is a prefix of `rest`, with a tag of at least `dead`. `None` if the
    /// run is too long for that to be told without a branch, or may go on in the spare. A bucket of
    /// `ONE_LINE` has its slots tested in one word, if they are narrow enough.
    #[inline(always)]
    pub fn has<const TAGGED: bool, const ONE_LINE: bool>(
        self,
        lanes: impl Lanes,
        geometry: &Geometry,
        run: Run,
        rest: u64,
        dead: u64,
    ) -> Option<bool> {
        let width = u32::from(geometry.width);
        let print = rest.wrapping_shr(width.wrapping_neg());
        if run.may_spill(geometry) {
            return None;
        }
        if !ONE_LINE || u32::from(geometry.lanes) < WIDE_RUN {
            let bit = Self::run_bit(geometry, run);
            let words = self.0[bit / 64 % BUCKET_WORDS_MAX..].first_chunk()?;
            let covering =
                lanes.covering(words, bit as u32 % 64, width, print, TAGGED.then_some(dead));
            return (run.len <= WIDE_RUN).then(|| covering & !(u32::MAX << run.len) != 0);
        }
        let bit = geometry.slot_bit(0, run.first);
        let word = |index: usize| u128::from(self.0[index % LINE_WORDS].load(Relaxed));
        let mut slots = ((word(bit / 64) | word(bit / 64 + 1) << 64) >> (bit % 64)) as u64;
        let (ones, mut differ) = (geometry.ones, 0);
        if TAGGED {
            let tags = slots & ones.wrapping_mul(TAGS);
            differ =
                !tags.wrapping_add(ones.wrapping_mul((1 << TAG_BITS) - dead)) & ones << TAG_BITS;
            slots ^= tags;
        }
        // Each step works on all the slots at once. What a slot borrows spoils only those after it,
        // which are past the run, or else follow a slot that has already matched.
        differ |= (slots ^ print.wrapping_mul(ones)) & !(slots ^ slots.wrapping_sub(ones));
        let alike = differ.wrapping_sub(ones) & !differ & geometry.tops;
        let bits = run.len * width;
        (bits <= 64).then_some(alike.trailing_zeros() < bits)
    }
}
