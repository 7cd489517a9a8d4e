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

mod life;
pub(crate) mod live;
mod ops;
pub(crate) mod report;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use life::catch_up::catch_up;
pub(crate) use life::forget_damage::forget_mended;
pub(crate) use life::idle_filters::shelve_if_crowded;
pub(crate) use life::load::beside_writer;
#[cfg(feature = "tokio")]
pub(crate) use life::lock::wait_while_wanted;
pub(crate) use life::lock::{RESTORING, WriterLock, holder, holds_store, notice, require_store};
pub(crate) use life::open::{Access, Engine, lock_store};
pub(crate) use life::tick::tick;
pub(crate) use life::writer_status::Trouble;
pub(crate) use ops::commit::commit;
pub(crate) use ops::create::{Creation, create_filter, drop_filter};
pub(crate) use ops::full_disk::{resume, resume_if_room};
#[cfg(feature = "server")]
pub(crate) use ops::lifetime::EXPIRY_MICROS_MAX;
pub(crate) use ops::lifetime::{clear_filter, rename_filter, set_expiry};
pub(crate) use ops::remove::remove;
pub(crate) use ops::snapshots;
pub(crate) use ops::staged::Staged;
pub(crate) use ops::window_time::advance_event_time;
pub(crate) use ops::write::{BATCH_KEYS_MAX, Write, insert, insert_one, try_insert_one};
pub(crate) use state::block_set::BlockSet;
pub use state::durability::Durability;
pub(crate) use state::journal::Ticket;
pub(crate) use state::slot::Slot;
pub(crate) use state::stored_version::Version;
pub(crate) use state::wakers::Waker;
