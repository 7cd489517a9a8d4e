//! Turning the records of one source into keys.

use everbloom::internal::append_part;

use super::chunk::Chunk;
use super::syntax::{Missing, Syntax, trimmed};

pub struct Collector<'a> {
    syntax: &'a Syntax,
    /// Whether the verb prints records, so that they must be kept.
    printing: bool,
    chunk: Chunk,
    /// Where the record being read starts, counted from 1.
    line: u64,
    /// The records that gave no key.
    missing: u64,
}

/// A record as it was written.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub text: &'a [u8],
    pub ending: &'a [u8],
}

impl<'a> Collector<'a> {
    pub fn new(syntax: &'a Syntax, printing: bool) -> Self {
        Self { syntax, printing, chunk: Chunk::default(), line: 1, missing: 0 }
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

    /// A line that is its own key.
    pub fn bare(&mut self, line: &[u8]) -> Result<(), String> {
        if self.syntax.form.hex {
            let record = Written { text: line, ending: self.syntax.ending() };
            return self.keyed(record, [line].into_iter());
        }
        self.chunk.push_bare(line, self.syntax.ending()[0]);
        Ok(())
    }

    /// A record, and the fields that make its key.
    pub fn keyed<'f>(
        &mut self,
        record: Written,
        mut fields: impl ExactSizeIterator<Item = &'f [u8]> + Clone,
    ) -> Result<(), String> {
        let syntax = self.syntax;
        // All such records would otherwise count as one. Empty documents are one, by their rule.
        if (!syntax.documents || syntax.missing.is_some())
            && fields
                .clone()
                .all(|field| field.is_empty() || syntax.form.trim && trimmed(field).is_empty())
        {
            return self.lacking(record, || "the key is empty".into());
        }
        self.chunk.push_key(|key| match fields.len() {
            1 => fields.try_for_each(|field| syntax.append_field(field, key)),
            _ if syntax.documents => fields
                .try_for_each(|field| syntax.append_field(field, key).map(|()| key.push(b'\n'))),
            _ => {
                fields.try_for_each(|field| append_part(key, |key| syntax.append_field(field, key)))
            }
        })?;
        if self.printing {
            self.chunk.push_record(record.text, record.ending);
        }
        Ok(())
    }

    /// A record that gives no key, or a line that is no record. `why` names the cause.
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

    pub fn swap_chunk(&mut self, empty: Chunk) -> Chunk {
        std::mem::replace(&mut self.chunk, empty)
    }

    pub fn missing(&self) -> u64 {
        self.missing
    }
}

/// Finds the records in one source after another.
pub trait Cutter {
    /// Hands over the whole records that `bytes` starts with, and tells how many bytes they took.
    /// The next call starts with the rest. At the end of a source, no rest may be left.
    fn cut(
        &mut self,
        bytes: &[u8],
        at_end: bool,
        out: &mut Collector,
    ) -> std::result::Result<usize, String>;
}
