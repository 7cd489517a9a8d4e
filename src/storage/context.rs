//! What every part of an open store shares: its surroundings, its memory and what it has found.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::error::{Damage, Error, Result};
use crate::health::Health;
use crate::storage::budget::Budget;
use crate::storage::disk::{Dir, Disk, RealDisk};

/// The last time that RFC 3339 can show, in microseconds.
pub(crate) const YEAR_9999: u64 = 253_402_300_799_999_999;
/// The most pages of a file that the log holds.
pub(super) const LOGGED_PAGES_MAX: usize = 31;
/// The most findings of each kind that are remembered.
const FINDINGS_MAX: usize = 100;

/// Everything outside the store, so that a simulation can stand in for it.
#[derive(Clone)]
pub(crate) struct Env {
    pub disk: Arc<dyn Disk>,
    /// Microseconds since 1970, in place of the system's clock.
    pub clock: Option<Arc<dyn Fn() -> u64 + Send + Sync>>,
    pub random: Arc<dyn Fn() -> Result<u64> + Send + Sync>,
    /// Without threads, whoever opened the store calls its background work.
    pub threads: bool,
    pub tuning: Tuning,
}

/// Thresholds. A simulation shrinks them to reach every path with a few keys.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tuning {
    /// A checkpoint is due when the log is twice the dirty pages, within these bounds.
    pub checkpoint_log_bytes_min: u64,
    pub checkpoint_log_bytes_max: u64,
    pub segment_bytes_min: u32,
    pub segment_bytes_max: u32,
    /// Past this many page files, a checkpoint merges the smaller half.
    pub page_files_max: usize,
    /// Up to this many filters stay open, however idle.
    pub open_filters_min: usize,
    /// An import or a rebuild whose files have no more pages than this goes into the log.
    pub logged_pages_max: usize,
    /// A manifest up to this size is written again for the sake of any garbage.
    pub small_manifest_bytes: u64,
    pub memory_limit_min: u64,
    /// The most that is sorted in memory at once.
    pub sort_bytes_max: u64,
    /// A volume of answers is full with so many jobs.
    pub volume_jobs: u64,
}

impl Default for Env {
    fn default() -> Self {
        let random = || getrandom::u64().map_err(std::io::Error::other);
        Self {
            disk: Arc::new(RealDisk),
            clock: None,
            random: Arc::new(move || random().map_err(|e| Error::io("read", "random bytes", e))),
            threads: true,
            tuning: Tuning {
                checkpoint_log_bytes_min: 32 << 20,
                checkpoint_log_bytes_max: 2 << 30,
                segment_bytes_min: 256 << 10,
                segment_bytes_max: 64 << 20,
                page_files_max: 32,
                open_filters_min: 256,
                logged_pages_max: LOGGED_PAGES_MAX,
                small_manifest_bytes: 64 << 10,
                memory_limit_min: 8 << 20,
                sort_bytes_max: 32 << 20,
                volume_jobs: 1 << 16,
            },
        }
    }
}

/// A time as the store records it: microseconds since 1970, clamped to about 146,000 years.
pub(crate) fn micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros().min(1 << 62) as u64)
}

pub(crate) fn system_time(micros: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(micros)
}

pub(crate) struct Context {
    pub env: Env,
    pub dir: Dir,
    pub budget: Arc<Budget>,
    /// Set whenever a manifest is read.
    store: AtomicU64,
    /// The highest serial that this opening has tried to commit, in a reopen that failed too.
    serial: AtomicU64,
    /// Damage that was made good from a parity block or a second copy.
    pub repairs: Findings,
    /// Damage that made a call fail.
    pub damage: Findings,
}

impl Context {
    pub fn new(env: Env, dir: Dir, memory_limit: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            dir,
            env,
            budget: Budget::new(memory_limit),
            store: AtomicU64::new(0),
            serial: AtomicU64::new(0),
            repairs: Findings::default(),
            damage: Findings::default(),
        })
    }

    pub fn store_id(&self) -> u64 {
        self.store.load(Relaxed)
    }

    pub fn set_store_id(&self, id: u64) {
        self.store.store(id, Relaxed);
    }

    /// The highest serial that a manifest can have which follows `committed` and is our own.
    pub fn highest_serial(&self, committed: u64) -> u64 {
        committed.max(self.serial.load(Relaxed))
    }

    /// Counted even if the commit fails, since one copy may have reached the disk.
    pub fn next_serial(&self, committed: u64) -> u64 {
        let next = self.highest_serial(committed) + 1;
        self.serial.store(next, Relaxed);
        next
    }

    /// A random id. It is never 0 or 1, which page maps reserve.
    pub fn new_id(&self) -> Result<u64> {
        Ok((self.env.random)()? | 2)
    }

    pub fn now(&self) -> u64 {
        self.env.clock.as_ref().map_or_else(|| micros(SystemTime::now()), |clock| clock())
    }

    /// Whether the clock is surely short of this time. Reading the exact time waits for all earlier
    /// loads, which would keep the cache misses of one lookup and the next from overlapping.
    #[inline]
    pub fn is_well_before(&self, micros: u64) -> bool {
        #[cfg(target_os = "linux")]
        if self.env.clock.is_none() {
            /// The coarse clock lags by one tick of the kernel, which is 10 ms at most.
            const LAG_MICROS_MAX: i64 = 100_000;
            let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
            return ((now.tv_sec * 1_000_000 + now.tv_nsec / 1000 + LAG_MICROS_MAX) as u64)
                < micros;
        }
        self.now() < micros
    }

    /// The value of the `store` label on metrics.
    pub fn label(&self) -> String {
        self.dir.path().display().to_string()
    }

    pub fn set_health_gauge(&self, health: Health) {
        let level = match health {
            Health::Ok => 0,
            Health::Degraded => 1,
            Health::Lossy => 2,
            Health::Damaged => 3,
        };
        metrics::gauge!("everbloom_health", "store" => self.label()).set(level);
    }

    pub fn repaired(&self, damage: Damage) {
        if self.repairs.add(&damage) {
            tracing::warn!(%damage, "repaired damage");
            metrics::counter!("everbloom_repairs_total", "store" => self.label()).increment(1);
        }
    }

    /// Notes damage that is past repair, and gives the error for it.
    pub fn damaged(&self, damage: Damage) -> Error {
        if self.damage.add(&damage) {
            tracing::error!(%damage, "found damage past repair");
            self.set_health_gauge(Health::Damaged);
        }
        Error::Corrupt(damage)
    }
}

/// The most recent damaged places, each once.
#[derive(Default)]
pub(crate) struct Findings(Mutex<Vec<Damage>>);

impl Findings {
    fn add(&self, damage: &Damage) -> bool {
        let mut all = self.0.lock();
        if all.contains(damage) {
            return false;
        }
        if all.len() == FINDINGS_MAX {
            all.remove(0);
        }
        all.push(damage.clone());
        true
    }

    pub fn forget(&self, gone: &[Damage]) {
        self.0.lock().retain(|damage| !gone.contains(damage));
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn list(&self) -> Vec<Damage> {
        self.0.lock().clone()
    }
}
