//! The insert log: segments of checksummed frames, each frame one atomic list of records.
//!
//! - A segment is made durable, and named by a manifest or by its predecessor, before it takes a
//!   frame. Its length never changes. So a missing or shortened segment shows.
//! - Each frame names an offset up to which its segment was synced. Damage below such a mark is
//!   corruption; damage past every mark is a torn tail.
//! - A small file beside the log holds such a mark too, in case the damage takes every frame that does.
//! - A frame's checksums cover its store, segment and offset, so it is valid in one place only.

mod frame;
mod reader;
mod scanner;
mod segment;
mod synced;
mod tail;
mod writer;

pub(crate) use super::records::{EntryKind, ProbeKind, Record};
pub(crate) use frame::Frames;
#[cfg(any(test, fuzzing))]
pub(crate) use frame::reseal;
pub(crate) use scanner::{Event, Replayed, Scanner};
pub(crate) use segment::SegmentId;
pub(crate) use writer::{Log, Turn};

/// The run that a file of the log belongs to.
pub(crate) fn run_in_name(name: &str) -> Option<u64> {
    SegmentId::in_name(name).map(|id| id.run).or_else(|| synced::SyncedFile::run_in_name(name))
}
