//! Compaction, snapshots and repair, for tokio.

use std::path::Path;

use super::{AsyncStore, at_path};
use crate::{
    CompactOptions, CompactReport, RecoverOptions, RecoverReport, Result, SnapshotInfo, Store,
    VerifyReport,
};

impl AsyncStore {
    /// Reclaims space and shortens chains, while other calls go on. See [`Store::compact`].
    pub async fn compact(&self, options: &CompactOptions) -> Result<CompactReport> {
        let options = options.clone();
        self.after_writes(move |store| store.compact(&options)).await
    }

    /// Does the rebuilds that are due. See [`Store::settle`].
    pub async fn settle(&self) -> Result<()> {
        self.after_writes(|store| store.settle()).await
    }

    /// Keeps the store's present state under a name. See [`Store::create_snapshot`].
    pub async fn create_snapshot(&self, name: &str) -> Result<()> {
        self.named(name, Store::create_snapshot).await
    }

    /// Forgets a snapshot. See [`Store::delete_snapshot`].
    pub async fn delete_snapshot(&self, name: &str) -> Result<()> {
        self.named(name, Store::delete_snapshot).await
    }

    /// Takes every filter back to a snapshot, exactly. See [`Store::rollback`].
    pub async fn rollback(&self, name: &str) -> Result<()> {
        self.named(name, Store::rollback).await
    }

    /// Takes one filter back to a snapshot. See [`Store::rollback_filter`].
    pub async fn rollback_filter(&self, name: &str, filter: &str) -> Result<()> {
        let (name, filter) = (name.to_owned(), filter.to_owned());
        self.after_writes(move |store| store.rollback_filter(&name, &filter)).await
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
