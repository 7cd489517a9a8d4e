//! Reading a manifest of either format, and choosing between its two copies.

use std::collections::BTreeSet;

use super::disk::Dir;
use super::format1;
use super::header::{Header, Unreadable};
use super::pages::manifest::{BYTES_MAX, MAGIC, PIECE_BYTES};
use super::pages::sections::SectionReader;
use super::pages::{MANIFESTS, Manifest};
use crate::error::{Damage, Error, Result};
use crate::filter::PAGE_BYTES;

/// Leaves room to count on from any manifest that is accepted.
const SERIAL_MAX: u64 = 1 << 62;
const BAD_CHECKSUM: &str = "the manifest fails its checksum";

impl Manifest {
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

    /// Undoes [`Manifest::make_room`], where the second copy found no room afterwards.
    pub fn restore_second_copy(dir: &Dir) -> Result<()> {
        if let (Some(first), None) = (dir.open(MANIFESTS[0])?, dir.open(MANIFESTS[1])?)
            && let Some(bytes) = first.read_all(BYTES_MAX)?
        {
            // The second copy must never be the newer one after a crash.
            dir.sync()?;
            dir.replace(MANIFESTS[1], |second| second.write_at(&bytes, 0))?;
        }
        Ok(())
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
            if let Some(file) = dir.open(name)?
                && let Ok(header) = Header::read(MAGIC, &file)?
            {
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
