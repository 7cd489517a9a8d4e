//! `everbloom recover`

use everbloom::{Error, RecoverOptions};

use crate::console::failure::{Failure, Result};
use crate::console::output::Format;
use crate::console::{progress, text};
use crate::options::store::WriteStore;
use crate::verbs::common::damage;

/// Repair a damaged store
///
/// A page past repair is rebuilt from kept digests, or else saturated: more false positives, but no
/// false negatives. Damaged files move to quarantine/ in the store. Stop the store's writer first.
/// It is safe to interrupt this and run it again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom recover seen.db --dry-run
  everbloom recover seen.db
  everbloom recover seen.db --accept-loss")]
pub struct Args {
    #[command(flatten)]
    store: WriteStore,

    /// Show the damage, what would be lost and the command to run; change nothing
    #[arg(long, help_heading = None)]
    dry_run: bool,

    /// Go ahead even if acknowledged keys are gone, and mark the filters lossy
    #[arg(long, help_heading = None)]
    accept_loss: bool,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let how = RecoverOptions::new().dry_run(self.dry_run).accept_loss(self.accept_loss);
        let outcome = self.store.locking(|options, path| {
            let _spinner = progress::spinner("Recovering");
            options.recover(path, &how)
        });
        let path = &self.store.path;
        let report = outcome.map_err(|error| {
            let Error::KeysLost(gap) = error else { return error.into() };
            let command = format!("everbloom recover {}", text::quoted(&path.to_string_lossy()));
            Failure::new(format_args!("acknowledged keys may be lost ({gap}), so nothing was done"))
                .and(format_args!("`{command} --dry-run` shows what is left"))
                .and(format_args!("`{command} --accept-loss` keeps it"))
        })?;
        self.format.report(&report, || {
            if self.dry_run {
                damage::with_next_step(path, &report.found)
            } else {
                damage::after_recovery(path, &report)
            }
        })
    }
}
