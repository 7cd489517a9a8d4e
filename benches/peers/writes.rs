//! Durable inserts, and replaying them.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use everbloom::{Durability, Filter, FilterConfig, Options, Store};

use crate::common::*;
use crate::rivals::fastbloom;

const KEYS: u64 = 100_000_000;

/// A file of zeros, on the disk already.
fn zeroed_file(dir: &std::path::Path, bytes: usize) -> fs::File {
    let file = fs::File::create_new(dir.join("bare")).unwrap();
    // Small writes, since the cache would otherwise write back large units at each sync.
    (0..bytes as u64).step_by(4096).for_each(|at| file.write_all_at(&[0; 4096], at).unwrap());
    file.sync_all().unwrap();
    file
}

/// The seconds a key that the disk takes for what the log holds, if it is synced after each batch.
fn bare_appends(digests: usize, batches: u64) -> f64 {
    let dir = scratch_dir();
    let (file, batch) = (zeroed_file(dir.path(), 0), vec![1; digests * 9]);
    let took = seconds(|| {
        for number in 0..batches {
            file.write_all_at(&batch, number * batch.len() as u64).unwrap();
            file.sync_data().unwrap();
        }
    });
    took / (batches * digests as u64) as f64
}

pub fn batched() {
    for (keys, rounds, target) in [(KEYS / 100, 9, 0.5), (KEYS / 10, 3, 0.0), (KEYS, 1, 2.5)] {
        let what = format!("insert_many of {keys} keys over fastbloom");
        verdict(&what, batched_beside_fastbloom(keys, rounds), target..);
    }
}

fn batched_beside_fastbloom(keys: u64, rounds: usize) -> f64 {
    let before = proc_figure("io", "write_bytes");
    let times: Vec<_> = (0..rounds)
        .map(|_| {
            let mut fast = fastbloom(keys as usize, 0.01);
            let (filter, store, _dir) = scratch(Store::options(), FilterConfig::new(keys, 0.01));
            let theirs = seconds(|| (0..keys).for_each(|number| _ = fast.insert(&key(number))));
            [seconds(|| (fill(&filter, 0..keys), store.close().unwrap())), theirs]
        })
        .collect();
    let median =
        |i| percentile(&mut Vec::from_iter(times.iter().map(|both: &[f64; 2]| both[i])), 0.5);
    let (ours, theirs) = (median(0), median(1));
    let written = (proc_figure("io", "write_bytes") - before) / rounds as u64;

    nanos("everbloom insert_many, synced, with close", ours, keys);
    nanos("fastbloom insert, in memory", theirs, keys);
    nanos("a bare append and sync of 9 bytes a key", bare_appends(BATCH, 300), 1);
    println!("  {:.1} bytes written a key", written as f64 / keys as f64);
    theirs / ours
}

pub fn single() {
    const EACH: u64 = 1000;
    const ROUNDS: usize = 9;
    const FRAME: [u8; 56] = [1; 56];
    let (filter, _store, _dir) = scratch(Store::options(), FilterConfig::new(1_000_000, 1e-6));
    let dir = scratch_dir();
    let file = zeroed_file(dir.path(), ROUNDS * EACH as usize * FRAME.len());
    let (mut numbers, mut offsets) = (0.., (0..).step_by(FRAME.len()));
    let sync = |offset| file.write_all_at(&FRAME, offset).and_then(|()| file.sync_data()).unwrap();
    let insert = |number| filter.insert(key(number)).unwrap();
    let [ours, bare] = race(
        ROUNDS,
        [&mut || numbers.by_ref().take(EACH as usize).filter(|&n| insert(n)).count(), &mut || {
            offsets.by_ref().take(EACH as usize).map(sync).fold(0, |n, ()| n + 1)
        }],
    );
    nanos("everbloom insert, synced", ours, EACH);
    nanos("a bare write and sync into zeroed space", bare, EACH);
    verdict("insert over a bare write", bare / ours, 0.8..);
}

fn unsynced() -> Options {
    Store::options().durability(Durability::Interval(Duration::from_millis(100)))
}

/// One key at a time, into filters that are sized for 100M.
pub fn interval() {
    const EACH: usize = 2_000_000;
    let (filter, _store, _dir) = scratch(unsynced(), FilterConfig::new(KEYS, 0.01));
    let mut fast = fastbloom(KEYS as usize, 0.01);
    let (mut ours, mut theirs) = ((0..).map(key), (0..).map(key));
    let [ours, theirs] = race(
        9,
        [
            &mut || count_true(ours.by_ref().take(EACH).map(|key| filter.insert(key).unwrap())),
            &mut || count_true(theirs.by_ref().take(EACH).map(|key| fast.insert(&key))),
        ],
    );
    nanos("everbloom insert, synced every 100 ms", ours, EACH as u64);
    nanos("fastbloom insert, in memory", theirs, EACH as u64);
    verdict("insert over fastbloom", theirs / ours, 0.8..);
}

/// Batches into two filters of one store, by one thread and by two. Each includes its last sync.
pub fn writers() {
    for (capacity, each) in [(KEYS / 10, KEYS / 10), (KEYS, KEYS / 10)] {
        let run = |work: fn([&Filter; 2], u64)| {
            let (first, store, _dir) = scratch(unsynced(), FilterConfig::new(capacity, 0.01));
            let second = store.filter("g", FilterConfig::new(capacity, 0.01)).unwrap();
            seconds(|| (work([&first, &second], each), store.flush().unwrap()))
        };
        let rounds = [(); 3].map(|()| {
            let one = run(|filters, each| filters.iter().for_each(|filter| fill(filter, 0..each)));
            let two = run(|[first, second], each| {
                std::thread::scope(|scope| {
                    scope.spawn(|| fill(first, 0..each));
                    fill(second, 0..each);
                });
            });
            [one, two]
        });
        let [one, two] = [0, 1].map(|i| percentile(&mut rounds.map(|round| round[i]), 0.5));
        println!("  {each} keys into each of two filters that are sized for {capacity}");
        nanos("one thread", one, 2 * each);
        nanos("two threads", two, 2 * each);
        nanos("a bare append and sync of 9 bytes a key", bare_appends(1 << 18, 64), 1);
        verdict("two threads over one", one / two, 1.3..);
    }
}

pub fn replay() {
    // Just short of the log that would bring on a checkpoint.
    const LOGGED: u64 = 16_000_000;
    let (filter, store, dir) = scratch(Store::options(), FilterConfig::new(KEYS, 0.01));
    let inserting = seconds(|| fill(&filter, 0..LOGGED));
    assert!(store.stats().unwrap().log_bytes > 8 * LOGGED, "a checkpoint has emptied the log");
    // The files as a kill would leave them.
    let killed = scratch_dir();
    for entry in fs::read_dir(dir.path()).unwrap().map(Result::unwrap) {
        let copy = killed.path().join(entry.file_name());
        fs::copy(entry.path(), &copy).unwrap();
        fs::File::open(copy).unwrap().sync_all().unwrap();
    }
    let mut opened = Vec::new();
    let reading = seconds(|| opened.push(Store::open_read_only(killed.path()).unwrap()));
    let writing = seconds(|| opened.push(Store::open(killed.path()).unwrap()));
    for store in opened {
        assert_eq!(store.open_filter("f").unwrap().stats().count, filter.stats().count);
    }
    nanos("insert_many, synced", inserting, LOGGED);
    nanos("replay, read-only", reading, LOGGED);
    nanos("replay by a writer, with its checkpoint", writing, LOGGED);
    verdict("a writer's replay over inserts", inserting / writing, 2.0..);
}
