//! `everbloom add`

use everbloom::{Filter, FilterConfig, Store};

use crate::confirm::Confirm;
use crate::failure::{Outcome, Result};
use crate::keys::{KeyOptions, Keys, Summary};
use crate::output::Format;
use crate::tally::Tally;
use crate::target::Target;
use crate::text;

/// Insert keys, creating the store and the filter if they are missing
///
/// The keys are durable once the command has succeeded. For a filter that exists, --capacity is
/// ignored, and any other filter option must agree with it, unless it is being replaced.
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

    /// Swap in, atomically, a filter built from these keys alone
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
        let (store, config) = self.target.open_for_keys()?;
        let name = &self.target.name;
        let (filter, tally, input) = match self.replace {
            true => replace(&store, name, config, keys, &self.confirm)?,
            false => insert(store.filter(name, config)?, keys)?,
        };
        crate::upkeep::settle(&store);
        let (report, line) = tally.report(&input, &filter.stats(), "new", "seen");
        store.close()?;
        self.format.summary(&report, line)?;
        Ok(Outcome::Fine)
    }
}

fn insert(filter: Filter, mut keys: Keys) -> Result<(Filter, Tally, Summary)> {
    keys.introduce_to(&filter)?;
    let mut tally = Tally::default();
    let input = keys
        .each_batch(|batch| {
            tally.count(&filter.insert_many(batch.keys())?);
            Ok(())
        })
        .map_err(|failure| tally.stopped(failure))?;
    Ok((filter, tally, input))
}

fn replace(
    store: &Store,
    name: &str,
    config: FilterConfig,
    keys: Keys,
    confirm: &Confirm,
) -> Result<(Filter, Tally, Summary)> {
    let replacement = store.replace_filter(name, config)?;
    let recipe = keys.recipe();
    let mut tally = Tally::default();
    let input = keys
        .each_batch(|batch| {
            tally.count(&replacement.insert_many(batch.keys())?);
            Ok(())
        })
        .map_err(|failure| failure.and("nothing was replaced"))?;
    // No input, or garbage, is more often a failed download than a wish to forget everything.
    let doubtful = match &input.suspect {
        _ if tally.read == 0 => Some("an empty filter".into()),
        Some(source) => Some(format!("keys from {source}, which does not look like text records")),
        None => None,
    };
    if let Some(successor) = doubtful
        && let Ok(old) = store.open_filter(name)
    {
        let held = text::counted(old.stats().count, "key");
        confirm.ask(&format!("replace {name:?} and its {held} with {successor}"))?;
    }
    let filter = replacement.commit()?;
    recipe.store_in(&filter)?;
    Ok((filter, tally, input))
}
