//! The core of an open store. Each thing has one owner:
//!
//! | Owner | Owns |
//! | --- | --- |
//! | [`Journal`](journal::Journal) | The log, whether writes have stopped, and the barrier between writes and cuts |
//! | [`Slot`] | A filter's view for lookups, and the lock around its writer and any successor |
//! | [`Directory`](directory::Directory) | Which slot has which name |
//! | [`StoreCursors`](cursors::StoreCursors) | The cursors that belong to no filter |
//! | [`Versions`](versions::Versions) | Checkpoints, rewrites and snapshots |
//!
//! Locks are taken in this order: the versions, the barrier, slots by their rank, the turn to set
//! the store's cursors, the directory, and then the short ones inside the log and the layers.
//! Only the first three are held across I/O, and lookups
//! wait for none of those. A panic under any of the three stops the store's writes.

mod catch_up;
mod commit;
mod create;
mod cursors;
mod directory;
mod durability;
mod journal;
mod lifetime;
mod load;
mod lock;
mod mended;
mod notice;
mod open;
mod places;
mod remove;
mod room;
mod shelving;
mod slot;
pub(crate) mod snapshots;
mod staged;
mod successor;
#[cfg(test)]
mod tests;
mod tick;
mod time;
mod usage;
mod version;
mod versions;
mod wakers;
mod write;

pub(crate) use catch_up::catch_up;
pub(crate) use commit::commit;
pub(crate) use create::{Creation, create_filter, drop_filter};
pub use durability::Durability;
pub(crate) use journal::Ticket;
#[cfg(feature = "server")]
pub(crate) use lifetime::EXPIRY_MICROS_MAX;
pub(crate) use lifetime::{clear_filter, rename_filter, set_expiry};
pub(crate) use load::beside_writer;
#[cfg(feature = "tokio")]
pub(crate) use lock::wait_while_wanted;
pub(crate) use lock::{RESTORING, WriterLock, holder, holds_store, notice, require_store};
pub(crate) use mended::forget_mended;
pub(crate) use notice::Trouble;
pub(crate) use open::{Access, Engine, lock_store};
pub(crate) use remove::remove;
pub(crate) use room::{resume, resume_if_room};
pub(crate) use shelving::shelve_if_crowded;
pub(crate) use slot::Slot;
pub(crate) use staged::Staged;
pub(crate) use tick::tick;
pub(crate) use time::advance_event_time;
pub(crate) use usage::BlockSet;
pub(crate) use version::Version;
pub(crate) use wakers::Waker;
pub(crate) use write::{BATCH_KEYS_MAX, Write, insert, insert_one, try_insert_one};
