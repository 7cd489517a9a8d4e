//! How to open a store.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{ManualClock, Store};
use crate::engine::{Access, Durability};
use crate::error::{Error, Result};
use crate::setters::setters;
use crate::storage::context::{Context, Env};
use crate::transfer::export::dir_at;

/// Settings for one opening of a store. None of them is stored.
///
/// ```
/// use std::time::Duration;
/// use everbloom::{Durability, Store};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path().join("seen.db");
/// let store = Store::options()
///     .durability(Durability::Interval(Duration::from_millis(100)))
///     .memory_limit(256 << 20)
///     .open(path)?;
/// # Ok::<(), everbloom::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) durability: Durability,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) lock_wait: Duration,
    pub(crate) auto_compact: bool,
    pub(crate) accept_edits: bool,
    /// It is a follower's copy, which reports as a writer does.
    pub(crate) follows: bool,
    pub(crate) env: Env,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            durability: Durability::Sync,
            memory_limit: None,
            lock_wait: Duration::ZERO,
            auto_compact: true,
            accept_edits: true,
            follows: false,
            env: Env::default(),
        }
    }
}

impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options")
            .field("durability", &self.durability)
            .field("memory_limit", &self.memory_limit)
            .field("lock_wait", &self.lock_wait)
            .field("auto_compact", &self.auto_compact)
            .field("accept_edits", &self.accept_edits)
            .finish_non_exhaustive()
    }
}

impl Options {
    setters! {
        /// When writes are acknowledged. The default is after the sync.
        fn durability(durability: Durability) { self.durability = durability }
        /// Keeps the store's memory within this many bytes, at least 8 MiB. Layers that do not fit are
        /// read by page, and idle ones give their memory back. By default there is no limit.
        ///
        /// A new filter or a longer cursor that the limit has no room for fails with
        /// [`Error::OutOfMemory`](crate::Error::OutOfMemory).
        fn memory_limit(bytes: u64) { self.memory_limit = Some(bytes) }
        /// How long to wait for another writer to let go of the store. The default is not to wait.
        fn lock_wait(lock_wait: Duration) { self.lock_wait = lock_wait }
        /// Whether filters that keep digests are rebuilt in the background when that saves much
        /// memory or disk. The default is yes.
        fn auto_compact(auto_compact: bool) { self.auto_compact = auto_compact }
        /// Whether the `everbloom` command may change filters through this writer: `add`, `remove`,
        /// `drop` and the like. The default is yes. If not, the command waits for the store, which
        /// suits a program that soon ends. Compaction and snapshots are served either way.
        fn accept_edits(accept_edits: bool) { self.accept_edits = accept_edits }
    }

    /// Takes the time for windows and expiry from this clock, in place of the system's.
    pub fn clock(mut self, clock: &ManualClock) -> Self {
        let clock = clock.clone();
        self.env.clock = Some(Arc::new(move || clock.micros()));
        self
    }

    /// Opens a new store in the system's temporary directory, which is deleted with its last handle.
    pub fn open_temporary(self) -> Result<Store> {
        let dir = tempfile::Builder::new().prefix("everbloom-").tempdir();
        let dir = dir.map_err(|e| Error::io("make a directory in", std::env::temp_dir(), e))?;
        let store = self.open(dir.path())?;
        store.0.temporary.get_or_init(|| dir);
        Ok(store)
    }

    /// Opens a store for writing, and creates it if the directory is missing or empty.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Store> {
        Store::open_with(self, path.as_ref(), Access::Create)
    }

    /// Opens a store for writing, and fails if there is none.
    pub fn open_existing(self, path: impl AsRef<Path>) -> Result<Store> {
        Store::open_with(self, path.as_ref(), Access::Write)
    }

    /// Opens a store without changing anything in it, even beside a live writer. It shows the
    /// state as of now, until [`Store::refresh`]. The path may be an [export](crate::Filter::export).
    pub fn open_read_only(self, path: impl AsRef<Path>) -> Result<Store> {
        Store::open_with(self, path.as_ref(), Access::Read)
    }

    /// Opens a named snapshot of a store, read-only.
    pub fn open_snapshot(self, path: impl AsRef<Path>, name: &str) -> Result<Store> {
        Store::open_with(self, path.as_ref(), Access::Snapshot(name.into()))
    }

    pub(crate) fn context(&self, path: &Path) -> Result<Arc<Context>> {
        let least = self.env.tuning.memory_limit_min;
        if let Some(limit) = self.memory_limit.filter(|&limit| limit < least) {
            let (limit, least) = (bytesize::ByteSize(limit), bytesize::ByteSize(least));
            let problem = format!("the memory limit must be at least {least}, but is {limit}");
            return Err(Error::Invalid(problem));
        }
        if path.as_os_str().is_empty() {
            return Err(Error::Invalid("the store's path is empty".into()));
        }
        Ok(Context::new(self.env.clone(), dir_at(&self.env.disk, path)?, self.memory_limit))
    }
}
