//! A table is a layer like any other, at any size.

use everbloom::{
    CompactOptions, Error, ExportOptions, Filter, FilterConfig, Health, ImportOptions, LayerKind,
    Layout, Store, plan,
};

use crate::support::{Place, assert_holds, clock, count_true, fill, hits, keys};

const ABSENT: u64 = 1 << 40;
/// Debian's wamerican-insane.
const WORDS: &str = "/usr/share/dict/american-english-insane";

fn seeded() -> FilterConfig {
    FilterConfig::default().seed(1)
}

fn kinds(filter: &Filter) -> Vec<LayerKind> {
    filter.stats().layers.iter().map(|layer| layer.kind).collect()
}

#[track_caller]
fn assert_holds_only(store: &Store, count: u64) {
    let filter = store.open_filter("f").unwrap();
    assert_holds(&filter, 0..count);
    assert_eq!((filter.stats().count, hits(&filter, count..count + 20_000)), (count, 0));
}

#[test]
fn with_no_option_it_is_one_table_that_loses_nothing() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    assert_eq!(fill(&filter, 0..500_000), 500_000);
    store.checkpoint().unwrap();
    // Past the first change of the entries' length.
    assert_eq!(fill(&filter, 490_000..1_200_000), 700_000);
    assert!(
        filter.insert(1_200_000u64.to_le_bytes()).unwrap()
            && !filter.insert(1_200_000u64.to_le_bytes()).unwrap()
    );
    let (stats, planned) = (filter.measure().unwrap(), plan(&seeded()).unwrap().growth.remove(0));
    assert_eq!(kinds(&filter), [LayerKind::Table]);
    assert!(stats.bytes * 8 <= 72 * stats.count && stats.estimated_fp_rate <= 1e-12, "{stats:?}");
    assert!(planned.bytes.abs_diff(stats.bytes) < stats.bytes / 4, "{planned:?}");
    place.in_each_state(&store, &clock, |store| assert_holds_only(store, 1_200_001));
}

/// The rate is a sum over the entries, and that sum must be what strangers meet.
#[test]
fn at_every_step_of_growth_the_rate_is_the_sum_over_the_entries() {
    let words = match std::fs::read_to_string(WORDS) {
        Err(_) if std::env::var("CI").is_err() => String::new(),
        read => read.unwrap(),
    };
    let words: Vec<String> = words.lines().map(String::from).collect();
    let urls =
        (0..1_500_000).map(|i| format!("https://shop{}.example/item/{}?ref={i}", i % 97, i / 97));
    for (all, rate) in [(words, 0.1), (urls.collect(), 0.01)] {
        let (place, (strangers, keys)) = (Place::new(), all.split_at(all.len().min(50_000)));
        let filter = place.open().filter("f", seeded().fp_rate(rate)).unwrap();
        let mut checked_at = 0;
        for batch in keys.chunks(2000) {
            filter.insert_many(batch).unwrap();
            let stats = filter.stats();
            if stats.bytes < checked_at + checked_at / 8 {
                continue;
            }
            checked_at = stats.bytes;
            let hits = count_true(filter.contains_many(strangers).unwrap()) as f64;
            let measured = filter.measure().unwrap().estimated_fp_rate;
            let expected = measured * strangers.len() as f64;
            assert!(measured <= rate && (measured / stats.estimated_fp_rate - 1.0).abs() < 1e-6);
            assert!(
                (hits - expected).abs() <= 4.0 * expected.sqrt() + 2.0,
                "{hits} for {expected}"
            );
        }
        assert_eq!(count_true(filter.contains_many(keys).unwrap()), keys.len() as u64);
    }
}

#[test]
fn a_filter_that_passes_its_capacity_gets_a_table_that_begins_small() {
    let place = Place::new();
    let store = place.open();
    for (name, rate, expected) in [
        ("loose", 0.01, &[LayerKind::Blocked, LayerKind::Table][..]),
        ("strict", 1e-12, &[LayerKind::Table]),
    ] {
        let filter = store.filter(name, FilterConfig::new(300_000, rate).seed(1)).unwrap();
        fill(&filter, 0..300_000);
        let full = filter.stats().bytes;
        fill(&filter, 300_000..306_000);
        assert_eq!(kinds(&filter), expected);
        assert!(filter.stats().bytes < full * 11 / 10, "{name}");
        assert_holds(&filter, 0..306_000);
    }
}

