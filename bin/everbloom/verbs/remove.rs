//! `everbloom remove`

use crate::failure::{Outcome, Result};
use crate::keys::KeyOptions;
use crate::output::Format;
use crate::store_options::WriteStore;
use crate::tally::Tally;

/// Take keys out of a filter that keeps digests or has a window
///
/// The keys are absent at once, and no other key is affected. `everbloom compact` frees their space,
/// or the window does as it passes.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom remove seen.db urls --key https://example.com/
  everbloom remove seen.db urls retry.txt
  everbloom remove seen.db urls --csv url failed.csv")]
pub struct Args {
    #[command(flatten)]
    store: WriteStore,

    /// The filter's name
    filter: String,

    #[command(flatten)]
    keys: KeyOptions,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let mut keys = self.keys.open()?;
        let store = self.store.open_existing()?;
        let filter = store.open_filter(&self.filter)?;
        // With no keys, so that a filter that cannot do it says so before any input is awaited.
        filter.remove_many([""; 0])?;
        keys.compare_with(&filter);
        let mut tally = Tally::default();
        let input = keys
            .each_batch(|batch| {
                tally.count(&filter.remove_many(batch.keys())?);
                Ok(())
            })
            .map_err(|failure| tally.stopped(failure))?;
        crate::upkeep::settle(&store);
        let (report, line) = tally.report(&input, &filter.stats(), "removed", "absent");
        store.close()?;
        self.format.summary(&report, line)?;
        Ok(Outcome::Fine)
    }
}
