//! Filters that were not told their size, beside fastbloom, which was.

use std::time::{Duration, UNIX_EPOCH};

use everbloom::{Durability, Filter, FilterConfig, Store};

use crate::common::*;
use crate::lookups::{PROBES, in_batches, one_by_one, probes, row};
use crate::rivals::fastbloom;

const KEYS: u64 = 10_000_000;
const HOUR: Duration = Duration::from_secs(3600);
const RATES: [f64; 2] = [0.01, 1e-12];

fn table(rate: f64) -> FilterConfig {
    FilterConfig::default().fp_rate(rate)
}

fn chain(rate: f64) -> FilterConfig {
    table(rate).growth(2)
}

fn bits_a_key(filter: &Filter, keys: u64) -> f64 {
    filter.stats().bytes as f64 * 8.0 / keys as f64
}

/// Prints the lookups of each filter, and gives their speed over fastbloom's, in batches and singly.
/// Half of the lookups are of present keys.
fn beside_fastbloom(rate: f64, filters: &[(&str, &Filter)]) -> Vec<[f64; 2]> {
    let (mut fast, probes) = (fastbloom(KEYS as usize, rate), probes(KEYS, key));
    fast.extend((0..KEYS).map(key));
    let absent: Vec<_> = (ABSENT..).take(PROBES).map(key).collect();
    let in_fast = |keys: &[[u8; 16]]| count_true(keys.iter().map(|key| fast.contains(key)));
    let compare = |&(name, filter): &(&str, &Filter)| {
        // Each goes twice, since the first time fills the cache with its own memory.
        let (mut many, mut single) =
            (|| in_batches(filter, &probes), || one_by_one(filter, &probes));
        let (mut warm, mut rival) = (many, || in_fast(&probes));
        let mut warm_rival = rival;
        let [_, many, single, _, rival] =
            race(3, [&mut warm, &mut many, &mut single, &mut warm_rival, &mut rival]);
        let (hits, bits) = (in_batches(filter, &absent), bits_a_key(filter, KEYS));
        row(&format!("{name}, contains_many"), many, hits, PROBES, bits);
        row(&format!("{name}, contains"), single, hits, PROBES, bits);
        row("fastbloom", rival, in_fast(&absent), PROBES, fast.num_bits() as f64 / KEYS as f64);
        [rival / many, rival / single]
    };
    filters.iter().map(compare).collect()
}

/// The table, the Bloom chain, a filter that outgrew its capacity, and qfilter, which also grows in place.
pub fn growing() {
    for (rate, [many, single, insert]) in RATES.into_iter().zip([[2.5, 0.6, 0.6], [10.0, 2.0, 4.0]])
    {
        println!("  {KEYS} keys at {rate:e}");
        let configs = [table(rate), chain(rate), table(rate).capacity(10_000)];
        let filled = |config: &FilterConfig| {
            let (filter, store, dir) = scratch(Store::options(), config.clone());
            fill(&filter, 0..KEYS);
            (filter, store, dir)
        };
        let closed = |(_, store, _dir): (Filter, Store, _)| store.close().map(|()| 0).unwrap();
        let [in_table, in_chain, in_fast] = race(
            3,
            [&mut || closed(filled(&configs[0])), &mut || closed(filled(&configs[1])), &mut || {
                let mut fast = fastbloom(KEYS as usize, rate);
                count_true((0..KEYS).map(|number| fast.insert(&key(number))))
            }],
        );
        nanos("table, synced insert_many, with close", in_table, KEYS);
        nanos("chain, synced insert_many, with close", in_chain, KEYS);
        nanos("fastbloom insert, in memory", in_fast, KEYS);

        let all = configs.each_ref().map(filled);
        all.iter().for_each(|(_, store, _)| store.checkpoint().unwrap());
        let speeds = beside_fastbloom(
            rate,
            &[("table", &all[0].0), ("chain", &all[1].0), ("outgrown", &all[2].0)],
        );
        qfilter(rate);
        verdict("table's contains_many over fastbloom", speeds[0][0], many..);
        verdict("table's contains over fastbloom", speeds[0][1], single..);
        verdict("table's insert_many over fastbloom", in_fast / in_table, insert..);
        verdict("outgrown contains_many over fastbloom", speeds[2][0], 0.8 * many..);
        verdict("table's contains_many over the chain's", speeds[0][0] / speeds[1][0], 1.0..);
        verdict("table's contains over the chain's", speeds[0][1] / speeds[1][1], 1.0..);
        verdict(
            "table's insert_many over the chain's",
            in_chain / in_table,
            if rate < 0.01 { 1.0.. } else { 0.0.. },
        );
    }
}

/// It must be told the most that it may grow to, and its hashes have 64 bits in all.
fn qfilter(rate: f64) {
    let Ok(mut filter) = qfilter::Filter::new_resizeable(10_000, 1 << 32, rate) else {
        return println!("  qfilter cannot keep this rate");
    };
    let insert =
        seconds(|| count_true((0..KEYS).map(|number| filter.insert(key(number)).unwrap())));
    let probes = probes(KEYS, key);
    let [lookup] = race(3, [&mut || count_true(probes.iter().map(|key| filter.contains(key)))]);
    let hits = count_true((ABSENT..).take(PROBES).map(|number| filter.contains(key(number))));
    nanos("qfilter insert, in memory", insert, KEYS);
    row("qfilter", lookup, hits, PROBES, filter.memory_usage() as f64 * 8.0 / KEYS as f64);
}

