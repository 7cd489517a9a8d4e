//! A filter that keeps digests, and was never told its size.

use std::collections::BTreeSet;

use everbloom::{CompactOptions, FilterConfig, Layout, Store};
use fastrand::Rng;

use crate::support::*;

/// Inserts until every layer is full, which is when the rate is at its highest, and then one batch
/// more. The rate must hold at both points, and again once the filter has settled.
fn grow(layout: Layout, rate: f64, keys_max: u64) -> f64 {
    let place = Place::new();
    let store = place.open();
    let config = FilterConfig::new(10_000, rate).keep_digests(true).layout(layout).seed(1);
    let (filter, mut next, mut bits_max) = (store.filter("f", config).unwrap(), 0, 0.0f64);
    let assert_rate = |next| {
        let measured = filter.measure().unwrap().estimated_fp_rate;
        assert!(measured <= rate, "{layout} at {rate} and {next} keys: {measured}");
    };
    while next < keys_max {
        while let stats = filter.stats()
            && let room @ 1.. = stats.capacity - stats.count
        {
            fill(&filter, next..next + room);
            next += room;
        }
        assert_rate(next);
        fill(&filter, next..next + 100);
        next += 100;
        store.settle().unwrap();
        assert_rate(next);
        let stats = filter.stats();
        if next > 300_000 {
            assert_eq!((stats.layers.len(), stats.kept_digests), (1, next));
            bits_max = bits_max.max(stats.bytes as f64 * 8.0 / next as f64);
        }
    }
    store.close().unwrap();
    assert!(place.page_bytes() <= 40 * next && Store::verify(&place.path).unwrap().is_clean());
    assert_holds(&place.read().open_filter("f").unwrap(), 0..next);
    bits_max
}

#[test]
fn a_settled_filter_is_one_layer_of_at_most_sixteen_bits_a_key() {
    let bits = grow(Layout::Blocked, 0.01, 700_000);
    assert!((15.0..=16.0).contains(&bits), "{bits}");
}

#[test]
#[ignore = "takes a minute with --release"]
fn the_rate_holds_at_every_step_of_growth() {
    for rate in [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6] {
        println!("{rate}: at most {:.1} bits a key", grow(Layout::Blocked, rate, 18_000_000));
        grow(Layout::Classic, rate, 2_000_000);
    }
}

#[test]
fn settling_drops_repeats_once_they_pile_up_and_then_has_nothing_to_do() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1_000_000, 1e-9).keep_digests(true)).unwrap();
    for _ in 0..6 {
        fill(&filter, 0..20_000);
        store.checkpoint().unwrap();
    }
    assert_eq!(filter.stats().kept_digests, 120_000);
    store.settle().unwrap();
    store.checkpoint().unwrap();
    assert_eq!(filter.stats().kept_digests, 20_000);
    let files = place.files(".pages");
    store.settle().unwrap();
    assert_eq!(place.files(".pages"), files);
}

#[test]
fn tombstones_in_many_runs_answer_as_a_set_does() {
    const KEYS: u64 = 30_000;
    let (place, mut rng) = (Place::new(), Rng::with_seed(1));
    let mut store = place.open();
    fill(&store.filter("f", FilterConfig::new(KEYS, 1e-12).keep_digests(true)).unwrap(), 0..KEYS);
    let mut held: BTreeSet<u64> = (0..KEYS).collect();
    for round in 0..60 {
        let filter = store.open_filter("f").unwrap();
        // Ever fewer, so that the runs do not all merge.
        let numbers: Vec<u64> =
            (0..rng.usize(1..8000 >> (round % 12))).map(|_| rng.u64(..KEYS)).collect();
        let batch = numbers.iter().map(|number| number.to_le_bytes());
        let (answers, expected): (_, Vec<_>) = match rng.u8(..4) {
            0 => (filter.insert_many(batch), numbers.iter().map(|&n| held.insert(n)).collect()),
            _ => (filter.remove_many(batch), numbers.iter().map(|n| held.remove(n)).collect()),
        };
        assert_eq!(answers.unwrap(), expected, "round {round}");
        match rng.u8(..12) {
            0..3 => {}
            3..9 => store.checkpoint().unwrap(),
            9..11 => store = store.close().map(|()| place.open()).unwrap(),
            _ => drop(store.compact(&CompactOptions::new()).unwrap()),
        }
        for filter in [store.open_filter("f").unwrap(), place.read().open_filter("f").unwrap()] {
            let found = filter.contains_many(keys(0..KEYS)).unwrap();
            assert!(
                (0..KEYS).filter(|&n| found[n as usize]).eq(held.iter().copied()),
                "round {round}"
            );
            assert_eq!(
                filter.contains(numbers[0].to_le_bytes()).unwrap(),
                held.contains(&numbers[0])
            );
            assert_eq!(filter.stats().count, held.len() as u64);
        }
    }
}

#[test]
fn a_memory_limit_does_not_limit_removals() {
    let place = Place::new();
    let store =
        Store::options().memory_limit(8 << 20).auto_compact(false).open(&place.path).unwrap();
    let filter = store.filter("f", FilterConfig::new(300_000, 1e-9).keep_digests(true)).unwrap();
    fill(&filter, 0..300_000);
    store.create_snapshot("all").unwrap();
    for start in (0..250_000).step_by(10_000) {
        assert_eq!(count_true(filter.remove_many(keys(start..start + 10_000)).unwrap()), 10_000);
    }
    assert_eq!((hits(&filter, 0..250_000), hits(&filter, 250_000..300_000)), (0, 50_000));
    store.rollback("all").unwrap();
    assert_holds(&filter, 0..300_000);
}
