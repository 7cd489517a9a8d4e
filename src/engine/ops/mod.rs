//! The changes that can be made to an open store. Each kind is one file, which adds its methods to
//! the engine and goes through the door. A method needs no export: only a type that callers name does.

mod commit;
mod create;
mod full_disk;
pub(super) mod job;
pub(super) mod lifetime;
mod rebuild_small;
mod remove;
mod reopen;
mod repack;
mod snapshots;
pub(super) mod staged;
mod window_time;
pub(super) mod write;