#[test]
fn it_outgrows_the_memory_limit_and_gives_the_same_answers_from_disk() {
    const LIMIT: u64 = 8 << 20;
    let (place, roomy) = (Place::new(), Place::new());
    let store = Store::options().memory_limit(LIMIT).open(&place.path).unwrap();
    let config = seeded();
    let (filter, twin) =
        (store.filter("f", config.clone()).unwrap(), roomy.open().filter("f", config).unwrap());
    for start in (0..1_400_000).step_by(10_000) {
        let batch = || keys(start / 2..start / 2 + 500).chain(keys(start..start + 10_000));
        assert_eq!(filter.insert_many(batch()).unwrap(), twin.insert_many(batch()).unwrap());
        assert!(store.stats().unwrap().memory_bytes <= LIMIT * 5 / 4, "at {start}");
    }
    let stats = filter.stats();
    assert!(stats.bytes > LIMIT && !stats.layers[0].resident && stats.count == twin.stats().count);
    let probes = || keys(1_300_000..1_500_000);
    let expected = twin.contains_many(probes()).unwrap();
    assert_eq!(filter.contains_many(probes()).unwrap(), expected);
    assert_eq!(place.read().open_filter("f").unwrap().contains_many(probes()).unwrap(), expected);
    store.close().unwrap();
    assert_holds(&place.open().open_filter("f").unwrap(), 0..1_400_000);
}

#[test]
fn a_snapshot_an_export_and_a_reader_each_have_their_moment_while_it_doubles() {
    let (place, other) = (Place::new(), Place::new());
    let store = place.open();
    let filter = store.filter("f", seeded()).unwrap();
    fill(&filter, 0..3000);
    store.create_snapshot("early").unwrap();
    let (reader, file) = (place.read(), other.path.with_extension("everbloom"));
    for end in (4000..40_000).step_by(3000) {
        fill(&filter, 0..end - 1000);
        store.checkpoint().unwrap();
        fill(&filter, 0..end);
        reader.refresh().unwrap();
        assert_holds_only(&reader, end);
    }
    reader.open_filter("f").unwrap().export(&file, &ExportOptions::new()).unwrap();
    let copy = other.open();
    copy.import("f", &file, &ImportOptions::new()).unwrap();
    assert_holds_only(&copy, 37_000);
    store.rollback("early").unwrap();
    assert_holds_only(&store, 3000);
}

#[test]
fn tables_merge_in_one_pass_until_their_rates_pass_the_budget() {
    let place = Place::new();
    let store = place.open();
    let part = |name: &str, config, numbers| {
        let filter = store.filter(name, config).unwrap();
        fill(&filter, numbers);
        filter
    };
    let all = part("f", seeded(), 0..30_000);
    let overlapping = part("overlapping", seeded().capacity(5_000_000), 20_000..90_000);
    for _ in 0..2 {
        all.merge(&overlapping).unwrap();
        assert_holds_only(&store, 90_000);
    }
    all.merge(&part("chain", seeded().growth(2).capacity(50_000), 90_000..91_000)).unwrap();
    assert_eq!(fill(&all, 0..120_000), 29_000);
    assert_eq!(kinds(&all), [LayerKind::Blocked, LayerKind::Table]);

    let loose = || seeded().fp_rate(0.01);
    let (sum, sized) = (part("sum", loose(), 0..1), part("sized", loose().capacity(1000), 0..1));
    let full = part("full", loose().capacity(40_000).layout(Layout::Table).fixed(true), 0..40_000);
    sum.merge(&full).unwrap();
    let second = part("second", full.config(), 40_000..80_000);
    assert!(matches!(sum.merge(&second), Err(Error::Unsupported(why)) if why.contains("rate")));
    sized.merge(&part("small", loose(), 5..5000)).unwrap();
    assert_holds(&sized, 5..5000);
    fill(&sum, 100_000..400_000);
    assert!(sum.measure().unwrap().estimated_fp_rate <= 0.01);
    assert_holds(&sum, 0..40_000);
}

