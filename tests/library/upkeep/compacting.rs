//! Rebuilding, folding and removing.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use everbloom::{
    Batch, CompactAction, CompactOptions, Error, Filter, FilterConfig, Layout, Store, StoreBatch,
};

use crate::support::{Place, assert_holds, count_true, fill, hits, keys};

const ABSENT: u64 = 1 << 40;

/// Grows to `count` keys and compacts, and then ten more times, by `step` keys each.
fn grow_and_compact(count: u64, step: u64) {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(10_000, 0.01).keep_digests(true)).unwrap();
    assert!(fill(&filter, 0..count) < count, "some keys must have been false positives");
    let mut end = count;
    for round in 0..=10 {
        assert!(filter.stats().layers.len() > 1 || round > 0);
        let report = store.compact(&CompactOptions::new()).unwrap();
        assert_eq!(report.filters[0].action, CompactAction::Rebuilt);
        let stats = filter.measure().unwrap();
        let bits_a_key = stats.bytes as f64 * 8.0 / end as f64;
        println!("{end} keys: {bits_a_key:.2} bits a key, rate {:.5}", stats.estimated_fp_rate);
        assert_eq!((stats.layers.len(), stats.count, stats.kept_digests), (1, end, end));
        assert!(bits_a_key <= 13.5 && stats.estimated_fp_rate <= 0.01);
        assert_holds(&filter, 0..end);
        fill(&filter, end..end + step);
        end += step;
        assert!(hits(&filter, ABSENT..ABSENT + 100_000) <= 1000);
    }
}

#[test]
fn a_grown_chain_becomes_one_small_layer_again_and_again() {
    grow_and_compact(300_000, 40_000);
}

#[test]
#[ignore = "ten million keys"]
fn a_chain_of_ten_million_keys_becomes_one_small_layer() {
    grow_and_compact(10_000_000, 2_000_000);
}

#[test]
fn a_rebuild_sorts_on_disk_under_a_memory_limit() {
    for layout in [Layout::Blocked, Layout::Classic] {
        let place = Place::new();
        let store = Store::options().memory_limit(8 << 20).open(&place.path).unwrap();
        let config = FilterConfig::new(1000, 0.01).keep_digests(true).layout(layout);
        let filter = store.filter("f", config).unwrap();
        fill(&filter, 0..150_000);
        fill(&filter, 0..150_000);
        store.compact(&CompactOptions::new()).unwrap();
        assert_eq!(filter.stats().kept_digests, 150_000);
        assert!(place.page_bytes() < 150_000 * 20, "the runs and the repeats are gone");
        assert_holds(&place.read().open_filter("f").unwrap(), 0..150_000);
    }
}

#[test]
fn a_rebuild_keeps_what_is_written_meanwhile() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(100, 1e-12).keep_digests(true)).unwrap();
    fill(&filter, 0..50_000);
    let done = AtomicBool::new(false);
    let rounds = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut round = 0;
            while !done.load(Ordering::SeqCst) {
                let start = 50_000 + round * 10;
                let batch = Batch::new().keys(keys(start..start + 10));
                filter.commit(batch.cursor("round", round.to_string())).unwrap();
                assert!(filter.remove((start + 9).to_le_bytes()).unwrap());
                assert_holds(&filter, start - 10..start - 1);
                round += 1;
            }
            round
        });
        for _ in 0..5 {
            filter.insert(0u64.to_le_bytes()).unwrap();
            store.compact(&CompactOptions::new()).unwrap();
        }
        done.store(true, Ordering::SeqCst);
        writer.join().unwrap()
    });
    let reader = place.read();
    for filter in [filter, reader.open_filter("f").unwrap()] {
        let found = filter.contains_many(keys(0..50_000 + rounds * 10)).unwrap();
        assert!(
            found.iter().enumerate().all(|(key, &found)| found == (key < 50_000 || key % 10 != 9))
        );
        assert_eq!(filter.cursor("round").unwrap().unwrap(), (rounds - 1).to_string().as_bytes());
    }
}

