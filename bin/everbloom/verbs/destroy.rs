//! `everbloom clear` and `everbloom drop`

use everbloom::internal::Edit;
use serde_json::json;

use crate::console::confirm::Confirm;
use crate::console::failure::Result;
use crate::console::output::Format;
use crate::console::text;
use crate::options::store::WriteStore;

#[derive(clap::Args)]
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
    pub fn clear(self) -> Result {
        let what = format!("{:?} of its", self.filter);
        self.destroy(Edit::Clear, ["clear", "Cleared"], &what)
    }

    pub fn drop(self) -> Result {
        let what = format!("the filter {:?} and its", self.filter);
        self.destroy(Edit::Drop, ["delete", "Deleted"], &what)
    }

    fn destroy(self, edit: Edit, [verb, done]: [&str; 2], what: &str) -> Result {
        let name = &self.filter;
        let mut editor = self.store.edit()?;
        let count = editor.apply(name, Edit::Look)?.count;
        let what = format!("{what} {}", text::counted(count, "key"));
        self.confirm.ask(&format!("{verb} {what}"))?;
        editor.apply(name, edit)?;
        editor.close()?;
        self.format.summary(&json!({"filter": name, "count": count}), format!("{done} {what}."))
    }
}
