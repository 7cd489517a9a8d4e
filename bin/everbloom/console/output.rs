//! Where words go: reports to stdout; summaries, warnings and errors to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use crate::console::blocking::Blocking;
use crate::console::failure::{Failure, Outcome, Result};
use crate::console::text;

static QUIET: AtomicBool = AtomicBool::new(false);

/// The `--json` flag of a verb that reports.
#[derive(clap::Args)]
pub struct Format {
    /// Report as JSON
    #[arg(long, help_heading = None, display_order = 800)]
    pub json: bool,
}

impl Format {
    /// Ends a verb whose work is to report: JSON or the text, on stdout.
    pub fn report(&self, report: &impl Serialize, text: impl FnOnce() -> String) -> Result {
        if self.json { print_json(report) } else { print(text().trim_end()) }
    }

    /// Ends a verb whose work is to change something: JSON on stdout, or one line on stderr.
    pub fn summary(&self, report: &impl Serialize, line: impl Display) -> Result {
        if self.json {
            return print_json(report);
        }
        note(line);
        Ok(Outcome::Fine)
    }
}

pub fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

/// Like [`print`], a piece at a time, since a report on many filters is far longer than its figures.
fn print_json(report: &impl Serialize) -> Result {
    let mut out = io::BufWriter::new(Blocking(io::stdout()));
    match serde_json::to_writer_pretty(&mut out, report) {
        Err(error) if !error.is_io() => {
            Err(Failure::new(format_args!("cannot write the report as JSON: {error}")))
        }
        written => unless_gone(
            written
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out))
                .and_then(|()| out.flush()),
        ),
    }
}

/// Writes lines to stdout. A reader that has gone is no failure, so the verb keeps its status.
pub fn print(lines: impl Display) -> Result {
    let mut out = Blocking(io::stdout());
    unless_gone(writeln!(out, "{lines}").and_then(|()| out.flush()))
}

fn unless_gone(written: io::Result<()>) -> Result {
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(write_failed(error)),
        _ => Ok(Outcome::Fine),
    }
}

pub fn write_failed(error: io::Error) -> Failure {
    Failure::new(format_args!("cannot write to standard output: {error}"))
}

/// One line on stderr, unless `--quiet` was given.
pub fn note(line: impl Display) {
    if !is_quiet() {
        to_stderr(text::escaped(&line.to_string()));
    }
}

/// One line on stderr that `--quiet` does not hide: a "warning" or an "error".
pub fn alert(kind: &str, line: impl Display) {
    to_stderr(format_args!("{kind}: {}", text::escaped(&line.to_string())));
}

/// Unlike `eprintln!`, this does not panic when stderr is closed.
pub fn to_stderr(lines: impl Display) {
    let _ = Blocking(io::stderr()).write_all(format!("{lines}\n").as_bytes());
}
