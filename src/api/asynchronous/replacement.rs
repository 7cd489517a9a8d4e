//! Replacing a filter, for tokio.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{AsyncFilter, AsyncStore};
use crate::api::store::hashed;
use crate::filter::Hasher;
use crate::{Error, FilterConfig, Replacement, Result};

/// A [`Replacement`] whose calls never block a runtime's thread. Dropping it leaves the old filter
/// as it is.
#[derive(Debug)]
#[must_use = "a replacement does nothing until it is committed"]
pub struct AsyncReplacement {
    /// Shared with calls that outlive their futures, and empty once it is committed or dropped.
    slot: Arc<Mutex<Option<Replacement>>>,
    hasher: Hasher,
    shrink: bool,
    store: AsyncStore,
}

impl AsyncStore {
    /// Starts building a filter that will take over `name`. See [`crate::Store::replace_filter`].
    pub async fn replace_filter(
        &self,
        name: &str,
        config: FilterConfig,
    ) -> Result<AsyncReplacement> {
        let (name, this) = (name.to_owned(), self.clone());
        let start = move |store: &crate::Store| {
            let replacement = store.replace_filter(&name, config)?;
            let hasher = replacement.hasher();
            let slot = Arc::new(Some(replacement).into());
            Ok(AsyncReplacement { slot, hasher, shrink: false, store: this })
        };
        self.after_writes(start).await
    }
}

impl AsyncReplacement {
    /// Adds keys, and tells for each whether it is new to the replacement.
    pub async fn insert_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<bool>> {
        let (slot, write) = (self.slot.clone(), hashed(self.hasher, keys));
        let insert = move || slot.lock().as_ref().ok_or(Error::Closed)?.write(&write);
        self.store.write(move || Ok((insert()?, None))).await
    }

    /// Lets it take over with under a tenth of the old filter's keys.
    pub fn shrink(mut self, shrink: bool) -> Self {
        self.shrink = shrink;
        self
    }

    /// Makes the replacement the filter of its name. See [`Replacement::commit`].
    pub async fn commit(self) -> Result<AsyncFilter> {
        let store = self.store.clone();
        let commit =
            move |_: &_| self.slot.lock().take().ok_or(Error::Closed)?.shrink(self.shrink).commit();
        Ok(store.wrap(store.after_writes(commit).await?))
    }
}

impl Drop for AsyncReplacement {
    /// Abandoning a replacement is a write.
    fn drop(&mut self) {
        let slot = self.slot.clone();
        self.store.detach(move || drop(slot.lock().take()));
    }
}
