//! Stalls, memory and size at the edges: compaction, paging, snapshots and many filters.
//! It reads memory figures from Linux's `/proc`.
//!
//! `cargo bench --bench limits -- [SECTION]...`

mod common;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use common::*;
use everbloom::{CompactOptions, Durability, Filter, FilterConfig, Options, Store};

const MIB: u64 = 1 << 20;

fn main() {
    run(&[
        ("compaction", compaction),
        ("stalls", stalls),
        ("paged", paged),
        ("twin", twin),
        ("snapshot", snapshot),
        ("filters", filters),
    ]);
}

fn unsynced() -> Options {
    Store::options().durability(Durability::Interval(Duration::from_secs(1)))
}

fn hits(filter: &Filter, numbers: Range<u64>) -> u64 {
    batches(numbers).map(|batch| count_true(filter.contains_many(batch).unwrap()) as u64).sum()
}

/// A growing filter whose first layer is about this large.
fn sized(bytes: u64, fp_rate: f64) -> FilterConfig {
    let keys = 100_000_000;
    let plan = everbloom::plan(&FilterConfig::new(keys, fp_rate)).unwrap();
    FilterConfig::new((keys as f64 * bytes as f64 / plan.bytes as f64) as u64, fp_rate).seed(1)
}

const DIGESTS: u64 = 100_000_000;

fn long_chain() -> tempfile::TempDir {
    let config = FilterConfig::new(DIGESTS / 6, 0.01).keep_digests(true);
    let (filter, store, dir) = scratch(unsynced(), config);
    fill(&filter, 0..DIGESTS);
    store.close().unwrap();
    dir
}

fn compaction() {
    let dir = long_chain();
    let store = Store::options().auto_compact(false).open(dir.path()).unwrap();
    let mut took = 0.0;
    let peak = peak_mib(|| took = seconds(|| store.compact(&CompactOptions::new()).unwrap()));
    let mib = (store.open_filter("f").unwrap().stats().bytes / MIB) as f64;
    println!("  {DIGESTS} digests into a layer of {mib} MiB: {took:.1} s, peak {peak:.0} MiB");
    verdict("peak over the new filter plus 256 MiB", peak / (mib + 256.0), ..=1.0);
}

/// Times single lookups on one thread and synced inserts on another, for as long as `work` runs.
fn during(name: &str, filter: &Filter, sync: f64, work: impl FnOnce()) {
    let done = AtomicBool::new(false);
    let sample = |call: &(dyn Fn(u64) -> bool + Sync), burst: usize| {
        let (mut times, mut rng) = (Vec::new(), fastrand::Rng::new());
        while !done.load(Ordering::Relaxed) {
            times.extend((0..burst).map(|_| rng.u64(..2 * DIGESTS)).map(|n| seconds(|| call(n))));
            // Leaves the work a core, as a service that is not saturated would.
            std::thread::sleep(Duration::from_micros(200));
        }
        times
    };
    let [mut lookups, mut inserts] = std::thread::scope(|scope| {
        let lookups = scope.spawn(|| sample(&|n| filter.contains(key(n)).unwrap(), 100));
        let inserts = scope.spawn(|| sample(&|n| filter.insert(key(n)).unwrap(), 1));
        println!("  {name}: {:.1} s", seconds(work));
        done.store(true, Ordering::Relaxed);
        [lookups, inserts].map(|thread| thread.join().unwrap())
    });
    for (what, times) in [("lookups", &mut lookups), ("inserts", &mut inserts)] {
        let [median, tail, longest] = [0.5, 0.999, 1.0].map(|share| percentile(times, share) * 1e6);
        let count = times.len();
        println!(
            "    {count} {what}: median {median:.2}, 99.9% {tail:.1}, longest {longest:.0} µs"
        );
    }
    verdict("99.9% of lookups over one log sync", percentile(&mut lookups, 0.999) / sync, ..=1.0);
}

fn stalls() {
    let dir = long_chain();
    let store = Store::options().auto_compact(false).open(dir.path()).unwrap();
    let filter = store.open_filter("f").unwrap();
    fill(&filter, DIGESTS..DIGESTS + 1_000_000);
    let insert = |number| seconds(|| filter.insert(key(number)).unwrap());
    let sync = percentile(&mut (0..500).map(insert).collect::<Vec<_>>(), 0.5);
    println!("  one log sync: {:.0} µs", sync * 1e6);
    during("checkpoint", &filter, sync, || store.checkpoint().unwrap());
    during("compaction", &filter, sync, || drop(store.compact(&CompactOptions::new()).unwrap()));
}

