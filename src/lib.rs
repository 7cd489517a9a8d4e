//! A persistent Bloom filter store: a directory of named filters that grow as they fill, keep
//! their false-positive rate, and never forget a key whose insert was durably acknowledged.
//!
//! ```
//! use everbloom::{FilterConfig, Store};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! # let path = dir.path().join("seen.db");
//! let store = Store::open(path)?;
//! let urls = store.filter("urls", FilterConfig::new(1_000_000, 0.001))?;
//!
//! assert!(urls.insert("https://example.com/")?); // certainly new, and now on disk
//! assert!(!urls.insert("https://example.com/")?); // probably seen
//!
//! let found = urls.contains_many(["https://example.com/", "https://example.org/"])?;
//! assert_eq!(found, [true, false]);
//! store.close()?;
//! # Ok::<(), everbloom::Error>(())
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! | --- | --- |
//! | Size a filter, or make it fixed, classic or forgetful | [`FilterConfig`], [`plan`] |
//! | Insert fast | [`Filter::insert_many`], many writers at once, or [`Durability::Interval`] |
//! | Get the same answers when a batch is retried | [`Batch::job`] |
//! | Resume feeding filters after a crash | [`Filter::commit`] or [`Store::commit`] with a cursor |
//! | Use integers or tuples as keys | [`Key`] |
//! | Find near-duplicate texts, or overlap with a test set | [`FilterConfig::similar`], [`FilterConfig::ngrams`] |
//! | Test code that uses a store | [`Store::temporary`], [`ManualClock`] |
//! | Read beside a writer in another process | [`Store::open_read_only`] |
//! | Bound memory | [`Options::memory_limit`] |
//! | Shrink a grown filter, or remove keys | [`FilterConfig::keep_digests`], [`Store::compact`] |
//! | Keep or copy a state | [`Store::create_snapshot`], [`Store::backup`], [`Publisher`], [`Follower`] |
//! | Ship a filter as one file, or take over one from RedisBloom or Guava | [`Filter::export`], [`Store::import`] |
//! | Watch and repair | [`Store::health`], [`Store::verify`], [`Store::recover`] |
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! | --- | --- | --- |
//! | `tokio` | yes | `AsyncStore` and `AsyncFilter`, with the same verbs |
//! | `sled` | yes | `Gate`, a filter in front of an exact database |
//! | `server` | yes | `Server`, which speaks the Redis Bloom commands |
//! | `cli` | yes | The `everbloom` command |
//! | `s3` | no | `s3://` locations for backups, publishers and followers |

#![deny(clippy::unwrap_used)]

#[cfg(not(unix))]
compile_error!("Everbloom needs a Unix file system interface");

mod api;
mod engine;
mod error;
mod filter;
mod health;
#[cfg(feature = "server")]
mod server;
mod setters;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code))]
mod simulation;
mod storage;
mod stray_files;
mod sync;
mod threads;
mod transfer;
mod upkeep;

#[cfg(feature = "tokio")]
pub use api::asynchronous::{AsyncFilter, AsyncReplacement, AsyncStore};
#[cfg(feature = "sled")]
pub use api::gate::{Gate, GateStats};
pub use api::remote::{Follower, Publisher, RemoteStatus};
pub use api::store::{Batch, Filter, ManualClock, Options, Replacement, Store, StoreBatch};
pub use engine::Durability;
pub use engine::report::{
    FilterStats, HealthReport, JobInfo, LayerStats, SnapshotInfo, StoreStats,
};
pub use error::{Damage, Error, Result};
pub use filter::{
    FilterConfig, Hashing, ImportSource, Key, KeyForm, LayerKind, Layout, Plan, Projection, plan,
};
pub use health::Health;
#[cfg(feature = "server")]
pub use server::{Server, ServerOptions};
#[cfg(fuzzing)]
pub use simulation::{decoders::Decoder, imports::Importer};
pub use transfer::backup::{BackupOptions, BackupReport, Location, RestoreOptions, RestoreReport};
pub use transfer::export::ExportOptions;
pub use transfer::import::ImportOptions;
pub use upkeep::compact::{CompactAction, CompactOptions, CompactReport, CompactedFilter};
pub use upkeep::recover::{RecoverOptions, RecoverReport};
pub use upkeep::verify::{AffectedFilter, VerifyReport};

/// What the `everbloom` command shares with the library. It is no part of the stable interface, and
/// neither is any other hidden item.
#[doc(hidden)]
pub mod internal {
    pub use crate::api::requests::{Cut, Edit, FilterSummary, JobAnswers};
    pub use crate::api::store::{Editor, NamedJob, Rehearsal, UnnamedJob};
    pub use crate::filter::{Numbers, append_part, trimmed};
    pub use crate::storage::disk::interrupt;
}

/// Runs the README's code as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/service.md")]
struct ServiceManual;
