//! From a document's n-grams to the bands of its MinHash. `docs/format.md` has the formulas.

use serde::{Deserialize, Serialize};

use crate::filter::Digest;
use crate::filter::digest::{mix, xxh3};
use crate::filter::kernel::{CHUNK, Kernel, MINIMUMS};

/// How a MinHash is cut into keys. Documents with a Jaccard similarity of s share a key with a
/// chance of 1 - (1 - s^rows)^count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bands {
    pub count: u16,
    pub rows: u16,
}

impl Bands {
    /// Below this, the bands would take more room than the n-grams of most documents.
    pub const THRESHOLD_MIN: f64 = 0.2;
    /// Four rows draw on all 128 bits of an n-gram's hash. With fewer, short documents that have
    /// nothing in common would share a band more often than a filter's rate allows.
    const ROWS_MIN: u16 = 4;
    /// The minimums that are worth their time, unless a low threshold needs more.
    const VALUES: u16 = 192;
    const VALUES_MAX: usize = 4096;

    /// The steepest curve that finds two in three pairs at the threshold itself.
    pub fn for_threshold(threshold: f64) -> Self {
        let with_rows = |rows: u16| {
            // Plain products, since `powi` may round differently from one CPU to the next.
            let shared = (0..rows).fold(1.0, |chance, _| chance * threshold);
            let missed = std::iter::successors(Some(1.0), |missed| Some(missed * (1.0 - shared)));
            let count = missed.take(Self::VALUES_MAX).take_while(|&missed| missed > 1.0 / 3.0);
            Self { count: count.count() as u16, rows }
        };
        let choices = (Self::ROWS_MIN..=Self::VALUES).map(with_rows);
        let steepest = choices.take_while(|bands| bands.values() <= Self::VALUES.into()).last();
        steepest.unwrap_or_else(|| with_rows(Self::ROWS_MIN))
    }

    pub fn is_valid(self) -> bool {
        self.count > 0 && self.rows >= Self::ROWS_MIN && self.values() <= Self::VALUES_MAX
    }

    fn values(self) -> usize {
        usize::from(self.count) * usize::from(self.rows)
    }
}

/// The MinHash of one document at a time.
///
/// It takes no seed, so the same documents get the same answers from every filter.
pub(super) struct MinHash {
    bands: Bands,
    kernel: Kernel,
    multipliers: Vec<[u32; MINIMUMS]>,
    minimums: Vec<[u32; MINIMUMS]>,
    /// The hashes of the n-grams that the minimums do not yet show.
    waiting: Vec<[u32; 4]>,
    key: Vec<u8>,
}

impl MinHash {
    pub fn new(bands: Bands, kernel: Kernel) -> Self {
        let groups = bands.values().div_ceil(MINIMUMS);
        let multiplier = |index: usize| mix(index as u64 + 1) as u32 | 1;
        let group = |group| std::array::from_fn(|lane| multiplier(group * MINIMUMS + lane));
        Self {
            bands,
            kernel,
            multipliers: (0..groups).map(group).collect(),
            minimums: vec![[u32::MAX; MINIMUMS]; groups],
            waiting: Vec::with_capacity(CHUNK),
            key: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, ngram: &[u8]) {
        let Digest { high, low } = xxh3(ngram, 0);
        self.waiting.push([low, low >> 32, high, high >> 32].map(|quarter| quarter as u32));
        if self.waiting.len() == CHUNK {
            self.lower();
        }
    }

    /// Calls `take` with each band's key, and is then ready for the next document.
    pub fn finish(&mut self, mut take: impl FnMut(&[u8])) {
        self.lower();
        let minimums = self.minimums.as_flattened_mut();
        for (number, band) in (0..self.bands.count).zip(minimums.chunks(self.bands.rows.into())) {
            self.key.clear();
            self.key.extend(u32::from(number).to_le_bytes());
            self.key.extend(band.iter().flat_map(|minimum| minimum.to_le_bytes()));
            take(&self.key);
        }
        minimums.fill(u32::MAX);
    }

    fn lower(&mut self) {
        for (multipliers, minimums) in self.multipliers.iter().zip(&mut self.minimums) {
            self.kernel.lower_minimums(&self.waiting, multipliers, minimums);
        }
        self.waiting.clear();
    }
}
