//! The options that say what becomes of a key's text.

use everbloom::{FilterConfig, KeyForm};

#[derive(clap::Args)]
pub struct FormOptions {
    /// Strip the white space around each key; a filter that is made with this keeps it
    #[arg(long, help_heading = "Keys")]
    trim: bool,

    /// Put each key in lower case; kept likewise
    #[arg(long, help_heading = "Keys")]
    lowercase: bool,

    /// Keys are written in hexadecimal; kept likewise
    #[arg(long, help_heading = "Keys")]
    hex: bool,
}

impl FormOptions {
    pub fn form(&self) -> KeyForm {
        KeyForm { trim: self.trim, lowercase: self.lowercase, hex: self.hex }
    }
}

/// Adds the options that were given to a new filter's settings. Those in `bound` already bind the
/// command line there, and stay so, since a program's handles do not follow a change of form.
pub fn with_form(mut config: FilterConfig, given: KeyForm, bound: KeyForm) -> FilterConfig {
    if given.trim && !bound.trim {
        config = config.trim(true);
    }
    if given.lowercase && !bound.lowercase {
        config = config.lowercase(true);
    }
    if given.hex && !bound.hex {
        config = config.hex(true);
    }
    config
}
