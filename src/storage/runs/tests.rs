use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::filter::Digest;
use crate::simulation::rig::{Rig, STORE};
use crate::storage::context::Context;
use crate::storage::pages::{FileKind, PageWriter};

/// Evenly spread, crowded into a few values, repeated, or at the ends of the range.
fn digests(rng: &mut Rng, count: usize) -> Vec<Digest> {
    let spread = rng.u8(..4);
    let digest = |_| match spread {
        0 => Digest { high: rng.u64(..), low: rng.u64(..) },
        1 => Digest { high: rng.u64(..50), low: rng.u64(..) },
        2 => Digest { high: rng.u64(..2000) << 53, low: 0 },
        _ => Digest { high: rng.u64(..3).wrapping_sub(1), low: rng.u64(..3).wrapping_sub(1) },
    };
    (0..count).map(digest).collect()
}

fn context() -> Arc<Context> {
    let context = Rig::new(1).options().context(STORE.as_ref()).unwrap();
    context.dir.make().unwrap();
    context
}

fn appended(context: &Arc<Context>, base: &DigestList, keep: u64, more: &[Digest]) -> DigestList {
    let mut out = PageWriter::new(context, FileKind::Digests);
    let mut writer = ListWriter::after(base, keep, &out).unwrap();
    writer.push(more, &mut out).unwrap();
    let list = writer.finish(&mut out).unwrap();
    out.finish().unwrap();
    list
}

#[test]
fn sorting_gives_each_digest_once_and_in_order() {
    let (mut rng, mut sorted) = (Rng::with_seed(1), Vec::new());
    for count in [0, 1, 2, 100, 5000, 70_000].repeat(6) {
        let all = digests(&mut rng, count);
        let (first, second) = all.split_at(rng.usize(..=count));
        sort_into(&[first, second], &mut sorted);
        assert!(sorted.iter().eq(BTreeSet::from_iter(&all)), "{count} digests");
    }
}

#[test]
fn the_runs_that_a_scan_finds_merge_into_the_whole_list() {
    let (context, mut rng) = (context(), Rng::with_seed(2));
    for round in 0..30 {
        let (mut list, mut all) = (DigestList::empty(&context), BTreeSet::new());
        let appends = rng.usize(..8);
        for _ in 0..appends {
            let count = rng.choice([1, 255, 256, 3000]).unwrap();
            let run = Vec::from_iter(BTreeSet::from_iter(digests(&mut rng, count)));
            list = appended(&context, &list, list.len(), &run);
            all.extend(run);
        }
        let (mut runs, mut merged) = (Vec::new(), Vec::new());
        list.for_each_run(|range| {
            runs.push(Run::stored(&list, range));
            Ok(())
        })
        .unwrap();
        assert!(runs.len() <= appends);
        merge(runs, rng.usize(1..5000), &mut |block| {
            merged.append(block);
            Ok(())
        })
        .unwrap();
        assert!(merged.iter().eq(&all), "round {round}");
    }
}

#[test]
fn a_list_that_is_cut_short_lets_go_of_its_later_pages() {
    let (context, all) = (context(), (1..=70_000).map(|high| Digest { high, low: 0 }));
    let all: Vec<_> = all.collect();
    let long = appended(&context, &DigestList::empty(&context), 0, &all);
    let (short, mut read) = (appended(&context, &long, 300, &all[..1]), Vec::new());
    short.read(0..short.len(), &mut read).unwrap();
    assert_eq!(read, [&all[..300], &all[..1]].concat());
    assert_eq!(short.entry().page_map.bytes(), 3 * 4096, "two pages and their leaf");
}
