//! `everbloom inspect`

mod advice;
mod render;

use everbloom::{Error, FilterStats, Health};

use crate::console::failure::{Outcome, Result};
use crate::console::output::Format;
use crate::console::progress;
use crate::options::filter::has_explicit_bits;
use crate::options::store::ReadStore;

/// Show filters, layers, rates, disk use and health, with advice
///
/// It changes nothing, and works beside a live writer and on a damaged store. It reads no pages,
/// except of an overfull --bits array, so the rates are estimates from the counts, and only
/// `everbloom verify` finds all damage.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom inspect seen.db
  everbloom inspect seen.db urls --measure --json")]
pub struct Args {
    #[command(flatten)]
    store: ReadStore,

    /// Only this filter [default: all filters]
    filter: Option<String>,

    /// Read every page, and work out the rate from the bits that are set
    #[arg(long)]
    measure: bool,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let path = &self.store.path;
        let mut stats = self.store.memory.options().inspect(path)?;
        if let Some(name) = &self.filter {
            stats.filters.retain(|filter| &filter.name == name);
            // Damage can hide a filter, and is then the thing to report.
            if stats.filters.is_empty() && stats.health != Health::Damaged {
                return Err(Error::FilterNotFound(name.clone()).into());
            }
        }
        let damaged = stats.health == Health::Damaged;
        // An array that is nearly all ones stops counting keys, so only its bits tell its rate.
        let wanted = |filter: &FilterStats| self.measure || !damaged && is_overfull(filter);
        if stats.filters.iter().any(wanted) {
            let _spinner = progress::spinner("Reading pages");
            let store = self.store.memory.options().open_read_only(path)?;
            for filter in stats.filters.iter_mut().filter(|filter| wanted(filter)) {
                *filter = store.open_filter(&filter.name)?.measure()?;
            }
        }
        self.format.report(&stats, || {
            let mut page = render::store(path, &stats, self.measure);
            // All advice is to change something, and an export is only read.
            if !path.is_file() {
                page += &advice::for_store(path, &stats);
            }
            page
        })?;
        Ok(Outcome::Fine)
    }
}

/// Whether an array of explicit bits has far more keys than suit it.
fn is_overfull(stats: &FilterStats) -> bool {
    has_explicit_bits(stats) && stats.estimated_fp_rate > 0.1
}
