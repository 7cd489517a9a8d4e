//! Backup and restore, for tokio.

use std::path::Path;

use super::{AsyncStore, unblock};
use crate::{BackupOptions, BackupReport, Location, RestoreOptions, RestoreReport, Result, Store};

impl AsyncStore {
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
}
