//! One filter as one file: a page file, a manifest that names only that filter, and a trailer.
//!
//! Since these are the forms that a store has, the file opens as a read-only store, with paging,
//! checksums and parity, and it carries whatever a checkpoint would store.

mod disk;
mod file;
mod output;
mod write;

pub(crate) use disk::{as_dir, dir_at};
pub(crate) use file::{ExportFile, MAGIC, damaged};
pub(crate) use output::to_path;
pub(crate) use write::export;

/// What messages call a writer that has no path.
pub(crate) const STREAM_NAME: &str = "the export";

/// What [`Filter::export`](crate::Filter::export) should put in the file.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ExportOptions {
    digests: bool,
}

impl ExportOptions {
    /// The default: the filter's bits, settings, window, removals and cursors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also takes the kept digests, 16 bytes a key, so that an imported copy can be rebuilt.
    pub fn digests(self, digests: bool) -> Self {
        Self { digests }
    }
}
