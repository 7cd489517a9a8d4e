//! Making one sorted run of a filter's kept digests, without repeats or removed ones, in bounded
//! memory.

use std::mem;
use std::ops::Range;

use crate::engine::Engine;
use crate::error::Result;
use crate::filter::Digest;
use crate::live::Removed;
use crate::pages::{FileKind, PAGE_DIGESTS, PageWriter};
use crate::runs::{DigestList, ListWriter, Run, merge, sort_digests_max, sort_into};

/// The list is in page files that no manifest names yet.
pub(super) fn tidy(engine: &Engine, list: &DigestList, removed: &Removed) -> Result<DigestList> {
    let most = sort_digests_max(engine.context());
    let mut runs = find_runs(engine, list, most)?;
    let runs_max = (most / (2 * PAGE_DIGESTS)).max(4);
    while runs.len() > runs_max {
        runs.sort_by_key(Run::len);
        let shortest = runs.drain(..runs_max.min(runs.len() - runs_max + 1)).collect();
        runs.push(whole(&write(engine, shortest, |_| Ok(()))?));
    }
    write(engine, runs, |block| removed.drop_from(block))
}

fn whole(list: &DigestList) -> Run {
    Run::stored(list, 0..list.len())
}

/// Runs that hold all of a list's digests. Short ones, as small checkpoints leave and as an
/// unsorted list is made of, are sorted into longer ones of up to `most` digests.
fn find_runs(engine: &Engine, list: &DigestList, most: usize) -> Result<Vec<Run>> {
    let (mut runs, mut loose) = (Vec::new(), Vec::<Range<u64>>::new());
    list.for_each_run(|range| {
        match loose.last_mut() {
            _ if range.end - range.start > (most / 16) as u64 => {
                runs.push(Run::stored(list, range))
            }
            Some(last) if last.end == range.start => last.end = range.end,
            _ => loose.push(range),
        }
        engine.journal().check_writable()
    })?;

    let (mut unsorted, mut sorted) = (Vec::<Digest>::new(), Vec::new());
    for range in loose {
        list.for_each(range, |digests| {
            for digests in digests.chunks(most.div_ceil(4)) {
                unsorted.extend_from_slice(digests);
                if unsorted.len() >= most / 2 {
                    sort_into(&[&unsorted], &mut sorted);
                    unsorted.clear();
                    let run = vec![Run::in_memory(mem::take(&mut sorted))];
                    runs.push(whole(&write(engine, run, |_| Ok(()))?));
                }
            }
            Ok(())
        })?;
    }
    sort_into(&[&unsorted], &mut sorted);
    runs.push(Run::in_memory(sorted));
    Ok(runs)
}

fn write(
    engine: &Engine,
    runs: Vec<Run>,
    edit: impl Fn(&mut Vec<Digest>) -> Result<()>,
) -> Result<DigestList> {
    let context = engine.context();
    let mut out = PageWriter::new(context, FileKind::Digests);
    let mut writer = ListWriter::after(&DigestList::empty(context), 0, &out)?;
    merge(runs, sort_digests_max(context), |block| {
        engine.journal().check_writable()?;
        edit(block)?;
        writer.push(block, &mut out)
    })?;
    let list = writer.finish(&mut out)?;
    out.finish()?;
    Ok(list)
}
