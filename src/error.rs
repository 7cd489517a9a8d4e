//! The crate's one error type.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use crate::stray_files::what_is_in_the_way;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A place in a store's files that does not hold what was written there.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// The damaged or missing file.
    #[serde(serialize_with = "path_as_text")]
    pub file: PathBuf,
    /// Where in the file the damage starts, in bytes.
    pub offset: u64,
    /// What is wrong there.
    pub problem: String,
}

impl Damage {
    pub(crate) fn new(file: impl Into<PathBuf>, offset: u64, problem: impl Into<String>) -> Self {
        Self { file: file.into(), offset, problem: problem.into() }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at offset {}: {}", self.file.display(), self.offset, self.problem)
    }
}

/// serde refuses a path that is not UTF-8, and a report must not fail over that.
pub(crate) fn path_as_text<S: serde::Serializer>(
    path: &std::path::Path,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Everything that can go wrong. Each message names the cause.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a file operation. This is not damage.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was being done, such as "sync".
        action: &'static str,
        /// The file or directory it was done to.
        path: PathBuf,
        /// The operating system's answer.
        cause: Arc<io::Error>,
    },
    /// A file is damaged or missing, and the answer depends on it.
    #[error("damage in {0}; run `everbloom recover --dry-run` on the store")]
    Corrupt(Damage),
    /// The log has lost acknowledged writes, and a recovery was not told to accept that.
    #[error("acknowledged keys may be lost ({0}); restore a backup, or recover accepting the loss")]
    KeysLost(Damage),
    /// A newer release of Everbloom wrote this file. It was left untouched.
    #[error("{} was written by a newer version of Everbloom ({what}); upgrade to open it", file.display())]
    #[non_exhaustive]
    NewerFormat {
        /// The file that this release cannot read.
        file: PathBuf,
        /// The part that is unknown.
        what: String,
    },
    /// There is no store at this path, and the call creates none.
    #[error("there is no store at {}; check the path", .0.display())]
    StoreNotFound(PathBuf),
    /// The path holds something else.
    #[error("{} is not an Everbloom store{}; a new store needs an empty or missing directory", .0.display(), what_is_in_the_way(.0))]
    NotAStore(PathBuf),
    /// Another writer holds the store.
    #[error("{} is held by another writer ({holder}); wait for it, or open the store read-only", path.display())]
    #[non_exhaustive]
    Locked {
        /// The store.
        path: PathBuf,
        /// The other writer, as it described itself.
        holder: String,
    },
    /// The store has no filter of this name.
    #[error("there is no filter named {0:?}")]
    FilterNotFound(String),
    /// The store already has a filter of this name.
    #[error("a filter named {0:?} already exists")]
    FilterExists(String),
    /// The store has no snapshot of this name.
    #[error("there is no snapshot named {0:?}; list the snapshots to see their names")]
    SnapshotNotFound(String),
    /// The store already has a snapshot of this name.
    #[error("a snapshot named {0:?} already exists; delete it or choose another name")]
    SnapshotExists(String),
    /// A setting or argument is outside its valid range, which the message states.
    #[error("{0}")]
    Invalid(String),
    /// The filter exists with a different setting.
    #[error("filter {filter:?} has {setting} {existing}, but {requested} was asked for")]
    #[non_exhaustive]
    Mismatch {
        /// The filter's name.
        filter: String,
        /// The setting that differs.
        setting: &'static str,
        /// Its value in the store.
        existing: String,
        /// Its value in the call.
        requested: String,
    },
    /// The batch does not fit the filter. None of it was inserted.
    #[error(
        "filter {filter:?} is fixed at {capacity} keys and these do not fit; use a larger or a growing filter"
    )]
    #[non_exhaustive]
    Full {
        /// The filter's name.
        filter: String,
        /// The most keys it takes.
        capacity: u64,
    },
    /// The filter cannot do what was asked. The message says how to get there.
    #[error("{0}")]
    Unsupported(String),
    /// Other work on the same filter or store must finish first.
    #[error("{0}")]
    Busy(String),
    /// The work does not fit the memory limit, or the machine's memory.
    #[error("{0}")]
    OutOfMemory(String),
    /// The work was refused before it began, because it would not fit the disk.
    #[error("this needs {} of free disk space, and {} is free", bytesize::ByteSize(*needed_bytes), bytesize::ByteSize(*free_bytes))]
    #[non_exhaustive]
    NoSpace {
        /// What the work would write.
        needed_bytes: u64,
        /// What the file system has left.
        free_bytes: u64,
    },
    /// Another process holds the store, and did not finish the work that it was asked to do.
    #[error("the store's writer was asked to do this, and failed: {0}")]
    Request(String),
    /// Every key that a gate's caller offered was taken.
    #[cfg(feature = "sled")]
    #[error(
        "all {attempts} candidates were taken, so the id space is exhausted or nearly so; use longer ids"
    )]
    #[non_exhaustive]
    Exhausted {
        /// The candidates that were tried.
        attempts: u32,
    },
    /// The database behind a gate failed.
    #[cfg(feature = "sled")]
    #[error("sled failed: {0}")]
    Sled(sled::Error),
    /// No backup has been committed at this location.
    #[error("there is no backup at {0}; check the location")]
    BackupNotFound(String),
    /// An object of a backup is damaged or missing. Nothing was taken from it.
    #[error(
        "the backup is damaged in {0}; back the store up again with --verify, or use an earlier version"
    )]
    BackupDamaged(Damage),
    /// An exported file is cut short, or has changed since it was written.
    #[error("the exported filter is damaged in {0}; copy or export it again")]
    ExportDamaged(Damage),
    /// Going on would mix two stores or histories. The message says how to get there.
    #[error("{0}")]
    Conflict(String),
    /// A restore would replace this store, and was not told that it may.
    #[error("{} already holds a store; allow overwriting, or restore elsewhere", .0.display())]
    StoreExists(PathBuf),
    /// Object storage refused a request, or could not be reached.
    #[error("cannot {action} {url}: {cause}")]
    #[non_exhaustive]
    Remote {
        /// What was being done, such as "list".
        action: &'static str,
        /// The prefix or object it was done to.
        url: String,
        /// What went wrong, and what to check.
        cause: String,
    },
    /// The store was opened read-only.
    #[error("the store is open read-only")]
    ReadOnly,
    /// An earlier write or sync failed. Lookups go on; writes resume after `reopen`.
    #[error("writes have stopped until the store is reopened, because one failed: {0}")]
    Stopped(Box<Error>),
    /// A thread panicked while it was changing the store, which is a bug. Writes have stopped, and
    /// every acknowledged one is safe.
    #[error("a thread panicked while it was changing the store; please report this bug")]
    Panicked,
    /// The store was closed.
    #[error("the store is closed")]
    Closed,
}

impl Error {
    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io { action, path: path.into(), cause: Arc::new(cause) }
    }

    /// Whether freeing space would mend it.
    pub(crate) fn is_full_disk(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match self {
            Self::Io { cause, .. } => matches!(cause.kind(), StorageFull | QuotaExceeded),
            Self::Stopped(cause) => cause.is_full_disk(),
            _ => false,
        }
    }

    /// A live writer changed the files under a reader, which should start again.
    pub(crate) fn overtaken() -> Self {
        Self::Busy("the store's writer changes it faster than it can be read; try again".into())
    }

    pub(crate) fn corrupt(
        file: impl Into<PathBuf>,
        offset: u64,
        problem: impl Into<String>,
    ) -> Self {
        Self::Corrupt(Damage::new(file, offset, problem))
    }
}
