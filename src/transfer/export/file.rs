//! The parts of an exported file, and finding them again.

use std::path::Path;
use std::sync::Arc;

use crate::error::{Damage, Error, Result};
use crate::filter::PAGE_BYTES;
use crate::storage::disk::DiskFile;
use crate::storage::header::{Header, Unreadable};
use crate::storage::pages::{FileEntry, MANIFEST_BYTES_MAX, Manifest};

/// In place of a page file's own.
pub(crate) const MAGIC: [u8; 8] = *b"EVBLEXPT";
const TRAILER_MAGIC: [u8; 8] = *b"EVBLDONE";

/// What follows the blocks.
pub(super) fn ending(manifest: &Manifest, pages: FileEntry) -> Result<Vec<u8>> {
    let mut bytes = manifest.encode()?;
    let lengths = [pages.bytes(), bytes.len() as u64, 0, 0];
    bytes.extend(Header::new(TRAILER_MAGIC, manifest.store, lengths).bytes());
    Ok(bytes)
}

pub(crate) fn damaged(path: &Path, offset: u64, problem: &str) -> Error {
    Error::ExportDamaged(Damage::new(path, offset, problem))
}

/// An open file whose header, trailer and manifest are sound. Its blocks have not been read.
pub(crate) struct ExportFile {
    file: Arc<dyn DiskFile>,
    pages: FileEntry,
    manifest_bytes: u64,
}

/// A stretch of the file, as a file of its own.
pub(super) struct Part {
    pub file: Arc<dyn DiskFile>,
    pub start: u64,
    pub len: u64,
}

impl ExportFile {
    /// `None` if the file is something else.
    pub fn open(file: Arc<dyn DiskFile>, path: &Path) -> Result<Option<Self>> {
        let read = |offset: u64, len: u64| {
            let mut bytes = vec![0; len as usize];
            let read = file.read_at(&mut bytes, offset).map_err(|e| Error::io("read", path, e))?;
            bytes.truncate(read);
            Result::<_>::Ok(bytes)
        };
        let refusal = |offset, why: Unreadable| why.into_error(path, offset, Error::ExportDamaged);
        let len = file.len().map_err(|e| Error::io("measure", path, e))?;
        let header_bytes = Header::BYTES as u64;
        let mut end = len.saturating_sub(header_bytes);
        // `redis-cli --raw DUMP` ends the server's reply with a line break.
        let shifted = read(end.saturating_sub(1), header_bytes + 1)?;
        if shifted.starts_with(&TRAILER_MAGIC) && shifted.ends_with(b"\n") {
            end = end.saturating_sub(1);
        }
        let (start, trailer) = (read(0, header_bytes)?, read(end, header_bytes)?);
        if !start.starts_with(&MAGIC) && !trailer.starts_with(&TRAILER_MAGIC) {
            return Ok(None);
        }
        let header = Header::decode(MAGIC, &start).map_err(|why| refusal(0, why))?;
        if !trailer.starts_with(&TRAILER_MAGIC) {
            return Err(damaged(path, len, "the file is cut short, or has bytes after its end"));
        }
        let trailer = Header::decode(TRAILER_MAGIC, &trailer).map_err(|why| refusal(end, why))?;
        let [pages_bytes, manifest_bytes, ..] = trailer.fields;
        if pages_bytes.checked_add(manifest_bytes) != Some(end)
            || manifest_bytes > MANIFEST_BYTES_MAX
        {
            return Err(damaged(path, end, "the file is not as long as it says"));
        }
        let manifest = Manifest::decode(&read(pages_bytes, manifest_bytes)?)
            .map_err(|why| refusal(pages_bytes, why))?;
        let filters: Vec<_> = manifest.filters.iter().take(2).collect();
        match (&manifest.files[..], &filters[..]) {
            (&[pages], [filter])
                if pages.bytes() == pages_bytes
                    && pages_bytes >= 2 * PAGE_BYTES as u64
                    && [header.store, trailer.store] == [manifest.store; 2]
                    && filter.page_maps().map(|page_map| page_map.bytes()).sum::<u64>()
                        <= pages_bytes
                    && !filter.staged
                    && manifest.serial == 0
                    && manifest.log.is_none()
                    && manifest.snapshots.is_empty() =>
            {
                Ok(Some(Self { file, pages, manifest_bytes }))
            }
            _ => Err(damaged(path, pages_bytes, "the manifest does not fit the file")),
        }
    }

    pub(super) fn pages_name(&self) -> String {
        self.pages.name()
    }

    /// The page file, which comes first.
    pub(super) fn pages(&self) -> Part {
        Part { file: self.file.clone(), start: 0, len: self.pages.bytes() }
    }

    pub(super) fn manifest(&self) -> Part {
        Part { file: self.file.clone(), start: self.pages.bytes(), len: self.manifest_bytes }
    }
}
