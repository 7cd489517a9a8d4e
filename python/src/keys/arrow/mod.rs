//! Reading an Arrow array as a column of keys. Strings are read in place.

mod ffi;

pub use ffi::{Array, Schema, import};
use pyo3::prelude::*;

use super::column::{Column, IntegerType, Integers, Values};
use super::key::IS_NULL;
use super::{bad_key, wrong_column};

pub fn holds_strings(schema: &Schema) -> bool {
    matches!(schema.dictionary().unwrap_or(schema).format(), "u" | "U" | "vu")
}

/// Fails if any row is null, or points outside its dictionary.
pub fn columns<'a>(
    py: Python<'_>,
    schema: &Schema,
    chunks: &'a [Array],
) -> PyResult<Vec<Column<'a>>> {
    let (mut columns, mut rows_before) = (Vec::new(), 0);
    for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
        let len = chunk.len();
        if let Some(nulls) = Nulls::of(schema, chunk)
            && let Some(row) = py.detach(|| (0..len).find(|&row| nulls.has(row)))
        {
            return Err(bad_key(rows_before + row, IS_NULL));
        }
        let mut column = Column { len, values: values(schema, chunk)?, codes: None };
        if let Some((schema, words)) = schema.dictionary().zip(chunk.dictionary())
            && let Values::Integers(codes) = column.values
        {
            // A dictionary may hold a null that no row uses.
            let (nulls, count) = (Nulls::of(schema, words), words.len());
            let fault = |row| match codes.get(row) {
                code if code as usize >= count => {
                    Some((row, format!("has the index {code} in a dictionary of {count} values")))
                }
                code => nulls.filter(|n| n.has(code as usize)).map(|_| (row, IS_NULL.into())),
            };
            if let Some((row, problem)) = py.detach(|| (0..len).find_map(fault)) {
                return Err(bad_key(rows_before + row, &problem));
            }
            if schema.dictionary().is_some() {
                return Err(wrong_column("a dictionary of dictionaries"));
            }
            column = Column { len, values: values(schema, words)?, codes: Some(codes) };
        }
        columns.push(column);
        rows_before += len;
    }
    Ok(columns)
}

#[derive(Clone, Copy)]
enum Nulls<'a> {
    All,
    Unless { valid: &'a [u8], offset: usize },
}

impl<'a> Nulls<'a> {
    /// `None` if there are certainly none.
    fn of(schema: &Schema, array: &'a Array) -> Option<Self> {
        if schema.format() == "n" {
            return Some(Self::All);
        }
        // Nested types are refused later, and not all of them start with a bitmap.
        if array.null_count_opt() == Some(0) || schema.format().starts_with('+') {
            return None;
        }
        let offset = array.offset();
        // SAFETY: every other type's first buffer has a bit for each row, if it is there.
        let valid = unsafe { ffi::buffer(array, 0, (offset + array.len()).div_ceil(8)) };
        (!valid.is_empty()).then_some(Self::Unless { valid, offset })
    }

    fn has(self, row: usize) -> bool {
        match self {
            Self::All => true,
            Self::Unless { valid, offset } => {
                valid[(offset + row) / 8] & (1 << ((offset + row) % 8)) == 0
            }
        }
    }
}

fn values<'a>(schema: &Schema, array: &'a Array) -> PyResult<Values<'a>> {
    // The second buffer from the array's first row on, with `extra` items after the last.
    let items = |width: usize, extra: usize| {
        let end = (array.offset() + array.len() + extra) * width;
        // SAFETY: each use below gives the width that the format has for the items of this buffer.
        unsafe { ffi::buffer(array, 1, end) }.get(array.offset() * width..).unwrap_or_default()
    };
    // SAFETY: likewise.
    let copy = |width: usize| unsafe { ffi::copy(array, width) }.into();
    let integers = |kind: IntegerType| Values::Integers(Integers(kind, copy(kind.width())));
    let floats = |kind: IntegerType| Values::Floats(Integers(kind, copy(kind.width())));
    let ranges = |kind: IntegerType| {
        let offsets = Integers(kind, items(kind.width(), 1).into());
        // SAFETY: the data reaches to the last offset.
        let data = unsafe { ffi::buffer(array, 2, offsets.get(array.len()).max(0) as usize) };
        Values::Ranges { offsets, data }
    };
    let format = schema.format();
    Ok(match format {
        "c" => integers(IntegerType::I8),
        "C" => integers(IntegerType::U8),
        "s" => integers(IntegerType::I16),
        "S" => integers(IntegerType::U16),
        "i" => integers(IntegerType::I32),
        "I" => integers(IntegerType::U32),
        "l" | "L" => integers(IntegerType::Wide),
        "f" => floats(IntegerType::U32),
        "g" => floats(IntegerType::Wide),
        "u" | "z" => ranges(IntegerType::I32),
        "U" | "Z" => ranges(IntegerType::Wide),
        "vu" | "vz" => {
            Values::Views { views: items(16, 0).as_chunks().0, buffers: view_buffers(array) }
        }
        _ => match format.strip_prefix("w:").and_then(|width| width.parse().ok()) {
            Some(width) => Values::Fixed { width, data: copy(width) },
            None => return Err(wrong_column(&described(format))),
        },
    })
}

/// For an array of views, whose data lies between the views and a last buffer of lengths.
fn view_buffers(array: &Array) -> Vec<&[u8]> {
    let count = array.num_buffers().saturating_sub(3);
    // SAFETY: the last buffer holds the length of each of those, in 64 bits.
    unsafe {
        let lengths = Integers(IntegerType::Wide, ffi::buffer(array, count + 2, count * 8).into());
        (0..count).map(|index| ffi::buffer(array, index + 2, lengths.get(index) as usize)).collect()
    }
}

fn described(format: &str) -> String {
    let kind = match format.as_bytes() {
        b"e" => "floats of 16 bits",
        b"b" => "booleans",
        b"+s" => "a table or structs",
        [b'd', ..] => "decimals",
        [b't', ..] => "dates or times",
        [b'+', ..] => "nested or run-end encoded values",
        _ => return format!("the Arrow format {format:?}"),
    };
    kind.into()
}
