//! The handles that users hold, and the threads that work for them.

mod background;
mod batch;
mod clock;
mod documents;
mod editor;
mod files;
mod filter;
mod jobs;
mod options;
mod rehearsal;
mod replace;
mod stats;
mod store_batch;
mod telemetry;
mod upkeep;
#[cfg(test)]
mod window_tests;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use batch::Batch;
pub use clock::ManualClock;
pub use editor::Editor;
pub use filter::Filter;
#[cfg(any(feature = "tokio", feature = "sled"))]
pub(crate) use filter::{digests, hashed};
pub use jobs::{NamedJob, UnnamedJob};
pub use options::Options;
use parking_lot::Mutex;
pub use rehearsal::Rehearsal;
pub use replace::Replacement;
pub use store_batch::StoreBatch;

use crate::engine::report::StoreStats;
use crate::engine::{Access, Engine, Slot, Ticket, forget_mended};
use crate::error::{Error, Result};
use crate::filter::FilterConfig;
use crate::storage::context::Context;
use crate::threads::Threads;
use crate::upkeep::compact::Compactor;

/// A directory of named filters. Clones are cheap and share everything.
///
/// It closes when its last handle is dropped, filters' included. Call [`close`](Self::close) to
/// learn whether that went well.
///
/// ```
/// use everbloom::{FilterConfig, Store};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path().join("seen.db");
/// let store = Store::open(path)?;
/// let urls = store.filter("urls", FilterConfig::new(1_000_000, 0.001))?;
/// assert!(urls.insert("https://example.com/")?);
/// assert!(urls.contains("https://example.com/")?);
/// store.close()?;
/// # Ok::<(), everbloom::Error>(())
/// ```
#[derive(Clone)]
pub struct Store(Arc<Owner>);

/// The background threads do not hold this, so it is dropped with the last handle.
struct Owner {
    engine: Arc<Engine>,
    compactor: Arc<Compactor>,
    options: Options,
    threads: Mutex<Threads>,
    /// The directory of a temporary store, which goes once that has closed.
    temporary: OnceLock<tempfile::TempDir>,
}

impl Owner {
    fn close(&self) -> Result<()> {
        // Locked throughout, so that a second call does not return before the first is done.
        self.engine.close(&mut self.threads.lock())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "the store did not close cleanly");
        }
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).finish_non_exhaustive()
    }
}

impl Store {
    /// Settings for opening a store: durability, a memory limit and more.
    pub fn options() -> Options {
        Options::default()
    }

    /// Opens a store for writing, and creates it if the directory is missing or empty.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// Opens a store for writing, and fails if there is none.
    pub fn open_existing(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_existing(path)
    }

