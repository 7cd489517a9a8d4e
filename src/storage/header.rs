//! What all of a store's files share: a fixed header, and tagged sections.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Damage, Error, Result};
use crate::storage::disk::File;

#[cfg(target_endian = "big")]
compile_error!("the file format is little-endian, and this crate does not swap bytes");

/// The number of the file format that this release writes.
pub(crate) const FORMAT: u32 = 2;

/// Why bytes could not be decoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Damaged(&'static str),
    /// The checksum is good, but this release does not know the contents.
    Newer(String),
}

impl Unreadable {
    /// For one of a store's files.
    pub fn at(self, file: &Path, offset: u64) -> Error {
        self.into_error(file, offset, Error::Corrupt)
    }

    /// `damaged` makes the error that suits the kind of file.
    pub fn into_error(self, file: &Path, offset: u64, damaged: fn(Damage) -> Error) -> Error {
        match self {
            Self::Damaged(problem) => damaged(Damage::new(file, offset, problem)),
            Self::Newer(what) => Error::NewerFormat { file: file.into(), what },
        }
    }
}

/// The first 64 bytes of every file. Their meaning is the same in every format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    magic: [u8; 8],
    pub format: u32,
    /// Features that a reader must know. None is defined.
    flags: u32,
    pub store: u64,
    /// Each kind of file gives these its own meaning.
    pub fields: [u64; 4],
    reserved: u32,
    crc: u32,
}

impl Header {
    pub const BYTES: usize = size_of::<Self>();

    pub fn new(magic: [u8; 8], store: u64, fields: [u64; 4]) -> Self {
        let header = Self { magic, format: FORMAT, store, fields, ..Self::zeroed() };
        Self { crc: header.checksum(), ..header }
    }

    /// Whether both name the same file, whichever release wrote them.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.magic, self.store, self.fields) == (other.magic, other.store, other.fields)
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    fn checksum(&self) -> u32 {
        crc32fast::hash(&self.bytes()[..Self::BYTES - 4])
    }

    /// Fills in the header of a file that is written whole: a number, then the length and the
    /// checksum of all that follows.
    pub fn seal(file: &mut [u8], magic: [u8; 8], store: u64, number: u64) {
        let (head, body) = file.split_at_mut(Self::BYTES);
        let fields = [number, body.len() as u64, crc32fast::hash(body).into(), 0];
        head.copy_from_slice(Self::new(magic, store, fields).bytes());
    }

    /// The header and the verified body of a sealed file.
    pub fn unseal<'a>(
        magic: [u8; 8],
        file: &'a [u8],
        problem: &'static str,
    ) -> Result<(Self, &'a [u8]), Unreadable> {
        let (header, body) = (Self::decode(magic, file)?, &file[Self::BYTES..]);
        let whole = header.fields[1..3] == [body.len() as u64, crc32fast::hash(body).into()];
        whole.then_some((header, body)).ok_or(Unreadable::Damaged(problem))
    }

    /// The outer error is the disk's, and the inner one is about the bytes that it gave.
    pub fn read(magic: [u8; 8], file: &File) -> Result<Result<Self, Unreadable>> {
        let mut bytes = [0; Self::BYTES];
        let read = file.read_at(&mut bytes, 0)?;
        Ok(Self::decode(magic, &bytes[..read]))
    }

    pub fn decode(magic: [u8; 8], bytes: &[u8]) -> Result<Self, Unreadable> {
        let bytes = bytes.get(..Self::BYTES).ok_or(Unreadable::Damaged("the file is cut short"))?;
        let header: Self = bytemuck::pod_read_unaligned(bytes);
        if header.magic != magic || header.crc != header.checksum() {
            Err(Unreadable::Damaged("the header fails its checksum"))
        } else if !(1..=FORMAT).contains(&header.format) {
            Err(Unreadable::Newer(format!("format {}", header.format)))
        } else if header.flags != 0 {
            Err(Unreadable::Newer(format!("feature flags {:#x}", header.flags)))
        } else {
            Ok(header)
        }
    }
}

/// Appends a section: its tag, its length, the parts, and zeros up to a multiple of 8 bytes.
pub(crate) fn put_section(out: &mut Vec<u8>, tag: u32, parts: &[&[u8]]) {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    out.extend(tag.to_le_bytes());
    out.extend((len as u32).to_le_bytes());
    for part in parts {
        out.extend_from_slice(part);
    }
    out.resize(out.len().next_multiple_of(8), 0);
}

/// Makes the section at the start of `bytes` reach to their end, which is a multiple of 8 away.
pub(crate) fn close_section(bytes: &mut [u8]) {
    let len = (bytes.len() - 8) as u32;
    bytes[4..8].copy_from_slice(&len.to_le_bytes());
}

/// Adds to the last section of `out`, which begins at `start`.
#[inline]
pub(crate) fn extend_section(out: &mut Vec<u8>, start: usize, more: &[u8]) {
    let len = &mut out[start + 4..start + 8];
    let before = bytemuck::pod_read_unaligned::<u32>(len);
    len.copy_from_slice(&(before + more.len() as u32).to_le_bytes());
    out.truncate(start + 8 + before as usize);
    out.extend_from_slice(more);
    out.resize(out.len().next_multiple_of(8), 0);
}

/// Appends a section that holds one value.
pub(crate) fn put_value(out: &mut Vec<u8>, tag: u32, value: &impl Serialize) {
    let bytes = postcard::to_allocvec(value).expect("plain data with known lengths serializes");
    put_section(out, tag, &[&bytes]);
}

/// Takes the next section's tag and contents off the front of `bytes`.
pub(crate) fn take_section<'a>(bytes: &mut &'a [u8]) -> Result<(u32, &'a [u8]), Unreadable> {
    let overrun = Unreadable::Damaged("a section is longer than what holds it");
    let (head, rest) = bytes.split_first_chunk::<8>().ok_or(overrun.clone())?;
    let [tag, len]: [u32; 2] = bytemuck::pod_read_unaligned(head);
    let padded = (len as usize).checked_next_multiple_of(8).ok_or(overrun.clone())?;
    let (section, rest) = rest.split_at_checked(padded).ok_or(overrun)?;
    *bytes = rest;
    Ok((tag, &section[..len as usize]))
}

/// Decodes a section that holds one value.
pub(crate) fn value<T: DeserializeOwned>(section: &[u8]) -> Result<T, Unreadable> {
    match postcard::take_from_bytes(section) {
        Ok((value, [])) => Ok(value),
        _ => Err(Unreadable::Damaged("a section does not hold what its tag says")),
    }
}
