//! What an open store holds. Each part has one owner, with private fields.

pub(super) mod block_set;
pub(super) mod cursors;
pub(super) mod directory;
pub(super) mod durability;
mod idle_filters;
pub(super) mod journal;
pub(super) mod load;
pub(super) mod shelf;
pub(super) mod slot;
pub(super) mod stored_version;
pub(super) mod successor;
pub(super) mod versions;
pub(super) mod wakers;
