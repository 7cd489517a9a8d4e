//! The changes that can be made to an open store. Each kind is one file, which adds its methods to
//! the engine and goes through the door.

pub(super) mod commit;
pub(super) mod create;
pub(super) mod full_disk;
pub(super) mod job;
pub(super) mod lifetime;
pub(super) mod remake;
pub(super) mod remove;
mod repack;
pub(crate) mod snapshots;
pub(super) mod staged;
pub(super) mod window_time;
pub(super) mod write;
