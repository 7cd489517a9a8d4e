//! What verifying found. Serialized, this is the command line's JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::engine::report::hex_values;
use crate::error::Damage;
use crate::health::Health;

/// The state of a store's files, and what a recovery would do about it.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct VerifyReport {
    /// `Damaged` if there is any `damage`, and else the worst of the filters.
    pub health: Health,
    /// The version that was checked.
    pub version: u64,
    /// The size of the manifests, page files and log frames that were checked.
    pub checked_bytes: u64,
    /// The process that holds the store for writing.
    pub writer: Option<String>,
    /// An unfinished write at the end of the log. It is not damage.
    pub torn_tail: Option<Damage>,
    /// Damage that parity or a second copy makes good. The store works meanwhile.
    pub repairable: Vec<Damage>,
    /// Damage that makes calls fail until the store is recovered: the first places in each file.
    pub damage: Vec<Damage>,
    /// `false` if both manifests are lost, so that only a backup can help.
    pub recoverable: bool,
    /// The log has lost acknowledged writes, so a recovery must be told to accept that.
    pub loses_keys: bool,
    /// Filters whose creation was in the lost part of the log, name and all. A recovery drops them.
    pub lost_filters: u64,
    /// The filters that a recovery changes, by name, and then those in snapshots.
    pub filters: Vec<AffectedFilter>,
}

/// What a filter has lost, and how it stands after a recovery.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AffectedFilter {
    /// The filter's name.
    pub name: String,
    /// The snapshot that it is in, unless it is in the current version.
    pub snapshot: Option<String>,
    /// Pages past repair. They are saturated, unless the filter is `rebuilt`.
    pub lost_pages: u64,
    /// Kept digests past repair. Lookups are unaffected, but the filter can no longer be rebuilt.
    pub lost_digests: u64,
    /// Removals past repair, whose keys are reported present again.
    pub lost_tombstones: u64,
    /// Pages of jobs past repair. A job whose answers went with them can no longer be repeated.
    pub lost_job_pages: u64,
    /// The lost part of the log may have held keys of this filter.
    pub loses_keys: bool,
    /// It is rebuilt from its kept digests, and so ends with no saturated page.
    pub rebuilt: bool,
    /// Its health afterwards.
    pub health: Health,
    /// The false-positive rate that it should stay within.
    pub fp_rate: f64,
    /// Its false-positive rate afterwards.
    pub estimated_fp_rate: f64,
    /// Its cursors afterwards: the last values before any lost part of the log. Serialized as
    /// hexadecimal.
    #[serde(serialize_with = "hex_values")]
    pub cursors: BTreeMap<String, Vec<u8>>,
}

impl VerifyReport {
    /// Whether every file holds what was written to it.
    pub fn is_clean(&self) -> bool {
        self.damage.is_empty() && self.repairable.is_empty()
    }

    pub(crate) fn beyond_recovery(damage: Damage) -> Self {
        Self { health: Health::Damaged, damage: vec![damage], loses_keys: true, ..Self::default() }
    }
}
