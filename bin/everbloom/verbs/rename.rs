//! `everbloom rename`

use everbloom::internal::Edit;
use serde_json::json;

use crate::console::failure::Result;
use crate::console::output::Format;
use crate::options::parse;
use crate::options::store::WriteStore;

/// Give a filter another name
///
/// It keeps its keys, settings, cursors and expiry time. The new name must be free.
#[derive(clap::Args)]
#[command(after_help = "Example:
  everbloom rename seen.db today yesterday")]
pub struct Args {
    #[command(flatten)]
    store: WriteStore,

    /// The filter's name
    filter: String,

    /// Its new name
    #[arg(value_parser = parse::name)]
    new_name: String,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let (from, to) = (&self.filter, &self.new_name);
        let mut editor = self.store.edit()?;
        editor.apply(from, Edit::Rename(to.clone()))?;
        editor.close()?;
        let line = format!("Renamed {from:?} to {to:?}.");
        self.format.summary(&json!({"filter": to, "from": from}), line)
    }
}
