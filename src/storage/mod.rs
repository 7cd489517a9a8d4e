//! A store's files, and what reading and writing them needs. Nothing here knows of an open filter.

pub(crate) mod budget;
pub(crate) mod context;
pub(crate) mod disk;
pub(crate) mod header;
pub(crate) mod log;
pub(crate) mod pages;
pub(crate) mod runs;
