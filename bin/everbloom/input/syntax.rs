//! How keys are written in the input, and how a field's text becomes a key.

use std::num::NonZeroUsize;

use everbloom::KeyForm;
pub use everbloom::internal::trimmed;

const RECORD_BYTES_MAX: usize = 64 << 20;
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Syntax {
    pub shape: Shape,
    pub null: bool,
    /// Bytes that are not text, or could mean two things, are taken as they are.
    pub raw: bool,
    /// What the options ask of a key's text.
    pub asked: KeyForm,
    /// That, and what the filter does, once it is known.
    pub form: KeyForm,
    /// Whether the filter takes documents, in which case and spacing do not matter.
    pub documents: bool,
    /// `None` makes a record without a key an error.
    pub missing: Option<Missing>,
}

/// What a record is, and which of its fields make the key.
pub enum Shape {
    Lines,
    Fields { numbers: Vec<NonZeroUsize>, delimiter: String },
    Csv { columns: Vec<String>, delimiter: Option<u8> },
    Json { paths: Vec<String> },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Missing {
    /// Drop it
    Skip,
    /// Print it, and record no key
    Keep,
}

impl Shape {
    pub fn field_count(&self) -> usize {
        match self {
            Self::Lines => 1,
            Self::Fields { numbers, .. } => numbers.len(),
            Self::Csv { columns, .. } => columns.len(),
            Self::Json { paths } => paths.len(),
        }
    }
}

impl Syntax {
    /// What ends a record that has no ending of its own.
    pub fn ending(&self) -> &'static [u8] {
        if self.null { b"\0" } else { b"\n" }
    }

    /// Whether each line is a key and no more, as opposed to a record that holds one.
    pub fn is_bare(&self) -> bool {
        matches!(self.shape, Shape::Lines) && !self.form.trim && !self.form.lowercase
    }

    /// Refuses a record, or the start of one, that is past the limit.
    pub fn admit(&self, record_bytes: usize) -> Result<(), &'static str> {
        if record_bytes > RECORD_BYTES_MAX {
            return Err(match self.shape {
                Shape::Csv { .. } => "the row is longer than 64 MiB; look for a quote left open",
                _ => "the record is longer than 64 MiB; check that the input has one a line",
            });
        }
        Ok(())
    }

    /// Refuses a key that would not match the same words from another file.
    #[inline]
    pub fn check_text(&self, key: &[u8]) -> Result<(), &'static str> {
        if self.raw || self.null || key.is_ascii() {
            Ok(())
        } else if simdutf8::basic::from_utf8(key).is_err() {
            Err("the key is not text in UTF-8; save the file as UTF-8, or convert it as with \
                 `iconv -f cp1252 -t utf-8`; --raw takes its bytes as they are")
        } else if !self.documents && memchr::memmem::find(key, BYTE_ORDER_MARK).is_some() {
            Err("a byte-order mark is inside the key, as where a file with no last line break was \
                 joined to the next; name the files one by one, or pass --raw to keep it")
        } else {
            Ok(())
        }
    }

    /// Refuses a field with no quotes whose outer white space may or may not be meant.
    #[inline]
    pub fn check_edges(&self, field: &[u8]) -> Result<(), &'static str> {
        if self.raw || self.documents || self.form.trim || trimmed(field).len() == field.len() {
            return Ok(());
        }
        Err("the key has white space around it; --trim strips it, and --raw keeps it")
    }

    /// Appends the bytes that a field's text stands for.
    #[inline]
    pub fn append_field(&self, text: &[u8], key: &mut Vec<u8>) -> Result<(), String> {
        match self.form.apply_to_text(text, key) {
            Ok(()) => Ok(()),
            Err(error) if self.asked.hex => Err(format!("--hex was given, so {error}")),
            Err(_) if self.raw => {
                key.extend_from_slice(text);
                Ok(())
            }
            Err(error) => {
                Err(format!("the filter was made with --hex, so {error}; --raw takes it as it is"))
            }
        }
    }
}

/// Without the byte-order marks that joined files leave at the start of a record.
pub fn unmarked(mut text: &[u8]) -> &[u8] {
    while let Some(rest) = text.strip_prefix(BYTE_ORDER_MARK) {
        text = rest;
    }
    text
}
