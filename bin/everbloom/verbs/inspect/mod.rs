//! `everbloom inspect`

mod advice;
mod render;

use std::collections::BTreeMap;

use everbloom::{Error, FilterStats, Health, JobInfo, StoreStats};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::console::failure::Result;
use crate::console::output::{self, Format};
use crate::console::progress;
use crate::options::filter::has_explicit_bits;
use crate::options::store::ReadStore;

/// By the name of their filter.
type Jobs = BTreeMap<String, Vec<JobInfo>>;

/// Show filters, layers, jobs, rates, disk use and health, with advice
///
/// It changes nothing, and works beside a live writer and on a damaged store. It reads no bits,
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
        let jobs = self.jobs(&stats).unwrap_or_else(|error| {
            output::alert("warning", format_args!("the jobs cannot be listed: {error}"));
            Jobs::new()
        });
        let filters = std::mem::take(&mut stats.filters);
        let Value::Object(head) = json!(stats) else { unreachable!("it is a struct") };
        stats.filters = filters;
        let mut report: BTreeMap<_, _> =
            head.into_iter().map(|(name, value)| (name, Field::Whole(value))).collect();
        report.insert("filters".into(), Field::Filters(&stats.filters, &jobs));
        self.format.report(&report, || {
            let mut page = render::store(path, &stats, &jobs, self.measure);
            // All advice is to change something, and an export is only read.
            if !path.is_file() {
                page += &advice::for_store(path, &stats);
            }
            page
        })
    }

    fn jobs(&self, stats: &StoreStats) -> everbloom::Result<Jobs> {
        let mut filters = stats.filters.iter().filter(|filter| filter.has_jobs).peekable();
        if filters.peek().is_none() || !(self.format.json || render::is_detailed(stats)) {
            return Ok(Jobs::new());
        }
        let store = self.store.memory.options().open_read_only(&self.store.path)?;
        filters.map(|it| Ok((it.name.clone(), store.open_filter(&it.name)?.jobs()?))).collect()
    }
}

/// A field of the JSON report.
#[derive(Serialize)]
#[serde(untagged)]
enum Field<'a> {
    Whole(Value),
    /// They are turned into JSON one at a time, since that takes many times their memory.
    #[serde(serialize_with = "with_jobs")]
    Filters(&'a [FilterStats], &'a Jobs),
}

fn with_jobs<S: Serializer>(
    filters: &[FilterStats],
    jobs: &Jobs,
    out: S,
) -> std::result::Result<S::Ok, S::Error> {
    out.collect_seq(filters.iter().map(|filter| {
        let mut listed = json!(filter);
        listed["jobs"] = if filter.has_jobs { json!(jobs.get(&filter.name)) } else { json!([]) };
        listed
    }))
}

/// Whether an array of explicit bits has far more keys than suit it.
fn is_overfull(stats: &FilterStats) -> bool {
    has_explicit_bits(stats) && stats.estimated_fp_rate > 0.1
}
