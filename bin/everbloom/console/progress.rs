//! Progress on stderr. It shows on a terminal only, and clears itself when dropped.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::console::output;

/// For work of unknown length.
pub fn spinner(doing: &'static str) -> ProgressBar {
    start(None, "{spinner} {msg} {elapsed}").with_message(doing)
}

/// For work measured in bytes, whose total may be unknown.
pub fn bytes(total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => start(total, "{bar:30} {percent}%  {msg}  {bytes_per_sec}  {eta} left"),
        None => start(None, "{spinner} {msg}  {bytes_per_sec}  {elapsed}"),
    }
}

/// Shows a copy on a bar, when called with the bytes done and the bytes in all.
pub fn copying(bar: &ProgressBar) -> impl Fn(u64, u64) + Send + Sync + 'static {
    let bar = bar.downgrade();
    move |done, total| {
        if let Some(bar) = bar.upgrade() {
            bar.set_length(total);
            bar.set_position(done);
        }
    }
}

fn start(total: Option<u64>, template: &str) -> ProgressBar {
    if output::is_quiet() || !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let bar = total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(ProgressStyle::with_template(template).expect("the templates above are valid"))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
