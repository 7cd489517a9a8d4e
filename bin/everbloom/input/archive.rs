//! Telling compressed data from text, by its first bytes.
//!
//! The crates for this want a fixed number of bytes, for which a slow pipe's first line would wait.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

#[derive(Debug, PartialEq)]
pub enum Start {
    Archive(Format),
    Text,
    /// More bytes are needed to tell.
    Undecided,
}

/// Each byte of a format's start lies between these two. No text starts so.
const MAGICS: [(Format, &[u8], &[u8]); 6] = [
    (Format::Gzip, b"\x1f\x8b\x08", b"\x1f\x8b\x08"),
    (Format::Zstd, b"\x28\xb5\x2f\xfd", b"\x28\xb5\x2f\xfd"),
    // A skippable frame, with which pzstd starts.
    (Format::Zstd, b"\x50\x2a\x4d\x18", b"\x5f\x2a\x4d\x18"),
    (Format::Xz, b"\xfd7zXZ\0", b"\xfd7zXZ\0"),
    // A block, its checksum and the top of an index into it; or else the end of an empty stream.
    (Format::Bzip2, b"BZh11AY&SY\0\0\0\0\0", b"BZh91AY&SY\xff\xff\xff\xff\x07"),
    (Format::Bzip2, b"BZh1\x17rE8P\x90", b"BZh9\x17rE8P\x90"),
];

/// What a stream that starts with `head` is. Decided as early as can be, for a slow pipe.
pub fn start(head: &[u8], at_end: bool) -> Start {
    let fits = |(_, low, high): &(Format, &[u8], &[u8])| {
        head.iter()
            .zip(low.iter().zip(*high))
            .all(|(byte, (low, high))| (low..=high).contains(&byte))
    };
    match MAGICS.into_iter().find(fits) {
        Some((format, magic, _)) if head.len() >= magic.len() => Start::Archive(format),
        Some(_) if !at_end => Start::Undecided,
        // It was cut within its first bytes, as its decoder will say.
        Some((format, ..)) if head.len() >= 4 && !head.ends_with(b"\n") => Start::Archive(format),
        _ => Start::Text,
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
