//! `everbloom create`

use everbloom::internal::Edit;

use crate::console::failure::Result;
use crate::console::output::Format;
use crate::console::text;
use crate::options::filter::{has_explicit_bits, unit};
use crate::options::key_form::FormOptions;
use crate::options::target::{Purpose, Target};

/// Make an empty filter, and the store if it is missing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom create seen.db urls --capacity 10M --fp-rate 0.01%
  everbloom create seen.db events --capacity 1M --window 24h
  everbloom create seen.db tuesday --like monday")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    form: FormOptions,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let (mut editor, config) = self.target.open(self.form.form(), Purpose::Create)?;
        editor.apply(&self.target.name, Edit::Create(config))?;
        let stats = self.target.store.stats(&editor, &self.target.name)?;
        editor.close()?;
        let (keys, rate) =
            (text::counted(stats.initial_capacity, unit(&stats)), text::rate(stats.fp_rate));
        let line = match has_explicit_bits(&stats) {
            true => {
                format!("Created {:?} as one array of {}.", stats.name, text::bytes(stats.bytes))
            }
            false => {
                format!("Created {:?} for {keys} at a false-positive rate of {rate}.", stats.name)
            }
        };
        self.format.summary(&stats, line)
    }
}
