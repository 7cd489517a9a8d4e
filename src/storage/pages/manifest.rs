//! The manifest: one version of the store, written whole and stored twice.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::sections::{SectionReader, put_all};
use super::{
    Cursors, FileEntry, FilterEntry, FilterList, PackedFilter, PageMapSpec, SnapshotEntry,
    cursor_memory,
};
use crate::error::{Damage, Error, Result};
use crate::filter::PAGE_BYTES;
use crate::storage::disk::{Dir, File};
use crate::storage::format1;
use crate::storage::header::{Header, Unreadable};

/// The two copies, in the order that they are written.
pub(crate) const MANIFESTS: [&str; 2] = ["MANIFEST.0", "MANIFEST.1"];

const MAGIC: [u8; 8] = *b"EVBLMANI";
pub(crate) const BYTES_MAX: u64 = if cfg!(test) { 16 << 20 } else { 1 << 30 };
/// Leaves room to count on from any manifest that is accepted.
const SERIAL_MAX: u64 = 1 << 62;
/// So much is read or written at a time.
const PIECE_BYTES: usize = 256 << 10;
const BAD_CHECKSUM: &str = "the manifest fails its checksum";

/// The place in the log from which a version is replayed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogStart {
    /// Random, and new each time a writer opens the store.
    pub run: u64,
    pub segment: u32,
    pub segment_bytes: u32,
    pub offset: u32,
}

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
        let mut len = Header::BYTES as u64;
        put_all(self, |bytes| {
            len += bytes.len() as u64;
            Ok(())
        })?;
        if len > BYTES_MAX {
            let problem = "the manifest would pass 1 GiB; delete snapshots or drop filters";
            return Err(Error::Invalid(problem.into()));
        }
        Ok(len)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(self.file_bytes()? as usize);
        out.resize(Header::BYTES, 0);
        put_all(self, |bytes| {
            out.extend_from_slice(bytes);
            Ok(())
        })?;
        Header::seal(&mut out, MAGIC, self.store, self.serial);
        Ok(out)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let (header, body) = Header::unseal(MAGIC, bytes, BAD_CHECKSUM)?;
        if header.format == format1::NUMBER {
            return Self::finish(header, format1::manifest(body)?);
        }
        let mut reader = SectionReader::default();
        for piece in body.chunks(PIECE_BYTES) {
            reader.read(piece)?;
        }
        Self::finish(header, reader.finish()?)
    }

    fn finish(header: Header, body: Self) -> Result<Self, Unreadable> {
        let manifest = Self { store: header.store, serial: header.fields[0], ..body };
        let files: BTreeSet<u64> = manifest.files.iter().map(|file| file.id).collect();
        let is_valid = manifest.epoch != 0
            && manifest.serial.max(manifest.version) < SERIAL_MAX
            && files.iter().all(|&id| id > 1)
            && manifest.uses().all(|(id, _)| files.contains(&id));
        is_valid
            .then_some(manifest)
            .ok_or(Unreadable::Damaged("the manifest holds an impossible value"))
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
        put_all(self, |bytes| {
            piece.extend_from_slice(bytes);
            if piece.len() >= PIECE_BYTES || (offset + piece.len() as u64 == len && offset < len) {
                crc.update(&piece);
                file.write_at(&piece, offset)?;
                offset += piece.len() as u64;
                piece.clear();
            }
            Ok(())
        })?;
        let fields = [self.serial, len - Header::BYTES as u64, crc.finalize().into(), 0];
        file.write_at(Header::new(MAGIC, self.store, fields).bytes(), 0)
    }

    /// Deletes the second copy on disk, if the first is good and this one fits in its space.
    pub fn make_room(&self, dir: &Dir) -> Result<bool> {
        let Some(second) = dir.open(MANIFESTS[1])?.map(|file| file.len()).transpose()? else {
            return Ok(false);
        };
        let fits = self.file_bytes()? <= second.next_multiple_of(PAGE_BYTES as u64);
        if !fits || !matches!(Self::read_copy(dir, MANIFESTS[0], None), Ok(Some(_))) {
            return Ok(false);
        }
        dir.remove(MANIFESTS[1])?;
        dir.sync().map(|()| true)
    }

    /// Reads the newer good copy, with what is wrong with the other. `None` if neither exists.
    pub fn read(dir: &Dir) -> Result<Option<(Self, Option<Damage>)>> {
        // Against the order of writing, so that a reader who finds the second finds the first.
        let second = Self::read_copy(dir, MANIFESTS[1], None);
        let first =
            Self::read_copy(dir, MANIFESTS[0], second.as_ref().ok().and_then(Option::as_ref));
        let [first, second] = [first, second].map(|copy| copy.map(|copy| copy.map(|(_, it)| it)));
        let missing = |name| Some(Damage::new(dir.join(name), 0, "the file is missing"));
        match (first, second) {
            (Ok(None), Ok(None)) => Ok(None),
            (Ok(Some(a)), Ok(Some(b))) if a.store != b.store => {
                Err(Error::corrupt(dir.join(MANIFESTS[1]), 0, "the copies are of different stores"))
            }
            (Ok(Some(a)), Ok(Some(b))) => {
                Ok(Some((if a.serial >= b.serial { a } else { b }, None)))
            }
            // The very first manifest, caught between its copies.
            (Ok(Some(good)), Ok(None)) if good.serial == 0 => Ok(Some((good, None))),
            (Ok(Some(good)), Ok(None)) => Ok(Some((good, missing(MANIFESTS[1])))),
            (Ok(None), Ok(Some(good))) => Ok(Some((good, missing(MANIFESTS[0])))),
            (Ok(Some(good)), Err(Error::Corrupt(damage)))
            | (Err(Error::Corrupt(damage)), Ok(Some(good))) => Ok(Some((good, Some(damage)))),
            (Err(Error::Corrupt(_)), Err(error)) | (Err(error), _) | (_, Err(error)) => Err(error),
        }
    }

    /// The header of a copy, if one has a good header. Its first field is the serial.
    pub fn peek(dir: &Dir) -> Result<Option<Header>> {
        for name in MANIFESTS {
            let mut bytes = [0; Header::BYTES];
            dir.open(name)?.map(|file| file.read_at(&mut bytes, 0)).transpose()?;
            if let Ok(header) = Header::decode(MAGIC, &bytes) {
                return Ok(Some(header));
            }
        }
        Ok(None)
    }

    /// A copy with the same header as `other` only has its checksum tested.
    fn read_copy(
        dir: &Dir,
        name: &str,
        other: Option<&(Header, Self)>,
    ) -> Result<Option<(Header, Self)>> {
        let Some(file) = dir.open(name)? else { return Ok(None) };
        let (len, refusal) = (file.len()?, |why: Unreadable| why.at(file.path(), 0));
        if len > BYTES_MAX {
            return Err(refusal(Unreadable::Damaged("the file is too long")));
        }
        let mut piece = vec![0; PIECE_BYTES.min(len as usize)];
        let mut read = file.read_at(&mut piece, 0)?;
        let header = Header::decode(MAGIC, &piece[..read]).map_err(refusal)?;
        let known = other.filter(|(its_header, _)| *its_header == header);
        if header.format == format1::NUMBER && known.is_none() {
            piece.resize(len as usize, 0);
            let read = file.read_at(&mut piece, 0)?;
            return Ok(Some((header, Self::decode(&piece[..read]).map_err(refusal)?)));
        }
        let (mut crc, mut reader) = (crc32fast::Hasher::new(), SectionReader::default());
        let (mut skipped, mut offset, mut decoded) = (Header::BYTES, 0, Ok(()));
        while read > 0 {
            crc.update(&piece[skipped..read]);
            if known.is_none() && decoded.is_ok() {
                decoded = reader.read(&piece[skipped..read]);
            }
            (skipped, offset) = (0, offset + read as u64);
            read = if offset < len { file.read_at(&mut piece, offset)? } else { 0 };
        }
        // What the sections seem to say counts only under a good checksum.
        if header.fields[1..3] != [offset - Header::BYTES as u64, crc.finalize().into()] {
            return Err(refusal(Unreadable::Damaged(BAD_CHECKSUM)));
        }
        if known.is_some() {
            return Ok(known.cloned());
        }
        let manifest =
            decoded.and_then(|()| Self::finish(header, reader.finish()?)).map_err(refusal)?;
        Ok(Some((header, manifest)))
    }
}
