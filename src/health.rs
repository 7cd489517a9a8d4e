//! The one word for how a store is doing.

use serde::Serialize;

/// How far a store or a filter can be trusted, from best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Health {
    /// Every promise holds.
    #[default]
    Ok,
    /// No false negatives, but more false positives: lost pages were saturated, or a window's clock
    /// is stuck in the future.
    Degraded,
    /// Acknowledged keys were lost, and an operator accepted that.
    Lossy,
    /// There is damage that needs `recover`. Calls that depend on it fail.
    Damaged,
}

impl std::fmt::Display for Health {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
