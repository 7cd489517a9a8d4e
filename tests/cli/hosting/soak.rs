//! A service under steady load, watched and kept up by other processes.
//!
//! `cargo test --test cli soak -- --ignored --nocapture` takes ten minutes, or
//! `EVERBLOOM_SOAK_SECONDS`.

#![cfg(all(feature = "tokio", target_os = "linux"))]

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{env, fs};

use everbloom::{AsyncFilter, AsyncStore, CompactOptions, FilterConfig, Health};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::sleep;

use crate::support::Scratch;

const WINDOW: Duration = Duration::from_secs(60);
const BATCH: u64 = 20;
const PAUSE: Duration = Duration::from_millis(10);
/// At one batch a pause, so many keys are far younger than the window.
const RECENT: u64 = 2000;
const MIB: u64 = 1 << 20;

/// One writer's keys, numbered from 0.
struct Stream {
    id: usize,
    filter: AsyncFilter,
    acknowledged: AtomicU64,
}

impl Stream {
    fn key(&self, number: u64) -> String {
        format!("{}-{number}", self.id)
    }

    /// The newest acknowledged keys, and older ones at random, all of which must be present.
    fn sample(&self, rng: &mut fastrand::Rng) -> Vec<String> {
        let end = self.acknowledged.load(SeqCst);
        let start = if self.filter.name() == "window" { end.saturating_sub(RECENT) } else { 0 };
        let newest = end.saturating_sub(BATCH)..end;
        newest.flat_map(|n| [self.key(n), self.key(rng.u64(start..end))]).collect()
    }

    async fn write(self: Arc<Self>, until: Instant) {
        while Instant::now() < until {
            let start = self.acknowledged.load(SeqCst);
            let keys: Vec<_> = (start..start + BATCH).map(|n| self.key(n)).collect();
            self.filter.insert_many(keys).await.unwrap();
            self.acknowledged.store(start + BATCH, SeqCst);
            sleep(PAUSE).await;
        }
    }

    async fn read(self: Arc<Self>, until: Instant) {
        let mut rng = fastrand::Rng::with_seed(self.id as u64);
        while Instant::now() < until {
            let found = self.filter.contains_many(self.sample(&mut rng)).await.unwrap();
            assert!(!found.contains(&false), "a false negative in {}", self.filter.name());
            sleep(PAUSE).await;
        }
    }
}

async fn keep_up(store: AsyncStore, until: Instant) {
    for round in (1..).take_while(|_| Instant::now() < until) {
        sleep(Duration::from_secs(1)).await;
        store.checkpoint().await.unwrap();
        if round % 15 == 0 {
            block_in_place(|| store.as_sync().compact(&CompactOptions::new())).unwrap();
        }
    }
}

/// One round of what an operator runs.
fn operate(dir: &Scratch, streams: &[Arc<Stream>], round: u64) {
    assert_eq!(dir.run("inspect s.db --json").ok().json()["health"], "ok");
    let mut rng = fastrand::Rng::with_seed(round);
    for stream in streams {
        let line = format!("check s.db {} --absent", stream.filter.name());
        dir.pipe(&line, stream.sample(&mut rng).join("\n")).prints("").status(1);
    }
    dir.run("verify s.db").ok();
    match round % 60 {
        10 => dir.run("snapshot create s.db soak --wait 5min").ok(),
        20 => dir.run("compact s.db --wait 5min").ok(),
        30 => dir.run("snapshot delete s.db soak --wait 5min").ok(),
        _ => return,
    };
}

/// The resident bytes that the store does not account for, and the open descriptors.
fn overhead(store_bytes: u64) -> [u64; 2] {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap();
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    [(kib.parse::<u64>().unwrap() * 1024).saturating_sub(store_bytes), descriptors as u64]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes ten minutes"]
async fn nothing_is_lost_and_nothing_leaks() {
    let seconds = env::var("EVERBLOOM_SOAK_SECONDS").map_or(600, |text| text.parse().unwrap());
    let until = Instant::now() + Duration::from_secs(seconds);
    let dir = Scratch::new();
    let store = AsyncStore::open(dir.path("s.db")).await.unwrap();
    let config = FilterConfig::new(10_000, 0.001);
    let filters = [
        ("plain", config.clone()),
        ("kept", config.clone().keep_digests(true)),
        ("window", config.window(WINDOW)),
    ];
    let (mut streams, mut tasks) = (Vec::new(), JoinSet::new());
    for (id, (name, config)) in filters.iter().chain(&filters).enumerate() {
        let filter = store.filter(name, config.clone()).await.unwrap();
        let stream = Arc::new(Stream { id, filter, acknowledged: AtomicU64::new(0) });
        tasks.spawn(stream.clone().write(until));
        tasks.spawn(stream.clone().read(until));
        streams.push(stream);
    }
    tasks.spawn(keep_up(store.clone(), until));

    let mut samples = Vec::new();
    for round in (0..).take_while(|_| Instant::now() < until) {
        block_in_place(|| operate(&dir, &streams, round));
        samples.push(overhead(store.stats().await.unwrap().memory_bytes));
        tasks.try_join_next().transpose().unwrap();
        sleep(Duration::from_millis(300)).await;
    }
    tasks.join_all().await;

    let (health, version) = (store.health(), store.stats().await.unwrap().version);
    assert_eq!((health.health, health.error, health.repairs.len()), (Health::Ok, None, 0));
    store.close().await.unwrap();
    let quarters = samples.chunks_exact(samples.len() / 4).take(4);
    let median = |quarter: &[[u64; 2]], kind: usize| {
        let mut values: Vec<u64> = quarter.iter().map(|sample| sample[kind]).collect();
        values.sort_unstable();
        values[values.len() / 2]
    };
    let (bytes, descriptors): (Vec<_>, Vec<_>) =
        quarters.map(|quarter| (median(quarter, 0), median(quarter, 1))).unzip();
    let keys: u64 = streams.iter().map(|stream| stream.acknowledged.load(SeqCst)).sum();
    println!("{keys} keys, {version} versions, {} rounds of other processes", samples.len());
    println!("medians by quarter: bytes beyond the store's {bytes:?}, descriptors {descriptors:?}");
    assert!(bytes[3] <= bytes[1] + 8 * MIB && descriptors[3] <= descriptors[1] + 4);
}
