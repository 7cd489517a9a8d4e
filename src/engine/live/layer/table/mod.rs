//! A table's entries, in memory or on disk, and writing them out.

pub(super) mod frozen;
pub(super) mod generations;
pub(super) mod memory;
pub(super) mod rewrite;
pub(super) mod stored;
pub(super) mod view;
