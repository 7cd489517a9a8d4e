//! Documents as keys. A document is a set of keys, and has one answer for all of them.
//!
//! A write carries the **extents** that say which keys are whose, so nothing below the door knows of
//! documents. Layers are sized by `Settings::key_rate` and `key_capacity`, since a filter's own rate
//! and capacity may be for documents.

mod batch;
mod characters;
mod minhash;
mod options;
#[cfg(test)]
mod tests;
mod words;

use serde::{Deserialize, Serialize};

pub(crate) use batch::{DocumentKeys, Extents};
use minhash::Bands;
pub(crate) use options::{DocumentOptions, with_overlap};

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
    const NGRAMS_ASSUMED: u32 = 10_000;
    /// A long batch is hashed in parts of about so many keys, or 64 times so many bytes of text.
    const PART_KEYS: usize = 1 << 18;

    fn similar(threshold: f64) -> Self {
        Self::Similar { threshold, bands: Bands::for_threshold(threshold) }
    }

    /// Whether both give a text the same keys.
    pub fn agrees_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Similar { bands, .. }, Self::Similar { bands: theirs, .. }) => bands == theirs,
            (Self::Ngrams { words, .. }, Self::Ngrams { words: theirs, .. }) => words == theirs,
            _ => false,
        }
    }

    /// Takes the texts of one part, and at least one if there is any.
    pub fn part<T: AsRef<[u8]>>(
        self,
        texts: &mut impl Iterator<Item = T>,
    ) -> impl Iterator<Item = T> {
        let mut weight = 0;
        std::iter::from_fn(move || {
            let text = if weight < Self::PART_KEYS { texts.next()? } else { return None };
            let bytes = text.as_ref().len();
            weight += match self {
                Self::Similar { bands, .. } => usize::from(bands.count).max(bytes / 64),
                Self::Ngrams { .. } => bytes / 8 + 1,
            };
            Some(text)
        })
    }

    /// What a filter's count and capacity are in.
    pub fn unit(documents: Option<Self>) -> &'static str {
        match documents {
            None => "key",
            Some(Self::Similar { .. }) => "document",
            Some(Self::Ngrams { .. }) => "n-gram",
        }
    }

    fn keys_each(self) -> u64 {
        match self {
            Self::Similar { bands, .. } => bands.count.into(),
            Self::Ngrams { .. } => 1,
        }
    }

    /// How many lookups share the rate of one document.
    fn lookups(self) -> u32 {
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

impl std::fmt::Display for Documents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Similar { threshold, .. } => write!(f, "similar {threshold}"),
            Self::Ngrams { words, .. } => write!(f, "ngrams {words}"),
        }
    }
}
