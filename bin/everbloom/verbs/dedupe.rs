//! `everbloom dedupe`
//!
//! A key is printed, and synced if the output is a file, before it is recorded. So this cannot use
//! the answers of `insert_many`, which come too late: it looks up, prints, and then inserts.

use everbloom::internal::Numbers;
use everbloom::{Batch, Filter, FilterConfig, FilterStats, Health};
use foldhash::{HashSet, HashSetExt};
use serde_json::Value;

use crate::console::failure::{Failure, Outcome, Result};
use crate::console::{output, text};
use crate::input::{KeyBatch, KeyOptions, Keys, Printer, Summary};
use crate::options::filter::{has_explicit_bits, unit};
use crate::options::target::Target;
use crate::verbs::common::rebuild;
use crate::verbs::common::tally::Tally;

/// So low that a dry run adds no false positives to those of the filter that it reads.
const REHEARSAL_FP_RATE: f64 = 1e-12;
const ALONE: &str = "`dedupe` must be the store's only writer, but beside a service \
                     `dedupe --dry-run` and then `add` do the same";

/// Print and record the keys not seen before, in order
///
/// A key is recorded only after it is written out, so a crash may repeat a line but never loses
/// one. Like `add`, it creates the store and the filter if they are missing. Unlike `add`, it
/// cannot work through a running service.
#[derive(clap::Args)]
#[command(after_help = "A false positive drops a line that was new: at most one in a trillion at \
the default rate.

Examples:
  everbloom dedupe seen.db urls crawl.txt > new.txt
  everbloom dedupe seen.db pages --jsonl url pages.jsonl.zst > new.jsonl
  everbloom dedupe seen.db corpus --jsonl text --similar 0.8 day.jsonl.zst > new.jsonl
  tail -f events.log | everbloom dedupe seen.db events --window 24h")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    keys: KeyOptions,

    /// Print the same, and record nothing
    #[arg(long, help_heading = None)]
    dry_run: bool,

    /// Go on even if damage has pushed the filter past its rate
    #[arg(long, help_heading = None, hide_short_help = true)]
    force: bool,

    /// Write the summary, on standard error, as JSON
    #[arg(long, help_heading = None)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result {
        let mut keys = self.keys.open()?;
        let printer = keys.printer()?;
        let (report, line) = match self.dry_run {
            true => rehearse(&self.target, self.force, keys, printer)?,
            false => record(&self.target, self.force, keys, printer)?,
        };
        if self.json {
            output::to_stderr(output::json(&report)?);
        } else {
            output::note(line);
        }
        Ok(Outcome::Fine)
    }
}

fn record(target: &Target, force: bool, mut keys: Keys, out: Printer) -> Result<(Value, String)> {
    let (store, config) =
        target.hold_for_keys(keys.asked()).map_err(|failure| failure.if_locked(ALONE))?;
    let filter = store.filter(&target.name, config)?;
    if !force {
        refuse_past_rate(&filter.stats())?;
    }
    keys.read_for(&filter.summary());
    let (tally, input) = Sieve::new(&filter, None, out).pass_all(keys)?;
    rebuild::settle(&store);
    let report = tally.report(&input, &filter.summary(), "new", "seen");
    store.close()?;
    Ok(report)
}

/// Repeats within the input must still go, so its keys are recorded in a temporary store.
fn rehearse(target: &Target, force: bool, mut keys: Keys, out: Printer) -> Result<(Value, String)> {
    let (real, mut config) = target.look_for_keys(keys.asked())?;
    if let Some(real) = &real {
        let stats = real.stats();
        if !force {
            refuse_past_rate(&stats)?;
        }
        config = FilterConfig::default().fp_rate(stats.fp_rate.min(REHEARSAL_FP_RATE));
        config = stats.similar.into_iter().fold(config, FilterConfig::similar);
        config = stats.ngrams.into_iter().fold(config, FilterConfig::ngrams);
        if let Some(window) = stats.window {
            config = config.window(window);
        }
    }
    let directory = tempfile::tempdir().map_err(|error| {
        Failure::new(format_args!("--dry-run needs a temporary directory (see TMPDIR): {error}"))
    })?;
    let store = target.open_scratch(directory.path())?;
    let scratch = store.filter(&target.name, config)?;
    keys.read_for(&real.as_ref().unwrap_or(&scratch).summary());
    let (tally, input) = Sieve::new(&scratch, real.as_ref(), out).pass_all(keys)?;
    let (mut report, _) = tally.report(&input, &scratch.summary(), "new", "seen");
    report["count"] = real.map_or(0, |real| real.stats().count).into();
    Ok((report, format!("{} Nothing was recorded.", tally.sentence(&input, "new", "seen"))))
}

