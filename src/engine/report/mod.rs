//! What a store says about itself. Serialized, these are the command line's JSON.

mod filter;

pub(crate) use filter::{filter_health, filter_stats, measured_stats};

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Serialize, Serializer};

use crate::error::Damage;
use crate::filter::{Hashing, ImportSource, KeyForm, LayerKind, Layout, optional_seconds};
use crate::health::Health;
use crate::storage::context::system_time;
use crate::storage::jobs::JobHead;

/// The answer to a health check.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct HealthReport {
    /// The worst of the store's filters and files.
    pub health: Health,
    /// Whether the store takes writes now.
    pub writable: bool,
    /// Why writes have stopped, or else why background work fails.
    pub error: Option<String>,
    /// Damage that was made good since the store was opened: the latest 100 places.
    pub repairs: Vec<Damage>,
}

/// A whole store.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct StoreStats {
    /// The number of the file format.
    pub format: u32,
    /// Goes up with each checkpoint that stores a change.
    pub version: u64,
    /// The worst of the store's filters and files.
    pub health: Health,
    /// The space that the store takes, its log included.
    pub disk_bytes: u64,
    /// The log since the last checkpoint, which opening replays.
    pub log_bytes: u64,
    /// The memory that this opening of the store holds.
    pub memory_bytes: u64,
    /// An unfinished write that was found at the end of the log. It is not damage.
    pub torn_tail: Option<Damage>,
    /// The process that holds the store for writing.
    pub writer: Option<String>,
    /// Why that process's writes have stopped, or its background work fails.
    pub writer_error: Option<String>,
    /// Oldest first.
    pub snapshots: Vec<SnapshotInfo>,
    /// Damage that was met, here or by the writer, and could not be made good.
    pub damage: Vec<Damage>,
    /// Damage that was met and made good.
    pub repairs: Vec<Damage>,
    /// Those of the store itself. Serialized as hexadecimal.
    #[serde(serialize_with = "hex_values")]
    pub cursors: BTreeMap<String, Vec<u8>>,
    /// By name.
    pub filters: Vec<FilterStats>,
}

/// One filter.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct FilterStats {
    /// The filter's name.
    pub name: String,
    /// The keys that were new, less those removed. In a window that is a Bloom chain, a key
    /// counts once for each generation that it was inserted in.
    pub count: u64,
    /// The keys that its layers hold together.
    pub capacity: u64,
    /// The false-positive rate that it must stay within.
    pub fp_rate: f64,
    /// The false-positive rate that it has now.
    pub estimated_fp_rate: f64,
    /// The size of its layers.
    pub bytes: u64,
    /// The part of `bytes` that is in memory.
    pub memory_bytes: u64,
    /// How far its answers can be trusted.
    pub health: Health,
    /// Whether it refuses keys past its capacity.
    pub fixed: bool,
    /// Whether it keeps its keys' digests.
    pub keep_digests: bool,
    /// Whether it strips the white space around a key that is text.
    pub trim: bool,
    /// Whether it puts a key that is text in lower case.
    pub lowercase: bool,
    /// Whether it decodes a key that is hexadecimal text.
    pub hex: bool,
    /// What only the command line does to its keys, if it was made in format 1.
    #[doc(hidden)]
    #[serde(skip)]
    pub command_form: KeyForm,
    /// The similarity at which it takes a document for seen. Its `count` and `capacity` are then in
    /// documents, of which a near-duplicate counts in part, and those of its layers are in keys.
    pub similar: Option<f64>,
    /// The words in each n-gram, if it compares documents by those. Its `count` and `capacity` are
    /// then in n-grams.
    pub ngrams: Option<u32>,
    /// The share of a document's n-grams above which it is seen, unless a call gives another.
    pub overlap: Option<f64>,
    /// The library whose filter it began as. It hashes keys as that does, with no seed.
    pub imported_from: Option<ImportSource>,
    /// How its first layer holds its keys, unless that was imported.
    pub layout: Layout,
    /// How a classic filter derives its probes.
    pub hashing: Hashing,
    /// Whether it grows by a chain of Bloom layers, and not by a table.
    pub chained: bool,
    /// How many times the keys of the last layer each new one of a chain takes.
    pub growth: u32,
    /// The hash seed. Serialized as a string, since many JSON readers round large numbers.
    #[serde(serialize_with = "as_text")]
    pub seed: u64,
    /// The capacity that it was created with.
    pub initial_capacity: u64,
    /// How long a key stays.
    #[serde(rename = "window_seconds", serialize_with = "optional_seconds")]
    pub window: Option<Duration>,
    /// Whether the caller advances the window's clock.
    pub event_time: bool,
    /// Whether a repeat starts a key's time in the window again.
    pub renew: bool,
    /// The keys that were removed from its window, until their generations expire.
    pub window_removals: u64,
    /// When the whole filter is gone. Serialized as seconds since 1970.
    #[serde(serialize_with = "optional_timestamp")]
    pub expires: Option<SystemTime>,
    /// Set while the window's clock is so far ahead of the system's that nothing expires. Compacting
    /// the filter by name brings it back, and keeps its keys.
    #[serde(rename = "clock_ahead_seconds", serialize_with = "optional_seconds")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_ahead: Option<Duration>,
    /// The digests on disk, with repeats.
    pub kept_digests: u64,
    /// The removed keys that a compaction would drop.
    pub tombstones: u64,
    /// Serialized as hexadecimal.
    #[serde(serialize_with = "hex_values")]
    pub cursors: BTreeMap<String, Vec<u8>>,
    /// Whether [`Filter::jobs`](crate::Filter::jobs), which reads pages, may have any to list.
    #[doc(hidden)]
    #[serde(skip)]
    pub has_jobs: bool,
    /// Oldest first.
    pub layers: Vec<LayerStats>,
}

