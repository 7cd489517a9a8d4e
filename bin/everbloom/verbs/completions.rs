//! `everbloom completions`

use crate::console::failure::Result;
use crate::console::output;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom completions bash > ~/.local/share/bash-completion/completions/everbloom
  everbloom completions fish > ~/.config/fish/completions/everbloom.fish")]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> Result {
        // The generator panics if a write fails, so it gets memory to write to.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::command(), "everbloom", &mut script);
        output::print(String::from_utf8_lossy(&script).trim_end())
    }
}
