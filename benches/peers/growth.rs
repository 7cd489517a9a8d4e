//! Filters that were not told their size, beside fastbloom, which was.

use std::time::{Duration, UNIX_EPOCH};

use everbloom::{Durability, Filter, FilterConfig, Store};
use growable_bloom_filter::GrowableBloom;

use crate::common::*;
use crate::lookups::{PROBES, in_batches, one_by_one, probes, row};
use crate::rivals::fastbloom;

const KEYS: u64 = 10_000_000;
const HOUR: Duration = Duration::from_secs(3600);

fn growing() -> FilterConfig {
    FilterConfig::new(10_000, 0.01)
}

fn bits_a_key(filter: &Filter, keys: u64) -> f64 {
    filter.stats().bytes as f64 * 8.0 / keys as f64
}

/// Half of the lookups are of present keys.
fn beside_fastbloom(what: &str, filter: &Filter, [many_target, single_target]: [f64; 2]) {
    let (mut fast, probes) = (fastbloom(KEYS as usize, 0.01), probes(KEYS, key));
    fast.extend((0..KEYS).map(key));
    let [many, single, rival] = race(
        9,
        [&mut || in_batches(filter, &probes), &mut || one_by_one(filter, &probes), &mut || {
            count_true(probes.iter().map(|key| fast.contains(key)))
        }],
    );
    let absent: Vec<_> = (ABSENT..).take(PROBES).map(key).collect();
    let (hits, bits) = (in_batches(filter, &absent), bits_a_key(filter, KEYS));
    println!("  {KEYS} keys {what}: {} layers", filter.stats().layers.len());
    row("everbloom contains_many", many, hits, PROBES, bits);
    row("everbloom contains", single, hits, PROBES, bits);
    let hits = count_true(absent.iter().map(|key| fast.contains(key)));
    row("fastbloom", rival, hits, PROBES, fast.num_bits() as f64 / KEYS as f64);
    verdict("contains_many over fastbloom", rival / many, many_target..);
    verdict("contains over fastbloom", rival / single, single_target..);
}

pub fn chain() {
    let (filter, store, _dir) = scratch(Store::options(), growing());
    fill(&filter, 0..KEYS);
    store.checkpoint().unwrap();
    beside_fastbloom("grown from 10000", &filter, [1.1, 0.35]);

    let mut growable = GrowableBloom::new(0.01, 10_000);
    for number in 0..KEYS {
        growable.insert(key(number));
    }
    let absent: Vec<_> = (ABSENT..).take(PROBES).map(key).collect();
    let mut theirs = || count_true(absent.iter().map(|key| growable.contains(key)));
    let their_hits = theirs();
    let [many, rival] = race(3, [&mut || in_batches(&filter, &absent), &mut theirs]);
    let their_bits = postcard::to_allocvec(&growable).unwrap().len() as f64 * 8.0 / KEYS as f64;
    row("growable-bloom-filter, absent", rival, their_hits, PROBES, their_bits);
    verdict("contains_many of absent keys over that", rival / many, 8.0..);
}

/// The keys arrive evenly through one window.
pub fn window() {
    const STEPS: u64 = 100;
    let config = FilterConfig::new(KEYS, 0.01).window(HOUR);
    let (filter, store, _dir) = scratch(Store::options(), config.clone().event_time(true));
    for step in 0..STEPS {
        filter.advance_time(UNIX_EPOCH + HOUR * step as u32 / STEPS as u32).unwrap();
        fill(&filter, step * KEYS / STEPS..(step + 1) * KEYS / STEPS);
    }
    store.checkpoint().unwrap();
    beside_fastbloom("through a window, on event time", &filter, [2.5, 0.7]);

    let (filter, store, _dir) = scratch(Store::options(), config);
    fill(&filter, 0..KEYS);
    store.checkpoint().unwrap();
    beside_fastbloom("in one burst, on the system's clock", &filter, [2.5, 0.7]);
}

/// With the store's own rebuilds, and those that are due at the end.
pub fn kept_inserts() {
    let mut disk = 0;
    let mut ours = || {
        let dir = scratch_dir();
        let store = Store::open(dir.path()).unwrap();
        fill(&store.filter("f", growing().keep_digests(true)).unwrap(), 0..KEYS);
        store.settle().unwrap();
        store.close().unwrap();
        disk = disk.max(disk_bytes(dir.path()));
        0
    };
    let mut theirs = || {
        let mut fast = fastbloom(KEYS as usize, 0.01);
        count_true((0..KEYS).map(|number| fast.insert(&key(number))))
    };
    let [ours, theirs] = race(3, [&mut ours, &mut theirs]);
    nanos("everbloom insert_many, synced, with rebuilds", ours, KEYS);
    nanos("fastbloom insert, in memory", theirs, KEYS);
    verdict("insert_many over fastbloom", theirs / ours, 0.6..);
    verdict("bytes a key on disk", disk as f64 / KEYS as f64, ..=40.0);
}

/// The lines that the chart of growth is drawn from.
pub fn curves() {
    const STEP: u64 = 500_000;
    const LAST: u64 = 18_000_000;
    let unsynced = || Store::options().durability(Durability::Interval(HOUR));
    let configs = [FilterConfig::new(LAST, 0.01), growing(), growing().keep_digests(true)];
    let all = configs.map(|config| scratch(unsynced(), config));
    let (mut bits_max, mut layers_max, mut rate_max) = (0.0f64, 0, 0.0f64);
    let absent: Vec<_> = (ABSENT..).take(PROBES / 4).map(key).collect();
    for held in (STEP..=LAST).step_by(STEP as usize) {
        let probes = &probes(held, key)[..PROBES / 4];
        for (name, (filter, store, _)) in ["sized", "grown", "kept"].iter().zip(&all) {
            fill(filter, held - STEP..held);
            store.settle().unwrap();
            store.checkpoint().unwrap();
            let times =
                race(3, [&mut || in_batches(filter, probes), &mut || one_by_one(filter, probes)]);
            let [many, single] = times.map(|seconds| seconds * 1e9 / probes.len() as f64);
            let (bits, layers) = (bits_a_key(filter, held), filter.stats().layers.len());
            println!("  curve {name:5} {held:8} {bits:6.1} {many:6.1} {single:6.1} {layers:2}");
            rate_max = rate_max.max(in_batches(filter, &absent) as f64 / absent.len() as f64);
            if *name == "kept" && held >= 1_000_000 {
                (bits_max, layers_max) = (bits_max.max(bits), layers_max.max(layers));
            }
        }
    }
    verdict("most bits a key held, with kept digests", bits_max, ..=16.0);
    verdict("most layers", layers_max as f64, ..=2.0);
    verdict("highest rate of the three, in percent", rate_max * 100.0, ..=1.0);
}
