//! SIGKILL at random points, while threads of a real process insert, grow and checkpoint.
//!
//! `EVERBLOOM_KILL_ROUNDS=200 cargo test --test cli kill::` is the long run.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use everbloom::{Batch, Error, Filter, FilterConfig, Store};

const WRITERS: usize = 4;
/// A fresh store every so often, so that creation and early growth are hit too.
const ROUNDS_PER_STORE: u64 = 10;
const STORE_VARIABLE: &str = "EVERBLOOM_KILL_STORE";

fn keys(writer: usize, numbers: Range<u64>) -> Vec<String> {
    numbers.map(|n| format!("{writer}/{n}")).collect()
}

/// The batch that follows a cursor.
fn batch_at(start: u64) -> Range<u64> {
    start..start + fastrand::Rng::with_seed(start).u64(1..200)
}

fn cursor(filter: &Filter, writer: usize) -> u64 {
    let bytes = filter.cursor(&writer.to_string()).unwrap();
    bytes.map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().unwrap()))
}

/// Prints `acknowledged WRITER CURSOR` after each commit, until it is killed.
#[test]
#[ignore = "the child process of the test below"]
fn child() {
    let Some(path) = env::var_os(STORE_VARIABLE) else { return };
    let store = Store::open(path).unwrap();
    // At this rate no key is taken for another, so the count must be exact.
    let filter = store.filter("f", FilterConfig::new(100, 1e-12).seed(1)).unwrap();
    for writer in 0..WRITERS {
        let filter = filter.clone();
        thread::spawn(move || {
            let mut next = cursor(&filter, writer);
            loop {
                let keys = keys(writer, batch_at(next));
                next = batch_at(next).end;
                let batch = Batch::new().keys(&keys).cursor(writer.to_string(), next.to_le_bytes());
                filter.commit(batch).unwrap();
                let line = format!("\nacknowledged {writer} {next}\n");
                std::io::stdout().write_all(line.as_bytes()).unwrap();
            }
        });
    }
    loop {
        thread::sleep(Duration::from_millis(3));
        store.checkpoint().unwrap();
    }
}

/// Runs the child until a random point, and moves `acknowledged` on by what it printed.
fn run_and_kill(path: &Path, rng: &mut fastrand::Rng, acknowledged: &mut [u64]) {
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "faults::kill::child", "--ignored", "--nocapture"])
        .env(STORE_VARIABLE, path)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut reports = BufReader::new(child.stdout.take().unwrap()).lines().filter_map(|line| {
        let line = line.unwrap();
        let (writer, next) = line.strip_prefix("acknowledged ")?.split_once(' ')?;
        acknowledged[writer.parse::<usize>().unwrap()] = next.parse().unwrap();
        Some(())
    });
    // One round in four waits for no commit, so that the kill may land in the open.
    let commits = if rng.u8(..4) == 0 { 0 } else { rng.usize(1..300) };
    reports.by_ref().take(commits).for_each(drop);
    thread::sleep(Duration::from_micros(rng.u64(..8000)));
    child.kill().unwrap();
    reports.for_each(drop);
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (None, ""));
}

/// Checks the store against what was acknowledged. Returns its version and its pages.
fn check(path: &Path, acknowledged: &mut [u64]) -> (u64, u64) {
    let opened = Store::open_read_only(path).and_then(|s| Ok((s.open_filter("f")?, s)));
    let (filter, store) = match opened {
        Err(Error::StoreNotFound(_) | Error::FilterNotFound(_)) if acknowledged == [0; WRITERS] => {
            return (0, 0);
        }
        opened => opened.unwrap(),
    };
    for (writer, acknowledged) in acknowledged.iter_mut().enumerate() {
        let stored = cursor(&filter, writer);
        // One batch may have been committed and not yet reported.
        assert!(stored == *acknowledged || stored == batch_at(*acknowledged).end);
        assert!(!filter.contains_many(keys(writer, 0..stored)).unwrap().contains(&false));
        assert!(!filter.contains_many(keys(writer, batch_at(stored))).unwrap().contains(&true));
        *acknowledged = stored;
    }
    assert_eq!(filter.stats().count, acknowledged.iter().sum::<u64>());
    (store.stats().unwrap().version, filter.stats().bytes / 4096)
}

#[test]
fn no_acknowledged_key_is_lost_and_counts_and_cursors_are_right() {
    let rounds = env::var("EVERBLOOM_KILL_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap());
    for seed in 0..u64::div_ceil(rounds, ROUNDS_PER_STORE) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("s.db");
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut acknowledged = [0; WRITERS];
        let (mut version, mut pages) = (0, 0);
        for _ in 0..ROUNDS_PER_STORE {
            run_and_kill(&path, &mut rng, &mut acknowledged);
            (version, pages) = check(&path, &mut acknowledged);
        }
        println!("store {seed}: cursors {acknowledged:?}, version {version}, {pages} pages");
        assert!(version > 2 && pages > 8, "the child should have checkpointed and grown");
    }
}
