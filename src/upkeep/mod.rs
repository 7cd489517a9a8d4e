//! Work that keeps a store small and sound, over an engine or a directory.

pub(crate) mod compact;
pub(crate) mod merge;
pub(crate) mod recover;
pub(crate) mod verify;
