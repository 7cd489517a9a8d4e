//! `everbloom remove`

use everbloom::internal::Edit;

use crate::console::failure::Result;
use crate::console::output::Format;
use crate::input::KeyOptions;
use crate::options::store::WriteStore;
use crate::verbs::common::rebuild::finish_edit;
use crate::verbs::common::tally::Tally;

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
        let mut editor = self.store.edit()?;
        let filter = editor.apply(&self.filter, Edit::Look)?;
        // With no keys, so that a filter that cannot do it says so before any input is awaited.
        editor.remove(&filter, &[])?;
        keys.read_for(&filter);
        let mut tally = Tally::default();
        let input = keys
            .each_batch(&mut |batch| {
                tally.add(batch.keys().len(), editor.remove(&filter, batch.keys())?);
                Ok(())
            })
            .map_err(|failure| tally.stopped(failure))?;
        let filter = finish_edit(editor, &self.filter)?;
        let (report, line) = tally.report(&input, &filter, "removed", "absent");
        self.format.summary(&report, line)
    }
}
