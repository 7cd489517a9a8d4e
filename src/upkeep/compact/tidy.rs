//! Making one sorted run of a filter's kept digests, without repeats or removed ones, in bounded
//! memory.

use std::ops::Range;

use super::sorter::{Sorter, write};
use crate::engine::Engine;
use crate::engine::live::Removed;
use crate::error::Result;
use crate::storage::runs::{DigestList, Run, sort_digests_max};

/// The list is in page files that no manifest names yet.
pub(super) fn tidy(engine: &Engine, list: &DigestList, removed: &Removed) -> Result<DigestList> {
    let (most, mut sorter) = (sort_digests_max(engine.context()), Sorter::new(engine));
    // Short runs, as small checkpoints leave and as an unsorted list is made of, are sorted anew.
    let mut loose = Vec::<Range<u64>>::new();
    list.for_each_run(|range| {
        match loose.last_mut() {
            _ if range.end - range.start > (most / 16) as u64 => {
                sorter.add_run(Run::stored(list, range))
            }
            Some(last) if last.end == range.start => last.end = range.end,
            _ => loose.push(range),
        }
        engine.check_writable()
    })?;
    for range in loose {
        list.for_each(range, |digests| sorter.add(digests))?;
    }
    write(engine, sorter.finish()?, |block| removed.drop_from(block))
}