fn refuse_past_rate(stats: &FilterStats) -> Result<()> {
    if stats.health == Health::Ok || stats.estimated_fp_rate <= stats.fp_rate {
        return Ok(());
    }
    Err(Failure::new(format_args!(
        "after damage, {:?} would drop {} of new lines, where {} was asked for; \
         rebuild it as `everbloom inspect` advises, or pass --force",
        stats.name,
        text::rate(stats.estimated_fp_rate),
        text::rate(stats.fp_rate),
    )))
}

struct Sieve {
    /// Where keys are recorded.
    filter: Filter,
    /// In a dry run, the filter that is only read.
    real: Option<Filter>,
    limited: bool,
    printer: Printer,
    tally: Tally,
    /// The new keys so far, of which a document has several.
    keys_added: u64,
}

impl Sieve {
    fn new(filter: &Filter, real: Option<&Filter>, printer: Printer) -> Self {
        let stats = real.unwrap_or(filter).stats();
        let limited = stats.fixed && !has_explicit_bits(&stats);
        let (filter, real) = (filter.verbatim(), real.map(Filter::verbatim));
        Self { filter, real, limited, printer, tally: Tally::default(), keys_added: 0 }
    }

    fn pass_all(mut self, keys: Keys) -> Result<(Tally, Summary)> {
        match keys.each_batch(|batch| self.pass(batch)) {
            Ok(input) => Ok((self.tally, input)),
            Err(failure) => Err(self.tally.stopped(failure)),
        }
    }

    fn pass(&mut self, mut batch: KeyBatch) -> Result<()> {
        if let Some(value) = batch.numbers() {
            self.filter.commit(Batch::new().cursor(Numbers::CURSOR, value))?;
        }
        while !batch.is_empty() {
            let mut documents =
                self.real.as_ref().unwrap_or(&self.filter).hash_documents(batch.keys());
            let new = match &mut documents {
                Some(documents) => {
                    let filters: Vec<_> = self.real.iter().chain([&self.filter]).collect();
                    documents.rehearse(&filters, self.room().unwrap_or(u64::MAX))?
                }
                None => self.fitting(self.new_keys(batch.keys())?),
            };
            if new.is_empty() && !batch.keys().is_empty() {
                return Err(self.full());
            }
            let now = batch.take_front(new.len());
            let records = now.records_where(new.iter().copied());
            self.printer.print(records).and_then(|()| self.printer.sync()).map_err(|error| {
                output::write_failed(error).and("the keys not written were not recorded")
            })?;
            // Repeats go in too: they renew a window, and a false positive's digest must be kept.
            let changed = new.iter().filter(|&&new| new).count() as u64;
            self.keys_added += match documents {
                Some(documents) => documents.insert_into(&self.filter)?,
                None => self.filter.insert_many(now.keys()).map(|_| changed)?,
            };
            self.tally.add(new.len(), changed);
        }
        Ok(())
    }

    /// For each key, whether neither the filter nor the keys before it have it.
    fn new_keys(&self, keys: &[&[u8]]) -> Result<Vec<bool>> {
        let mut present = self.filter.contains_many(keys)?;
        if let Some(real) = &self.real {
            for (present, held) in present.iter_mut().zip(real.contains_many(keys)?) {
                *present |= held;
            }
        }
        let mut earlier = HashSet::with_capacity(keys.len());
        Ok(keys.iter().zip(present).map(|(key, present)| !present && earlier.insert(key)).collect())
    }

    /// The answers for the keys that there is room for, so that none is printed and then refused.
    fn fitting(&self, mut new: Vec<bool>) -> Vec<bool> {
        let too_many = |room| (0..new.len()).filter(|&index| new[index]).nth(room as usize);
        new.truncate(self.room().and_then(too_many).unwrap_or(usize::MAX));
        new
    }

    /// How many more keys a fixed filter takes.
    fn room(&self) -> Option<u64> {
        self.limited.then(|| {
            let FilterStats { layers, tombstones, .. } =
                self.real.as_ref().unwrap_or(&self.filter).stats();
            let room: u64 = layers.iter().map(|it| it.capacity.saturating_sub(it.count)).sum();
            // An insert that needs the room of removed keys gets it, by a rebuild.
            (room + tombstones).saturating_sub(if self.real.is_some() {
                self.keys_added
            } else {
                0
            })
        })
    }

    fn full(&self) -> Failure {
        let stats = self.real.as_ref().unwrap_or(&self.filter).stats();
        Failure::new(format_args!(
            "filter {:?} is fixed at {} and is full; use a larger or a growing filter",
            stats.name,
            text::counted(stats.capacity, unit(&stats))
        ))
    }
}
