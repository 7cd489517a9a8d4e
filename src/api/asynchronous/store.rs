//! A store, for tokio.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::AsyncFilter;
use super::committer::Committer;
use crate::engine::{Ticket, wait_while_wanted};
use crate::{
    BackupOptions, BackupReport, CompactOptions, CompactReport, Error, Filter, FilterConfig,
    HealthReport, ImportOptions, Location, RecoverOptions, RecoverReport, RestoreOptions,
    RestoreReport, Result, SnapshotInfo, Store, StoreBatch, StoreStats, VerifyReport,
};

/// Gives the async store the sync one's method of the same name, run after the queued writes. Its
/// arguments are copied, since the work may outlive the future.
macro_rules! after_writes {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: &$type:ty),*) -> $answer:ty;)*) => {$(
        $(#[$doc])*
        pub async fn $name(&self, $($arg: &$type),*) -> $answer {
            $(let $arg = $arg.to_owned();)*
            self.after_writes(move |handle| handle.$name($(&$arg),*)).await
        }
    )*};
}

/// A [`Store`] whose calls never block a runtime's thread. Clones share one store.
///
/// ```
/// use everbloom::{AsyncStore, FilterConfig};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> everbloom::Result<()> {
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path().join("seen.db");
/// let store = AsyncStore::open(path).await?;
/// let urls = store.filter("urls", FilterConfig::new(1_000_000, 0.001)).await?;
/// assert!(urls.insert("https://example.com/").await?);
/// assert!(urls.contains("https://example.com/").await?);
/// store.close().await
/// # }
/// ```
///
/// Dropping the last handle closes the store in the background, and the runtime's shutdown waits
/// for that. Call [`close`](Self::close) to hear of an error, or before opening the store again.
///
/// # Cancellation
///
/// A call whose future is dropped happens whole or not at all, and the caller cannot tell which.
/// If it is one on the whole store, such as a rollback or a drop, it may land after later calls.
#[derive(Debug, Clone)]
pub struct AsyncStore {
    // Dropped before the committer, whose own handle is then the last.
    store: Store,
    committer: Arc<Committer>,
}

