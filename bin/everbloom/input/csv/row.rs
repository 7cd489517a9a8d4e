//! One row of CSV at a time, with the place where it ends in the input.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use memchr::memmem;

use crate::input::collector::Written;
use crate::input::syntax::{trimmed, unmarked};

const CELLS_MAX: usize = 1_000_000;
/// Stands for the delimiter in a table of one column. No UTF-8 text has this byte.
pub const NO_DELIMITER: u8 = 0xff;

/// A parser, and the row that it read last.
pub struct Row {
    parser: Reader,
    delimiter: u8,
    /// The cells end to end, unquoted, and where each ends. Both have spare room after `progress`.
    cells: Vec<u8>,
    ends: Vec<usize>,
    progress: Progress,
    is_finished: bool,
}

#[derive(Default)]
struct Progress {
    input: usize,
    output: usize,
    cells: usize,
}

impl Row {
    pub fn new(delimiter: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).build();
        let (cells, ends) = (vec![0; 1024], vec![0; 64]);
        Self { parser, delimiter, cells, ends, progress: Progress::default(), is_finished: true }
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }

    /// Forgets an unfinished row.
    pub fn restart(&mut self) {
        self.parser.reset();
        self.is_finished = true;
    }

    /// Reads the row that starts `bytes`, which is past any gap. If the row is unfinished, the next
    /// call must have the same start. A last row without an ending gets an empty one.
    pub fn read<'a>(
        &mut self,
        bytes: &'a [u8],
        at_end: bool,
    ) -> Result<Option<Written<'a>>, &'static str> {
        if self.is_finished {
            self.progress = Progress::default();
        }
        self.is_finished = self.feed(&bytes[self.progress.input..])?;
        if self.is_finished {
            // The parser stops after an ending's first byte. Python on Windows writes the longest.
            let (text, rest) = bytes.split_at(self.progress.input - 1);
            let length = match rest {
                [b'\r', b'\r', b'\n', ..] => 3,
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            return Ok(Some(Written { text, ending: &rest[..length] }));
        }
        if !at_end {
            return Ok(None);
        }
        // The parser's own end of input would also close a quote that was left open.
        self.is_finished = self.feed(b"\n")?;
        match self.is_finished {
            true => Ok(Some(Written { text: bytes, ending: b"" })),
            false => Err("a quote is never closed; the file is truncated, or has a stray quote"),
        }
    }

    /// Whether the row ended within the bytes.
    fn feed(&mut self, mut bytes: &[u8]) -> Result<bool, &'static str> {
        while !bytes.is_empty() {
            let Progress { input, output, cells } = &mut self.progress;
            let (result, read, written, ended) = self.parser.read_record(
                bytes,
                &mut self.cells[*output..],
                &mut self.ends[*cells..],
            );
            (*input, *output, *cells) = (*input + read, *output + written, *cells + ended);
            bytes = &bytes[read..];
            if *cells > CELLS_MAX {
                return Err("the row has more than 1,000,000 cells");
            }
            match result {
                ReadRecordResult::Record => return Ok(true),
                ReadRecordResult::OutputFull => self.cells.resize(2 * self.cells.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => {}
            }
        }
        Ok(false)
    }

    pub fn len(&self) -> usize {
        self.progress.cells
    }

    pub fn cell(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends[..self.len()].get(index)?;
        Some(&self.cells[index.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).filter_map(|index| self.cell(index))
    }

    pub fn is_blank(&self) -> bool {
        self.cells().all(|cell| trimmed(cell).is_empty())
    }

    /// Whether a cell runs over lines and does not end with its closing quote. The parser allows
    /// that, but it means that a stray quote has swallowed the rows up to the next.
    pub fn has_stray_quote(&self, mut text: &[u8]) -> bool {
        for cell in self.cells().filter(|cell| line_breaks(cell) > 0) {
            match after_quoted(text, cell) {
                Some(rest) => text = rest,
                None => return true,
            }
        }
        false
    }
}

/// What follows the cell in a row's text, if it is quoted there as RFC 4180 says.
pub fn after_quoted<'a>(text: &'a [u8], cell: &[u8]) -> Option<&'a [u8]> {
    let parts: Vec<&[u8]> = cell.split(|&byte| byte == b'"').collect();
    let quoted = [b"\"", &parts.join(&b"\"\""[..])[..], b"\""].concat();
    memmem::find(text, &quoted).map(|at| &text[at + quoted.len()..])
}

/// Without the empty lines and byte-order marks before a row.
pub fn past_gap(mut bytes: &[u8]) -> &[u8] {
    loop {
        match unmarked(bytes) {
            [b'\r' | b'\n', rest @ ..] => bytes = rest,
            rest => return rest,
        }
    }
}

/// LF, CRLF and a lone CR count one each.
pub fn line_breaks(bytes: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\r', b'\n', bytes);
    ends.filter(|&at| !bytes[at..].starts_with(b"\r\n")).count() as u64
}
