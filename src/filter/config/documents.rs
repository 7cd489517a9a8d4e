//! What a caller asks of a filter of documents, and what that means for its layers.

use serde::{Deserialize, Serialize};

use super::limits::{CAPACITY_MAX, in_range, refuse};
use crate::filter::Settings;
use crate::filter::document_method::{Bands, Documents};
use crate::{Error, Result};

const OVERLAP_DEFAULT: f64 = 0.8;
const NGRAM_WORDS_MAX: u32 = 200;
/// No layer is built for a stricter rate than 1e-18. This is a little less, for a quotient's rounding.
const KEY_RATE_MIN: f64 = 0.999e-18;

/// The part of a [`FilterConfig`](crate::FilterConfig) that is about documents.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DocumentOptions {
    pub similar: Option<f64>,
    pub ngrams: Option<u32>,
    pub overlap: Option<f64>,
}

impl DocumentOptions {
    pub fn of(documents: Option<Documents>) -> Self {
        match documents {
            None => Self::default(),
            Some(Documents::Similar { threshold, .. }) => {
                Self { similar: Some(threshold), ..Self::default() }
            }
            Some(Documents::Ngrams { words, overlap }) => {
                Self { similar: None, ngrams: Some(words), overlap: Some(overlap) }
            }
        }
    }

    /// Takes from `other` what is not given here, unless that is of the other method.
    pub fn or(self, other: Self) -> Self {
        if self.similar.is_some() {
            return self;
        }
        Self {
            similar: other.similar.filter(|_| self.ngrams.is_none()),
            ngrams: self.ngrams.or(other.ngrams),
            overlap: self.overlap.or(other.overlap),
        }
    }

    pub fn resolve(self) -> Result<Option<Documents>> {
        let documents = match (self.similar, self.ngrams) {
            (Some(_), Some(_)) => {
                let problem = "similar and ngrams are two ways to compare documents; choose one";
                return Err(Error::Invalid(problem.into()));
            }
            (Some(threshold), None) => {
                check_threshold(threshold)?;
                Some(Documents::similar(threshold))
            }
            (None, words) => {
                words.map(|words| Documents::Ngrams { words, overlap: OVERLAP_DEFAULT })
            }
        };
        self.overlap.map_or(Ok(documents), |overlap| with_overlap(documents, overlap).map(Some))
    }
}

/// The same keys, with another share of them that makes a match.
pub(crate) fn with_overlap(documents: Option<Documents>, overlap: f64) -> Result<Documents> {
    let Some(Documents::Ngrams { words, .. }) = documents else {
        let problem = "overlap is a share of a document's n-grams, and needs a filter with ngrams";
        return Err(Error::Invalid(problem.into()));
    };
    in_range("overlap", overlap, 0.0..=1.0)?;
    Ok(Documents::Ngrams { words, overlap })
}

fn check_threshold(threshold: f64) -> Result<()> {
    in_range("similar", threshold, Bands::THRESHOLD_MIN..=1.0)
}

/// A filter's rate and capacity are for what its user inserts, and its layers' are for keys.
impl Settings {
    /// The rate for one key. All the keys of a document share the filter's.
    pub fn key_rate(&self) -> f64 {
        self.fp_rate / f64::from(self.lookups_each())
    }

    /// The keys that were asked for: in all, or in each window.
    pub fn key_capacity(&self) -> u64 {
        self.capacity.saturating_mul(self.keys_each())
    }

    /// The keys that are counted as one. Documents differ in their n-grams, so those count singly.
    pub fn keys_each(&self) -> u64 {
        self.documents.map_or(1, Documents::keys_each)
    }

    /// The rate that the user meets, from that for one key.
    pub fn rate_from(&self, key_rate: f64) -> f64 {
        match self.lookups_each() {
            1 => key_rate,
            lookups => -((-key_rate).ln_1p() * f64::from(lookups)).exp_m1(),
        }
    }

    fn lookups_each(&self) -> u32 {
        self.documents.map_or(1, Documents::lookups)
    }

    /// Refuses the other settings that documents cannot work with.
    pub fn check_documents(&self) -> Result<()> {
        match self.documents {
            None => return Ok(()),
            Some(Documents::Similar { threshold, bands }) => {
                check_threshold(threshold)?;
                refuse(!bands.is_valid(), "the bands of the filter's MinHash are not valid")?;
            }
            Some(Documents::Ngrams { words, overlap }) => {
                in_range("ngrams", words, 1..=NGRAM_WORDS_MAX)?;
                in_range("overlap", overlap, 0.0..=1.0)?;
                refuse(
                    !self.renews(),
                    "ngrams cannot go with no-renew: a new document would lose the n-grams that it \
                     shares with older ones, and not be found for its whole window",
                )?;
            }
        }
        refuse(self.form.hex, "a document is text, so similar and ngrams cannot go with hex")?;
        refuse(
            self.explicit.is_some(),
            "similar and ngrams need a rate for a whole document, and explicit bits promise none",
        )?;
        in_range("capacity", self.capacity, 1..=CAPACITY_MAX / self.keys_each())?;
        refuse(
            self.key_rate() < KEY_RATE_MIN,
            "with ngrams, the false-positive rate must be at least 1e-14, since it is shared among \
             a document's n-grams",
        )
    }
}
