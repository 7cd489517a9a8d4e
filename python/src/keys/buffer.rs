//! Keys through the buffer protocol, from numpy and the `array` module.

use std::ffi::CString;

use pyo3::buffer::{ElementType, PyUntypedBuffer};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::PART_KEYS;
use super::column::{Column, IntegerType, Integers, Values};
use super::key::Key;
use super::packed::Packed;

/// A copy of a flat buffer, since another thread may write to the original at any time.
pub struct Buffer<'py> {
    bytes: Bound<'py, PyBytes>,
    format: CString,
    width: usize,
    len: usize,
}

impl<'py> Buffer<'py> {
    pub fn copy(view: &Bound<'py, PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(view)?;
        let is_big_endian = matches!(buffer.format().to_bytes(), [b'>' | b'!', ..]);
        if buffer.dimensions() != 1 || !buffer.is_c_contiguous() || is_big_endian {
            let problem = "a buffer of keys must be flat, contiguous and little-endian";
            return Err(PyTypeError::new_err(problem));
        }
        Ok(Self {
            bytes: view.py().get_type::<PyBytes>().call1((view,))?.cast_into()?,
            format: buffer.format().into(),
            width: buffer.item_size(),
            len: buffer.shape()[0],
        })
    }

    fn holds(&self, code: u8) -> bool {
        self.format.to_bytes().ends_with(&[code])
    }

    /// The keys in UTF-8, if this holds numpy's strings: 32-bit characters, padded with zeros.
    pub fn text(&self, py: Python<'_>) -> PyResult<Option<Packed>> {
        if !self.holds(b'w') {
            return Ok(None);
        }
        let (mut packed, mut text) = (Packed::new(), String::new());
        let (data, width, len) = (self.bytes.as_bytes(), self.width, self.len);
        for start in (0..len).step_by(PART_KEYS) {
            py.detach(|| {
                for row in start..len.min(start + PART_KEYS) {
                    let (codes, _) = data[row * width..][..width].as_chunks::<4>();
                    let end = codes.iter().rposition(|code| *code != [0; 4]);
                    text.clear();
                    for &code in &codes[..end.map_or(0, |last| last + 1)] {
                        text.push(char::from_u32(u32::from_le_bytes(code)).ok_or_else(|| {
                            let problem = "holds a surrogate, which UTF-8 cannot encode";
                            PyValueError::new_err(format!("the key at index {row} {problem}"))
                        })?);
                    }
                    packed.push(Key::Bytes(text.as_bytes()));
                }
                PyResult::Ok(())
            })?;
            py.check_signals()?;
        }
        Ok(Some(packed))
    }

    pub fn column(&self) -> PyResult<Column<'_>> {
        let (data, width, format) = (self.bytes.as_bytes(), self.width, &self.format);
        let integers = |kind| Values::Integers(Integers(kind, data.into()));
        let floats = |kind| Values::Floats(Integers(kind, data.into()));
        let values = match (ElementType::from_format(format), width) {
            _ if self.holds(b's') => Values::Padded { width, data },
            _ if self.holds(b'x') => Values::Fixed { width, data: data.into() },
            (ElementType::SignedInteger { .. }, 1) => integers(IntegerType::I8),
            (ElementType::SignedInteger { .. }, 2) => integers(IntegerType::I16),
            (ElementType::SignedInteger { .. }, 4) => integers(IntegerType::I32),
            (ElementType::UnsignedInteger { .. }, 1) => integers(IntegerType::U8),
            (ElementType::UnsignedInteger { .. }, 2) => integers(IntegerType::U16),
            (ElementType::UnsignedInteger { .. }, 4) => integers(IntegerType::U32),
            (ElementType::SignedInteger { .. } | ElementType::UnsignedInteger { .. }, 8) => {
                integers(IntegerType::Wide)
            }
            (ElementType::Float { .. }, 4) => floats(IntegerType::U32),
            (ElementType::Float { .. }, 8) => floats(IntegerType::Wide),
            _ => return Err(super::wrong_column(&format!("items of the format {format:?}"))),
        };
        Ok(Column { len: self.len, values, codes: None })
    }
}