/// One layer of a filter.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct LayerStats {
    /// How it holds its keys.
    pub kind: LayerKind,
    /// The keys that it took as new.
    pub count: u64,
    /// The count at which it is sealed, or about that at which a table next grows. For explicit
    /// bits, which have no limit, the filter's.
    pub capacity: u64,
    /// The size of its pages.
    pub bytes: u64,
    /// The bits that keys can land on.
    pub bits: u64,
    /// The bits that one key has, or 1 for its entry in a table.
    pub hashes: u32,
    /// The share of its bits that are set, or of a table's capacity that is used.
    pub fill: f64,
    /// The false-positive rate that it has now.
    pub estimated_fp_rate: f64,
    /// Its share of the filter's false-positive rate.
    pub budget: f64,
    /// Whether it is in memory.
    pub resident: bool,
    /// Lost pages, which report every key.
    pub saturated_pages: u32,
    /// When its keys are gone. Serialized as seconds since 1970.
    #[serde(serialize_with = "optional_timestamp")]
    pub expires: Option<SystemTime>,
}

/// One job of a filter.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// The job's name.
    pub name: String,
    /// The keys that it has answered for.
    pub keys: u64,
    /// Those of them that were new.
    pub new: u64,
    /// Whether it reached the end of its input.
    pub finished: bool,
    /// When it last went further. Serialized as seconds since 1970.
    #[serde(serialize_with = "timestamp")]
    pub time: SystemTime,
}

impl From<JobHead> for JobInfo {
    fn from(JobHead { name, end, new, micros, finished, .. }: JobHead) -> Self {
        Self { name, keys: end.keys, new, finished, time: system_time(micros) }
    }
}

/// A named version.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SnapshotInfo {
    /// The snapshot's name.
    pub name: String,
    /// The version that it keeps.
    pub version: u64,
    /// When it was made. Serialized as seconds since 1970.
    #[serde(serialize_with = "timestamp")]
    pub created: SystemTime,
    /// How many filters it has.
    pub filters: u64,
    /// The pages that no other snapshot, and not the current version, shares.
    pub exclusive_bytes: u64,
}

fn as_text<S: Serializer>(number: &u64, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(number)
}

fn seconds_since_1970(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

pub(crate) fn timestamp<S: Serializer>(time: &SystemTime, out: S) -> Result<S::Ok, S::Error> {
    seconds_since_1970(*time).serialize(out)
}

fn optional_timestamp<S: Serializer>(time: &Option<SystemTime>, out: S) -> Result<S::Ok, S::Error> {
    time.map(seconds_since_1970).serialize(out)
}

pub(crate) fn hex_values<S: Serializer>(
    map: &BTreeMap<String, Vec<u8>>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(map.iter().map(|(name, value)| (name, hex::encode(value))))
}
