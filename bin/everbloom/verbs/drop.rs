//! `everbloom drop`

use everbloom::internal::Edit;
use serde_json::json;

use crate::console::confirm::Confirm;
use crate::console::failure::Result;
use crate::console::output::Format;
use crate::console::text;
use crate::options::store::WriteStore;

/// Delete a filter and its keys
///
/// Snapshots that hold the filter keep it.
#[derive(clap::Args)]
#[command(after_help = "Example:
  everbloom drop seen.db urls --yes")]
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
        let what = format!("the filter {name:?} and its {}", text::counted(count, "key"));
        self.confirm.ask(&format!("delete {what}"))?;
        editor.apply(name, Edit::Drop)?;
        editor.close()?;
        self.format.summary(&json!({"filter": name, "count": count}), format!("Deleted {what}."))
    }
}