/// The most bits a key at any size, and what a filter takes just past its capacity.
pub fn sizes() {
    const STEP: u64 = 20_000;
    let unsynced = || Store::options().durability(Durability::Interval(HOUR));
    for (rate, target) in RATES.into_iter().zip([20.0, 72.0]) {
        let worst = |config| {
            let (filter, _store, _dir) = scratch(unsynced(), config);
            let sizes = (STEP..=35_000_000).step_by(STEP as usize).map(|held| {
                fill(&filter, held - STEP..held);
                if held < 1_000_000 { 0.0 } else { bits_a_key(&filter, held) }
            });
            sizes.fold(0.0, f64::max)
        };
        verdict(
            &format!("most bits a key from 1M to 35M keys, at {rate:e}"),
            worst(table(rate)),
            ..=target,
        );
        println!("  the same for a chain: {:.1}", worst(chain(rate)));

        let (filter, _store, _dir) = scratch(unsynced(), table(rate).capacity(1_000_000));
        let [full, past] = [1_000_000, 1_020_000].map(|keys| {
            fill(&filter, 0..keys);
            filter.stats().bytes as f64
        });
        verdict("size 2% past a capacity of 1M, over that at it", past / full, ..1.1);
    }
}

/// The keys arrive evenly through one window, and then go on for two more.
pub fn window() {
    const STEPS: u64 = 100;
    for (rate, bits, [many, single]) in [(0.01, 24.0, [2.5, 0.6]), (1e-12, 78.0, [0.0, 2.0])] {
        println!("  {KEYS} keys a window at {rate:e}");
        let (filter, store, _dir) =
            scratch(Store::options(), table(rate).window(HOUR).event_time(true));
        let step = |step| {
            filter.advance_time(UNIX_EPOCH + HOUR * step as u32 / STEPS as u32).unwrap();
            fill(&filter, step * KEYS / STEPS..(step + 1) * KEYS / STEPS);
            bits_a_key(&filter, filter.stats().count)
        };
        let filled = (0..STEPS).map(step).fold(0.0, |_, bits| bits);
        store.checkpoint().unwrap();
        let (burst, burst_store, _dir) = scratch(Store::options(), table(rate).window(HOUR));
        fill(&burst, 0..KEYS);
        burst_store.checkpoint().unwrap();
        for speeds in
            beside_fastbloom(rate, &[("four generations", &filter), ("system's clock", &burst)])
        {
            verdict("contains_many over fastbloom", speeds[0], many..);
            verdict("contains over fastbloom", speeds[1], single..);
        }
        verdict("bits for each live key", filled, ..=bits);
        let later: Vec<f64> = (STEPS..3 * STEPS).map(step).skip(STEPS as usize).collect();
        let (mean, most) =
            (later.iter().sum::<f64>() / STEPS as f64, later.iter().copied().fold(0.0, f64::max));
        println!(
            "  in the third window: {mean:.1} on average, and {most:.1} as a generation expires"
        );
    }
}

/// With the store's own rebuilds, and those that are due at the end.
pub fn kept_inserts() {
    let mut disk = 0;
    let mut ours = || {
        let dir = scratch_dir();
        let store = Store::open(dir.path()).unwrap();
        fill(
            &store.filter("f", FilterConfig::new(10_000, 0.01).keep_digests(true)).unwrap(),
            0..KEYS,
        );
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

/// The lines that the chart of growth is drawn from, at the default rate.
pub fn curves() {
    const STEP: u64 = 500_000;
    let unsynced = || Store::options().durability(Durability::Interval(HOUR));
    let all = [table(1e-12), chain(1e-12)].map(|config| scratch(unsynced(), config));
    for held in (STEP..=18_000_000).step_by(STEP as usize) {
        let probes = &probes(held, key)[..PROBES / 8];
        for (name, (filter, store, _)) in ["table", "chain"].iter().zip(&all) {
            fill(filter, held - STEP..held);
            store.flush().unwrap();
            let times =
                race(3, [&mut || in_batches(filter, probes), &mut || one_by_one(filter, probes)]);
            let [many, single] = times.map(|seconds| seconds * 1e9 / probes.len() as f64);
            let (bits, layers) = (bits_a_key(filter, held), filter.stats().layers.len());
            println!("  curve {name:5} {held:8} {bits:6.1} {many:6.1} {single:6.1} {layers:2}");
        }
    }
}

/// The longest batch while a table grows to 100M keys, beside the longest during a checkpoint.
pub fn stalls() {
    const SMALL: u64 = 1000;
    let (filter, store, _dir) = scratch(Store::options(), FilterConfig::default());
    fill(&filter, 0..80_000_000);
    let mut next = 80_000_000;
    let mut insert = || {
        next += SMALL;
        seconds(|| fill(&filter, next - SMALL..next))
    };
    // So few that no checkpoint falls among them, and enough for every region to be repacked.
    store.checkpoint().unwrap();
    let (before, mut growing) =
        (filter.stats().bytes, (0..25_000).map(|_| insert()).collect::<Vec<_>>());
    println!("  it grew by {:.0}%", (filter.stats().bytes as f64 / before as f64 - 1.0) * 100.0);
    let mut saving: Vec<_> = std::thread::scope(|scope| {
        let checkpoint = scope.spawn(|| store.checkpoint().unwrap());
        std::iter::from_fn(|| (!checkpoint.is_finished()).then(&mut insert)).collect()
    });
    let longest = [("growing", &mut growing), ("in a checkpoint", &mut saving)].map(|(name, times)| {
        let [median, tail, longest] = [0.5, 0.999, 1.0].map(|share| percentile(times, share) * 1e3);
        println!("  {SMALL} synced keys, {name}: median {median:.2}, 99.9% {tail:.2}, longest {longest:.2} ms");
        longest
    });
    verdict(
        "the longest while growing, over that in a checkpoint",
        longest[0] / longest[1],
        ..=1.0,
    );
}
