//! The promise that the false-positive rate holds, measured on real stores.

use everbloom::{Filter, FilterConfig, Layout, plan};

use crate::support::{Place, fill, hits};

const RATES: [f64; 6] = [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6];
const LAYOUTS: [Layout; 3] = [Layout::Blocked, Layout::Classic, Layout::Table];

/// The hits among this many keys that no test inserts.
pub fn false_hits(filter: &Filter, probes: u64) -> u64 {
    const STEP: u64 = 100_000;
    let (start, end) = (1 << 60, (1 << 60) + probes);
    (start..end).step_by(STEP as usize).map(|from| hits(filter, from..end.min(from + STEP))).sum()
}

fn rate_from_bits(filter: &Filter) -> f64 {
    filter.measure().unwrap().estimated_fp_rate
}

/// Fills a filter to each multiple of its capacity. There the set bits must meet the rate, and
/// 100 / rate probes, if that is at most `probes_max`, must agree with the set bits.
fn check(layout: Layout, capacity: u64, rate: f64, multiples: &[u64], probes_max: u64) {
    let (place, seed) = (Place::new(), capacity ^ rate.to_bits());
    let config = FilterConfig::new(capacity, rate).layout(layout).seed(seed);
    let filter = place.open().filter("f", config).unwrap();
    let mut inserted = 0;
    for keys in multiples.iter().map(|times| capacity * times) {
        fill(&filter, inserted..keys);
        inserted = keys;
        let measured = rate_from_bits(&filter);
        let case = format!("{layout} {rate:e} capacity {capacity} keys {keys}: {measured:.2e}");
        assert!(measured <= rate, "{case}");
        let probes = ((100.0 / rate).ceil() as u64).max(10_000);
        if probes <= probes_max {
            let (hits, expected) = (false_hits(&filter, probes), measured * probes as f64);
            println!("{case}, {hits} hits for {expected:.1}");
            let noise = 4.0 * expected.sqrt() + 2.0;
            assert!((hits as f64 - expected).abs() <= noise, "{case}, {hits} hits");
        }
    }
}

#[test]
fn the_rate_holds_at_1_10_and_1000_times_the_capacity() {
    for rate in RATES {
        for layout in LAYOUTS {
            check(layout, 1, rate, &[1, 10, 1000], 100_000);
            check(layout, 100, rate, &[1, 10, 1000], 100_000);
        }
        check(Layout::Blocked, 20_000, rate, &[1, 10], 1_000_000);
    }
}

/// All of `RATES`, or the one in `EVERBLOOM_TEST_RATE`.
fn chosen_rates() -> Vec<f64> {
    std::env::var("EVERBLOOM_TEST_RATE").map_or(RATES.into(), |rate| vec![rate.parse().unwrap()])
}

#[test]
#[ignore = "takes minutes with --release"]
fn the_rate_holds_in_full_up_to_capacity_10_000() {
    for rate in chosen_rates() {
        for capacity in [1, 100, 10_000] {
            for layout in LAYOUTS {
                check(layout, capacity, rate, &[1, 10, 1000], u64::MAX);
            }
        }
    }
}

#[test]
#[ignore = "takes minutes with --release, and 2 GB of disk"]
fn the_rate_holds_in_full_up_to_100_million_keys() {
    for rate in chosen_rates() {
        check(Layout::Blocked, 1_000_000, rate, &[1, 10, 100], u64::MAX);
        check(Layout::Table, 1_000, rate, &[1_000, 3_000, 10_000, 30_000, 100_000], u64::MAX);
    }
}

#[test]
fn the_rate_holds_each_time_a_layer_is_full() {
    for layout in [Layout::Blocked, Layout::Classic] {
        let (place, config) = (Place::new(), FilterConfig::new(1_000, 0.01).layout(layout).seed(1));
        let (filter, mut next) = (place.open().filter("f", config).unwrap(), 0);
        while next < 127_000 {
            fill(&filter, next..next + 10);
            next += 10;
            while let stats = filter.stats()
                && let room @ 1.. = stats.capacity - stats.count
            {
                fill(&filter, next..next + room);
                next += room;
            }
            assert!(rate_from_bits(&filter) <= 0.01, "{layout} at {next} keys");
            assert!(false_hits(&filter, 100_000) <= 1_000, "{layout} at {next} keys");
        }
        assert!(filter.stats().layers.len() >= 5);
    }
}

#[test]
fn a_tiny_filter_at_one_in_a_million_meets_its_rate() {
    for layout in LAYOUTS {
        let (place, config) = (Place::new(), FilterConfig::new(100, 1e-6).layout(layout).seed(2));
        let filter = place.open().filter("f", config).unwrap();
        fill(&filter, 0..1_500);
        assert!(false_hits(&filter, 3_000_000) <= 12, "{layout}");
    }
}

#[test]
fn a_full_fixed_filter_meets_its_rate_and_is_as_planned() {
    let place = Place::new();
    let store = place.open();
    for (layout, rate) in LAYOUTS.into_iter().flat_map(|layout| RATES.map(|rate| (layout, rate))) {
        let config = FilterConfig::new(50_000, rate).fixed(true).layout(layout).seed(3);
        let filter = store.filter(&format!("{layout} {rate}"), config.clone()).unwrap();
        let mut next = 0;
        while let room @ 1.. = 50_000 - filter.stats().count {
            fill(&filter, next..next + room);
            next += room;
        }
        assert!(rate_from_bits(&filter) <= rate, "{layout} {rate}");
        let (plan, stats) = (plan(&config).unwrap(), filter.stats());
        // A table's size depends a little on where its keys fall.
        let slack = if layout == Layout::Table { plan.bytes / 4 } else { 0 };
        assert!(plan.bytes.abs_diff(stats.bytes) <= slack, "{layout} {rate}");
        assert_eq!(plan.hashes, stats.layers[0].hashes);
    }
}

#[test]
fn a_plan_foresees_layers_memory_disk_and_rate() {
    for keep_digests in [false, true] {
        let config = FilterConfig::new(10_000, 0.01).growth(2).keep_digests(keep_digests).seed(4);
        let (place, planned) = (Place::new(), plan(&config).unwrap().growth.swap_remove(1));
        let store = place.open();
        let filter = store.filter("f", config).unwrap();
        fill(&filter, 0..planned.keys);
        let stats = filter.measure().unwrap();
        assert_eq!((stats.layers.len() as u64, stats.bytes), (planned.layers, planned.bytes));
        store.close().unwrap();
        let disk = place.page_bytes() as f64 / planned.disk_bytes as f64;
        let rate = stats.estimated_fp_rate / planned.expected_fp_rate;
        assert!((disk - 1.0).abs() < 0.05 && (rate - 1.0).abs() < 0.1, "{disk} {rate}");
    }
}

#[test]
fn an_impossible_capacity_or_rate_names_the_range_and_creates_nothing() {
    let place = Place::new();
    let store = place.open();
    let refusal =
        |capacity, rate| store.filter("f", FilterConfig::new(capacity, rate)).unwrap_err();
    assert!(refusal(0, 0.01).to_string().contains("from 1 to"));
    for rate in [0.0, 1.0, -1.0, f64::NAN, 1e-320] {
        assert!(refusal(100, rate).to_string().contains("at least 1e-15 and below 1"), "{rate}");
    }
    assert!(store.filter_names().is_empty());
}
