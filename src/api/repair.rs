//! Checking a store, and repairing it.

use std::path::Path;

use super::store::{Options, Store};
use crate::error::{Error, Result};
use crate::upkeep::compact::CompactOptions;
use crate::upkeep::recover::{RecoverOptions, RecoverReport, repair};
use crate::upkeep::verify::{VerifyReport, verify};

impl Store {
    /// Reads and checks all of a store, without changing it. It works beside a live writer.
    ///
    /// Damage is not an error here: the report lists it, with what [`Store::recover`] would do.
    ///
    /// ```
    /// use everbloom::Store;
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let path = dir.path().join("seen.db");
    /// # Store::open(&path)?.close()?;
    /// assert!(Store::verify(&path)?.is_clean());
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn verify(path: impl AsRef<Path>) -> Result<VerifyReport> {
        Self::options().verify(path)
    }

    /// Repairs a store that no writer holds. It can be interrupted and run again.
    ///
    /// A page past repair is rebuilt from kept digests, or else saturated, so that it gives false
    /// positives and no false negatives. If the log has lost acknowledged keys, this fails with
    /// [`Error::KeysLost`] and changes nothing, unless the options accept the loss.
    pub fn recover(path: impl AsRef<Path>, options: &RecoverOptions) -> Result<RecoverReport> {
        Self::options().recover(path, options)
    }
}

impl Options {
    /// [`Store::verify`], with these settings.
    pub fn verify(self, path: impl AsRef<Path>) -> Result<VerifyReport> {
        match self.context(path.as_ref()) {
            Err(Error::ExportDamaged(damage)) => Ok(VerifyReport::beyond_recovery(damage)),
            context => verify(&context?),
        }
    }

    /// [`Store::recover`], with these settings.
    pub fn recover(self, path: impl AsRef<Path>, how: &RecoverOptions) -> Result<RecoverReport> {
        let path = path.as_ref();
        if how.dry_run {
            return Ok(RecoverReport {
                dry_run: true,
                found: self.verify(path)?,
                quarantined: vec![],
            });
        }
        let report = repair(&self.context(path)?, self.lock_wait, how.accept_loss)?;
        let mut rebuilt = report.found.filters.iter().filter(|filter| filter.rebuilt).peekable();
        if rebuilt.peek().is_some() {
            let store = self.auto_compact(false).open_existing(path)?;
            for filter in rebuilt {
                match store.compact(&CompactOptions::new().filter(&filter.name)) {
                    // Its expiry time has passed.
                    Ok(_) | Err(Error::FilterNotFound(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            store.close()?;
        }
        Ok(report)
    }
}
