//! Documents as keys. A document is a set of keys, and has one answer for all of them.

mod batch;
mod characters;
mod minhash;
#[cfg(test)]
mod tests;
mod words;

use serde::{Deserialize, Serialize};

pub(crate) use batch::{DocumentKeys, Extents};
pub(crate) use minhash::Bands;

/// How a filter reads documents. The order of fields and variants is part of the file format.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Documents {
    /// A document's keys are the bands of its MinHash, and any one of them makes a match.
    Similar { threshold: f64, bands: Bands },
    /// A document's keys are its distinct n-grams, and more than this share of them makes a match.
    Ngrams { words: u32, overlap: f64 },
}

impl Documents {
    /// The length of the n-grams over which similarity is measured.
    const SIMILAR_WORDS: usize = 5;
    /// The rate holds for a document of up to so many n-grams, even if one of them makes a match.
    pub const NGRAMS_ASSUMED: u32 = 10_000;

    pub fn similar(threshold: f64) -> Self {
        Self::Similar { threshold, bands: Bands::for_threshold(threshold) }
    }

    /// How many lookups share the rate of one document.
    pub fn lookups(self) -> u32 {
        match self {
            Self::Similar { bands, .. } => bands.count.into(),
            Self::Ngrams { .. } => Self::NGRAMS_ASSUMED,
        }
    }

    /// A document is seen if more than this share of its keys are, or all.
    fn overlap(self) -> f64 {
        match self {
            Self::Similar { .. } => 0.0,
            Self::Ngrams { overlap, .. } => overlap,
        }
    }
}
