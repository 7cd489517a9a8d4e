//! Sorting more digests than memory holds, through page files that no manifest names.

use std::ops::Range;

use crate::engine::Engine;
use crate::engine::live::Removed;
use crate::error::Result;
use crate::filter::Digest;
use crate::storage::pages::{FileKind, PAGE_DIGESTS, PageWriter};
use crate::storage::runs::{DigestList, ListWriter, Run, merge, sort_digests_max, sort_into};

/// Each run that was spilled holds a file open.
const SPILLED_MAX: usize = 128;

pub(super) struct Sorter<'a> {
    engine: &'a Engine,
    /// How many digests memory may hold.
    most: usize,
    unsorted: Vec<Digest>,
    spilled: Vec<Run>,
}

impl<'a> Sorter<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        let most = sort_digests_max(engine.context());
        Self { engine, most, unsorted: Vec::new(), spilled: Vec::new() }
    }

    pub fn add(&mut self, digests: &[Digest]) -> Result<()> {
        for digests in digests.chunks(self.most.div_ceil(4)) {
            self.unsorted.extend_from_slice(digests);
            if self.unsorted.len() >= self.most / 2 {
                let run = self.sort();
                self.spilled.push(spill(self.engine, vec![run])?);
            }
            if self.spilled.len() >= SPILLED_MAX {
                reduce(self.engine, &mut self.spilled, SPILLED_MAX / 2)?;
            }
        }
        Ok(())
    }

    /// Adds runs that hold every digest to `runs`, and leaves few enough to be merged at once.
    pub fn finish(mut self, mut runs: Vec<Run>) -> Result<Vec<Run>> {
        let last = self.sort();
        runs.extend(self.spilled.into_iter().chain([last]));
        reduce(self.engine, &mut runs, usize::MAX)?;
        Ok(runs)
    }

    fn sort(&mut self) -> Run {
        let mut sorted = Vec::new();
        sort_into(&[&self.unsorted], &mut sorted);
        self.unsorted.clear();
        Run::in_memory(sorted)
    }
}

/// Makes one sorted run of a filter's kept digests, without repeats or removed ones.
pub(super) fn sorted_without(
    engine: &Engine,
    list: &DigestList,
    removed: &Removed,
) -> Result<DigestList> {
    let (mut sorter, mut long) = (Sorter::new(engine), Vec::new());
    // Short runs, as small checkpoints leave and as an unsorted list is made of, are sorted anew.
    let mut loose = Vec::<Range<u64>>::new();
    list.for_each_run(|range| {
        match loose.last_mut() {
            _ if range.end - range.start > (sorter.most / 16) as u64 => {
                long.push(Run::stored(list, range))
            }
            Some(last) if last.end == range.start => last.end = range.end,
            _ => loose.push(range),
        }
        engine.check_writable()
    })?;
    for range in loose {
        list.for_each(range, |digests| sorter.add(digests))?;
    }
    write(engine, sorter.finish(long)?, &|block| removed.drop_from(block))
}

/// Merges the shortest runs, until no more are left than `wanted`, or than memory can merge.
fn reduce(engine: &Engine, runs: &mut Vec<Run>, wanted: usize) -> Result<()> {
    let at_once = (sort_digests_max(engine.context()) / (2 * PAGE_DIGESTS)).max(4);
    let wanted = wanted.min(at_once);
    while runs.len() > wanted {
        runs.sort_by_cached_key(Run::len);
        let shortest = runs.drain(..at_once.min(runs.len() - wanted + 1)).collect();
        runs.push(spill(engine, shortest)?);
    }
    Ok(())
}

fn spill(engine: &Engine, runs: Vec<Run>) -> Result<Run> {
    let list = write(engine, runs, &|_| Ok(()))?;
    Ok(Run::stored(&list, 0..list.len()))
}

/// Merges the runs into one list. `edit` may take digests out of each block.
fn write(
    engine: &Engine,
    runs: Vec<Run>,
    edit: &dyn Fn(&mut Vec<Digest>) -> Result<()>,
) -> Result<DigestList> {
    let context = engine.context();
    let mut out = PageWriter::new(context, FileKind::Digests);
    let mut writer = ListWriter::new(&out);
    merge(runs, sort_digests_max(context), &mut |block| {
        engine.check_writable()?;
        edit(block)?;
        writer.push(block, &mut out)
    })?;
    let list = writer.finish(&mut out)?;
    out.finish()?;
    Ok(list)
}
