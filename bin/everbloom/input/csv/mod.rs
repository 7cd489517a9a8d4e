//! Keys out of CSV: one table after another, each with its own header and delimiter.

mod header;
mod row;
mod search;

use memchr::{memchr, memmem};

use super::collector::{Collector, Cutter, Written};
use super::syntax::{BYTE_ORDER_MARK, Syntax, trimmed};
use crate::console::text;
use header::Header;
use row::{NO_DELIMITER, Row, after_quoted, line_breaks, past_gap};
use search::{Found, Search};

const LIKE_HEADER: &str = "the row may be data, or the header of a file that was joined to this \
                           one; name such files one by one, or pass --raw if it is data";
const OTHER_COLUMNS: &str = "the row does not line up with the header that was printed, since its \
                             own has other columns or another delimiter; give each layout a run \
                             of its own";
const WIDE_ROW: &str = "the row has more cells than the header, so its key is in doubt; quote a cell \
                        that holds the delimiter, and write a quote in it as \"\", not \\\"";
const ODD_QUOTES: &str = "the key's quotes are not as in CSV; leave no space before an opening \
                          quote, and write an inner one as \"\", not \\\"; --raw takes the cell as it is";

pub struct Csv<'a> {
    syntax: &'a Syntax,
    columns: &'a [String],
    is_delimiter_given: bool,
    search: Search<'a>,
    /// `None` until this source's header is found.
    table: Option<Table>,
    /// The one header that is printed.
    printed: Option<Header>,
}

struct Table {
    header: Header,
    row: Row,
    /// How many cells the first row of data has.
    first_cells: Option<usize>,
    has_short_rows: bool,
}

impl<'a> Csv<'a> {
    pub fn new(syntax: &'a Syntax, columns: &'a [String], delimiter: Option<u8>) -> Self {
        let (is_delimiter_given, search) = (delimiter.is_some(), Search::new(columns, delimiter));
        Self { syntax, columns, is_delimiter_given, search, table: None, printed: None }
    }

    fn table_under(&self, header: Header) -> Result<Table, String> {
        header.check_unambiguous()?;
        // A lone column shows no delimiter, and a program that uses another leaves commas unquoted.
        let is_split = self.is_delimiter_given || header.cell_count() > 1;
        let row = Row::new(if is_split { header.delimiter() } else { NO_DELIMITER });
        Ok(Table { header, row, first_cells: None, has_short_rows: false })
    }

    /// Takes the whole rows, and gives back the rest.
    fn take_rows<'b>(
        &mut self,
        table: &mut Table,
        mut bytes: &'b [u8],
        at_end: bool,
        out: &mut Collector,
    ) -> Result<&'b [u8], String> {
        loop {
            let rest = past_gap(bytes);
            out.pass_lines(line_breaks(&bytes[..bytes.len() - rest.len()]));
            if rest.is_empty() || !at_end && BYTE_ORDER_MARK.starts_with(rest) {
                return Ok(rest);
            }
            let Some(record) = table.row.read(rest, at_end)? else {
                self.syntax.admit(rest.len())?;
                return Ok(rest);
            };
            self.syntax.admit(record.text.len())?;
            let inner_lines = line_breaks(record.text);
            if inner_lines > 0 && table.row.has_stray_quote(record.text) {
                return Err("a stray quote runs on into the rows below; close or double it".into());
            }
            if !table.row.is_blank() {
                self.take_row(table, record, out)?;
            }
            out.pass_lines(inner_lines + 1);
            bytes = &rest[record.text.len() + record.ending.len()..];
        }
    }

    fn take_row(
        &mut self,
        table: &mut Table,
        record: Written,
        out: &mut Collector,
    ) -> Result<(), String> {
        if table.may_end_here()
            && let Some(header) = self.search.header_in(record)
        {
            if table.header.gives_way_to(&header, table.first_cells.is_some()) {
                *table = self.table_under(header)?;
                return Ok(());
            }
            if table.header.is_like(&header) && !self.syntax.raw {
                return Err(LIKE_HEADER.into());
            }
        }
        if table.first_cells.is_none() {
            self.print_once(&table.header, out)?;
            table.first_cells = Some(table.row.len());
        }
        table.take_data(record, self.syntax, self.columns, out)
    }

    /// Not as soon as it is found, since it may yet turn out to be a title.
    fn print_once(&mut self, header: &Header, out: &mut Collector) -> Result<(), &'static str> {
        match &self.printed {
            None => {
                out.keyless(header.written());
                self.printed = Some(header.clone());
            }
            Some(printed) if out.is_printing() && !printed.lines_up_with(header) => {
                return Err(OTHER_COLUMNS);
            }
            Some(_) => {}
        }
        Ok(())
    }
}

