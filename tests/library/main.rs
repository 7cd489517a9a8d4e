//! The library, through its public API.

#![allow(clippy::unwrap_used)]

#[cfg(feature = "tokio")]
mod asynchronous;
mod backup;
mod classic;
mod commits;
mod compacting;
mod exporting;
mod following;
#[cfg(feature = "sled")]
mod gate;
mod golden;
mod golden_exports;
mod golden_growth;
mod growing;
mod importing;
mod keys;
mod lifetimes;
mod merging;
mod opening;
mod paging;
mod rates;
mod service_records;
mod snapshots;
mod stress;
mod support;
mod windows;
mod writing;
