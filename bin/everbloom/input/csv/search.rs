//! Looking for the header and its delimiter, below any title.

use std::cmp::Reverse;

use super::header::{Header, folded};
use super::row::{Row, line_breaks, past_gap};
use crate::console::text;
use crate::input::collector::Written;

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

/// A row without the wanted columns, as one delimiter splits it.
struct Guess {
    start: usize,
    shape: (u8, usize),
    names: Vec<String>,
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
        let (mut rest, mut rows, mut guesses) = (past_gap(bytes), 0, Vec::new());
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
            if !is_blank {
                rows += 1;
                guesses.extend(self.guesses(start));
            }
            rest = past_gap(&rest[length..]);
        }
        if rows < ROWS_MAX && bytes.len() <= BYTES_MAX && (!at_end || rows == 0) {
            return Found::Nothing;
        }
        match likeliest(&guesses) {
            Some(guess) => Found::NoHeader(self.lacks(guess), line_breaks(&bytes[..guess.start])),
            None => Found::NoHeader("there is no header in the first 1 MiB".into(), 0),
        }
    }

    /// The ways to split the last row. One cell counts only if no delimiter gives more.
    fn guesses(&self, start: usize) -> Vec<Guess> {
        let split: Vec<&Row> = self.parsers.iter().filter(|row| row.len() > 1).collect();
        let rows = if split.is_empty() { vec![&self.parsers[0]] } else { split };
        let guess = |row: &Row| {
            let names = row.cells().map(|cell| String::from_utf8_lossy(cell).trim().to_owned());
            let names = names.filter(|name| !name.is_empty()).collect();
            Guess { start, shape: (row.delimiter(), row.len()), names }
        };
        rows.into_iter().map(guess).collect()
    }

    fn lacks(&self, guess: &Guess) -> String {
        let has = |column: &&String| {
            guess.names.iter().any(|name| folded(name.as_bytes()) == folded(column.as_bytes()))
        };
        let lacking = text::listed(self.columns.iter().filter(|column| !has(column)));
        let advice = if guess.shape.1 == 1 { " (-d gives the delimiter)" } else { "" };
        format!("no column {lacking}; the header has {}{advice}", text::listed(&guess.names))
    }
}

/// The first row of the commonest shape that is no title, for the user to choose a column from.
fn likeliest(guesses: &[Guess]) -> Option<&Guess> {
    guesses.iter().min_by_key(|guess| {
        let alike = guesses.iter().filter(|other| other.shape == guess.shape).count();
        Reverse((alike, guess.names.len() > 1, guess.shape.1))
    })
}
