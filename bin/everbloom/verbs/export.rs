//! `everbloom export`

use std::io::{self, ErrorKind, IsTerminal};
use std::path::PathBuf;

use everbloom::{Error, ExportOptions, Health};
use serde_json::json;

use crate::console::blocking::{Blocking, stdout};
use crate::console::failure::{Failure, Outcome, Result};
use crate::console::output::{self, Format};
use crate::console::{progress, text};
use crate::options::store::ReadStore;

/// Write a filter to one file, even while it is written to
///
/// The file has the filter's bits, settings, window, removals and cursors, as they were at the
/// start. `check` and the other verbs that only read take it in place of a store, and `import`
/// brings it into one. It appears whole, or whatever had its name stays.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom export seen.db urls urls.ebf
  everbloom check urls.ebf urls --key https://example.com/
  everbloom export seen.db urls - | ssh other everbloom import seen.db urls -")]
pub struct Args {
    #[command(flatten)]
    store: ReadStore,

    /// The filter's name
    filter: String,

    /// The file to write, or - for standard output
    file: PathBuf,

    /// Also take the kept digests, 16 bytes a key, so that an imported copy can be rebuilt
    #[arg(long, help_heading = None)]
    digests: bool,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let to_stdout = self.file.as_os_str() == "-";
        if to_stdout && io::stdout().is_terminal() {
            return Err(Failure::new("an export is not text; name a file, or redirect the output"));
        }
        let store = self.store.memory.options().open_read_only(&self.store.path)?;
        let filter = store.open_filter(&self.filter)?;
        let (stats, options) = (filter.stats(), ExportOptions::new().digests(self.digests));
        if stats.health == Health::Lossy {
            output::alert("warning", "this filter lost keys in a repair, and so will its export");
        }
        if self.digests && !stats.keep_digests {
            output::alert("warning", "this filter keeps no digests, so the file has none");
        }

        let spinner = progress::spinner("Exporting");
        let bytes = if to_stdout {
            match filter.export_to(Blocking(stdout().map_err(output::write_failed)?), &options) {
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::BrokenPipe => {
                    return Err(Failure::new("the reader went away before the export's end"));
                }
                written => written?,
            }
        } else {
            filter.export(&self.file, &options)?
        };
        drop(spinner);

        let report = json!({"filter": self.filter, "count": stats.count, "bytes": bytes});
        if to_stdout && self.format.json {
            output::to_stderr(format_args!("{report:#}"));
            return Ok(Outcome::Fine);
        }
        let (keys, size) = (text::counted(stats.count, "key"), text::bytes(bytes));
        self.format.summary(&report, format!("Exported {:?}: {keys} in {size}.", self.filter))
    }
}