    /// Opens a store without changing anything in it, even beside a live writer. It shows the
    /// state as of now, until [`refresh`](Self::refresh). The path may be an [export](Filter::export).
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open_read_only(path)
    }

    /// Opens a new store that is deleted with its last handle, for tests.
    pub fn temporary() -> Result<Self> {
        Self::options().open_temporary()
    }

    /// Reports on a store without changing it, even on one that is too damaged to open.
    pub fn inspect(path: impl AsRef<Path>) -> Result<StoreStats> {
        Self::options().inspect(path)
    }

    fn open_with(options: Options, path: &Path, access: Access) -> Result<Self> {
        let context = options.context(path)?;
        let engine = Engine::open(&context, access, options.durability, options.lock_wait)?;
        let compactor = Compactor::new(&engine);
        let mut owner = Owner {
            engine,
            compactor,
            options,
            threads: Mutex::default(),
            temporary: OnceLock::new(),
        };
        background::start(owner.threads.get_mut(), &owner.compactor, &owner.options)?;
        Ok(Self(Arc::new(owner)))
    }

    /// The store's directory, as it was given.
    pub fn path(&self) -> &Path {
        self.context().dir.path()
    }

    /// Opens a filter, or creates it. For one that exists, the capacity is ignored, and any other
    /// setting that contradicts it is an [`Error::Mismatch`].
    ///
    /// A filter that it finds may not be on disk yet. It is, at the latest, when one of its keys is.
    pub fn filter(&self, name: &str, config: FilterConfig) -> Result<Filter> {
        let slot = match self.engine().directory().get(name) {
            Err(Error::FilterNotFound(_)) => {
                let creation = self.engine().create_filter(name, &config)?;
                self.wait(creation.ticket)?;
                creation.slot
            }
            found => found?,
        };
        self.handle(slot).configured(&config)
    }

    /// Creates a filter, and fails if the name is taken.
    pub fn create_filter(&self, name: &str, config: FilterConfig) -> Result<Filter> {
        let creation = self.engine().create_filter(name, &config)?;
        self.wait(creation.ticket)?;
        if creation.is_new {
            Ok(self.handle(creation.slot))
        } else {
            Err(Error::FilterExists(name.into()))
        }
    }

    /// Opens a filter, and fails if there is none. It never blocks.
    pub fn open_filter(&self, name: &str) -> Result<Filter> {
        Ok(self.handle(self.engine().directory().get(name)?))
    }

    /// Deletes a filter. Its handles then fail with [`Error::FilterNotFound`].
    pub fn drop_filter(&self, name: &str) -> Result<()> {
        self.wait(self.engine().drop_filter(name)?)
    }

    /// Gives a filter another name, atomically, and fails if that is taken.
    ///
    /// Handles belong to a name, so those of the old one then fail with [`Error::FilterNotFound`].
    /// A rebuild or a replacement of the filter that is under way fails with [`Error::Busy`].
    pub fn rename_filter(&self, from: &str, to: &str) -> Result<()> {
        self.wait(self.engine().rename_filter(from, to, false)?)
    }

    /// Stores keys in several filters and sets cursors of the store, all or none, even across a
    /// crash. It gives one list of answers, as from [`Filter::insert_many`], for each
    /// [`StoreBatch::keys`].
    ///
    /// A lookup beside it may see some of the keys before the others.
    ///
    /// ```
    /// use everbloom::{FilterConfig, Store, StoreBatch};
    ///
    /// let store = Store::temporary()?;
    /// let users = store.filter("users", FilterConfig::default())?;
    /// let pages = store.filter("pages", FilterConfig::default())?;
    ///
    /// let batch = StoreBatch::new().keys(&users, ["ann", "ann"]).keys(&pages, ["/", "/help"]);
    /// let new = store.commit(batch.cursor("offset", "2"))?;
    /// assert_eq!(new, [[true, false], [true, true]]);
    /// assert_eq!(store.cursor("offset")?, Some(b"2".to_vec()));
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn commit(&self, batch: StoreBatch) -> Result<Vec<Vec<bool>>> {
        let (new, ticket) = batch.submit(self)?;
        self.wait(ticket).map(|()| new)
    }

    /// The value that was last committed for a cursor of the store.
    pub fn cursor(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.check_open()?;
        Ok(self.engine().cursors().get(name))
    }

    /// The filters' names, sorted.
    pub fn filter_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.engine().directory().for_each_name(|name, _| names.push(name.to_owned()));
        names.sort_unstable();
        names
    }

    /// Returns once every write that was acknowledged before is durable.
    pub fn flush(&self) -> Result<()> {
        self.engine().flush()
    }

    /// Stores the pages that changed and drops the log behind them. The store does this by itself
    /// when it pays.
    pub fn checkpoint(&self) -> Result<()> {
        self.engine().checkpoint()
    }

    /// Brings a read-only store and its handles up to date. Any other store already is.
    pub fn refresh(&self) -> Result<()> {
        self.engine().refresh()?;
        if *self.engine().access() == Access::Read {
            forget_mended(self.engine());
            telemetry::store_gauges(self.engine());
        }
        Ok(())
    }

    /// Resumes writing after a failure such as a full disk. Handles stay valid, but a filter whose
    /// creation failed must be made again. If writes have not stopped, it does nothing.
    pub fn reopen(&self) -> Result<()> {
        self.engine().resume()
    }

    /// Finishes all writes, stores them and frees the lock. Every handle then fails with
    /// [`Error::Closed`].
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    #[inline]
    fn making_room<T>(&self, write: impl Fn() -> Result<T>) -> Result<T> {
        self.0.compactor.making_room(write)
    }

    fn handle(&self, slot: Arc<Slot>) -> Filter {
        self.engine().shelve_if_crowded();
        Filter::new(self.clone(), slot)
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        self.engine().context()
    }

    pub(crate) fn opened_with(&self) -> &Options {
        &self.0.options
    }

    /// For opening the store again, whatever the working directory is by then.
    pub(crate) fn absolute_path(&self) -> &Path {
        self.context().dir.absolute_path()
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        self.engine().check_open()
    }

    /// Returns when the durability mode lets a write be acknowledged.
    pub(crate) fn wait(&self, ticket: Ticket) -> Result<()> {
        self.engine().acknowledge(ticket)
    }

    /// For the async API, the server and the gate, which keep applying and waiting apart.
    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }
}
