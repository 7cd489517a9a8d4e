//! A store's files, and what reading and writing them needs. Nothing here knows of an open filter.

pub(crate) mod budget;
pub(crate) mod context;
pub(crate) mod disk;
mod format1;
pub(crate) mod header;
pub(crate) mod jobs;
pub(crate) mod log;
mod manifest_reader;
pub(crate) mod pages;
mod records;
pub(crate) mod runs;
