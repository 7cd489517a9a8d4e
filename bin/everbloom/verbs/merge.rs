//! `everbloom merge`

use std::path::PathBuf;

use serde_json::json;

use crate::console::failure::{Failure, Result};
use crate::console::output::Format;
use crate::console::{progress, text};
use crate::options::store::WriteStore;
use crate::verbs::common::rebuild;

/// Add another filter's keys to a filter
///
/// The two must have the same seed (see --like and --seed in `everbloom create --help`). If the
/// other filter keeps digests, its keys are inserted. If not, the bits of the two are united, which
/// is refused if the result would miss the rate. The other filter is only read.
#[derive(clap::Args)]
#[command(after_help = "Example:
  everbloom add all.db urls --seed 7 --keep-digests east.txt
  everbloom add west.db urls --seed 7 --keep-digests west.txt
  everbloom merge all.db urls west.db urls")]
pub struct Args {
    #[command(flatten)]
    store: WriteStore,

    /// The filter that takes the keys
    filter: String,

    /// The other filter's store, which may be the same one
    other_store: PathBuf,

    /// The filter that gives them
    other_filter: String,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let store = self.store.open_existing()?;
        let filter = store.open_filter(&self.filter)?;
        let other_store = match self.other_store == self.store.path {
            true => store.clone(),
            false => self.store.options().open_read_only(&self.other_store)?,
        };
        let other = other_store.open_filter(&self.other_filter)?;
        let [ours, theirs] = [&filter, &other].map(|it| it.key_form() | it.summary().command_form);
        if ours != theirs {
            return Err(Failure::new(format_args!(
                "the key form of {:?} is {ours} and that of {:?} is {theirs}, so its keys would not \
                 be found; add them from their source, or merge into a filter made --like it",
                self.filter, self.other_filter,
            )));
        }

        let spinner = progress::spinner("Merging");
        let before = filter.stats().count;
        filter.merge(&other)?;
        let count = filter.stats().count;
        drop(spinner);
        rebuild::settle(&store);
        store.close()?;

        let new = count.saturating_sub(before);
        let line = format!(
            "Merged {:?} into {:?}, which gained {} and holds {}.",
            self.other_filter,
            self.filter,
            text::counted(new, "key"),
            text::count(count),
        );
        self.format.summary(&json!({"filter": self.filter, "new": new, "count": count}), line)
    }
}
