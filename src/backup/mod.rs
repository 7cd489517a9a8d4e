//! Backups: versions of a store, copied to a directory or to object storage, and back.
//!
//! - Every object is put whole, under a name that never stands for other bytes.
//! - A version's own object goes last, and only if no other has taken its number.
//! - A new version builds only on objects that the one before it names, or that carry its own
//!   number. So what a version has pruned, no later one can want.

mod capture;
mod chunks;
mod copy;
mod destination;
mod directory;
mod history;
mod location;
mod options;
mod restore;
#[cfg(feature = "s3")]
mod s3;
mod send;
#[cfg(test)]
mod tests;
mod transfer;
mod version;

use std::path::Path;

pub(crate) use copy::{LocalCopy, Prepared};
pub(crate) use destination::Destination;
pub use location::Location;
pub use options::{BackupOptions, BackupReport, RestoreOptions, RestoreReport};
pub(crate) use send::{KEEP_DEFAULT, Sender};
pub(crate) use transfer::Transfer;
pub(crate) use version::BackupVersion;

use crate::error::{Error, Result};
use crate::store::{Options, Store};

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
        Sender::new(self, path.as_ref(), &to.into(), options)?.send(Transfer::default())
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
        restore::restore(&self, &from.into(), path.as_ref(), options)
    }
}