impl AsyncStore {
    /// Opens the store at `path` for writing, and creates it if need be. See [`Store::open`].
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        at_path(path, |path| Self::from_sync(Store::open(path)?)).await
    }

    /// Opens a store that must exist. See [`Store::open_existing`].
    pub async fn open_existing(path: impl AsRef<Path>) -> Result<Self> {
        at_path(path, |path| Self::from_sync(Store::open_existing(path)?)).await
    }

    /// Opens a store to read, beside its writer if it has one. See [`Store::open_read_only`].
    pub async fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        at_path(path, |path| Self::from_sync(Store::open_read_only(path)?)).await
    }

    /// Opens a new store that is deleted with its last handle. See [`Store::temporary`].
    pub async fn temporary() -> Result<Self> {
        Self::open_with(Store::temporary).await
    }

    /// Opens a store with any [`Options`](crate::Options), by running `open` where it may block.
    /// Dropping the future ends a wait for another writer.
    ///
    /// ```
    /// # use everbloom::{AsyncStore, Store};
    /// # async fn example() -> everbloom::Result<AsyncStore> {
    /// AsyncStore::open_with(|| Store::options().memory_limit(256 << 20).open("seen.db")).await
    /// # }
    /// ```
    pub async fn open_with(open: impl FnOnce() -> Result<Store> + Send + 'static) -> Result<Self> {
        let waiting = Arc::new(());
        let wanted = Arc::downgrade(&waiting);
        unblock(|| Self::from_sync(wait_while_wanted(wanted, open)?)).await
    }

    /// Wraps a store that is already open. Its sync handles stay valid.
    pub fn from_sync(store: Store) -> Result<Self> {
        Ok(Self { committer: Arc::new(Committer::start(store.clone())?), store })
    }

    /// The same store, for code that may block.
    pub fn as_sync(&self) -> &Store {
        &self.store
    }

    /// Reports on a store without opening it for use. See [`Store::inspect`].
    pub async fn inspect(path: impl AsRef<Path>) -> Result<StoreStats> {
        at_path(path, Store::inspect).await
    }

    /// Opens the filter `name`, or creates it. See [`Store::filter`].
    pub async fn filter(&self, name: &str, config: FilterConfig) -> Result<AsyncFilter> {
        self.opening(name, |store, name| store.filter(name, config)).await
    }

    /// Creates a filter that must not exist yet. See [`Store::create_filter`].
    pub async fn create_filter(&self, name: &str, config: FilterConfig) -> Result<AsyncFilter> {
        self.opening(name, |store, name| store.create_filter(name, config)).await
    }

    /// Opens a filter that must exist. See [`Store::open_filter`].
    pub async fn open_filter(&self, name: &str) -> Result<AsyncFilter> {
        Ok(self.wrap(self.store.open_filter(name)?))
    }

    after_writes! {
        /// Deletes a filter. See [`Store::drop_filter`].
        fn drop_filter(name: &str) -> Result<()>;
        /// Gives a filter another name, and fails if that is taken. See [`Store::rename_filter`].
        fn rename_filter(from: &str, to: &str) -> Result<()>;
        /// Makes every earlier write durable. See [`Store::flush`].
        fn flush() -> Result<()>;
        /// Writes the changed pages as a new version. See [`Store::checkpoint`].
        fn checkpoint() -> Result<()>;
        /// Resumes writing after a failed write. See [`Store::reopen`].
        fn reopen() -> Result<()>;
        /// Finishes the queued writes and frees the lock, even while clones live. See [`Store::close`].
        fn close() -> Result<()>;
        /// Reclaims space and shortens chains, while other calls go on. See [`Store::compact`].
        fn compact(options: &CompactOptions) -> Result<CompactReport>;
        /// Does the rebuilds that are due. See [`Store::settle`].
        fn settle() -> Result<()>;
        /// Keeps the store's present state under a name. See [`Store::create_snapshot`].
        fn create_snapshot(name: &str) -> Result<()>;
        /// Forgets a snapshot. See [`Store::delete_snapshot`].
        fn delete_snapshot(name: &str) -> Result<()>;
        /// Takes every filter back to a snapshot, exactly. See [`Store::rollback`].
        fn rollback(name: &str) -> Result<()>;
        /// Takes one filter back to a snapshot. See [`Store::rollback_filter`].
        fn rollback_filter(name: &str, filter: &str) -> Result<()>;
    }

    /// Stores keys in several filters and sets the store's cursors, all or none, in its turn among
    /// the inserts. See [`Store::commit`].
    pub async fn commit(&self, batch: StoreBatch) -> Result<Vec<Vec<bool>>> {
        let store = self.store.clone();
        self.write(move || batch.submit(&store).map(|(new, ticket)| (new, [ticket]))).await
    }

    /// The value that was last committed for a cursor of the store.
    pub async fn cursor(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.store.cursor(name)
    }

    /// The names of the store's filters.
    pub fn filter_names(&self) -> Vec<String> {
        self.store.filter_names()
    }

    /// Brings a read-only store up to date with its writer. See [`Store::refresh`].
    pub async fn refresh(&self) -> Result<()> {
        self.unblock(Store::refresh).await
    }

    /// Whether the store is sound and takes writes. See [`Store::health`].
    pub fn health(&self) -> HealthReport {
        self.store.health()
    }

    /// The figures of the store and its filters. See [`Store::stats`].
    pub async fn stats(&self) -> Result<StoreStats> {
        self.unblock(Store::stats).await
    }

    /// The store's directory.
    pub fn path(&self) -> &Path {
        self.store.path()
    }

    /// Makes a filter from a file. See [`Store::import`].
    pub async fn import(
        &self,
        name: &str,
        path: impl AsRef<Path>,
        options: &ImportOptions,
    ) -> Result<AsyncFilter> {
        let (path, options) = (path.as_ref().to_owned(), options.clone());
        self.opening(name, move |store, name| store.import(name, path, &options)).await
    }

    /// Makes a filter from a reader, which is read on a thread that may block.
    /// See [`Store::import_from`].
    pub async fn import_from(
        &self,
        name: &str,
        reader: impl Read + Send + 'static,
        options: &ImportOptions,
    ) -> Result<AsyncFilter> {
        let options = options.clone();
        self.opening(name, move |store, name| store.import_from(name, reader, &options)).await
    }

    /// The snapshots, oldest first.
    pub async fn snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        self.unblock(Store::snapshots).await
    }

    /// Opens a snapshot as a read-only store of its own.
    pub async fn at_snapshot(&self, name: &str) -> Result<Self> {
        let name = name.to_owned();
        self.after_writes(move |store| Self::from_sync(store.at_snapshot(&name)?)).await
    }

    /// Reads and checks a whole store, even beside its writer. See [`Store::verify`].
    pub async fn verify(path: impl AsRef<Path>) -> Result<VerifyReport> {
        at_path(path, Store::verify).await
    }

    /// Repairs a store that no writer holds. See [`Store::recover`].
    pub async fn recover(
        path: impl AsRef<Path>,
        options: &RecoverOptions,
    ) -> Result<RecoverReport> {
        let options = options.clone();
        at_path(path, move |path| Store::recover(path, &options)).await
    }

    /// Copies the store to a directory or an `s3://` URL. See [`Store::backup`].
    pub async fn backup(
        &self,
        to: impl Into<Location>,
        options: &BackupOptions,
    ) -> Result<BackupReport> {
        let (to, options) = (to.into(), options.clone());
        self.after_writes(move |store| store.backup(to, &options)).await
    }

    /// Makes the store at `path` a copy of a backup. See [`Store::restore`].
    pub async fn restore(
        from: impl Into<Location>,
        path: impl AsRef<Path>,
        options: &RestoreOptions,
    ) -> Result<RestoreReport> {
        let (from, path, options) = (from.into(), path.as_ref().to_owned(), options.clone());
        unblock(move || Store::restore(from, path, &options)).await
    }

    /// Like `after_writes`, for a verb that takes a name and gives a filter.
    async fn opening(
        &self,
        name: &str,
        open: impl FnOnce(&Store, &str) -> Result<Filter> + Send + 'static,
    ) -> Result<AsyncFilter> {
        let name = name.to_owned();
        Ok(self.wrap(self.after_writes(move |store| open(store, &name)).await?))
    }

    pub(super) fn wrap(&self, filter: Filter) -> AsyncFilter {
        AsyncFilter::new(filter, self.clone())
    }

    /// Runs `apply` on the commit thread, and answers once the writes it submitted are durable.
    pub(crate) async fn write<T: Send + 'static, I: IntoIterator<Item = Ticket> + 'static>(
        &self,
        apply: impl FnOnce() -> Result<(T, I)> + Send + 'static,
    ) -> Result<T> {
        self.committer.run(apply).await
    }

    /// Runs a write that nobody waits for.
    pub(super) fn detach(&self, work: impl FnOnce() + Send + 'static) {
        self.committer.detach(work);
    }

    /// Runs `work` on the blocking pool.
    pub(crate) async fn unblock<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        unblock(move || work(this.as_sync())).await
    }

    /// Runs `work` on the blocking pool, after the inserts that dropped futures left in the queue.
    pub(super) async fn after_writes<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write(|| Ok(((), None))).await?;
        self.unblock(work).await
    }
}

/// Runs `work` on tokio's blocking pool. It goes on if the future is dropped.
async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    // Boxed, since tokio compiles a whole task's machinery for each type of closure.
    let work: Box<dyn FnOnce() -> Result<T> + Send> = Box::new(work);
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and the work never began.
        Err(_) => Err(Error::Closed),
    }
}

/// Like `unblock`, for a verb that takes a store's path.
async fn at_path<T: Send + 'static>(
    path: impl AsRef<Path>,
    work: impl FnOnce(PathBuf) -> Result<T> + Send + 'static,
) -> Result<T> {
    let path = path.as_ref().to_owned();
    unblock(|| work(path)).await
}