#[test]
fn a_rebuild_may_change_the_rate_and_both_rates_then_open_it() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(50_000, 0.1).keep_digests(true)).unwrap();
    fill(&filter, 0..50_000);
    store.compact(&CompactOptions::new().filter("f").fp_rate(1e-6)).unwrap();
    assert_holds(&filter, 0..50_000);
    assert!(hits(&filter, ABSENT..ABSENT + 200_000) <= 2);
    for rate in [0.1, 1e-6] {
        assert_eq!(store.filter("f", FilterConfig::new(1, rate)).unwrap().stats().fp_rate, 1e-6);
    }
}

#[test]
fn an_underfilled_filter_folds_without_digests() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(100_000_000, 0.01)).unwrap();
    fill(&filter, 0..1_000_000);
    let shrink = CompactOptions::new().shrink(true);
    let planned = store.compact(&shrink.clone().dry_run(true)).unwrap().filters.remove(0);
    assert_eq!(filter.stats().bytes, planned.bytes_before);
    let done = store.compact(&shrink).unwrap().filters.remove(0);
    assert_eq!((done.action, done.bytes_after), (CompactAction::Folded, planned.bytes_after));
    assert!(
        done.bytes_after * 32 <= done.bytes_before && place.page_bytes() * 32 <= done.bytes_before
    );

    fill(&filter, 1_000_000..2_000_000);
    let filter = place.read().open_filter("f").unwrap();
    assert_holds(&filter, 0..2_000_000);
    assert!(filter.stats().layers.len() == 2 && hits(&filter, ABSENT..ABSENT + 200_000) <= 2000);
}

#[test]
fn removing_a_key_touches_no_other() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(10, 1e-9).keep_digests(true)).unwrap();
    filter.insert_many(["a", "b", "d"]).unwrap();
    assert_eq!(filter.remove_many(["a", "c", "a", "d"]).unwrap(), [true, false, false, true]);
    assert_eq!(filter.insert_many(["d", "d"]).unwrap(), [true, false]);
    let check = |store: &Store| {
        let filter = store.open_filter("f").unwrap();
        assert_eq!(filter.contains_many(["a", "b", "c", "d"]).unwrap(), [false, true, false, true]);
        assert!(!filter.contains("a").unwrap() && filter.stats().count == 2);
    };
    check(&store);
    check(&place.read());
    store.checkpoint().unwrap();
    check(&place.read());
    store.compact(&CompactOptions::new()).unwrap();
    check(&place.read());
    assert_eq!(filter.stats().tombstones, 0);
}

#[test]
fn what_needs_digests_says_so_and_changes_nothing() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    filter.insert("a").unwrap();
    let new_rate = store.compact(&CompactOptions::new().fp_rate(0.1)).unwrap_err();
    for error in [filter.remove("a").unwrap_err(), new_rate] {
        assert!(matches!(&error, Error::Unsupported(why) if why.contains("digests")), "{error}");
    }
    assert!(filter.contains("a").unwrap());
}

#[test]
fn a_long_chain_compacts_by_itself_unless_told_not_to() {
    let (place, other) = (Place::new(), Place::new());
    let config = FilterConfig::new(100, 0.01).keep_digests(true);
    let manual = other.open().filter("f", config.clone()).unwrap();
    let automatic = Store::open(&place.path).unwrap().filter("f", config).unwrap();
    fill(&manual, 0..100_000);
    fill(&automatic, 0..100_000);
    let is_rebuilt = |_| {
        std::thread::sleep(Duration::from_millis(50));
        automatic.stats().layers.len() < 4
    };
    assert!((0..1200).any(is_rebuilt));
    assert_holds(&automatic, 0..100_000);
    assert!(manual.stats().layers.len() >= 4);
}

#[test]
fn compactions_that_overlap_take_turns() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1000, 0.01).keep_digests(true)).unwrap();
    fill(&filter, 0..50_000);
    std::thread::scope(|scope| {
        for rate in [0.001, 0.002, 0.003, 0.004] {
            let store = &store;
            scope.spawn(move || store.compact(&CompactOptions::new().fp_rate(rate)).unwrap());
        }
    });
    assert_holds(&filter, 0..50_000);
}

