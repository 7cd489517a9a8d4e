//! `everbloom verify`

use crate::console::failure::{Outcome, Result};
use crate::console::output::Format;
use crate::console::progress;
use crate::options::store::ReadStore;
use crate::verbs::common::damage;

/// Read and check every file of a store
///
/// It changes nothing, and works beside a live writer. The exit status is 1 if it finds damage, even
/// damage that the store is making good by itself. A torn tail after a crash is not damage.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom verify seen.db
  everbloom verify seen.db --json > report.json || echo damaged")]
pub struct Args {
    #[command(flatten)]
    store: ReadStore,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let (path, spinner) = (&self.store.path, progress::spinner("Verifying"));
        let report = self.store.memory.options().verify(path)?;
        drop(spinner);
        self.format.report(&report, || damage::with_next_step(path, &report))?;
        Ok(if report.is_clean() { Outcome::Fine } else { Outcome::Negative })
    }
}
