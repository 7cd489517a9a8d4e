//! The choice of when a write is acknowledged.

use std::time::Duration;

/// When a write is acknowledged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// After the log is synced. Concurrent writers share one sync.
    #[default]
    Sync,
    /// At once. The log is synced within this time, so a crash can lose that much;
    /// [`Store::flush`](crate::Store::flush) waits for it.
    Interval(Duration),
}
