//! The manifest: one version of the store, written whole and stored twice.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Cursors, FileEntry, FilterEntry, Imported, SnapshotEntry, TableSpec};
use crate::disk::Dir;
use crate::error::{Damage, Error, Result};
use crate::filter::{Digest, PAGE_BYTES};
use crate::format::{self, Header, Unreadable};

/// The two copies, in the order that they are written.
pub(crate) const MANIFESTS: [&str; 2] = ["MANIFEST.0", "MANIFEST.1"];

const MAGIC: [u8; 8] = *b"EVBLMANI";
pub(crate) const BYTES_MAX: u64 = 1 << 30;
/// Leaves room to count on from any manifest that is accepted.
const SERIAL_MAX: u64 = 1 << 62;

const SUMMARY: u32 = 1;
const FILTER: u32 = 2;
const SNAPSHOT: u32 = 3;
const ORIGIN: u32 = 4;
const STORE_CURSORS: u32 = 5;
const NO_RENEW: u32 = 6;
const EXPIRY: u32 = 7;
const REMOVALS: u32 = 8;
const IMPORTED: u32 = 9;

/// The place in the log from which a version is replayed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Manifest {
    pub store: u64,
    /// Counts every manifest that was written, so the newer of two copies shows.
    pub serial: u64,
    /// Counts the manifests that changed what the store holds.
    pub version: u64,
    /// Random, and new whenever the store goes back to an earlier state.
    pub epoch: u64,
    /// `None` after a clean close.
    pub log: Option<LogStart>,
    pub files: Vec<FileEntry>,
    pub filters: Vec<FilterEntry>,
    /// Those of the store itself.
    pub cursors: Cursors,
    pub snapshots: Vec<SnapshotEntry>,
    /// `None` unless the store was restored from a backup, or follows one.
    pub origin: Option<Origin>,
}

impl Manifest {
    /// The filters of this version and of every snapshot.
    pub fn all_filters(&self) -> impl Iterator<Item = &FilterEntry> {
        self.filters.iter().chain(self.snapshots.iter().flat_map(|snapshot| &snapshot.filters))
    }

