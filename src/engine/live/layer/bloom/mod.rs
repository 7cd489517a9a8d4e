//! A Bloom layer's bits, in memory or on disk, and the changes that wait for a checkpoint.

pub(super) mod changes;
pub(super) mod frozen;
pub(super) mod paged;
pub(super) mod pending;
pub(super) mod view;
