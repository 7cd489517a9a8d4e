//! A filter, for tokio.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::AsyncStore;
use crate::api::store::{digests, hashed};
use crate::engine::{Ticket, Write};
use crate::filter::DocumentKeys;
use crate::{Batch, ExportOptions, Filter, FilterConfig, FilterStats, JobInfo, Result};

/// A [`Filter`] whose calls never block a runtime's thread. Clones are cheap, and keep the store
/// open.
///
/// Inserts and removals apply in the order that they were queued, and share syncs.
/// Once 1,024 writes are queued, further ones wait their turn.
///
/// # Cancellation
///
/// A batch whose future is dropped applies whole or not at all. So an insert that loses a
/// `select!` or times out can record a key and lose the answer, and the key is then never
/// reported new. Where that matters, commit it as a [job](Batch::job), which can be run again.
#[derive(Debug, Clone)]
pub struct AsyncFilter {
    // Dropped before the store, so that it is never the last handle.
    filter: Filter,
    store: AsyncStore,
}

impl AsRef<Filter> for AsyncFilter {
    fn as_ref(&self) -> &Filter {
        &self.filter
    }
}

impl AsyncFilter {
    pub(super) fn new(filter: Filter, store: AsyncStore) -> Self {
        Self { filter, store }
    }

    /// The same filter, for code that may block.
    pub fn as_sync(&self) -> &Filter {
        &self.filter
    }

    /// The filter's name.
    pub fn name(&self) -> &str {
        self.filter.name()
    }

    /// What the filter does to a key that is text.
    pub fn key_form(&self) -> crate::KeyForm {
        self.filter.key_form()
    }

    /// The same filter of n-grams, with another share that makes a match. See [`Filter::with_overlap`].
    pub fn with_overlap(&self, share: f64) -> Result<Self> {
        Ok(Self::new(self.filter.with_overlap(share)?, self.store.clone()))
    }

    /// Records a key, and tells whether it is certainly new. See [`Filter::insert`].
    pub async fn insert(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.insert_many([key]).await? == [true])
    }

    /// Records keys in one atomic commit. See [`Filter::insert_many`].
    pub async fn insert_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<bool>> {
        let write = hashed(self.filter.hasher(), keys);
        self.submit(|filter| filter.submit(write)).await
    }

    /// Stores a batch's keys and cursors, all or none. See [`Filter::commit`].
    pub async fn commit(&self, batch: Batch) -> Result<Vec<bool>> {
        let (write, job) = batch.hashed(self.filter.hasher());
        self.submit(move |filter| filter.submit_as(job.as_deref(), write)).await
    }

    /// The jobs that are kept, oldest first. See [`Filter::jobs`].
    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        self.after_writes(Filter::jobs).await
    }

    /// The value that was last committed for a cursor.
    pub async fn cursor(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.filter.cursor(name)
    }

    /// Whether a key is probably present. It is ready at once unless it needs the disk.
    /// See [`Filter::contains`].
    #[inline]
    pub async fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        match self.filter.try_contains(&key)? {
            Some(found) => Ok(found),
            // Boxed, so that the future of the usual case stays small.
            None => Ok(Box::pin(self.read(hashed(self.filter.hasher(), [key]))).await? == [true]),
        }
    }

    /// Answers for each key as [`contains`](Self::contains) does, several times as fast.
    pub async fn contains_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<bool>> {
        let batch = {
            let keys: Vec<_> = keys.into_iter().collect();
            if let Some(answers) = self.filter.try_contains_many(&keys)? {
                return Ok(answers);
            }
            let hasher = self.filter.hasher();
            match hasher.documents {
                // A lookup has no limit on its batch.
                Some(how) => DocumentKeys::new(how, hasher, keys.iter(), usize::MAX).into(),
                None => {
                    let digests = keys.iter().map(|key| hasher.digest_of(key)).collect();
                    Write { digests, ..Write::default() }
                }
            }
        };
        self.read(batch).await
    }

    /// Takes a key out of a filter that keeps digests or has a window. See [`Filter::remove`].
    pub async fn remove(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.remove_many([key]).await? == [true])
    }

    /// Removes keys in one atomic commit. See [`Filter::remove_many`].
    pub async fn remove_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<bool>> {
        let digests = digests(self.filter.hasher(), keys);
        self.submit(move |filter| filter.submit_removal(&digests)).await
    }

    /// Adds the keys of `other`, which may be in another store. See [`Filter::merge`].
    pub async fn merge(&self, other: &Self) -> Result<()> {
        let other = other.clone();
        self.after_writes(move |filter| filter.merge(other.as_sync())).await
    }

    /// Sets the clock of a filter whose window runs on event time. See [`Filter::advance_time`].
    pub async fn advance_time(&self, time: SystemTime) -> Result<()> {
        self.submit(move |filter| Ok(((), filter.submit_time(time)?))).await
    }

    /// Takes out every key and cursor, and keeps the settings. See [`Filter::clear`].
    pub async fn clear(&self) -> Result<()> {
        self.submit(|filter| Ok(((), filter.submit_clear()?))).await
    }

    /// Sets the time at which the whole filter is dropped. See [`Filter::set_expiry`].
    pub async fn set_expiry(&self, time: Option<SystemTime>) -> Result<()> {
        self.submit(move |filter| Ok(((), filter.submit_expiry(time)?))).await
    }

    /// The time at which the whole filter is dropped, if it has one.
    pub async fn expiry(&self) -> Result<Option<SystemTime>> {
        self.filter.expiry()
    }

    /// The filter's settings, all of them given. See [`Filter::config`].
    pub fn config(&self) -> FilterConfig {
        self.filter.config()
    }

    /// The filter's figures, at once. See [`Filter::stats`].
    pub fn stats(&self) -> FilterStats {
        self.filter.stats()
    }

    /// The filter's figures from its set bits. See [`Filter::measure`].
    pub async fn measure(&self) -> Result<FilterStats> {
        self.after_writes(Filter::measure).await
    }

    /// Writes the filter to one file, and gives its length. See [`Filter::export`].
    pub async fn export(&self, path: impl AsRef<Path>, options: &ExportOptions) -> Result<u64> {
        let (path, options) = (path.as_ref().to_owned(), options.clone());
        self.after_writes(move |filter| filter.export(path, &options)).await
    }

    /// Writes the filter to `out` on a thread that may block, and gives `out` back.
    /// See [`Filter::export_to`].
    pub async fn export_to<W: io::Write + Send + 'static>(
        &self,
        mut out: W,
        options: &ExportOptions,
    ) -> Result<W> {
        let options = options.clone();
        self.after_writes(move |filter| filter.export_to(&mut out, &options).map(|_| out)).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        apply: impl FnOnce(&Filter) -> Result<(T, Ticket)> + Send + 'static,
    ) -> Result<T> {
        let filter = self.filter.clone();
        self.store.write(move || apply(&filter).map(|(answer, ticket)| (answer, [ticket]))).await
    }

    async fn read(&self, Write { digests, extents, .. }: Write) -> Result<Vec<bool>> {
        let filter = self.filter.clone();
        let present = self.store.unblock(move |_| filter.contains_digests(&digests)).await?;
        Ok(extents.map(|extents| extents.seen(&present)).unwrap_or(present))
    }

    async fn after_writes<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Filter) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let filter = self.filter.clone();
        self.store.after_writes(move |_| work(&filter)).await
    }
}