    /// Tells the copies of one store apart. `None` for the original.
    pub fn branch(&self) -> Option<u64> {
        self.origin.map(|origin| origin.branch)
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableSpec> {
        self.all_filters().flat_map(FilterEntry::tables)
    }

    /// For a filter that a checkpoint has just stored.
    pub fn filter_mut(&mut self, id: u64) -> &mut FilterEntry {
        let found = self.filters.iter_mut().find(|filter| filter.definition.id == id);
        found.expect("a checkpoint stores every filter")
    }

    pub fn snapshot(&self, name: &str) -> Result<&SnapshotEntry> {
        let found = self.snapshots.iter().find(|snapshot| snapshot.name == name);
        found.ok_or_else(|| Error::SnapshotNotFound(name.into()))
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut out = vec![0; Header::BYTES];
        format::put_value(&mut out, SUMMARY, &(self.version, self.epoch, self.log, &self.files));
        self.origin.iter().for_each(|origin| format::put_value(&mut out, ORIGIN, origin));
        put_contents(&mut out, &self.filters, &self.cursors);
        for snapshot in &self.snapshots {
            format::put_value(&mut out, SNAPSHOT, snapshot);
            put_contents(&mut out, &snapshot.filters, &snapshot.cursors);
        }
        if out.len() as u64 > BYTES_MAX {
            let problem = "the manifest would pass 1 GiB; delete snapshots or drop filters";
            return Err(Error::Invalid(problem.into()));
        }
        Header::seal(&mut out, MAGIC, self.store, self.serial);
        Ok(out)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let (header, mut body) = Header::unseal(MAGIC, bytes, "the manifest fails its checksum")?;
        let mut manifest =
            Self { store: header.store, serial: header.fields[0], ..Self::default() };
        while !body.is_empty() {
            match format::take_section(&mut body)? {
                (SUMMARY, section) => {
                    (manifest.version, manifest.epoch, manifest.log, manifest.files) =
                        format::value(section)?;
                }
                (FILTER, section) => manifest.last_contents().0.push(format::value(section)?),
                (STORE_CURSORS, section) => *manifest.last_contents().1 = format::value(section)?,
                (NO_RENEW, _) => manifest.last_filter()?.definition.stop_renewing()?,
                (EXPIRY, section) => {
                    manifest.last_filter()?.expiry_micros = Some(format::value(section)?);
                }
                (REMOVALS, section) => {
                    let (micros, digests) = removals_in(section)?;
                    manifest.last_filter()?.removals.insert(micros, digests);
                }
                (IMPORTED, section) => {
                    let filter = manifest.last_filter()?;
                    let imported: Imported = format::value(section)?;
                    imported.apply(&mut filter.definition, &mut filter.layers)?;
                }
                (SNAPSHOT, section) => manifest.snapshots.push(format::value(section)?),
                (ORIGIN, section) => manifest.origin = Some(format::value(section)?),
                (tag, _) => return Err(Unreadable::Newer(format!("manifest section {tag}"))),
            }
        }
        if !manifest.is_valid() {
            return Err(Unreadable::Damaged("the manifest holds an impossible value"));
        }
        Ok(manifest)
    }

    /// Where a section that is being decoded belongs: in the last snapshot, or else in this version.
    fn last_contents(&mut self) -> (&mut Vec<FilterEntry>, &mut Cursors) {
        match self.snapshots.last_mut() {
            Some(snapshot) => (&mut snapshot.filters, &mut snapshot.cursors),
            None => (&mut self.filters, &mut self.cursors),
        }
    }

    fn last_filter(&mut self) -> Result<&mut FilterEntry, Unreadable> {
        self.last_contents().0.last_mut().ok_or(Unreadable::Damaged("a section follows no filter"))
    }

    fn is_valid(&self) -> bool {
        let files: BTreeSet<u64> = self.files.iter().map(|file| file.id).collect();
        self.epoch != 0
            && self.serial.max(self.version) < SERIAL_MAX
            && self.files.iter().all(|file| file.id > 1)
            && self.all_filters().all(FilterEntry::is_valid)
            && self.tables().flat_map(|table| table.uses.keys()).all(|id| files.contains(id))
    }

    /// Replaces one copy and then the other, so that a crash leaves one of them whole.
    pub fn write(&self, dir: &Dir) -> Result<()> {
        MANIFESTS.iter().try_for_each(|name| self.write_copy(dir, name, || ()))
    }

    /// A failure before `naming` was called has changed nothing.
    pub fn write_copy(&self, dir: &Dir, name: &str, naming: impl FnOnce()) -> Result<()> {
        dir.replace(name, |file| file.write_at(&self.encode()?, 0).map(|()| naming()))
    }

    /// Deletes the second copy on disk, if the first is good and this one fits in its space.
    pub fn make_room(&self, dir: &Dir) -> Result<bool> {
        let Some(second) = dir.open(MANIFESTS[1])?.map(|file| file.len()).transpose()? else {
            return Ok(false);
        };
        let fits = self.encode()?.len() as u64 <= second.next_multiple_of(PAGE_BYTES as u64);
        if !fits || !matches!(Self::read_copy(dir, MANIFESTS[0]), Ok(Some(_))) {
            return Ok(false);
        }
        dir.remove(MANIFESTS[1])?;
        dir.sync().map(|()| true)
    }

    /// Reads the newer good copy, with what is wrong with the other. `None` if neither exists.
    pub fn read(dir: &Dir) -> Result<Option<(Self, Option<Damage>)>> {
        // Against the order of writing, so that a reader who finds the second finds the first.
        let [second, first] = [MANIFESTS[1], MANIFESTS[0]].map(|name| Self::read_copy(dir, name));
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

    /// The store and the serial that a copy's header names, if one has a good header.
    pub fn peek(dir: &Dir) -> Result<Option<(u64, u64)>> {
        for name in MANIFESTS {
            let mut bytes = [0; Header::BYTES];
            dir.open(name)?.map(|file| file.read_at(&mut bytes, 0)).transpose()?;
            if let Ok(header) = Header::decode(MAGIC, &bytes) {
                return Ok(Some((header.store, header.fields[0])));
            }
        }
        Ok(None)
    }

    fn read_copy(dir: &Dir, name: &str) -> Result<Option<Self>> {
        let Some(file) = dir.open(name)? else { return Ok(None) };
        let bytes = file.read_all(BYTES_MAX)?.ok_or(Unreadable::Damaged("the file is too long"));
        bytes.and_then(|bytes| Self::decode(&bytes)).map(Some).map_err(|e| e.at(file.path(), 0))
    }
}

/// A section for a later feature is written only where that is used, so that earlier releases go on
/// opening the stores that use none.
fn put_contents(out: &mut Vec<u8>, filters: &[FilterEntry], cursors: &Cursors) {
    for filter in filters {
        format::put_value(out, FILTER, filter);
        if let Some(imported) = Imported::of(&filter.definition, &filter.layers) {
            format::put_value(out, IMPORTED, &imported);
        }
        if !filter.definition.settings.renews() {
            format::put_section(out, NO_RENEW, &[]);
        }
        if let Some(micros) = &filter.expiry_micros {
            format::put_value(out, EXPIRY, micros);
        }
        for (micros, digests) in &filter.removals {
            let digests: Vec<Digest> = digests.iter().copied().collect();
            format::put_section(
                out,
                REMOVALS,
                &[&micros.to_le_bytes(), bytemuck::cast_slice(&digests)],
            );
        }
    }
    if !cursors.is_empty() {
        format::put_value(out, STORE_CURSORS, cursors);
    }
}

fn removals_in(section: &[u8]) -> Result<(u64, BTreeSet<Digest>), Unreadable> {
    let cut_short = Unreadable::Damaged("a list of removals is cut short");
    let (micros, digests) = section.split_first_chunk().ok_or(cut_short.clone())?;
    let (digests, []) = digests.as_chunks::<{ size_of::<Digest>() }>() else {
        return Err(cut_short);
    };
    Ok((u64::from_le_bytes(*micros), digests.iter().map(|&bytes| bytemuck::cast(bytes)).collect()))
}
