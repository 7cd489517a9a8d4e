//! Compaction and snapshots: of an open store, or of one that another process may hold.

use std::path::Path;

use serde::de::DeserializeOwned;

use super::{Editor, Options, Store};
use crate::api::requests::{Request, UPKEEP, decode};
use crate::engine::report::SnapshotInfo;
use crate::error::Result;
use crate::upkeep::compact::{CompactOptions, CompactReport};

impl Store {
    /// Drops old log and versions, rewrites sparse page files, and rebuilds each filter that keeps
    /// digests as one layer.
    ///
    /// Lookups go on throughout. So do inserts, except while a filter without digests is folded.
    /// Garbage is freed first, and work that would not fit the disk fails with
    /// [`Error::NoSpace`](crate::Error::NoSpace) before it starts. It waits for a compaction that
    /// is under way.
    pub fn compact(&self, options: &CompactOptions) -> Result<CompactReport> {
        self.0.compactor.compact(options)
    }

    /// Does the rebuilds that are due, which a store otherwise does in the background, and returns
    /// when they are done. A program that runs briefly calls it before [`close`](Self::close), so
    /// that a filter which keeps digests is not left as a long chain.
    ///
    /// Lookups and inserts go on meanwhile, and a failure loses no key.
    pub fn settle(&self) -> Result<()> {
        self.0.compactor.settle()
    }

    /// Keeps the store's present state under a name. It shares its pages with the current
    /// version, so it costs space only as they change.
    pub fn create_snapshot(&self, name: &str) -> Result<()> {
        self.engine().create_snapshot(name)
    }

    /// Forgets a snapshot, and frees what only it held.
    pub fn delete_snapshot(&self, name: &str) -> Result<()> {
        self.engine().delete_snapshot(name)
    }

    /// The snapshots, oldest first.
    pub fn snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        self.engine().snapshots()
    }

    /// Opens a snapshot as a read-only store of its own.
    pub fn at_snapshot(&self, name: &str) -> Result<Store> {
        self.check_open()?;
        self.opened_with().clone().open_snapshot(self.absolute_path(), name)
    }

    /// Takes every filter back to a snapshot, exactly: later keys are absent again, and counts and
    /// cursors return with them. All snapshots stay. Handles follow, unless their filter did not
    /// exist then.
    pub fn rollback(&self, name: &str) -> Result<()> {
        self.engine().roll_back(name)
    }

    /// Takes one filter back to a snapshot, with its cursors and jobs, and leaves the others alone.
    ///
    /// It fails with [`Error::Conflict`](crate::Error::Conflict) if a cursor of the whole store has
    /// moved since, because that would then vouch for keys which are gone.
    pub fn rollback_filter(&self, name: &str, filter: &str) -> Result<()> {
        self.engine().roll_back_filter(name, filter)
    }
}

impl Options {
    /// Compacts the store at `path`, as [`Store::compact`](crate::Store::compact) does.
    ///
    /// If another writer holds the store, that writer is asked to do the work, and this waits for
    /// its report. It fails with [`Error::Locked`](crate::Error::Locked) if the writer has not
    /// answered within the [`lock_wait`](Self::lock_wait), or a second if that is longer; nothing is
    /// then done.
    /// A dry run only reads, so it needs neither the lock nor the writer.
    pub fn compact(
        self,
        path: impl AsRef<Path>,
        options: &CompactOptions,
    ) -> Result<CompactReport> {
        if options.dry_run {
            return self.open_read_only(path)?.compact(options);
        }
        self.request(path.as_ref(), &Request::Compact(options.filter.clone(), options.goal))
    }

    /// Creates a snapshot of the store at `path`. Like [`compact`](Self::compact), it asks the
    /// writer if there is one.
    pub fn create_snapshot(self, path: impl AsRef<Path>, name: &str) -> Result<()> {
        self.request(path.as_ref(), &Request::CreateSnapshot(name.into()))
    }

    /// Deletes a snapshot of the store at `path`. Like [`compact`](Self::compact), it asks the
    /// writer if there is one.
    pub fn delete_snapshot(self, path: impl AsRef<Path>, name: &str) -> Result<()> {
        self.request(path.as_ref(), &Request::DeleteSnapshot(name.into()))
    }

    fn request<T: DeserializeOwned>(self, path: &Path, request: &Request) -> Result<T> {
        let (editor, result) = Editor::begin(self.auto_compact(false), path, UPKEEP, request)?;
        editor.close().and_then(|()| decode(&result))
    }
}
