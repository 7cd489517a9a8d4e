//! Compaction, merging and snapshots.

mod compacting;
mod merging;
mod snapshots;
