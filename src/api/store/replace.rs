//! Swapping in a filter that is built from new keys alone.

use super::filter::hashed;
use super::{Filter, Store};
use crate::engine::{Staged, Write};
use crate::error::Result;
use crate::filter::{FilterConfig, Hasher, KeyForm};

/// A filter under construction, from [`Store::replace_filter`]. Its keys appear at
/// [`commit`](Self::commit), all at once. Dropping it, or a crash, leaves the old filter as it is.
#[must_use = "a replacement does nothing until it is committed"]
pub struct Replacement {
    staged: Staged,
    hasher: Hasher,
    store: Store,
    shrink: bool,
}

impl std::fmt::Debug for Replacement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Replacement").field("name", &self.staged.name()).finish_non_exhaustive()
    }
}

impl Store {
    /// Starts building a filter that will replace the one of this name, or become it.
    ///
    /// Settings that `config` leaves out are the old filter's. What is written to the old filter
    /// meanwhile carries over, and its handles follow. If the seed, layout or key form changes, the
    /// old filter takes no writes meanwhile, and its handles end with it.
    ///
    /// ```
    /// use everbloom::{FilterConfig, Store};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let store = Store::open(dir.path().join("seen.db"))?;
    /// let blocked = store.filter("blocked", FilterConfig::new(1000, 1e-9))?;
    /// blocked.insert("old.example")?;
    ///
    /// let next = store.replace_filter("blocked", FilterConfig::default())?;
    /// next.insert_many(["new.example"])?;
    /// next.commit()?;
    /// assert_eq!(blocked.contains_many(["old.example", "new.example"])?, [false, true]);
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn replace_filter(&self, name: &str, config: FilterConfig) -> Result<Replacement> {
        let (staged, hasher) = Staged::empty(self.engine(), name, &config)?;
        Ok(Replacement { staged, hasher, store: self.clone(), shrink: false })
    }
}

impl Replacement {
    /// Adds keys, and tells for each whether it is new to the replacement.
    pub fn insert_many(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<bool>> {
        self.write(&hashed(self.hasher(), keys))
    }

    /// As [`Filter::key_form`].
    pub fn key_form(&self) -> KeyForm {
        self.hasher.form
    }

    /// Lets it take over with under a tenth of the old filter's keys.
    pub fn shrink(self, shrink: bool) -> Self {
        Self { shrink, ..self }
    }

    /// Makes the replacement the filter of its name, atomically. With under a tenth of the old
    /// filter's keys, as after a failed download, it needs [`shrink`](Self::shrink).
    pub fn commit(self) -> Result<Filter> {
        if !self.shrink {
            self.staged.check_not_far_smaller("the replacement")?;
        }
        let (slot, ticket) = self.staged.take_over()?;
        self.store.wait(ticket)?;
        Ok(self.store.handle(slot))
    }

    pub(crate) fn hasher(&self) -> Hasher {
        self.hasher
    }

    pub(crate) fn write(&self, write: &Write) -> Result<Vec<bool>> {
        write.check_size()?;
        Ok(write.answers(self.staged.insert(&write.digests)?))
    }
}
