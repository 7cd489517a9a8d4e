//! Sorting a filter's kept digests in bounded memory, without repeats or removed ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use crate::context::Context;
use crate::engine::Engine;
use crate::error::Result;
use crate::filter::Digest;
use crate::live::{DigestWriter, FilterHead, read_digests};
use crate::pages::{FileKind, PAGE_DIGESTS, PageWriter, Table};

/// A sorted list of digests in page files that no manifest names yet.
pub(super) struct Sorted {
    pub table: Arc<Table>,
    pub count: u64,
}

/// Reads a sorted list a page at a time.
struct Run {
    list: Sorted,
    read: u64,
    /// Last first.
    page: Vec<Digest>,
}

impl Run {
    fn next(&mut self) -> Result<Option<Digest>> {
        if self.page.is_empty() {
            let end = self.list.count.min(self.read + PAGE_DIGESTS as u64);
            read_digests(&self.list.table, self.read, end, |some| {
                self.page.extend(some.iter().rev());
                Ok(())
            })?;
            self.read = end;
        }
        Ok(self.page.pop())
    }
}

/// How many digests are sorted in memory at once.
pub(super) fn run_digests(context: &Context) -> u64 {
    let most = context.env.tuning.sort_bytes_max;
    let bytes = context.budget.parts(2).map_or(most, |share| share.min(most));
    (bytes / size_of::<Digest>() as u64).max(1)
}

/// Sorts the first `count` kept digests, leaving out those in `removed`.
pub(super) fn sort_digests(
    engine: &Engine,
    filter: &FilterHead,
    count: u64,
    mut removed: Vec<Digest>,
) -> Result<Sorted> {
    let context = engine.context();
    removed.sort_unstable();
    let (mut out, mut runs) = (PageWriter::new(context, FileKind::Digests), Vec::new());
    let mut run = Vec::with_capacity(run_digests(context).min(count) as usize);
    let mut charge = context.budget.hold();
    charge.set((run.capacity() * size_of::<Digest>()) as u64);
    for start in (0..count.max(1)).step_by(run_digests(context) as usize) {
        engine.journal().check_writable()?;
        run.clear();
        filter.kept().for_each(start, count.min(start + run_digests(context)), |some| {
            run.extend_from_slice(some);
            Ok(())
        })?;
        run.sort_unstable();
        run.dedup();
        run.retain(|digest| removed.binary_search(digest).is_err());
        let mut writer = DigestWriter::after(&Table::empty(context), 0, &out);
        writer.push(&run, &mut out)?;
        runs.push(Sorted { table: writer.finish(&mut out)?, count: run.len() as u64 });
    }
    out.finish()?;
    drop((run, charge));
    match <[Sorted; 1]>::try_from(runs) {
        Ok([only]) => Ok(only),
        Err(runs) => merge_runs(engine, runs),
    }
}

fn merge_runs(engine: &Engine, runs: Vec<Sorted>) -> Result<Sorted> {
    let context = engine.context();
    let mut runs: Vec<_> =
        runs.into_iter().map(|list| Run { list, read: 0, page: vec![] }).collect();
    let mut heads = BinaryHeap::new();
    for (index, run) in runs.iter_mut().enumerate() {
        heads.extend(run.next()?.map(|digest| Reverse((digest, index))));
    }
    let mut out = PageWriter::new(context, FileKind::Digests);
    let mut writer = DigestWriter::after(&Table::empty(context), 0, &out);
    let (mut last, mut count) = (None, 0u64);
    while let Some(mut head) = heads.peek_mut() {
        let Reverse((digest, index)) = *head;
        if last.replace(digest) != Some(digest) {
            writer.push(&[digest], &mut out)?;
            count += 1;
            if count.is_multiple_of(1 << 20) {
                engine.journal().check_writable()?;
            }
        }
        match runs[index].next()? {
            Some(next) => *head = Reverse((next, index)),
            None => drop(PeekMut::pop(head)),
        }
    }
    let table = writer.finish(&mut out)?;
    out.finish()?;
    Ok(Sorted { table, count })
}