#[test]
fn a_filter_that_goes_or_is_busy_during_a_compaction_does_not_stop_the_rest() {
    let place = Place::new();
    let store = place.open();
    let config = FilterConfig::new(10, 1e-9).keep_digests(true);
    let names = ["a", "b slow", "c dropped", "d expired", "e renamed", "f busy", "g"];
    let filters = names.map(|name| store.filter(name, config.clone()).unwrap());
    for filter in &filters {
        fill(filter, 0..if filter.name() == "b slow" { 100_000 } else { 10 });
        filter.remove(0u64.to_le_bytes()).unwrap();
    }
    let _replacement = store.replace_filter("f busy", config).unwrap();
    let report = std::thread::scope(|scope| {
        let compacting = scope.spawn(|| store.compact(&CompactOptions::new()));
        while filters[0].stats().tombstones > 0 && !compacting.is_finished() {
            std::thread::yield_now();
        }
        store.drop_filter("c dropped").unwrap();
        filters[3].set_expiry(Some(SystemTime::now() + Duration::from_millis(20))).unwrap();
        store.rename_filter("e renamed", "h").unwrap();
        compacting.join().unwrap().unwrap()
    });
    let action = |name| report.filters.iter().find(|it| it.name == name).unwrap().action;
    assert_eq!([action("f busy"), action("g")], [CompactAction::Unchanged, CompactAction::Rebuilt]);
    assert_eq!(filters[6].stats().tombstones, 0);

    // To skip these would be to leave undone what was asked for.
    for options in [CompactOptions::new().filter("f busy"), CompactOptions::new().fp_rate(1e-6)] {
        assert!(matches!(store.compact(&options), Err(Error::Busy(_))));
    }
    assert_eq!(filters[6].stats().fp_rate, 1e-6);
}

#[test]
fn a_fixed_filter_gives_the_room_of_removed_keys_to_new_ones() {
    let place = Place::new();
    let store = place.open();
    let config = FilterConfig::new(1000, 1e-12).fixed(true).keep_digests(true).seed(1);
    let [filter, other] = ["f", "other"].map(|name| store.filter(name, config.clone()).unwrap());
    fill(&filter, 0..1000);
    type Door<'a> = &'a dyn Fn(&Filter, Range<u64>) -> everbloom::Result<()>;
    let doors: [Door; 4] = [
        &|filter, new| keys(new).try_for_each(|key| filter.insert(key).map(drop)),
        &|filter, new| filter.insert_many(keys(new)).map(drop),
        &|filter, new| store.commit(StoreBatch::new().keys(filter, keys(new))).map(drop),
        &|filter, new| other.clear().and(other.insert_many(keys(new))).and(filter.merge(&other)),
    ];
    for (start, insert) in (0..).step_by(20).zip(doors) {
        filter.remove_many(keys(start..start + 20)).unwrap();
        insert(&filter, start + 1000..start + 1020).unwrap();
        let one_more = insert(&filter, ABSENT..ABSENT + 1);
        assert!(matches!(one_more, Err(Error::Full { capacity: 1000, .. })), "{one_more:?}");
    }
    let filter = place.read().open_filter("f").unwrap();
    assert_holds(&filter, 80..1080);
    assert_eq!((hits(&filter, 0..80), filter.stats().count), (0, 1000));
}

#[test]
fn removing_keys_that_were_never_added_leaves_the_count() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(10_000, 0.1).keep_digests(true)).unwrap();
    fill(&filter, 0..5000);
    store.compact(&CompactOptions::new().fp_rate(0.2)).unwrap();
    // The digests are stored in one run, then in several, and at last partly in memory.
    for end in [5000, 6000, 7001, 10_000] {
        store.checkpoint().unwrap();
        fill(&filter, 5000..end);
        let (count, strangers) = (filter.stats().count, ABSENT..ABSENT + 30_000);
        assert!(hits(&filter, strangers.clone()) > 0, "some must be false positives");
        assert_eq!(count_true(filter.remove_many(keys(strangers)).unwrap()), 0);
        assert_eq!(filter.stats().count, count);
    }
    for key in keys(0..10_000).step_by(100) {
        assert!(filter.remove(key).unwrap() && !filter.contains(key).unwrap());
    }
    assert_eq!(count_true(filter.remove_many(keys(0..10_000)).unwrap()), 9900);
    assert_eq!(hits(&filter, 0..10_000), 0);
}
