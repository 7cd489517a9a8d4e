//! `everbloom clear`

use everbloom::internal::Edit;
use serde_json::json;

use crate::console::confirm::Confirm;
use crate::console::failure::Result;
use crate::console::output::Format;
use crate::console::text;
use crate::options::store::WriteStore;

/// Take every key out of a filter, and keep its settings
///
/// Its cursors go too, and its expiry time stays. Snapshots that hold the keys keep them.
#[derive(clap::Args)]
#[command(after_help = "Example:
  everbloom clear seen.db urls --yes")]
pub struct Args {
    #[command(flatten)]
    store: WriteStore,

    /// The filter's name
    filter: String,

    #[command(flatten)]
    confirm: Confirm,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let name = &self.filter;
        let mut editor = self.store.edit()?;
        let count = editor.apply(name, Edit::Look)?.count;
        let what = format!("{name:?} of its {}", text::counted(count, "key"));
        self.confirm.ask(&format!("clear {what}"))?;
        editor.apply(name, Edit::Clear)?;
        editor.close()?;
        self.format.summary(&json!({"filter": name, "count": count}), format!("Cleared {what}."))
    }
}
