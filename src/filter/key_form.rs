//! What a filter does to a key that is text before it hashes it. Filters hold keys in this form, so
//! the rules can never change.

use std::fmt;
use std::ops::BitOr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// What a filter does to each key that is text: UTF-8 with no NUL in it. Other bytes stay as they
/// are, and so does an integer that is given as a [`Key`](crate::Key).
///
/// ```
/// use everbloom::{FilterConfig, Store};
///
/// let store = Store::temporary()?;
/// let names = store.filter("names", FilterConfig::default().trim(true).lowercase(true))?;
/// names.insert(" Aster")?;
/// assert!(names.contains("ASTER")?);
/// # Ok::<(), everbloom::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyForm {
    /// Unicode's white space at either end is stripped.
    pub trim: bool,
    /// It is put in lower case, by Unicode's rules.
    pub lowercase: bool,
    /// It is hexadecimal, and stands for those bytes.
    pub hex: bool,
}

impl KeyForm {
    /// Whether it leaves every key as it is.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        !(self.trim | self.lowercase | self.hex)
    }

    /// Appends what a key becomes. It fails for text that should be hexadecimal and is not.
    ///
    /// A filter's own calls take such text as it is, since they cannot tell it from decoded bytes.
    pub fn apply(self, key: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let is_text = memchr::memchr(0, key).is_none() && str::from_utf8(key).is_ok();
        if is_text { self } else { Self::default() }.apply_to_text(key, out)
    }

    /// For the command line, whose input is text by the user's word, in whatever encoding.
    #[doc(hidden)]
    #[inline]
    pub fn apply_to_text(self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let text = if self.trim { trimmed(text) } else { text };
        if self.hex {
            let start = out.len();
            out.resize(start + text.len() / 2, 0);
            if let Err(error) = hex::decode_to_slice(text, &mut out[start..]) {
                out.truncate(start);
                let problem = format!("the key must be pairs of hexadecimal digits ({error})");
                return Err(Error::Invalid(problem));
            }
        } else if !self.lowercase {
            out.extend_from_slice(text);
        } else if text.is_ascii() {
            out.extend(text.iter().map(u8::to_ascii_lowercase));
        } else {
            for part in text.utf8_chunks() {
                out.extend_from_slice(part.valid().to_lowercase().as_bytes());
                out.extend_from_slice(part.invalid());
            }
        }
        Ok(())
    }
}

impl BitOr for KeyForm {
    type Output = Self;

    /// All that either does.
    fn bitor(self, other: Self) -> Self {
        let Self { trim, lowercase, hex } = other;
        Self { trim: self.trim | trim, lowercase: self.lowercase | lowercase, hex: self.hex | hex }
    }
}

/// Such as `trim and lowercase`, or `plain`.
impl fmt::Display for KeyForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = [(self.trim, "trim"), (self.lowercase, "lowercase"), (self.hex, "hex")];
        let names: Vec<_> = steps.iter().filter(|(is_set, _)| *is_set).map(|step| step.1).collect();
        if names.is_empty() { f.write_str("plain") } else { f.write_str(&names.join(" and ")) }
    }
}

/// Without Unicode's white space at either end. The text need not be UTF-8.
#[inline]
pub fn trimmed(text: &[u8]) -> &[u8] {
    match text {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => trimmed_by_character(text),
    }
}

fn trimmed_by_character(text: &[u8]) -> &[u8] {
    let head = text.utf8_chunks().next().map_or("", |part| part.valid());
    let text = &text[head.len() - head.trim_start().len()..];
    let last = text.utf8_chunks().last().filter(|part| part.invalid().is_empty());
    let tail = last.map_or("", |part| part.valid());
    &text[..text.len() - (tail.len() - tail.trim_end().len())]
}
