//! Keys out of CSV: one table after another, each with its own header and delimiter.

mod header;
mod row;
mod search;

use super::collector::{Collector, Written};
use super::doubts::Doubt;
use super::reader::Cutter;
use super::syntax::{BYTE_ORDER_MARK, Syntax, trimmed};
use crate::console::text;
use header::Header;
use row::{NO_DELIMITER, Row, line_breaks, past_gap};
use search::{Found, Search};

pub struct Csv<'a> {
    syntax: &'a Syntax,
    columns: &'a [String],
    is_delimiter_given: bool,
    search: Search<'a>,
    /// `None` until this source's header is found.
    table: Option<Table>,
    /// The layout of the one header that is printed.
    printed: Option<(u8, Vec<String>)>,
}

struct Table {
    header: Header,
    row: Row,
    has_rows: bool,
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
        Ok(Table { header, row, has_rows: false, has_short_rows: false })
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
            if table.header.gives_way_to(&header, table.has_rows) {
                if header.width() == 1 {
                    out.doubt(Doubt::HeaderAgain);
                }
                *table = self.table_under(header)?;
                return Ok(());
            }
            out.doubt(Doubt::LikeHeader);
        }
        if !table.has_rows {
            self.print_once(&table.header, out);
            table.has_rows = true;
        }
        table.take_data(record, self.columns, out)
    }

    /// Not as soon as it is found, since it may yet turn out to be a title.
    fn print_once(&mut self, header: &Header, out: &mut Collector) {
        match &self.printed {
            None => {
                out.keyless(header.written());
                self.printed = Some(header.layout());
            }
            Some(printed) if out.is_printing() && *printed != header.layout() => {
                out.doubt(Doubt::OtherColumns);
            }
            Some(_) => {}
        }
    }
}

impl Table {
    /// Whether the row is worth a closer look as a header. One of another delimiter is one cell.
    fn may_end_here(&self) -> bool {
        !self.has_rows
            || self.row.len() == 1 && self.header.width() > 1
            || self.header.is_named_in(&self.row)
    }

    fn take_data<'a>(
        &'a mut self,
        mut record: Written<'a>,
        columns: &[String],
        out: &mut Collector,
    ) -> Result<(), String> {
        let (row, header) = (&self.row, &self.header);
        let is_short = row.len() < header.width();
        let size = || {
            format!("the row has {} of {}", row.len(), text::counted(header.width() as u64, "cell"))
        };
        if record.ending.is_empty() {
            if is_short && !self.has_short_rows {
                let advice = "if the file is not truncated, end it with a line break";
                return Err(format!("{}, and no ending; {advice}", size()));
            }
            record.ending = header.written().ending;
        }
        self.has_short_rows |= is_short;
        let mut fields = Vec::with_capacity(columns.len());
        for (column, &position) in columns.iter().zip(header.positions()) {
            match row.cell(position) {
                Some(cell) => fields.push(cell),
                None => return out.lacking(record, || format!("no {column:?}: {}", size())),
            }
        }
        if is_short {
            out.doubt(Doubt::ShortRow);
        } else if row.len() > header.cell_count()
            && row.cells().skip(header.cell_count()).any(|cell| !trimmed(cell).is_empty())
        {
            out.doubt(Doubt::WideRow);
        }
        out.keyed(record, &fields)
    }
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
            self.print_once(&table.header, out);
        }
        Ok(bytes.len() - rest.len())
    }
}
