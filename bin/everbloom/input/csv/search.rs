//! Looking for the header and its delimiter, below any title.

use std::cmp::Reverse;

use super::header::{Header, folded};
use super::row::{Row, line_breaks, past_gap};
use crate::console::text;
use crate::input::collector::Written;
use crate::input::syntax::trimmed;

const DELIMITERS: &[u8] = b",;\t|";
/// The header must be among this many rows that are not blank, and this many bytes.
const ROWS_MAX: usize = 100;
const BYTES_MAX: usize = 1 << 20;

pub struct Search<'a> {
    columns: &'a [String],
    /// One for each delimiter that the file may have.
    parsers: Vec<Row>,
}

pub enum Found {
    /// The header, and where it starts.
    Header(Header, usize),
    /// A file with no rows, or else more bytes are needed.
    Nothing,
    /// What is wrong, and how many lines down.
    NoHeader(String, u64),
}

impl<'a> Search<'a> {
    pub fn new(columns: &'a [String], delimiter: Option<u8>) -> Self {
        let delimiters = delimiter.as_ref().map_or(DELIMITERS, std::slice::from_ref);
        Self { columns, parsers: delimiters.iter().copied().map(Row::new).collect() }
    }

    /// A whole row as a header, by the delimiter that gives it the most cells.
    pub fn header_in(&mut self, row: Written) -> Option<Header> {
        let columns = self.columns;
        let headers = self.parsers.iter_mut().filter_map(|parser| {
            parser.restart();
            parser.read(row.text, true).ok()?;
            Header::of(parser, row, columns)
        });
        headers.min_by_key(|header| Reverse(header.cell_count()))
    }

    /// Looks through the start of a file.
    pub fn find(&mut self, bytes: &[u8], at_end: bool) -> Found {
        let (mut rest, mut rows) = (past_gap(bytes), 0);
        // The row with the most names, and its start, for the user to choose a column from.
        let mut widest = (Vec::new(), 0);
        while !rest.is_empty() && rows < ROWS_MAX {
            let start = bytes.len() - rest.len();
            // With the wrong delimiter, a quote may seem to be left open or not to be one at all.
            let (mut lengths, mut is_unfinished, mut is_blank) = (Vec::new(), false, false);
            let mut headers = Vec::new();
            for parser in &mut self.parsers {
                parser.restart();
                match parser.read(rest, at_end) {
                    Ok(Some(row)) => {
                        lengths.push(row.text.len() + row.ending.len());
                        is_blank |= parser.is_blank();
                        headers.extend(Header::of(parser, row, self.columns));
                        let names = parser.cells().map(trimmed).filter(|name| !name.is_empty());
                        let names: Vec<_> =
                            names.map(|n| String::from_utf8_lossy(n).into()).collect();
                        if names.len() > widest.0.len() {
                            widest = (names, start);
                        }
                    }
                    Ok(None) => is_unfinished = true,
                    Err(_) => {}
                }
            }
            if let Some(header) = headers.into_iter().min_by_key(|h| Reverse(h.cell_count())) {
                return Found::Header(header, start);
            }
            if is_unfinished {
                break;
            }
            let Some(length) = lengths.into_iter().min() else {
                let problem = "the header is not found before a quote that is never closed";
                return Found::NoHeader(problem.into(), line_breaks(&bytes[..start]));
            };
            rows += usize::from(!is_blank);
            rest = past_gap(&rest[length..]);
        }
        if rows < ROWS_MAX && bytes.len() <= BYTES_MAX && (!at_end || rows == 0) {
            return Found::Nothing;
        }
        match widest {
            (names, _) if names.is_empty() => {
                Found::NoHeader("there is no header in the first 1 MiB".into(), 0)
            }
            (names, start) => Found::NoHeader(self.lacks(&names), line_breaks(&bytes[..start])),
        }
    }

    fn lacks(&self, names: &[String]) -> String {
        let has = |column: &&String| {
            names.iter().any(|name| folded(name.as_bytes()) == folded(column.as_bytes()))
        };
        let lacking = text::listed(self.columns.iter().filter(|column| !has(column)));
        let advice = if names.len() == 1 { " (-d gives the delimiter)" } else { "" };
        format!("no column {lacking}; the header has {}{advice}", text::listed(names))
    }
}
