//! Backing a store up, and restoring it.

use std::path::Path;

use super::store::{Options, Store};
use crate::error::{Error, Result};
use crate::transfer::backup::{
    BackupOptions, BackupReport, Location, RestoreOptions, RestoreReport, Sender, Transfer, restore,
};

impl Store {
    /// Copies the store as it is now to a directory or an `s3://` URL, while writes go on. Only
    /// what the last backup there lacks is copied. If it fails, that backup stays as it was.
    ///
    /// ```
    /// use everbloom::{BackupOptions, FilterConfig, RestoreOptions, Store};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let [path, backup, elsewhere] = ["a", "b", "c"].map(|name| dir.path().join(name));
    /// let store = Store::open(path)?;
    /// store.filter("urls", FilterConfig::default())?.insert("https://example.com/")?;
    /// store.backup(&backup, &BackupOptions::new())?;
    ///
    /// Store::restore(&backup, &elsewhere, &RestoreOptions::new())?;
    /// assert!(Store::open(elsewhere)?.open_filter("urls")?.contains("https://example.com/")?);
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn backup(&self, to: impl Into<Location>, options: &BackupOptions) -> Result<BackupReport> {
        self.flush_for_backup()?;
        self.opened_with().clone().backup(self.absolute_path(), to, options)
    }

    /// Makes the store at `path` a copy of a backup's newest version. See [`Options::restore`].
    pub fn restore(
        from: impl Into<Location>,
        path: impl AsRef<Path>,
        options: &RestoreOptions,
    ) -> Result<RestoreReport> {
        Self::options().restore(from, path, options)
    }

    /// A store that takes no writes can still be backed up, with what is durable.
    pub(crate) fn flush_for_backup(&self) -> Result<()> {
        match self.flush() {
            Err(Error::ReadOnly | Error::Stopped(_)) => self.check_open(),
            other => other,
        }
    }
}

impl Options {
    /// Like [`Store::backup`], for a store that is closed or that another process writes to. It
    /// takes every write that was durable when it began, and changes nothing in the store.
    pub fn backup(
        self,
        path: impl AsRef<Path>,
        to: impl Into<Location>,
        options: &BackupOptions,
    ) -> Result<BackupReport> {
        self.sender(path.as_ref(), &to.into(), options)?.send(Transfer::default())
    }

    /// Makes the store at `path` a copy of a backup, snapshots included. Everything is verified
    /// before anything is committed, so a restore that fails or is stopped leaves what was there.
    /// The result is a higher version under a new epoch.
    pub fn restore(
        self,
        from: impl Into<Location>,
        path: impl AsRef<Path>,
        options: &RestoreOptions,
    ) -> Result<RestoreReport> {
        restore(&self.context(path.as_ref())?, self.lock_wait, &from.into(), options)
    }

    pub(crate) fn sender(
        self,
        path: &Path,
        to: &Location,
        options: &BackupOptions,
    ) -> Result<Sender> {
        let path = path.to_owned();
        Sender::new(Box::new(move || self.context(&path)), to, options)
    }
}
