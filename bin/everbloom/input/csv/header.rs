//! A table's header: where the key's columns are, and whether a later row is a new one.

use std::collections::HashSet;

use super::row::Row;
use crate::input::collector::Written;
use crate::input::syntax::trimmed;

#[derive(Clone)]
pub struct Header {
    text: Vec<u8>,
    ending: Vec<u8>,
    delimiter: u8,
    cell_count: usize,
    /// Folded, and up to the last that is not empty.
    names: Vec<String>,
    /// The same for looking up, without the empty ones.
    known: HashSet<String>,
    /// Where each of the key's fields is.
    positions: Vec<usize>,
    /// The name of the first, as it is written here.
    key_name: Vec<u8>,
    /// A wanted name that fits two columns.
    ambiguous: Option<String>,
}

/// A name without what differs from one export to the next.
pub fn folded(name: &[u8]) -> String {
    String::from_utf8_lossy(name).trim().trim_matches('"').to_lowercase()
}

impl Header {
    /// The row as a header, if it has every wanted column. An exact name beats a folded one.
    pub fn of(row: &Row, written: Written, columns: &[String]) -> Option<Self> {
        let mut names: Vec<String> = row.cells().map(folded).collect();
        let (mut positions, mut ambiguous) = (Vec::new(), None);
        for column in columns {
            let name = folded(column.as_bytes());
            let alike: Vec<usize> = (0..names.len()).filter(|&at| names[at] == name).collect();
            let is_exact = |&at: &usize| row.cell(at).map(trimmed) == Some(column.as_bytes());
            let exact: Vec<usize> = alike.iter().copied().filter(is_exact).collect();
            let best = if exact.is_empty() { alike } else { exact };
            positions.push(*best.first()?);
            if best.len() > 1 {
                ambiguous = Some(column.clone());
            }
        }
        while names.pop_if(|name| name.is_empty()).is_some() {}
        Some(Self {
            text: written.text.into(),
            ending: if written.ending.is_empty() { b"\n".into() } else { written.ending.into() },
            delimiter: row.delimiter(),
            cell_count: row.len(),
            known: names.iter().filter(|name| !name.is_empty()).cloned().collect(),
            names,
            key_name: row.cell(*positions.first()?)?.trim_ascii().into(),
            positions,
            ambiguous,
        })
    }

    pub fn check_unambiguous(&self) -> Result<(), String> {
        match &self.ambiguous {
            Some(name) => Err(format!("more than one column is named {name:?}; rename the others")),
            None => Ok(()),
        }
    }

    pub fn written(&self) -> Written<'_> {
        Written { text: &self.text, ending: &self.ending }
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }

    pub fn cell_count(&self) -> usize {
        self.cell_count
    }

    /// The columns, leaving out unnamed ones at the end.
    pub fn width(&self) -> usize {
        self.names.len()
    }

    pub fn positions(&self) -> &[usize] {
        &self.positions
    }

    /// Whether the rows of the two can stand under one.
    pub fn lines_up_with(&self, other: &Self) -> bool {
        self.delimiter == other.delimiter && self.names == other.names
    }

    /// A quick test, true for every row that is a header with this one's delimiter.
    pub fn is_named_in(&self, row: &Row) -> bool {
        let name = &self.key_name[..];
        row.cells().map(<[u8]>::trim_ascii).any(|cell| {
            cell.len() == name.len()
                && (cell.eq_ignore_ascii_case(name)
                    || !name.is_ascii() && folded(cell) == folded(name))
        })
    }

    /// Whether a later row that holds the wanted names is a header beyond doubt: this one again, as
    /// in joined files, or the real one under a title such as "Sorted by,url".
    pub fn gives_way_to(&self, later: &Self, has_rows: bool) -> bool {
        self.width() > 1 && later.names == self.names || !has_rows && later.width() > self.width()
    }

    /// Whether such a row could as well be a header as data.
    pub fn is_like(&self, later: &Self) -> bool {
        let shared = later.known.iter().filter(|name| self.known.contains(*name)).count();
        later.text == self.text || shared >= 2 && 2 * shared > self.known.len()
    }
}
