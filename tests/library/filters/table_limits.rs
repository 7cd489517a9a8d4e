//! Tables at the edges: damaged, or at the strictest and the loosest rates.

use std::time::Duration;

use everbloom::{CompactOptions, Error, FilterConfig, Layout, Store};

use crate::support::{Place, assert_holds, clock, fill};

fn seeded() -> FilterConfig {
    FilterConfig::default().seed(1)
}

/// A repack widens a loss to whole buckets, and a replay need not repack where the writer did.
#[test]
fn a_key_beside_a_lost_page_is_there_however_the_log_is_replayed() {
    let place = Place::new();
    let store = place.open();
    fill(&store.filter("f", seeded()).unwrap(), 0..14_000);
    store.close().unwrap();
    let file = place.files(".pages").remove(0);
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[3 << 12..20 << 12].fill(7);
    std::fs::write(&file, bytes).unwrap();
    Store::recover(&place.path, &Default::default()).unwrap();

    let store = place.open();
    // It leaves the reader no room for the table.
    fill(&store.filter("ballast", FilterConfig::new(4_280_000, 0.01)).unwrap(), 0..1000);
    let filter = store.open_filter("f").unwrap();
    fill(&filter, 14_000..30_000);
    for key in 30_000..30_500u64 {
        filter.insert(key.to_le_bytes()).unwrap();
    }
    let reader = Store::options().memory_limit(8 << 20).open_read_only(&place.path).unwrap();
    let replayed = reader.open_filter("f").unwrap();
    assert!(!replayed.stats().layers[0].resident);
    assert_holds(&replayed, 0..30_500);
    assert_eq!(replayed.stats().count, filter.stats().count);
}

#[test]
fn the_largest_capacity_at_the_strictest_rate_leaves_a_store_that_opens() {
    let largest = || seeded().capacity(1 << 40).fp_rate(1e-15);
    let window = Duration::from_secs(400);
    for config in [largest(), largest().window(window), largest().fixed(true)] {
        let (place, clock) = (Place::new(), clock());
        let store = place.open_at(&clock);
        fill(&store.filter("f", config).unwrap(), 0..20);
        place.in_each_state(&store, &clock, |store| {
            assert_holds(&store.open_filter("f").unwrap(), 0..20);
        });
    }
    let place = Place::new();
    let refused = place.open().filter("f", largest().fixed(true).ngrams(1).fp_rate(1e-14));
    assert!(matches!(refused, Err(Error::Invalid(why)) if why.contains("capacity")));
}

#[test]
fn a_rebuild_keeps_the_rate_with_more_keys_than_a_new_table_expects() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", seeded().ngrams(1).keep_digests(true)).unwrap();
    let text = |from: u32| (from..from + 1000).map(|word| format!("w{word} ")).collect::<String>();
    filter.insert_many((0..40_000).step_by(1000).map(text)).unwrap();
    store.compact(&CompactOptions::new().filter("f").fp_rate(1e-14)).unwrap();
    let stats = filter.measure().unwrap();
    assert!(stats.count == 40_000 && stats.estimated_fp_rate <= 1e-14, "{stats:?}");
}

#[test]
fn entries_that_are_shorter_than_a_position_hold_their_keys() {
    for (capacity, rate) in [(1, 0.9), (100, 0.5)] {
        let (place, clock) = (Place::new(), clock());
        let store = place.open_at(&clock);
        let config = seeded().capacity(capacity).fp_rate(rate).layout(Layout::Table).fixed(true);
        fill(&store.filter("f", config).unwrap(), 0..capacity);
        place.in_each_state(&store, &clock, |store| {
            let filter = store.open_filter("f").unwrap();
            assert_holds(&filter, 0..capacity);
            assert!(filter.measure().unwrap().estimated_fp_rate <= rate);
        });
    }
}
