//! `everbloom restore`

use std::path::PathBuf;

use everbloom::{Error, RestoreOptions, RestoreReport};

use crate::console::confirm::Confirm;
use crate::console::failure::Result;
use crate::console::output::Format;
use crate::console::{progress, text};
use crate::options::Given;
use crate::options::store::WriteStore;

/// Make a store from a backup, or put a backup in a store's place
///
/// Everything is verified before anything is replaced, so a restore that fails or is stopped
/// leaves STORE as it was. STORE may be missing, sound or damaged.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom restore /mnt/backups/seen seen.db
  everbloom restore s3://bucket/seen seen.db --version 41 --yes")]
pub struct Args {
    /// The backup's directory, or s3://bucket/prefix
    #[arg(value_name = "SOURCE")]
    source: PathBuf,

    #[command(flatten)]
    store: WriteStore,

    /// An earlier version that the backup still keeps [default: the newest]
    #[arg(long, value_name = "N", help_heading = None)]
    version: Option<u64>,

    #[command(flatten)]
    confirm: Confirm,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let path = self.store.path.display();
        let report = match self.restore(false) {
            Err(Error::StoreExists(_)) => {
                self.confirm.ask(&format!("replace every filter and snapshot in {path}"))?;
                self.restore(true)?
            }
            restored => restored?,
        };
        let line = format!(
            "Restored {path} to version {} of the backup, taken at {}: copied {}.",
            report.version,
            text::time(report.taken),
            text::bytes(report.copied_bytes),
        );
        self.format.summary(&report, line)
    }

    fn restore(&self, overwrite: bool) -> everbloom::Result<RestoreReport> {
        self.store.locking(|store_options, path| {
            let bar = progress::bytes(Some(0)).with_message("restoring");
            let options = RestoreOptions::new().overwrite(overwrite);
            let options = options.given(self.version, RestoreOptions::version);
            let options = options.on_progress(progress::copying(&bar));
            store_options.restore(&self.source, path, &options)
        })
    }
}
