//! The manifest: one version of the store, written whole and stored twice.

use serde::{Deserialize, Serialize};

use super::sections::sections;
use super::{
    Cursors, FileEntry, FilterEntry, FilterList, PackedFilter, PageMapSpec, SnapshotEntry,
    cursor_memory,
};
use crate::error::{Error, Result};
use crate::storage::disk::{Dir, File};
use crate::storage::header::Header;

/// The two copies, in the order that they are written.
pub(crate) const MANIFESTS: [&str; 2] = ["MANIFEST.0", "MANIFEST.1"];

pub(crate) const MAGIC: [u8; 8] = *b"EVBLMANI";
pub(crate) const BYTES_MAX: u64 = if cfg!(test) { 16 << 20 } else { 1 << 30 };
/// So much is read or written at a time.
pub(crate) const PIECE_BYTES: usize = 256 << 10;

/// The place in the log from which a version is replayed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogStart {
    /// Random, and new each time a writer opens the store.
    pub run: u64,
    pub segment: u32,
    pub segment_bytes: u32,
    pub offset: u32,
}

/// A segment of some run, and an offset in it.
pub(crate) type LogPlace = [u32; 2];

/// The backup that a store was copied from. It tells the copy's history from the original's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// Random, and new with each restore or follower.
    pub branch: u64,
    /// The manifest that the copy was committed as. Any writer moves on from it.
    pub serial: u64,
    pub source: Stamp,
}

/// Names one version of a backup.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// Counts the backup's versions, from 1.
    pub number: u64,
    /// Random.
    pub id: u64,
    /// It holds every write that was durable by then.
    pub taken_micros: u64,
}

impl LogStart {
    /// Orders the places in one run.
    pub fn place(self) -> LogPlace {
        [self.segment, self.offset]
    }

    /// The bytes from `earlier` to here, as far as they are in this segment.
    pub fn bytes_after(self, earlier: Self) -> u64 {
        let from = if self.segment == earlier.segment { earlier.offset } else { 0 };
        self.offset.saturating_sub(from).into()
    }
}

/// Of the fields that serde skips, the header holds two, and the lists follow in sections.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    #[serde(skip)]
    pub store: u64,
    /// Counts every manifest that was written, so the newer of two copies shows.
    #[serde(skip)]
    pub serial: u64,
    /// Counts the manifests that changed what the store holds.
    pub version: u64,
    /// Random, and new whenever the store goes back to an earlier state.
    pub epoch: u64,
    /// `None` after a clean close.
    pub log: Option<LogStart>,
    pub files: Vec<FileEntry>,
    #[serde(skip)]
    pub filters: FilterList,
    /// Those of the store itself.
    pub cursors: Cursors,
    #[serde(skip)]
    pub snapshots: Vec<SnapshotEntry>,
    /// `None` unless the store was restored from a backup, or follows one.
    pub origin: Option<Origin>,
}

impl Manifest {
    /// The filters of this version and of every snapshot.
    fn all_filters(&self) -> impl Iterator<Item = &PackedFilter> {
        let past = self.snapshots.iter().flat_map(|snapshot| snapshot.filters.packed());
        self.filters.packed().iter().chain(past)
    }

    /// The same, but only once for all the versions that share one copy.
    fn distinct_filters(&self) -> impl Iterator<Item = &PackedFilter> {
        let mut seen = foldhash::HashSet::default();
        let may_repeat = !self.snapshots.is_empty();
        self.all_filters().filter(move |filter| !may_repeat || seen.insert(filter.address()))
    }

    /// The filters and cursors of the last snapshot, or else of this version, while it is being read.
    pub(in crate::storage) fn last_contents(&mut self) -> (&mut FilterList, &mut Cursors) {
        match self.snapshots.last_mut() {
            Some(snapshot) => (&mut snapshot.filters, &mut snapshot.cursors),
            None => (&mut self.filters, &mut self.cursors),
        }
    }

    /// About what it takes in memory.
    pub fn memory_bytes(&self) -> u64 {
        let filters: usize = self.distinct_filters().map(PackedFilter::memory_bytes).sum();
        let past = self.snapshots.iter().flat_map(|snapshot| &snapshot.cursors);
        let cursors: u64 = self.cursors.iter().chain(past).map(cursor_memory).sum();
        (filters + self.all_filters().count() * size_of::<PackedFilter>()) as u64 + cursors
    }

    /// Tells the copies of one store apart. `None` for the original.
    pub fn branch(&self) -> Option<u64> {
        self.origin.map(|origin| origin.branch)
    }

    pub fn page_maps(&self) -> impl Iterator<Item = PageMapSpec> {
        self.distinct_filters().flat_map(|filter| filter.unpack().into_page_maps())
    }

    /// Each page map's files, with the blocks that it has in them.
    pub fn uses(&self) -> impl Iterator<Item = (u64, u64)> {
        self.all_filters().flat_map(PackedFilter::uses)
    }

    /// For a filter that a checkpoint has just stored.
    pub fn filter(&self, id: u64) -> FilterEntry {
        self.filters.get(id).expect("a checkpoint stores every filter").unpack()
    }

    pub fn snapshot(&self, name: &str) -> Result<&SnapshotEntry> {
        let found = self.snapshots.iter().find(|snapshot| snapshot.name == name);
        found.ok_or_else(|| Error::SnapshotNotFound(name.into()))
    }

    /// The length of its file. Fails if that is too long.
    pub fn file_bytes(&self) -> Result<u64> {
        let len = (Header::BYTES + sections(self).map(|bytes| bytes.len()).sum::<usize>()) as u64;
        if len > BYTES_MAX {
            let problem = "the manifest would pass 1 GiB; delete snapshots or drop filters";
            return Err(Error::Invalid(problem.into()));
        }
        Ok(len)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(self.file_bytes()? as usize);
        out.resize(Header::BYTES, 0);
        sections(self).for_each(|bytes| out.extend_from_slice(&bytes));
        Header::seal(&mut out, MAGIC, self.store, self.serial);
        Ok(out)
    }

    /// Replaces one copy and then the other, so that a crash leaves one of them whole.
    pub fn write(&self, dir: &Dir) -> Result<()> {
        MANIFESTS.iter().try_for_each(|name| self.write_copy(dir, name, || ()))
    }

    /// A failure before `naming` was called has changed nothing.
    pub fn write_copy(&self, dir: &Dir, name: &str, naming: impl FnOnce()) -> Result<()> {
        dir.replace(name, |file| self.write_to(file).map(|()| naming()))
    }

    fn write_to(&self, file: &File) -> Result<()> {
        let (len, mut crc) = (self.file_bytes()?, crc32fast::Hasher::new());
        let (mut piece, mut offset) = (Vec::new(), Header::BYTES as u64);
        for bytes in sections(self) {
            piece.extend_from_slice(&bytes);
            if piece.len() >= PIECE_BYTES || offset + piece.len() as u64 == len {
                crc.update(&piece);
                file.write_at(&piece, offset)?;
                offset += piece.len() as u64;
                piece.clear();
            }
        }
        let fields = [self.serial, len - Header::BYTES as u64, crc.finalize().into(), 0];
        file.write_at(Header::new(MAGIC, self.store, fields).bytes(), 0)
    }
}
