//! `everbloom backup`

use std::path::PathBuf;
use std::time::Duration;

use everbloom::BackupOptions;

use crate::console::failure::Result;
use crate::console::output::{self, Format};
use crate::console::{progress, text};
use crate::options::store::ReadStore;
use crate::options::{Given, parse};

/// Copy a store to a directory or to S3, even while it is written to
///
/// The copy has every key that was durable when it began, and the snapshots. Only what DEST lacks
/// is copied, and nothing in STORE changes. S3 is set up by the usual AWS_ variables.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom backup seen.db /mnt/backups/seen
  everbloom backup seen.db s3://bucket/seen --keep 7d")]
pub struct Args {
    #[command(flatten)]
    store: ReadStore,

    /// A directory or s3://bucket/prefix that is missing, empty, or this store's backup
    #[arg(value_name = "DEST")]
    dest: PathBuf,

    /// How long replaced versions stay [default: 1h in S3, no time in a directory]
    #[arg(long, value_name = "TIME", value_parser = parse::duration, help_heading = None)]
    keep: Option<Duration>,

    /// Read back what DEST holds, and copy again whatever is damaged there
    #[arg(long, help_heading = None)]
    verify: bool,

    /// Go ahead although DEST's newest version is from another copy of this store, or unreadable
    #[arg(long, hide_short_help = true, help_heading = None)]
    take_over: bool,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let bar = progress::bytes(Some(0)).with_message("backing up");
        let options = BackupOptions::new().verify(self.verify).take_over(self.take_over);
        let options = options.given(self.keep, BackupOptions::keep);
        let options = options.on_progress(progress::copying(&bar));
        let report = self.store.memory.options().backup(&self.store.path, &self.dest, &options)?;
        drop(bar);
        for damage in &report.repairs {
            output::alert("warning", format_args!("{damage}; the new version is free of it"));
        }
        if let Some(error) = &report.prune_error {
            output::alert("warning", format_args!("old versions were not deleted: {error}"));
        }
        let line = format!(
            "Backed up to {} as version {}: copied {} of {}.",
            self.dest.display(),
            report.version,
            text::bytes(report.copied_bytes),
            text::bytes(report.bytes),
        );
        self.format.summary(&report, line)
    }
}
