//! Keys and cursors that are committed together.

use super::filter::hashed;
use crate::engine::Write;
use crate::filter::{Hasher, Makeup};
use crate::storage::pages::Cursors;

/// Keys and cursors for [`Filter::commit`](crate::Filter::commit), which stores all or none.
///
/// A cursor is a named note of up to 4 KiB, such as a queue offset. After a crash or a rollback it
/// says where to resume feeding the filter.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Batch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Up to the last key that is more than bytes.
    makeups: Vec<Makeup>,
    cursors: Cursors,
    job: Option<String>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds keys, after any that were added before.
    pub fn keys(mut self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        for key in keys {
            let makeup = Makeup::of(&key);
            if makeup != Makeup::Bytes {
                self.makeups.resize(self.ends.len(), Makeup::Bytes);
                self.makeups.push(makeup);
            }
            self.bytes.extend_from_slice(key.as_ref());
            self.ends.push(self.bytes.len());
        }
        self
    }

    /// Sets a cursor.
    pub fn cursor(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.cursors.insert(name.into(), value.as_ref().into());
        self
    }

    /// Makes the batch a job of this name, which is safe to commit again: the same keys in the same
    /// order then get the answers of the first time, and change nothing.
    ///
    /// If more keys follow those, the job goes on with them. Any other keys are refused with
    /// [`Error::Conflict`](crate::Error::Conflict), and so is a job too old for its answers to be kept.
    /// They are kept until the filter has had 260,000 later jobs, or 256 MiB of later answers.
    ///
    /// ```
    /// use everbloom::{Batch, FilterConfig, Store};
    ///
    /// let store = Store::temporary()?;
    /// let urls = store.filter("urls", FilterConfig::default())?;
    /// let today = Batch::new().keys(["a", "b", "a"]).job("2026-03-02");
    /// assert_eq!(urls.commit(today.clone())?, [true, true, false]);
    /// assert_eq!(urls.commit(today)?, [true, true, false]);
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn job(self, name: impl Into<String>) -> Self {
        Self { job: Some(name.into()), ..self }
    }

    /// With the name of its job.
    pub(crate) fn hashed(self, hasher: Hasher) -> (Write, Option<String>) {
        let starts = std::iter::once(&0).chain(&self.ends);
        let keys = starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end]);
        let makeups = self.makeups.iter().copied().chain(std::iter::repeat(Makeup::Bytes));
        if hasher.documents.is_some() {
            let texts = keys.zip(makeups).map(|(key, its)| its.text(key));
            return (Write { cursors: self.cursors, ..hashed(hasher, texts) }, self.job);
        }
        let digests = match hasher.form.is_plain() {
            true => keys.map(|key| hasher.digest(key)).collect(),
            false => keys.zip(makeups).map(|(key, its)| hasher.digest_formed(key, its)).collect(),
        };
        (Write { digests, cursors: self.cursors, ..Write::default() }, self.job)
    }
}
