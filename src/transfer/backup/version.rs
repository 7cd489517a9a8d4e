//! One version of a backup: a manifest, and the objects that hold its pages and its log.
//! Every struct here is part of the backup format.

use serde::{Deserialize, Serialize};

use super::destination::{Destination, Listing, Sink};
use super::transfer::measure;
use crate::error::Result;
use crate::storage::header::{self, Header, Unreadable};
use crate::storage::pages::{LogStart, Manifest, Stamp};

const MAGIC: [u8; 8] = *b"EVBLBACK";
/// Sorts after the name of every other object, so that a listing can start there.
const PREFIX: &str = "version-";
/// Numbers are written with twelve digits, so that their names sort as they do.
const NUMBER_MAX: u64 = 999_999_999_999;
/// Twice the longest manifest.
const BYTES_MAX: usize = 2 << 30;
/// Above the longest frame, with a full chunk before it.
const CHUNK_BYTES_MAX: u64 = 1 << 30;

const OBJECTS: u32 = 1;
const MANIFEST: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Pages,
    Frames,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Object {
    pub kind: Kind,
    /// The version that it was put for.
    pub number: u64,
    /// A page file's own, or a hash of the contents.
    pub id: u64,
    pub bytes: u64,
    pub crc: u32,
}

impl Object {
    pub fn name(&self) -> String {
        let ending = if self.kind == Kind::Pages { "pages" } else { "frames" };
        format!("{:012}-{:016x}{:08x}.{ending}", self.number, self.id, self.crc)
    }

    /// Gives the object to `sink`, and then fails unless it was whole.
    pub fn fetch(&self, from: &dyn Destination, sink: Sink) -> Result<()> {
        let (name, mut left) = (self.name(), self.bytes);
        let get = |sink: Sink| {
            let found = from.get(&name, &mut |bytes| {
                let rest = left.checked_sub(bytes.len() as u64);
                left = rest.ok_or_else(|| from.damaged(&name, "the object is too long"))?;
                sink(bytes)
            })?;
            found.then_some(()).ok_or_else(|| from.damaged(&name, "the object is missing"))
        };
        if measure(get, sink)? != (self.bytes, self.crc) {
            return Err(from.damaged(&name, "the object fails its checksum"));
        }
        Ok(())
    }
}

/// Some frames of the log, and the place in the store's log just after the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub object: Object,
    pub end: LogStart,
}

#[derive(Debug, Clone)]
pub(crate) struct BackupVersion {
    pub stamp: Stamp,
    /// As the store had it.
    pub manifest: Manifest,
    /// One for each of the manifest's files. The checksum differs if mending changed the file.
    pub pages: Vec<Object>,
    /// The frames to replay on top of the manifest.
    pub log: Vec<Chunk>,
    /// When it replaced the version before, whose grace period began then.
    pub committed_micros: u64,
}

/// The version that an object of this name was put for. `None` if it is no part of a backup.
pub(super) fn number_in(name: &str) -> Option<u64> {
    let digits = name.strip_prefix(PREFIX).or_else(|| {
        let stem = name.strip_suffix(".pages").or(name.strip_suffix(".frames"))?;
        stem.split_once('-').filter(|(_, id)| id.len() == 24).map(|(digits, _)| digits)
    })?;
    let number = digits.parse().ok().filter(|&number| number < NUMBER_MAX)?;
    (format!("{number:012}") == digits).then_some(number)
}

impl BackupVersion {
    pub fn name(number: u64) -> String {
        format!("{PREFIX}{number:012}")
    }

    /// The numbers of the versions in a listing, ascending.
    pub fn numbers(listing: &Listing) -> impl DoubleEndedIterator<Item = u64> {
        listing.keys().filter(|name| name.starts_with(PREFIX)).filter_map(|name| number_in(name))
    }

    /// The numbers of the versions that a destination keeps, ascending.
    pub fn kept(at: &dyn Destination) -> Result<Vec<u64>> {
        Ok(Self::numbers(&at.list(&Self::name(0))?).collect())
    }

    /// The highest number, if it is at least `least`.
    pub fn newest(at: &dyn Destination, least: u64) -> Result<Option<u64>> {
        Ok(Self::numbers(&at.list(&Self::name(least.saturating_sub(1)))?).next_back())
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.pages.iter().chain(self.log.iter().map(|chunk| &chunk.object))
    }

    pub fn bytes(&self) -> u64 {
        self.objects().map(|object| object.bytes).sum()
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut out = vec![0; Header::BYTES];
        let objects = (self.stamp, self.committed_micros, &self.pages, &self.log);
        header::put_value(&mut out, OBJECTS, &objects);
        header::put_section(&mut out, MANIFEST, &[&self.manifest.encode()?]);
        Header::seal(&mut out, MAGIC, self.manifest.store, self.stamp.number);
        Ok(out)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let (_, mut body) = Header::unseal(MAGIC, bytes, "the version fails its checksum")?;
        let (mut objects, mut manifest) = (None, None);
        while !body.is_empty() {
            match header::take_section(&mut body)? {
                (OBJECTS, section) => objects = Some(header::value(section)?),
                (MANIFEST, section) => manifest = Some(Manifest::decode(section)?),
                (tag, _) => return Err(Unreadable::Newer(format!("backup section {tag}"))),
            }
        }
        const IMPOSSIBLE: Unreadable = Unreadable::Damaged("the version holds an impossible value");
        let ((stamp, committed_micros, pages, log), manifest) =
            objects.zip(manifest).ok_or(IMPOSSIBLE)?;
        Some(Self { stamp, manifest, pages, log, committed_micros })
            .filter(Self::is_valid)
            .ok_or(IMPOSSIBLE)
    }

    fn is_valid(&self) -> bool {
        let files = self.manifest.files.iter().map(|file| (file.id, file.bytes()));
        files.eq(self.pages.iter().map(|object| (object.id, object.bytes)))
            && self.log.iter().all(|chunk| chunk.object.bytes <= CHUNK_BYTES_MAX)
            && self.stamp.taken_micros <= 1 << 62
    }

    pub fn read(from: &dyn Destination, number: u64) -> Result<Self> {
        let (name, mut bytes) = (Self::name(number), Vec::new());
        let found = from.get(&name, &mut |more| {
            bytes.extend_from_slice(more);
            let fits = (bytes.len() <= BYTES_MAX).then_some(());
            fits.ok_or_else(|| from.damaged(&name, "the object is too long"))
        })?;
        match Self::decode(&bytes) {
            _ if !found => Err(from.damaged(&name, "the object is missing")),
            Ok(version) if version.stamp.number == number => Ok(version),
            Ok(_) => Err(from.damaged(&name, "the object holds another version")),
            Err(why) => Err(from.unreadable(&name, why)),
        }
    }
}
