//! `everbloom dedupe`

mod cuts;
mod named;
mod unnamed;

use everbloom::internal::{Edit, FilterSummary};
use everbloom::{FilterConfig, JobInfo};
use named::NamedRun;
use serde_json::{Value, json};
use unnamed::UnnamedRun;

use crate::console::failure::{Failure, Outcome, Result};
use crate::console::{output, text};
use crate::input::{KeyOptions, Keys, Printer};
use crate::options::target::{Purpose, Target};
use crate::options::{Given, parse};
use crate::verbs::common::rebuild;

/// So low that a dry run adds no false positives to those of the filter that it reads.
const REHEARSAL_FP_RATE: f64 = 1e-12;
const ALONE: &str = "`dedupe` must be the store's only writer, unless it is given a --job";

/// Print and record the keys not seen before, in order
///
/// With --job, the same input prints the same records however often it is run, and wherever an
/// earlier run was stopped. That also works through a running service. Without it, a rerun prints
/// only what is new, and names the job that can print the rest again. Like `add`, it creates the
/// store and the filter if they are missing.
#[derive(clap::Args)]
#[command(after_help = "A false positive drops a line that was new: at most one in a trillion at \
the default rate.

Examples:
  everbloom dedupe seen.db urls --job 2026-03-02 crawl.txt > new.txt
  everbloom dedupe seen.db pages --job part-7 --jsonl url part-7.jsonl.zst | load
  everbloom dedupe seen.db corpus --jsonl text --similar 0.8 day.jsonl.zst > new.jsonl
  tail -f events.log | everbloom dedupe seen.db events --window 24h")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    keys: KeyOptions,

    /// Name this input, such as by its date, so that a retry prints the same records
    #[arg(long, value_name = "NAME", value_parser = parse::name, help_heading = None)]
    job: Option<String>,

    /// Print the same, and record nothing
    #[arg(long, conflicts_with = "job", help_heading = None)]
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
        let (report, lines) = match &self.job {
            Some(job) => run_job(&self.target, job, self.force, keys, printer)?,
            None if self.dry_run => rehearse(&self.target, self.force, keys, printer)?,
            None => record(&self.target, self.force, keys, printer)?,
        };
        if self.json {
            output::to_stderr(format_args!("{report:#}"));
        } else {
            lines.into_iter().for_each(output::note);
        }
        Ok(Outcome::Fine)
    }
}

/// A summary, as JSON and as lines.
type Report = (Value, Vec<String>);

fn run_job(
    target: &Target,
    job: &str,
    force: bool,
    mut keys: Keys,
    out: Printer,
) -> Result<Report> {
    let (mut editor, config) = target.open(keys.asked(), Purpose::Keys)?;
    let filter = editor.apply(&target.name, Edit::Open(config))?;
    refuse_past_rate(&filter, force)?;
    keys.read_for(&filter);
    let (tally, input, repeated) = NamedRun::new(&mut editor, &filter, job, out)?.pass_all(keys)?;
    let filter = rebuild::finish_edit(editor, &target.name)?;
    let (mut report, mut line) = tally.report(&input, &filter, "new", "seen");
    (report["job"], report["repeated"]) = (job.into(), repeated.into());
    if repeated > 0 {
        let keys = text::counted(repeated, "key");
        line += &format!(" Job {job:?} had run before, and answered for {keys} as it did then.");
    }
    Ok((report, vec![line]))
}

fn record(target: &Target, force: bool, mut keys: Keys, out: Printer) -> Result<Report> {
    let (store, config) =
        target.hold_for_keys(keys.asked()).map_err(|failure| failure.if_locked(ALONE))?;
    let filter = store.filter(&target.name, config)?;
    refuse_past_rate(&filter.summary(), force)?;
    keys.read_for(&filter.summary());
    let (tally, input, job) = UnnamedRun::new(&filter, None, out).pass_all(keys)?;
    let (name, earlier) = (job.name().to_owned(), job.finish()?);
    rebuild::settle(&store);
    let (mut report, line) = tally.report(&input, &filter.summary(), "new", "seen");
    store.close()?;
    report["job"] = (tally.read > 0).then_some(name).into();
    let described =
        |job: &JobInfo| json!({"job": job.name, "new": job.new, "command": command_for(job)});
    report["earlier"] = earlier.iter().map(described).collect();
    let hints = earlier.iter().flat_map(|job| {
        let (time, records) = (text::time(job.time), text::counted(job.new, "record"));
        let part = if job.keys == tally.read { "this" } else { "the start of this" };
        [
            format!("At {time}, a job found {records} new in {part} input. To print that again:"),
            format!("  {}", command_for(job)),
        ]
    });
    Ok((report, [line].into_iter().chain(hints).collect()))
}

/// This very command, as a repeat of the job.
fn command_for(job: &JobInfo) -> String {
    let words = std::env::args_os().skip(1).map(|word| text::quoted(&word.to_string_lossy()));
    let mut words: Vec<_> = words.collect();
    let joint = if job.name.starts_with('-') { "=" } else { " " };
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.insert(end, format!("--job{joint}{}", text::quoted(&job.name)));
    format!("everbloom {}", words.join(" "))
}

/// Repeats within the input must still go, so its keys are recorded in a temporary store.
fn rehearse(target: &Target, force: bool, mut keys: Keys, out: Printer) -> Result<Report> {
    let (real, mut config) = target.look_for_keys(keys.asked())?;
    if let Some(real) = &real {
        let stats = real.stats();
        refuse_past_rate(&real.summary(), force)?;
        config = FilterConfig::default()
            .fp_rate(stats.fp_rate.min(REHEARSAL_FP_RATE))
            .given(stats.similar, FilterConfig::similar)
            .given(stats.ngrams, FilterConfig::ngrams)
            .given(stats.window, FilterConfig::window);
    }
    let directory = tempfile::tempdir().map_err(|error| {
        Failure::new(format_args!("--dry-run needs a temporary directory (see TMPDIR): {error}"))
    })?;
    let store = target.open_scratch(directory.path())?;
    let scratch = store.filter(&target.name, config)?;
    keys.read_for(&real.as_ref().unwrap_or(&scratch).summary());
    let (tally, input, _) = UnnamedRun::new(&scratch, real.as_ref(), out).pass_all(keys)?;
    let (mut report, _) = tally.report(&input, &scratch.summary(), "new", "seen");
    report["count"] = real.map_or(0, |real| real.stats().count).into();
    Ok((report, vec![format!("{} Nothing was recorded.", tally.sentence(&input, "new", "seen"))]))
}

fn refuse_past_rate(filter: &FilterSummary, force: bool) -> Result<()> {
    let Some((rate, asked)) = filter.past_rate.filter(|_| !force) else { return Ok(()) };
    Err(Failure::new(format_args!(
        "after damage, {:?} would drop {} of new lines, where {} was asked for; \
         rebuild it as `everbloom inspect` advises, or pass --force",
        filter.name,
        text::rate(rate),
        text::rate(asked),
    )))
}
