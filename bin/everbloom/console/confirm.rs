//! Asking before keys are destroyed.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use crate::console::blocking::{Blocking, stdin};
use crate::console::failure::{Failure, Result};
use crate::console::text;

/// The `--yes` flag.
#[derive(clap::Args)]
pub struct Confirm {
    /// Do not ask before destroying keys
    #[arg(short, long, help_heading = None)]
    yes: bool,
}

impl Confirm {
    pub fn is_given(&self) -> bool {
        self.yes
    }

    /// The fewest keys that may replace so many unasked. Far fewer are more often a failed download
    /// than a wish to forget the rest.
    pub fn fewest_to_replace(&self, keys: u64) -> u64 {
        if self.yes { 0 } else { keys.div_ceil(10) }
    }

    /// Fails unless the user agrees. `action` completes "This will ...".
    pub fn ask(&self, action: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Failure::new(format_args!("this would {action}; pass --yes to go ahead")));
        }
        let _ = write!(io::stderr(), "This will {}. Go ahead? [y/N] ", text::escaped(action));
        let mut answer = String::new();
        // An answer that cannot be read is not a yes.
        let _ = stdin().and_then(|stdin| BufReader::new(Blocking(stdin)).read_line(&mut answer));
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Failure::new("cancelled; nothing was changed")),
        }
    }
}