fn paged() {
    const KEYS: u64 = 10_000_000;
    let (filter, store, _dir) =
        scratch(Store::options().memory_limit(128 * MIB), sized(2048 * MIB, 0.01));
    let peak = peak_mib(|| {
        let inserting = seconds(|| fill(&filter, 0..KEYS));
        let finding = seconds(|| assert_eq!(hits(&filter, 0..KEYS), KEYS));
        let [inserting, finding] = [inserting, finding].map(|time| time * 1e9 / KEYS as f64);
        let mib = filter.stats().bytes / MIB;
        println!("  {mib} MiB under 128 MiB: insert {inserting:.0} ns, lookup {finding:.0} ns");
        store.close().unwrap();
    });
    verdict("peak memory in MiB", peak, ..192.0);
}

fn twin() {
    const PROBES: u64 = 3_000_000;
    const FP_RATE: f64 = 1e-4;
    let run = |name: &str, options: Options| {
        let (filter, _store, _dir) = scratch(options, sized(64 * MIB, FP_RATE));
        let (keys, mut answers) = (filter.stats().capacity, crc32fast::Hasher::new());
        let mut note = |some: Vec<bool>| answers.update(bytemuck::cast_slice(&some));
        let (mut inserting, mut finding) = (0.0, 0.0);
        let peak = peak_mib(|| {
            inserting =
                seconds(|| batches(0..keys).for_each(|b| note(filter.insert_many(b).unwrap())));
            let absent = batches(ABSENT..ABSENT + PROBES);
            finding = seconds(|| absent.for_each(|b| note(filter.contains_many(b).unwrap())));
        });
        assert_eq!(hits(&filter, 0..PROBES), PROBES);
        let rate = hits(&filter, ABSENT..ABSENT + PROBES) as f64 / PROBES as f64;
        let (inserting, finding) = (inserting * 1e9 / keys as f64, finding * 1e9 / PROBES as f64);
        println!(
            "  {name}, {keys} keys: insert {inserting:.0} ns, lookup {finding:.0} ns, \
             rate {rate:.2e}, peak {peak:.0} MiB"
        );
        assert!(rate <= FP_RATE);
        answers.finalize()
    };
    let limited = run("64 MiB under 8 MiB", Store::options().memory_limit(8 * MIB));
    assert_eq!(limited, run("64 MiB resident", Store::options()), "the twins' answers differ");
    println!("  every answer is the same");
}

fn snapshot() {
    let (filter, store, dir) = scratch(unsynced(), sized(1024 * MIB, 0.01));
    fill(&filter, 0..4_000_000);
    store.checkpoint().unwrap();
    let bytes = || disk_bytes(dir.path());
    let before = bytes();
    let took = seconds(|| store.create_snapshot("s").unwrap()) * 1e3;
    println!("  a snapshot of a store of {} MiB: {took:.1} ms", before / MIB);
    verdict("MiB added", (bytes() - before) as f64 / MIB as f64, ..1.0);
}

fn filters() {
    let config = FilterConfig::new(100_000, 0.01);
    let (alone, _store, _dir) = scratch(Store::options(), config.clone());
    let (crowded, store, _dir) = scratch(Store::options(), config);
    for number in 1..10_000 {
        store
            .filter(&number.to_string(), FilterConfig::new(100, 0.01))
            .unwrap()
            .insert("a")
            .unwrap();
    }
    store.checkpoint().unwrap();
    let inserts = |filter: Filter| {
        let mut numbers = 0..;
        move || count_true(numbers.by_ref().take(1000).map(|n| filter.insert(key(n)).unwrap()))
    };
    let [alone, crowded] = race(9, [&mut inserts(alone), &mut inserts(crowded)]);
    println!(
        "  a synced insert: {:.0} µs alone, {:.0} µs among 10,000",
        alone * 1e3,
        crowded * 1e3
    );
    verdict("among 10,000 filters over alone", crowded / alone, ..=1.2);
}
