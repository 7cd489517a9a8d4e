//! The `everbloom` command. It uses the library's public API, and `internal` to reach a live writer.
//!
//! Each folder uses only those after it: `verbs`, `input`, `options`, `console`.

#![deny(clippy::unwrap_used)]

mod console;
mod help;
mod input;
mod options;
mod verbs;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use console::failure::{Failure, Outcome};
use console::{output, signals};

/// Persistent Bloom filters that grow, keep their false-positive rate and survive crashes
#[derive(Parser)]
#[command(name = "everbloom", version, subcommand_value_name = "VERB", max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    verb: verbs::Verb,

    /// Print no summary and no progress bar
    #[arg(short, long, global = true, display_order = 900)]
    quiet: bool,
}

fn command() -> clap::Command {
    help::grouped(Cli::command())
}

fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    output::set_quiet(cli.quiet);
    let watching = cli.verb.grace().map_or(Ok(()), signals::watch);
    let watching =
        watching.map_err(|error| Failure::new(format_args!("cannot watch for signals: {error}")));
    match watching.and_then(|()| cli.verb.run()) {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Negative) => ExitCode::from(1),
        Err(failure) => {
            output::alert("error", failure);
            signals::die_if_received();
            ExitCode::from(2)
        }
    }
}
