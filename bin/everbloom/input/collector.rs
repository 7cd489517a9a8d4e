//! Turning the records of one source into keys.

use super::chunk::Chunk;
use super::doubts::{Doubt, Doubts};
use super::syntax::{Missing, Shape, Syntax, trimmed};

pub struct Collector<'a> {
    syntax: &'a Syntax,
    /// Whether the verb prints records, so that they must be kept.
    printing: bool,
    chunk: Chunk,
    doubts: Doubts<'a>,
    /// Where the record being read starts, counted from 1.
    line: u64,
    /// The records that lacked a field.
    missing: u64,
}

/// A record as it was written.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub text: &'a [u8],
    pub ending: &'a [u8],
}

impl<'a> Collector<'a> {
    pub fn new(syntax: &'a Syntax, printing: bool, doubts: Doubts<'a>) -> Self {
        Self { syntax, printing, chunk: Chunk::default(), doubts, line: 1, missing: 0 }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn pass_lines(&mut self, lines: u64) {
        self.line += lines;
    }

    pub fn is_printing(&self) -> bool {
        self.printing
    }

    /// Warns about the record being read.
    pub fn doubt(&mut self, doubt: Doubt) {
        self.doubts.raise(doubt, self.line);
    }

    /// Looks for signs of another kind of file in what was just read, `unfinished[fresh..]`.
    pub fn survey(&mut self, unfinished: &[u8], fresh: usize) {
        self.doubts.survey(unfinished, fresh, self.line);
    }

    /// A line that is its own key.
    pub fn bare(&mut self, line: &[u8]) -> Result<(), String> {
        if self.syntax.hex {
            let record = Written { text: line, ending: self.syntax.ending() };
            return self.keyed(record, &[line]);
        }
        self.chunk.push_bare(line, self.syntax.ending()[0]);
        Ok(())
    }

    /// A record, and the fields that make its key.
    pub fn keyed(&mut self, record: Written, fields: &[impl AsRef<[u8]>]) -> Result<(), String> {
        let syntax = self.syntax;
        self.chunk.push_key(|key| match fields {
            [field] => syntax.append_field(field.as_ref(), key),
            _ => {
                fields.iter().try_for_each(|field| syntax.append_counted_field(field.as_ref(), key))
            }
        })?;
        if self.printing {
            self.chunk.push_record(record.text, record.ending);
        }
        if !syntax.is_bare() {
            self.look_over(fields);
        }
        Ok(())
    }

    /// A record without one of the fields. `why` names it.
    pub fn lacking(&mut self, record: Written, why: impl FnOnce() -> String) -> Result<(), String> {
        match self.syntax.missing {
            None => {
                let ways = "--missing skip drops such records, and --missing keep passes them on";
                return Err(format!("{}; {ways}", why()));
            }
            Some(Missing::Keep) => self.keyless(record),
            Some(Missing::Skip) => {}
        }
        self.missing += 1;
        Ok(())
    }

    /// A record that is printed whatever the filter holds.
    pub fn keyless(&mut self, record: Written) {
        if self.printing {
            self.chunk.push_keyless(record.text, record.ending);
        }
    }

    /// Warns of a key that is probably not the one that was meant.
    fn look_over(&mut self, fields: &[impl AsRef<[u8]>]) {
        let Syntax { shape, trim, null, .. } = self.syntax;
        let mut empty = true;
        for field in fields.iter().map(AsRef::as_ref) {
            let inner = trimmed(field);
            empty &= if *trim { inner.is_empty() } else { field.is_empty() };
            if inner.len() < field.len() {
                match shape {
                    Shape::Csv { .. } if field.starts_with(b" \"") => self.doubt(Doubt::LateQuote),
                    Shape::Csv { .. } | Shape::Fields { .. } if !trim => self.doubt(Doubt::Padded),
                    _ => {}
                }
            }
            if !null && !field.is_ascii() {
                match str::from_utf8(field) {
                    Err(_) => self.doubt(Doubt::NotUtf8),
                    Ok(text) if is_decomposed(text) => self.doubt(Doubt::Decomposed),
                    Ok(_) => {}
                }
            }
        }
        if empty {
            self.doubt(Doubt::EmptyKey);
        }
    }

    pub fn swap_chunk(&mut self, empty: Chunk) -> Chunk {
        std::mem::replace(&mut self.chunk, empty)
    }

    pub fn missing(&self) -> u64 {
        self.missing
    }

    pub fn is_suspect(&self) -> bool {
        self.doubts.is_suspect()
    }
}

/// Whether a combining accent follows a plain letter, as in the file names of older Macs.
fn is_decomposed(text: &str) -> bool {
    let mut pairs = text.chars().zip(text.chars().skip(1));
    pairs
        .any(|(letter, next)| letter.is_ascii_alphabetic() && matches!(next, '\u{300}'..='\u{328}'))
}
