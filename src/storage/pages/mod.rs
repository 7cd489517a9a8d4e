//! What a checkpoint leaves on disk: page files, the page maps in them, and the manifest.
//!
//! A block's checksum is held by whatever points to it, up to the manifest, so a write that was
//! lost or went astray shows like any other damage.

mod catalog;
mod editor;
mod file;
mod layer;
mod logged;
pub(super) mod manifest;
mod mend;
mod packed;
mod page_map;
pub(super) mod sections;
mod writer;

pub(crate) use catalog::{
    CURSOR_BYTES_MAX, Cursors, DigestsEntry, FilterDefinition, FilterEntry, JobsEntry,
    NAME_BYTES_MAX, PAGE_DIGESTS, RemovedUntil, SnapshotEntry, VolumeEntry, cursor_memory,
};
pub(crate) use editor::PageMapEditor;
pub(crate) use file::{BlockRef, FileEntry, FileKind, Files, PageFile, files_by_id};
pub(crate) use layer::{GenerationEntry, LayerDefinition, LayerEntry, TableEntry};
pub(crate) use logged::LoggedFile;
pub(crate) use manifest::{
    BYTES_MAX as MANIFEST_BYTES_MAX, LogPlace, LogStart, MANIFESTS, Manifest, Origin, Stamp,
};
pub(crate) use packed::{FilterList, PackedFilter};
pub(crate) use page_map::{Finder, LEAF_PAGES, PageMap, PageMapSpec};
pub(crate) use writer::PageWriter;
