//! `everbloom check`

use std::io::ErrorKind;
use std::ops::ControlFlow;

use everbloom::Health;
use serde_json::json;

use crate::console::failure::{Outcome, Result};
use crate::console::output::{self, Format};
use crate::input::KeyOptions;
use crate::options::parse;
use crate::options::store::ReadStore;

/// Print the keys that may be present, like grep
///
/// A key that is printed is present, or a false positive; any other is certainly absent. The exit
/// status is 0 if a key matched, and 1 if none did. With --quiet, the status is the only answer.
///
/// It changes nothing, and works beside a live writer. It sees the store as it was at the start.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom check seen.db urls links.txt
  everbloom check seen.db urls --absent --count links.txt
  everbloom check leaks.db hashes -d : -f 1 counts.txt
  everbloom check seen.db tests --jsonl text --overlap 0 --absent train.jsonl
  everbloom check seen.db urls --quiet --key https://example.com/ && echo seen")]
pub struct Args {
    #[command(flatten)]
    store: ReadStore,

    /// The filter's name
    filter: String,

    #[command(flatten)]
    keys: KeyOptions,

    /// Match the keys that are certainly absent instead
    #[arg(short = 'v', long)]
    absent: bool,

    /// Print only how many keys matched
    #[arg(short, long)]
    count: bool,

    /// For a filter with --ngrams: more than this share makes a match, and 0 means any
    #[arg(long, value_name = "SHARE", value_parser = parse::share, allow_negative_numbers = true)]
    overlap: Option<f64>,

    /// Look in this snapshot
    #[arg(long, value_name = "NAME")]
    at: Option<String>,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let mut keys = self.keys.open()?;
        let options = self.store.memory.options();
        let store = match &self.at {
            Some(snapshot) => options.open_snapshot(&self.store.path, snapshot)?,
            None => options.open_read_only(&self.store.path)?,
        };
        let mut filter = store.open_filter(&self.filter)?.verbatim();
        if let Some(share) = self.overlap {
            filter = filter.with_overlap(share)?;
        }
        if filter.stats().health == Health::Lossy {
            output::alert(
                "warning",
                "this filter lost keys in a repair, so \"absent\" may be wrong",
            );
        }
        keys.read_for(&filter.summary());

        let counts = self.count || self.format.json;
        let mut printer = (!counts && !output::is_quiet()).then(|| keys.printer()).transpose()?;
        let (mut read, mut matched) = (0, 0);
        let input = keys.each_batch_until(&mut |batch| {
            let present = filter.contains_many(batch.keys())?;
            read += present.len();
            matched += present.iter().filter(|&&present| present != self.absent).count();
            let matches =
                batch.records_where(present.iter().map(|&present| present != self.absent));
            match printer.as_mut().map(|printer| printer.print(matches)) {
                Some(Err(error)) if error.kind() != ErrorKind::BrokenPipe => {
                    Err(output::write_failed(error))
                }
                Some(Err(_)) => Ok(ControlFlow::Break(())),
                None if !counts && matched > 0 => Ok(ControlFlow::Break(())),
                _ => Ok(ControlFlow::Continue(())),
            }
        })?;

        if counts {
            let present = if self.absent { read - matched } else { matched };
            let mut report = json!({
                "filter": self.filter,
                "read": read,
                "present": present,
                "absent": read - present,
            });
            input.add_to(&mut report);
            self.format.report(&report, || matched.to_string())?;
        }
        Ok(if matched > 0 { Outcome::Fine } else { Outcome::Negative })
    }
}