impl Table {
    /// Whether the row is worth a closer look as a header. One of another delimiter is one cell.
    fn may_end_here(&self) -> bool {
        self.first_cells.is_none()
            || self.row.len() == 1 && self.header.width() > 1
            || self.header.is_named_in(&self.row)
    }

    fn take_data<'a>(
        &'a mut self,
        mut record: Written<'a>,
        syntax: &Syntax,
        columns: &[String],
        out: &mut Collector,
    ) -> Result<(), String> {
        let (row, header) = (&self.row, &self.header);
        let is_short = row.len() < header.width();
        let size = || {
            format!("the row has {} of {}", row.len(), text::counted(header.width() as u64, "cell"))
        };
        if record.ending.is_empty() {
            record.ending = header.written().ending;
            if is_short && !self.has_short_rows {
                let advice = "if the file is not truncated, end it with a line break";
                return out.lacking(record, || format!("{}, and no ending; {advice}", size()));
            }
        }
        self.has_short_rows |= is_short;
        if row.len() > header.cell_count() && !syntax.raw {
            // Some programs end every row but the header with a delimiter.
            let is_habit = self.first_cells == Some(row.len())
                && row.cells().skip(header.cell_count()).all(|cell| trimmed(cell).is_empty());
            if !is_habit || has_escaped_quote(record.text) {
                return out.lacking(record, || WIDE_ROW.into());
            }
        }
        for (column, &position) in columns.iter().zip(header.positions()) {
            match row.cell(position) {
                Some(cell) => check_cell(cell, record.text, syntax)?,
                None => return out.lacking(record, || format!("no {column:?}: {}", size())),
            }
        }
        out.keyed(record, header.positions().iter().map(|&at| row.cell(at).unwrap_or_default()))
    }
}

/// Refuses a cell of the row `text` that may not be the key that was meant.
fn check_cell(cell: &[u8], text: &[u8], syntax: &Syntax) -> Result<(), &'static str> {
    syntax.check_text(cell)?;
    let has_odd_quotes = !syntax.raw
        && memchr(b'"', cell).is_some()
        && (cell[0] != b'"' && trimmed(cell).starts_with(b"\"") || has_escaped_quote(text));
    let verdict = if has_odd_quotes { Err(ODD_QUOTES) } else { syntax.check_edges(cell) };
    // Proper quotes leave no doubt about what is between them.
    verdict.or_else(|doubt| after_quoted(text, cell).map(drop).ok_or(doubt))
}

/// As Spark writes one. The parser takes it for the end of the quotes.
fn has_escaped_quote(text: &[u8]) -> bool {
    memmem::find(text, b"\\\"").is_some()
}

impl Cutter for Csv<'_> {
    fn cut(&mut self, bytes: &[u8], at_end: bool, out: &mut Collector) -> Result<usize, String> {
        // A CR waits for the LF that may follow, so that an ending is never cut in two.
        let waiting = bytes.iter().rev().take(2).take_while(|&&byte| byte == b'\r').count();
        let bytes = if at_end { bytes } else { &bytes[..bytes.len() - waiting] };
        let (mut table, start) = match self.table.take() {
            Some(table) => (table, 0),
            None => match self.search.find(bytes, at_end) {
                Found::Header(header, start) => {
                    out.pass_lines(line_breaks(&bytes[..start]));
                    let table = self.table_under(header)?;
                    let Written { text, ending } = table.header.written();
                    out.pass_lines(line_breaks(text) + 1);
                    let end = bytes.len().min(start + text.len() + ending.len());
                    (table, end)
                }
                Found::Nothing => return Ok(if at_end { bytes.len() } else { 0 }),
                Found::NoHeader(problem, lines) => {
                    out.pass_lines(lines);
                    return Err(problem);
                }
            },
        };
        let rest = self.take_rows(&mut table, &bytes[start..], at_end, out)?;
        if !at_end {
            self.table = Some(table);
        } else if self.printed.is_none() {
            self.print_once(&table.header, out)?;
        }
        Ok(bytes.len() - rest.len())
    }
}
