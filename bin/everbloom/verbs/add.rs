//! `everbloom add`

use everbloom::FilterConfig;
use everbloom::internal::{Edit, Editor};

use crate::console::confirm::Confirm;
use crate::console::failure::Result;
use crate::console::output::Format;
use crate::console::text;
use crate::input::{KeyOptions, Keys, Summary};
use crate::options::target::{Purpose, Target};
use crate::verbs::common::rebuild::finish_edit;
use crate::verbs::common::tally::Tally;

/// Insert keys, creating the store and the filter if they are missing
///
/// The keys are durable once the command has succeeded. For a filter that exists, --capacity is
/// ignored, and any other filter option must agree with it, unless it is being replaced. If a
/// running service holds the store, the keys go in through it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom add seen.db urls crawl.txt
  everbloom add seen.db urls --key https://example.com/
  everbloom add lists.db blocked --replace --capacity 5M blocked.txt.gz
  everbloom add lists.db members --csv email --trim --lowercase members.csv")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    keys: KeyOptions,

    /// Swap in, atomically, a filter built from these keys alone; it asks if they are under a tenth as many
    #[arg(long, help_heading = None)]
    replace: bool,

    #[command(flatten)]
    confirm: Confirm,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let keys = self.keys.open()?;
        let purpose = if self.replace { Purpose::Replace } else { Purpose::Keys };
        let (mut editor, config) = self.target.open(keys.asked(), purpose)?;
        let name = &self.target.name;
        let (tally, input) = match self.replace {
            true => replace(&mut editor, name, config, keys, &self.confirm)?,
            false => insert(&mut editor, name, config, keys)?,
        };
        let (report, line) = tally.report(&input, &finish_edit(editor, name)?, "new", "seen");
        self.format.summary(&report, line)
    }
}

fn insert(
    editor: &mut Editor,
    name: &str,
    config: FilterConfig,
    mut keys: Keys,
) -> Result<(Tally, Summary)> {
    let filter = editor.apply(name, Edit::Open(config))?;
    keys.read_for(&filter);
    let mut tally = Tally::default();
    let input = keys
        .each_batch(&mut |batch| {
            editor.note_numbers(name, batch.numbers())?;
            tally.add(batch.keys().len(), editor.insert(&filter, batch.keys())?);
            Ok(())
        })
        .map_err(|failure| tally.stopped(failure))?;
    Ok((tally, input))
}

fn replace(
    editor: &mut Editor,
    name: &str,
    config: FilterConfig,
    mut keys: Keys,
    confirm: &Confirm,
) -> Result<(Tally, Summary)> {
    let replacement = editor.apply(name, Edit::Stage(config))?;
    keys.read_for(&replacement);
    let (mut tally, mut numbers) = (Tally::default(), None);
    let input = keys
        .each_batch(&mut |batch| {
            numbers = batch.numbers().map(Vec::from).or(numbers.take());
            tally.add(batch.keys().len(), editor.insert(&replacement, batch.keys())?);
            Ok(())
        })
        .map_err(|failure| failure.and("nothing was replaced"))?;
    if let Ok(old) = editor.apply(name, Edit::Look)
        && let count = editor.replacement_count()?
        && count < confirm.fewest_to_replace(old.count.max(1))
    {
        let (held, new) =
            (text::counted(old.count, old.unit()), text::counted(count, replacement.unit()));
        confirm.ask(&format!("replace {name:?} and its {held} with {new}"))?;
    }
    editor.apply(name, Edit::TakeOver)?;
    editor.note_numbers(name, numbers.as_deref())?;
    Ok((tally, input))
}
