//! Records that are one line each: bare keys, delimited fields and JSON.

use std::num::NonZeroUsize;

use memchr::memmem::Finder;
use memchr::{memchr, memchr_iter, memrchr};

use super::collector::{Collector, Cutter, Written};
use super::json::Json;
use super::syntax::{Shape, Syntax, trimmed, unmarked};
use crate::console::text;

const LONE_CR: &str = "a CR stands alone, and only LF and CRLF end a line; `tr '\\r' '\\n'` makes \
                       it end one, and --raw keeps it in the line";
const NO_NUL: &str = "the input has line breaks and no NUL; leave out -0 if it has one key a line, \
                      or pass --raw if it is one key";
const QUOTED: &str = "a cell in this CSV file is quoted, which only --csv COLUMN understands; \
                      --raw takes the quotes as plain text";

pub struct Lines<'a> {
    syntax: &'a Syntax,
    delimiter: Finder<'a>,
    /// Whether the source is named as CSV, whose quotes are not plain text.
    is_csv: bool,
    /// How much of the unfinished line was already searched for its end.
    searched: usize,
}

impl<'a> Lines<'a> {
    pub fn new(syntax: &'a Syntax, is_csv: bool) -> Self {
        let delimiter = match &syntax.shape {
            Shape::Fields { delimiter, .. } => delimiter,
            _ => "",
        };
        Self { syntax, delimiter: Finder::new(delimiter), is_csv, searched: 0 }
    }

    /// Parts a line, given without its LF or NUL, from its ending.
    fn written<'l>(&self, line: &'l [u8]) -> Written<'l> {
        match line {
            _ if self.syntax.null => Written { text: line, ending: b"\0" },
            // Python's csv module writes this on Windows.
            [text @ .., b'\r', b'\r'] if !self.syntax.raw => Written { text, ending: b"\r\r\n" },
            [text @ .., b'\r'] => Written { text, ending: b"\r\n" },
            text => Written { text, ending: b"\n" },
        }
    }

    /// Whether [`Self::checked`] would pass each of these lines unchanged. It is far quicker.
    fn are_plain(&self, lines: &[u8]) -> bool {
        let Syntax { raw, null, ref shape, .. } = *self.syntax;
        (raw || null || matches!(shape, Shape::Json { .. }))
            || self.syntax.check_text(lines).is_ok()
                && memchr_iter(b'\r', lines).all(|at| lines.get(at + 1) == Some(&b'\n'))
                && !(self.is_csv && memchr(b'"', lines).is_some())
    }

    fn checked<'l>(&self, line: &'l [u8]) -> Result<&'l [u8], &'static str> {
        let line = unmarked(line);
        if memchr(b'\r', line).is_some() {
            return Err(LONE_CR);
        }
        // Only fields are cut at the wrong place by a quoted cell that ends on its own line.
        let is_misread = if let Shape::Fields { .. } = self.syntax.shape {
            self.is_csv && self.fields(line).any(|field| field.starts_with(b"\""))
        } else {
            self.syntax.check_text(line)?;
            self.is_csv && memchr_iter(b'"', line).count() % 2 == 1
        };
        if is_misread { Err(QUOTED) } else { Ok(line) }
    }

    fn take<'l>(
        &self,
        mut line: Written<'l>,
        fields: &mut Vec<&'l [u8]>,
        json: &mut Json<'l>,
        out: &mut Collector,
    ) -> Result<(), String> {
        self.syntax.admit(line.text.len())?;
        if self.syntax.is_bare() {
            return if line.text.is_empty() { Ok(()) } else { out.bare(line.text) };
        }
        if !self.syntax.null {
            line.text = unmarked(line.text);
        }
        match &self.syntax.shape {
            Shape::Lines if !self.syntax.form.trim && !line.text.is_empty() => {
                out.keyed(line, [line.text].into_iter())
            }
            _ if trimmed(line.text).is_empty() => Ok(()),
            Shape::Fields { numbers, .. } => self.take_fields(line, numbers, fields, out),
            Shape::Json { .. } => json.take(line, out),
            Shape::Lines | Shape::Csv { .. } => out.keyed(line, [line.text].into_iter()),
        }
    }

    fn take_fields<'l>(
        &self,
        line: Written<'l>,
        numbers: &[NonZeroUsize],
        fields: &mut Vec<&'l [u8]>,
        out: &mut Collector,
    ) -> Result<(), String> {
        fields.clear();
        for number in numbers {
            let Some(field) = self.fields(line.text).nth(number.get() - 1) else {
                return out.lacking(line, || {
                    let found = text::counted(self.fields(line.text).count() as u64, "field");
                    let delimiter = String::from_utf8_lossy(self.delimiter.needle());
                    format!("no field {number}: split at {delimiter:?} (see -d), it has {found}")
                });
            };
            self.syntax.check_text(field).and(self.syntax.check_edges(field))?;
            fields.push(field);
        }
        out.keyed(line, fields.iter().copied())
    }

    fn fields<'l>(&self, line: &'l [u8]) -> impl Iterator<Item = &'l [u8]> {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let text = rest?;
            let end = self.delimiter.find(text);
            rest = end.map(|end| &text[end + self.delimiter.needle().len()..]);
            Some(&text[..end.unwrap_or(text.len())])
        })
    }
}

impl Cutter for Lines<'_> {
    fn cut(&mut self, bytes: &[u8], at_end: bool, out: &mut Collector) -> Result<usize, String> {
        let (syntax, ending) = (self.syntax, self.syntax.ending()[0]);
        let ended = memrchr(ending, &bytes[self.searched..]).map_or(0, |at| self.searched + at + 1);
        // The last line needs no ending, and one past the limit is refused without waiting for it.
        let is_last = at_end || syntax.admit(self.written(&bytes[ended..]).text.len()).is_err();
        let lines = if is_last { bytes } else { &bytes[..ended] };
        if syntax.null && !syntax.raw && ended == 0 && out.line() == 1 && lines.contains(&b'\n') {
            return Err(NO_NUL.into());
        }
        let paths = match &syntax.shape {
            Shape::Json { paths } => &paths[..],
            _ => &[],
        };
        let (mut fields, mut json) = (Vec::new(), Json::new(paths));
        let (are_plain, mut start) = (self.are_plain(lines), 0);
        for end in memchr_iter(ending, lines).chain(is_last.then_some(lines.len())) {
            let mut line = self.written(&lines[start..end]);
            if !are_plain {
                line.text = self.checked(line.text)?;
            }
            self.take(line, &mut fields, &mut json, out)?;
            out.pass_lines(1);
            start = end + 1;
        }
        self.searched = bytes.len() - lines.len();
        Ok(lines.len())
    }
}
