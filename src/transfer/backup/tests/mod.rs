//! Backups, restores and followers on a simulated disk, with a fault at each operation in turn.

mod damage;
mod faults;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::storage::disk::simulated::SimulatedDisk;
use crate::{
    BackupOptions, BackupReport, Batch, FilterConfig, Options, RestoreOptions, Result, Store,
};

const STORE: &str = "/store";
const BACKUP: &str = "/backup";
const COPY: &str = "/copy";
/// Keys are numbers, and all that a test inserts are below this.
const KEYS_MAX: u64 = 4000;

#[derive(Clone)]
struct World {
    disk: SimulatedDisk,
    /// Drives both the clock and the random source.
    ticks: Arc<AtomicU64>,
}

impl World {
    /// A store whose first 300 keys are in page files and a snapshot, and 20 more in the log.
    fn with_store() -> (Self, Store) {
        let world = Self { disk: SimulatedDisk::new(1), ticks: Arc::default() };
        let store = world.create(STORE, 300);
        store.create_snapshot("early").unwrap();
        feed(&store, 20).unwrap();
        (world, store)
    }

    fn fork(&self) -> Self {
        Self { disk: self.disk.fork(), ticks: Arc::new(self.ticks.load(Relaxed).into()) }
    }

    /// For a new process.
    fn options(&self) -> Options {
        let (mut options, clock, random) = (Store::options(), self.clone(), self.clone());
        options.env.disk = Arc::new(self.disk.start_process());
        options.env.clock = Some(Arc::new(move || clock.tick()));
        options.env.random = Arc::new(move || Ok(fastrand::Rng::with_seed(random.tick()).u64(..)));
        options.env.threads = false;
        options.env.tuning.segment_bytes_min = 1024;
        options.env.tuning.segment_bytes_max = 1024;
        options
    }

    fn tick(&self) -> u64 {
        self.ticks.fetch_add(1, Relaxed)
    }

    fn create(&self, path: &str, keys: u64) -> Store {
        let store = self.options().open(path).unwrap();
        store.create_filter("f", FilterConfig::new(100, 1e-9).keep_digests(true)).unwrap();
        feed(&store, keys).unwrap();
        store
    }

    fn backup(&self) -> Result<BackupReport> {
        self.options().backup(STORE, BACKUP, &BackupOptions::new())
    }

    fn restore(&self) -> Result<()> {
        self.options().restore(BACKUP, COPY, &RestoreOptions::new().overwrite(true)).map(drop)
    }

    fn keys_at(&self, path: &str) -> Result<u64> {
        keys_in(&self.options().open_read_only(path)?)
    }

    fn keys_in_backup(&self) -> Result<u64> {
        self.restore()?;
        self.keys_at(COPY)
    }
}

fn cursor(store: &Store) -> Result<u64> {
    let bytes = store.open_filter("f")?.cursor("next")?;
    Ok(bytes.map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().unwrap())))
}

/// Inserts the next keys, with a cursor that counts them. Gives the new count.
fn feed(store: &Store, count: u64) -> Result<u64> {
    let start = cursor(store)?;
    let keys: Vec<_> = (start..start + count).map(u64::to_le_bytes).collect();
    let batch = Batch::new().keys(&keys).cursor("next", (start + count).to_le_bytes());
    store.open_filter("f")?.commit(batch).map(|_| start + count)
}

/// The number of keys, after checking that the store has exactly those that its cursor counts.
fn keys_in(store: &Store) -> Result<u64> {
    let (count, filter) = (cursor(store)?, store.open_filter("f")?);
    let found = filter.contains_many((0..KEYS_MAX).map(u64::to_le_bytes))?;
    assert!(found.into_iter().eq((0..KEYS_MAX).map(|key| key < count)), "not the first {count}");
    assert_eq!(filter.stats().count, count);
    Ok(count)
}
