//! What only a test inside the engine can arrange: a panic at the worst moment, or a lock held.

mod corners;
mod interleavings;
mod panics;
mod waits;

use std::cell::Cell;

use crate::Filter;
use crate::simulation::rig::keys;

thread_local! {
    /// Makes this thread's next batch panic between changing memory and queueing its frame.
    static PANIC_IN_WRITE: Cell<bool> = const { Cell::new(false) };
}

pub fn panic_if_asked() {
    assert!(!PANIC_IN_WRITE.take(), "a test asked for this panic");
}

/// How many of these keys the filter reports.
fn held(filter: &Filter, numbers: std::ops::Range<usize>) -> usize {
    filter.contains_many(keys(numbers)).unwrap().into_iter().filter(|&found| found).count()
}
