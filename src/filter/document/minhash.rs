//! From a document's n-grams to the bands of its MinHash. `docs/format.md` has the formulas.

use crate::filter::Digest;
use crate::filter::digest::{mix, xxh3};
use crate::filter::document_method::Bands;
use crate::filter::kernel::{CHUNK, Kernel, MINIMUMS};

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
