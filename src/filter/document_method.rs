//! The two ways to compare documents, as a filter stores them.

use serde::{Deserialize, Serialize};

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
    pub(super) const SIMILAR_WORDS: usize = 5;
    /// The rate holds for a document of up to so many n-grams, even if one of them makes a match.
    const NGRAMS_ASSUMED: u32 = 10_000;
    /// A long batch is hashed in parts of about so many keys, or 64 times so many bytes of text.
    const PART_KEYS: usize = 1 << 18;

    pub(super) fn similar(threshold: f64) -> Self {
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

    pub(super) fn keys_each(self) -> u64 {
        match self {
            Self::Similar { bands, .. } => bands.count.into(),
            Self::Ngrams { .. } => 1,
        }
    }

    /// How many lookups share the rate of one document.
    pub(super) fn lookups(self) -> u32 {
        match self {
            Self::Similar { bands, .. } => bands.count.into(),
            Self::Ngrams { .. } => Self::NGRAMS_ASSUMED,
        }
    }

    /// A document is seen if more than this share of its keys are, or all.
    pub(super) fn overlap(self) -> f64 {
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

    pub(super) fn values(self) -> usize {
        usize::from(self.count) * usize::from(self.rows)
    }
}
