//! A store's whole surroundings, simulated: disk, clock and random numbers.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::storage::context::{Env, Tuning};
use crate::storage::disk::simulated::{Process, SimulatedDisk};
use crate::{Options, Store};

pub(crate) const STORE: &str = "/store";

/// So small that a few hundred keys roll segments, merge files and spill sorts.
const TUNING: Tuning = Tuning {
    volume_jobs: 4,
    checkpoint_log_bytes_min: 8 << 10,
    checkpoint_log_bytes_max: 64 << 10,
    segment_bytes_min: 8 << 10,
    segment_bytes_max: 32 << 10,
    page_files_max: 3,
    open_filters_min: 0,
    logged_pages_max: 3,
    small_manifest_bytes: 64 << 10,
    memory_limit_min: 32 << 10,
    sort_bytes_max: 8 << 10,
};

#[derive(Clone)]
pub(crate) struct Rig {
    pub disk: SimulatedDisk,
    pub clock_micros: Arc<AtomicU64>,
    random: Arc<Mutex<Rng>>,
}

impl Rig {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let disk = SimulatedDisk::new(random.u64(..));
        Self { disk, clock_micros: Arc::default(), random: Arc::new(Mutex::new(random)) }
    }

    /// The same files on another machine.
    pub fn fork(&self) -> Self {
        let random = Arc::new(Mutex::new(self.random.lock().clone()));
        Self { disk: self.disk.fork(), random, ..self.clone() }
    }

    pub fn options_in(&self, process: &Process) -> Options {
        let (clock, random) = (self.clock_micros.clone(), self.random.clone());
        let env = Env {
            disk: Arc::new(process.clone()),
            clock: Some(Arc::new(move || clock.load(Relaxed))),
            random: Arc::new(move || Ok(random.lock().u64(..))),
            threads: false,
            tuning: TUNING,
        };
        Options { env, ..Store::options() }
    }

    /// For a store in a process of its own.
    pub fn options(&self) -> Options {
        self.options_in(&self.disk.start_process())
    }

    /// Replaces both copies of the manifest.
    pub fn put_manifests(&self, bytes: &[u8]) {
        for path in self.files("MANIFEST") {
            self.disk.truncate(&path, bytes.len() as u64);
            self.disk.overwrite(&path, 0, bytes);
        }
    }

    /// The store's files whose names contain `part`, sorted.
    pub fn files(&self, part: &str) -> Vec<PathBuf> {
        let mut files = self.disk.files(STORE);
        files.retain(|file| file.to_string_lossy().contains(part));
        files
    }
}

/// The key with this number. It is one word, so that it can be a document too.
pub(crate) fn key(number: usize) -> [u8; 8] {
    std::array::from_fn(|place| b'a' + (number >> (4 * place) & 15) as u8)
}

pub(crate) fn keys(numbers: std::ops::Range<usize>) -> impl Iterator<Item = [u8; 8]> {
    numbers.map(key)
}
