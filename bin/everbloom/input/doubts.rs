//! Signs that a source is not what its options say. Any bytes make a key, so these are warnings.

use std::fmt;

use memchr::memmem;

use super::archive::{self, Start};
use super::source::Source;
use super::syntax::{BYTE_ORDER_MARK, Shape, Syntax};
use crate::console::output;

/// How much of a source's start is looked at for binary data.
const SAMPLE_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    Zip,
    Archive,
    Nul,
    Binary,
    LoneCr,
    NoNul,
    WideRow,
    Mark,
    NotUtf8,
    Decomposed,
    Padded,
    LateQuote,
    EmptyKey,
    ShortRow,
    LikeHeader,
    HeaderAgain,
    OtherColumns,
}

impl Doubt {
    /// Whether the source's keys are more likely wrong than right.
    fn is_grave(self) -> bool {
        use Doubt::*;
        matches!(self, Zip | Archive | Nul | Binary | LoneCr | NoNul | WideRow)
    }
}

/// Completes "FILE, line N ...".
impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zip => {
                "starts a zip file or a workbook, which is not unpacked; use `unzip -p`, or save \
                 the sheet as CSV"
            }
            Self::Archive => {
                "starts compressed data inside the text, which is not unpacked; decompress it first"
            }
            Self::Nul => {
                "holds NUL bytes, kept as part of the key; pass -0 if they end keys, or else save \
                 the file as UTF-8 text"
            }
            Self::Binary => {
                "starts data that is not text, nor gzip, zstd, xz or bzip2; save it as UTF-8 text"
            }
            Self::LoneCr => "holds a lone CR, kept as part of the key; only LF and CRLF end a line",
            Self::NoNul => {
                "holds line breaks, and no NUL ends it; leave out -0 if the input has one key a line"
            }
            Self::WideRow => {
                "has more cells than the header, so its key may come from the wrong one; a cell \
                 that holds the delimiter needs quotes"
            }
            Self::Mark => {
                "holds a byte-order mark, as joined files do, and it is kept as text; name the \
                 files one by one"
            }
            Self::NotUtf8 => {
                "has a key that is not UTF-8, so it will not match the same text in UTF-8; save \
                 the file as UTF-8"
            }
            Self::Decomposed => {
                "has a key with an accent apart from its letter (Unicode NFD), so it will not \
                 match the same text in the usual form, NFC"
            }
            Self::Padded => "has white space around its key, kept as part of it; --trim strips it",
            Self::LateQuote => {
                "has a space before an opening quote, so the quotes are kept as part of the key"
            }
            Self::EmptyKey => "has an empty key; all such records count as the same one",
            Self::ShortRow => "has fewer cells than the header",
            Self::LikeHeader => {
                "holds the column's name, and is read as data; if it is the header of another \
                 table, name the files one by one"
            }
            Self::HeaderAgain => "repeats the header, as joined files do, and is not taken as a key",
            Self::OtherColumns => {
                "starts rows that do not line up with the header that was printed; they are \
                 printed as they are"
            }
        })
    }
}

/// The doubts about one source. Each is voiced once.
pub struct Doubts<'a> {
    source: &'a Source,
    syntax: &'a Syntax,
    raised: Vec<Doubt>,
}

impl<'a> Doubts<'a> {
    pub fn new(source: &'a Source, syntax: &'a Syntax) -> Self {
        Self { source, syntax, raised: Vec::new() }
    }

    pub fn raise(&mut self, doubt: Doubt, line: u64) {
        if self.raised.contains(&doubt) || self.is_suspect() && doubt.is_grave() {
            return;
        }
        self.raised.push(doubt);
        let place = self.source.place(self.syntax, line);
        output::alert("warning", format_args!("{place} {doubt}"));
    }

    /// Whether the source should replace no filter without a word from the user.
    pub fn is_suspect(&self) -> bool {
        self.raised.iter().any(|doubt| doubt.is_grave())
    }

    /// Looks at `bytes[fresh..]`. The bytes start with the record on `line`.
    pub fn survey(&mut self, bytes: &[u8], fresh: usize, line: u64) {
        if line == 1 && bytes.starts_with(b"PK\x03\x04") {
            self.raise(Doubt::Zip, line);
        }
        if self.syntax.null || self.is_suspect() {
            return;
        }
        let line_at = |at: usize| line + memchr::memchr_iter(b'\n', &bytes[..at]).count() as u64;
        if let Some(at) = memchr::memchr(0, &bytes[fresh..]).map(|at| fresh + at) {
            let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |end| end + 1);
            let packed = matches!(archive::start(&bytes[start..], false), Start::Archive(_));
            self.raise(if packed { Doubt::Archive } else { Doubt::Nul }, line_at(at));
        } else if line == 1 && is_binary(&bytes[..bytes.len().min(SAMPLE_BYTES)]) {
            self.raise(Doubt::Binary, line);
        } else if let Some(at) = self.kept_mark(bytes, fresh) {
            self.raise(Doubt::Mark, line_at(at));
        }
    }

    /// The first byte-order mark that will not be dropped. In JSON, one is a character or an error.
    fn kept_mark(&self, bytes: &[u8], fresh: usize) -> Option<usize> {
        if matches!(self.syntax.shape, Shape::Json { .. }) || self.raised.contains(&Doubt::Mark) {
            return None;
        }
        let from = fresh.saturating_sub(BYTE_ORDER_MARK.len() - 1);
        let mut marks = memmem::find_iter(&bytes[from..], BYTE_ORDER_MARK).map(|at| from + at);
        marks.find(|&at| {
            let before = &bytes[..at];
            let starts_record = matches!(before.last(), None | Some(b'\n' | b'\r'));
            self.syntax.is_bare() || !(starts_record || before.ends_with(BYTE_ORDER_MARK))
        })
    }
}

/// Either sign alone is common in text: an older encoding, or control characters between fields.
fn is_binary(sample: &[u8]) -> bool {
    str::from_utf8(sample).is_err_and(|error| error.error_len().is_some())
        && sample.iter().copied().any(archive::is_control)
}
