//! Compaction, snapshots and repair, for tokio.

use std::path::Path;

use super::{AsyncStore, after_writes, at_path};
use crate::{
    CompactOptions, CompactReport, RecoverOptions, RecoverReport, Result, SnapshotInfo, Store,
    VerifyReport,
};

impl AsyncStore {
    after_writes! {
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

    /// The snapshots, oldest first.
    pub async fn snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        self.unblock(Store::snapshots).await
    }

    /// Opens a snapshot as a read-only store of its own.
    pub async fn at_snapshot(&self, name: &str) -> Result<Self> {
        self.named(name, |store, name| Self::from_sync(store.at_snapshot(name)?)).await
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
}
