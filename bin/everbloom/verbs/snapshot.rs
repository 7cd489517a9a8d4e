//! `everbloom snapshot`

use everbloom::{Error, SnapshotInfo, Store};
use serde_json::json;

use crate::console::confirm::Confirm;
use crate::console::failure::{Outcome, Result};
use crate::console::output::{self, Format};
use crate::console::text;
use crate::options::store::{ReadStore, WriteStore};

/// Create, list, roll back to or delete a named version
///
/// A snapshot covers every filter in the store, and shares the pages that have not changed since.
/// If a running service holds the store, `create` and `delete` ask it to do the work.
#[derive(clap::Args)]
#[command(subcommand_value_name = "ACTION", subcommand_help_heading = "Actions")]
#[command(after_help = "Examples:
  everbloom snapshot create seen.db before-import
  everbloom check seen.db urls --at before-import links.txt
  everbloom snapshot rollback seen.db before-import --filter urls")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Keep the store's present state under a name
    Create(Named),
    /// Show the snapshots, with the bytes that each holds alone
    List {
        #[command(flatten)]
        store: ReadStore,
        #[command(flatten)]
        format: Format,
    },
    /// Return every filter, or one, to a snapshot, forgetting the keys added since
    Rollback {
        #[command(flatten)]
        named: Named,
        /// Only this filter, with its cursors and jobs
        #[arg(long, value_name = "FILTER")]
        filter: Option<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Delete a snapshot, and free what only it holds
    Delete(Named),
}

#[derive(clap::Args)]
struct Named {
    #[command(flatten)]
    store: WriteStore,

    /// The snapshot's name
    name: String,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        match self.action {
            Action::Create(named) => {
                named.store.locking(|options, path| options.create_snapshot(path, &named.name))?;
                named.done("Created")
            }
            Action::Delete(named) => {
                named.store.locking(|options, path| options.delete_snapshot(path, &named.name))?;
                named.done("Deleted")
            }
            Action::Rollback { named, filter, confirm } => {
                roll_back(named.store.open_existing()?, &named.name, filter.as_deref(), &confirm)?;
                let what = filter.map(|filter| format!(" {filter:?}")).unwrap_or_default();
                named.done(&format!("Rolled{what} back to"))
            }
            Action::List { store, format } => {
                let snapshots = store.memory.options().open_read_only(&store.path)?.snapshots()?;
                if snapshots.is_empty() && !format.json {
                    output::note("The store has no snapshots.");
                    return Ok(Outcome::Fine);
                }
                format.report(&json!({"snapshots": snapshots}), || table("", &snapshots))
            }
        }
    }
}

impl Named {
    fn done(&self, what: &str) -> Result {
        let line = format!("{what} the snapshot {:?}.", self.name);
        self.format.summary(&json!({"snapshot": self.name}), line)
    }
}

fn roll_back(store: Store, name: &str, filter: Option<&str>, confirm: &Confirm) -> Result<()> {
    let snapshot = store.snapshots()?.into_iter().find(|snapshot| snapshot.name == name);
    let created = snapshot.ok_or_else(|| Error::SnapshotNotFound(name.into()))?.created;
    let what = filter.map_or("the store".into(), |filter| format!("{filter:?}"));
    confirm.ask(&format!("undo every change to {what} since {}", text::time(created)))?;
    match filter {
        Some(filter) => store.rollback_filter(name, filter)?,
        None => store.rollback(name)?,
    }
    Ok(store.close()?)
}

pub fn table(indent: &str, snapshots: &[SnapshotInfo]) -> String {
    let heading = ["snapshot", "created", "version", "filters", "holds alone"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    rows.extend(snapshots.iter().map(|snapshot| {
        vec![
            snapshot.name.clone(),
            text::time(snapshot.created),
            snapshot.version.to_string(),
            text::count(snapshot.filters),
            text::bytes(snapshot.exclusive_bytes),
        ]
    }));
    text::table(indent, "llrrr", &rows)
}
