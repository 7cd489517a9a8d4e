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
//! | Resume feeding filters after a crash | [`Filter::commit`] or [`Store::commit`] with a cursor |
//! | Use integers or tuples as keys | [`Key`] |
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

#[cfg(feature = "tokio")]
mod asynchronous;
mod backup;
mod budget;
mod compact;
mod context;
mod disk;
mod engine;
mod error;
mod export;
mod filter;
mod format;
#[cfg(feature = "sled")]
mod gate;
mod import;
mod key;
mod litter;
mod live;
mod log;
mod merge;
mod pages;
mod recover;
mod remote;
mod report;
mod requests;
mod runs;
#[cfg(feature = "server")]
mod server;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code))]
mod simulation;
mod store;
mod sync;
mod verify;

#[cfg(feature = "tokio")]
pub use asynchronous::{AsyncFilter, AsyncReplacement, AsyncStore};
pub use backup::{BackupOptions, BackupReport, Location, RestoreOptions, RestoreReport};
pub use compact::{CompactAction, CompactOptions, CompactReport, CompactedFilter};
pub use engine::Durability;
pub use error::{Damage, Error, Result};
pub use export::ExportOptions;
pub use filter::{FilterConfig, Hashing, ImportSource, Layout, Plan, Projection, plan};
#[cfg(feature = "sled")]
pub use gate::{Gate, GateStats};
pub use import::ImportOptions;
pub use key::Key;
pub use recover::{RecoverOptions, RecoverReport};
pub use remote::{Follower, Publisher, RemoteStatus};
pub use report::{FilterStats, Health, HealthReport, LayerStats, SnapshotInfo, StoreStats};
#[cfg(feature = "server")]
pub use server::{Server, ServerOptions};
#[cfg(fuzzing)]
pub use simulation::{decoders::Decoder, imports::Importer};
pub use store::{Batch, Filter, ManualClock, Options, Replacement, Store, StoreBatch};
pub use verify::{AffectedFilter, VerifyReport};

/// What the `everbloom` command shares with the library. It is no part of the stable interface, and
/// neither is any other hidden item.
#[doc(hidden)]
pub mod internal {
    pub use crate::report::KEY_OPTIONS_CURSOR;
    pub use crate::requests::{Edit, FilterSummary};
    pub use crate::store::Editor;
}

/// Runs the README's code as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/service.md")]
struct ServiceManual;