#[test]
fn kept_digests_remove_keys_and_rebuild_it() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let filter = store.filter("f", seeded().keep_digests(true)).unwrap();
    fill(&filter, 0..60_000);
    assert_eq!(count_true(filter.remove_many(keys(19_000..60_000)).unwrap()), 41_000);
    assert_eq!(fill(&filter, 0..20_000), 1000);
    place.in_each_state(&store, &clock, |store| assert_holds_only(store, 20_000));
    let before = filter.stats().bytes;
    store.compact(&CompactOptions::new()).unwrap();
    assert!(kinds(&filter) == [LayerKind::Table] && filter.stats().bytes < before / 2);
    fill(&filter, 0..25_000);
    place.in_each_state(&store, &clock, |store| assert_holds_only(store, 25_000));
}

#[test]
fn one_that_made_too_much_room_shrinks() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", seeded().capacity(50_000_000)).unwrap();
    fill(&filter, 0..5000);
    let before = filter.stats().bytes;
    store.compact(&CompactOptions::new().shrink(true)).unwrap();
    assert!(filter.stats().bytes < before / 100);
    fill(&filter, 0..8000);
    assert_holds_only(&store, 8000);
}

#[test]
fn a_fixed_one_takes_exactly_its_capacity() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", seeded().capacity(5000).fixed(true)).unwrap();
    fill(&filter, 0..4999);
    assert!(matches!(filter.insert_many(keys(4990..5001)), Err(Error::Full { .. })));
    assert_eq!(
        filter.insert_many([4999u64, 0, 4999].map(u64::to_le_bytes)).unwrap(),
        [true, false, false]
    );
    assert!(matches!(filter.insert("other"), Err(Error::Full { .. })));
    assert_holds_only(&store, 5000);
}

#[test]
fn lost_pages_answer_present_and_show_however_it_grows() {
    let place = Place::new();
    let store = place.open();
    fill(&store.filter("f", seeded()).unwrap(), 0..20_000);
    store.close().unwrap();
    // More neighbours than parity can make good.
    let file = place.files(".pages").remove(0);
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[3 << 12..20 << 12].fill(7);
    std::fs::write(&file, bytes).unwrap();
    Store::recover(&place.path, &Default::default()).unwrap();

    let store = place.open();
    let filter = store.open_filter("f").unwrap();
    let share = hits(&filter, ABSENT..ABSENT + 20_000) as f64 / 20_000.0;
    fill(&filter, 20_000..200_000);
    store.close().unwrap();
    let filter = place.read().open_filter("f").unwrap();
    assert_holds(&filter, 0..200_000);
    let (stats, later) = (filter.stats(), hits(&filter, ABSENT..ABSENT + 20_000) as f64 / 20_000.0);
    assert!(share > 0.05 && later < share * 1.2 && stats.health == Health::Degraded);
    assert!((stats.estimated_fp_rate / later - 1.0).abs() < 0.2, "{stats:?} {later}");
}

#[test]
fn keys_that_were_made_to_crowd_one_page_are_refused() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let filter = store.filter("f", seeded()).unwrap();
    let crowds = |key: &[u8; 8]| xxhash_rust::xxh3::xxh3_128_with_seed(key, 1) >> 116 == 5;
    let crowd: Vec<_> = keys(ABSENT..2 * ABSENT).filter(crowds).take(300).collect();
    let taken = crowd.iter().take_while(|key| filter.insert(key).is_ok()).count();
    assert!(filter.insert(crowd[299]).unwrap_err().to_string().contains("chosen for its seed"));
    assert!(!filter.insert(crowd[taken - 1]).unwrap() && filter.insert("other").unwrap());
    assert!(filter.stats().bytes <= 32 << 10);
    place.in_each_state(&store, &clock, |store| {
        let found = store.open_filter("f").unwrap().contains_many(&crowd).unwrap();
        assert_eq!(found, (0..300).map(|place| place < taken).collect::<Vec<_>>());
    });
}
