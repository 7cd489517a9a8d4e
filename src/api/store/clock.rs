//! A clock for tests.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use crate::storage::context::{micros, system_time};

/// A clock that moves only when it is told to, for testing windows and expiry without waiting.
/// Clones show the same time.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use everbloom::{FilterConfig, ManualClock, Store};
///
/// let hour = Duration::from_secs(3600);
/// let clock = ManualClock::new(SystemTime::now());
/// let store = Store::options().clock(&clock).open_temporary()?;
/// let alerts = store.filter("alerts", FilterConfig::default().window(hour))?;
///
/// assert!(alerts.insert("disk full")?);
/// clock.advance(2 * hour);
/// assert!(alerts.insert("disk full")?);
/// # Ok::<(), everbloom::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands at this time.
    pub fn new(time: SystemTime) -> Self {
        Self(Arc::new(micros(time).into()))
    }

    /// The time that it shows, in whole microseconds.
    pub fn now(&self) -> SystemTime {
        system_time(self.micros())
    }

    /// Sets the time, forward or back.
    pub fn set(&self, time: SystemTime) {
        self.0.store(micros(time), SeqCst);
    }

    /// Moves the time forward.
    pub fn advance(&self, by: Duration) {
        let by = Duration::from_micros(by.as_micros().min(1 << 62) as u64);
        self.0.update(SeqCst, SeqCst, |now| micros(system_time(now) + by));
    }

    pub(super) fn micros(&self) -> u64 {
        self.0.load(SeqCst)
    }
}
