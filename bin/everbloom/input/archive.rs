//! Telling compressed data from text, by its first bytes.

use std::fmt;

/// Compressed data has a control character this near its start, and text does not.
const HEAD_BYTES: usize = 256;
/// No format's header is longer, so less than this with no last line break is taken for a cut one.
const HEADER_BYTES_MAX: usize = 18;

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

struct Magic {
    format: Format,
    /// Each byte lies between these two.
    low: &'static [u8],
    high: &'static [u8],
    /// A whole file of fewer bytes is more likely a key than a cut archive.
    least: usize,
}

const MAGICS: [Magic; 6] = [
    Magic { format: Format::Gzip, low: b"\x1f\x8b", high: b"\x1f\x8b", least: 2 },
    Magic { format: Format::Zstd, low: b"\x28\xb5\x2f\xfd", high: b"\x28\xb5\x2f\xfd", least: 2 },
    // A skippable frame, with which pzstd starts.
    Magic { format: Format::Zstd, low: b"\x50\x2a\x4d\x18", high: b"\x5f\x2a\x4d\x18", least: 4 },
    Magic { format: Format::Xz, low: b"\xfd7zXZ\0", high: b"\xfd7zXZ\0", least: 2 },
    // A block, or else the end of an empty stream.
    Magic { format: Format::Bzip2, low: b"BZh11AY&SY", high: b"BZh91AY&SY", least: 4 },
    Magic { format: Format::Bzip2, low: b"BZh1\x17rE8P\x90", high: b"BZh9\x17rE8P\x90", least: 4 },
];

impl Magic {
    /// As far as the head goes.
    fn fits(&self, head: &[u8]) -> bool {
        let bounds = self.low.iter().zip(self.high);
        head.iter().zip(bounds).all(|(byte, (low, high))| (low..=high).contains(&byte))
    }
}

/// What a stream that starts with `head` is. Decided as early as can be, for a slow pipe.
pub fn start(head: &[u8], at_end: bool) -> Start {
    let head = &head[..head.len().min(HEAD_BYTES)];
    let Some(magic) = MAGICS.iter().find(|magic| magic.fits(head)) else {
        return Start::Text;
    };
    if head.iter().skip(magic.low.len()).copied().any(is_control) {
        return Start::Archive(magic.format);
    }
    if !at_end && head.len() < HEAD_BYTES {
        return Start::Undecided;
    }
    let cut = (magic.least..HEADER_BYTES_MAX).contains(&head.len()) && !head.ends_with(b"\n");
    if cut { Start::Archive(magic.format) } else { Start::Text }
}

/// A byte that lines of text do not have. Escape is left out, since logs have colours.
pub fn is_control(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, b'\t' | b'\n' | b'\r' | 0x1b)
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Bzip2 => "bzip2",
        })
    }
}
