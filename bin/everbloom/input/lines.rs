//! Records that are one line each: bare keys, delimited fields and JSON.

use std::num::NonZeroUsize;

use memchr::memmem::Finder;

use super::collector::{Collector, Written};
use super::doubts::Doubt;
use super::json::Json;
use super::reader::Cutter;
use super::syntax::{Shape, Syntax, trimmed, unmarked};
use crate::console::text;

pub struct Lines<'a> {
    syntax: &'a Syntax,
    delimiter: Finder<'a>,
    /// How much of the unfinished line was already searched for its end.
    searched: usize,
}

impl<'a> Lines<'a> {
    pub fn new(syntax: &'a Syntax) -> Self {
        let delimiter = match &syntax.shape {
            Shape::Fields { delimiter, .. } => delimiter,
            _ => "",
        };
        Self { syntax, delimiter: Finder::new(delimiter), searched: 0 }
    }

    /// Parts a line, given without its LF or NUL, from its ending.
    fn written<'l>(&self, line: &'l [u8]) -> Written<'l> {
        match line.strip_suffix(b"\r") {
            Some(text) if !self.syntax.null => Written { text, ending: b"\r\n" },
            _ => Written { text: line, ending: self.syntax.ending() },
        }
    }

    /// Warns of lines that end in another way than the options say.
    fn check_endings(&self, line: Written, is_ended: bool, out: &mut Collector) {
        if self.syntax.null {
            if !is_ended && out.line() == 1 && line.text.contains(&b'\n') {
                out.doubt(Doubt::NoNul);
            }
        } else if line.text.contains(&b'\r') && !matches!(self.syntax.shape, Shape::Json { .. }) {
            out.doubt(Doubt::LoneCr);
        }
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
            Shape::Lines if !self.syntax.trim && !line.text.is_empty() => {
                out.keyed(line, &[line.text])
            }
            _ if trimmed(line.text).is_empty() => Ok(()),
            Shape::Fields { numbers, .. } => self.take_fields(line, numbers, fields, out),
            Shape::Json { .. } => json.take(line, out),
            Shape::Lines | Shape::Csv { .. } => out.keyed(line, &[line.text]),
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
            fields.push(field);
        }
        out.keyed(line, fields)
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
        let paths = match &self.syntax.shape {
            Shape::Json { paths } => &paths[..],
            _ => &[],
        };
        let (mut fields, mut json) = (Vec::new(), Json::new(paths));
        let mut start = 0;
        for end in memchr::memchr_iter(self.syntax.ending()[0], &bytes[self.searched..]) {
            let end = self.searched + end;
            let line = self.written(&bytes[start..end]);
            if out.line() == 1 {
                self.check_endings(line, true, out);
            }
            self.take(line, &mut fields, &mut json, out)?;
            out.pass_lines(1);
            start = end + 1;
        }
        let rest = self.written(&bytes[start..]);
        // The last line needs no ending, and one past the limit is refused without waiting for it.
        if at_end || self.syntax.admit(rest.text.len()).is_err() {
            self.check_endings(rest, false, out);
            self.take(rest, &mut fields, &mut json, out)?;
            start = bytes.len();
        }
        self.searched = bytes.len() - start;
        Ok(start)
    }
}
