//! `everbloom compact`

use everbloom::{CompactAction, CompactOptions, CompactReport, CompactedFilter};

use crate::console::failure::Result;
use crate::console::output::Format;
use crate::console::{progress, text};
use crate::options::store::WriteStore;
use crate::options::{Given, parse};

/// Reclaim disk space and shorten chains of layers
///
/// Old log and versions are deleted, and sparse page files rewritten. A filter that keeps digests is
/// rebuilt as one layer. If a running service holds the store, it is asked to do the work, and its
/// inserts and lookups go on meanwhile.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom compact seen.db --dry-run
  everbloom compact seen.db urls --shrink
  everbloom compact seen.db urls --fp-rate 1e-6")]
pub struct Args {
    #[command(flatten)]
    store: WriteStore,

    /// Only this filter's layers [default: all filters]
    filter: Option<String>,

    /// Tell what it would free and need, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,

    /// Give up capacity that is not in use; a fixed filter stays smaller for good
    #[arg(long)]
    shrink: bool,

    /// Rebuild at this rate; needs kept digests
    #[arg(long, value_name = "P", value_parser = parse::rate, allow_negative_numbers = true)]
    fp_rate: Option<f64>,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let compact = CompactOptions::new().shrink(self.shrink).dry_run(self.dry_run);
        let compact = compact.given(self.filter, CompactOptions::filter);
        let compact = compact.given(self.fp_rate, CompactOptions::fp_rate);
        let report = self.store.locking(|options, path| {
            let _spinner = progress::spinner("Compacting");
            options.compact(path, &compact)
        })?;
        self.format.report(&report, || describe(&report))
    }
}

fn describe(report: &CompactReport) -> String {
    let rows: Vec<_> =
        report.filters.iter().filter_map(|filter| row(filter, report.dry_run)).collect();
    let (before, freed) = (text::bytes(report.disk_bytes_before), text::bytes(report.freed_bytes));
    let disk = if report.dry_run {
        let needed = text::bytes(report.needed_bytes);
        format!("Would free {freed} of {before}, and need {needed} of free space meanwhile.")
    } else {
        format!(
            "Freed {freed}. The store took {before}, and takes {}.",
            text::bytes(report.disk_bytes_after)
        )
    };
    text::table("", "llll", &rows) + &disk
}

fn row(filter: &CompactedFilter, dry_run: bool) -> Option<Vec<String>> {
    let done = match filter.action {
        CompactAction::Folded => "folded",
        CompactAction::Rebuilt => "rebuilt",
        CompactAction::Redated => "redated",
        _ => return None,
    };
    let layers_after = text::counted(filter.layers_after, "layer");
    Some(vec![
        filter.name.clone(),
        if dry_run { format!("would be {done}") } else { done.into() },
        format!("{} -> {layers_after}", filter.layers_before),
        format!("{} -> {}", text::bytes(filter.bytes_before), text::bytes(filter.bytes_after)),
    ])
}
