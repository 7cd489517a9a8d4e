//! From what Python passes to keys, and from the answers back.
//!
//! A whole batch is checked before any of it is used, so one that holds a bad key records nothing.

mod arrow;
mod buffer;
mod column;
mod form;
mod key;
mod object;
mod packed;

use buffer::Buffer;
pub use column::Rows;
use everbloom::KeyForm;
use everbloom::internal::Numbers;
pub use key::Key;
pub use object::{Origin, with_key};
use packed::Packed;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList, PyMemoryView, PyTuple};

use crate::interop::callbacks::call;

/// A long batch is worked on in parts of so many keys, and Ctrl-C is heard between them.
pub const PART_KEYS: usize = 1 << 20;

/// A batch of keys, which it keeps alive.
pub struct Keys<'py> {
    py: Python<'py>,
    source: Source<'py>,
    origin: Origin,
    /// Turns a `bytearray` of answers into a mask. Without it they become a list.
    to_mask: Option<Bound<'py, PyAny>>,
}

enum Source<'py> {
    Packed(Packed),
    Buffer(Buffer<'py>),
    Arrow(arrow::Schema, Vec<arrow::Array>),
}

impl<'py> Keys<'py> {
    /// The keys come out in the form, and a filter must take them as they are.
    pub fn gather(keys: &Bound<'py, PyAny>, form: KeyForm) -> PyResult<Self> {
        let py = keys.py();
        if keys.is_exact_instance_of::<PyList>() || keys.is_exact_instance_of::<PyTuple>() {
            let source = Source::Packed(Packed::from_objects(keys, Origin::Program, form)?);
            return Ok(Self { py, source, origin: Origin::Program, to_mask: None });
        }
        let prepare = py.import("everbloom._keys")?.getattr("prepare")?;
        let (keys, is_column, to_mask): (Bound<'py, PyAny>, bool, _) =
            call(&prepare, &[keys])?.extract()?;
        let origin = if is_column { Origin::Column } else { Origin::Program };
        let (source, is_str) = if keys.is_instance_of::<PyMemoryView>() {
            let buffer = Buffer::copy(&keys)?;
            let text = buffer.text(py)?;
            text.map_or((Source::Buffer(buffer), false), |text| (Source::Packed(text), true))
        } else if let Some((schema, chunks)) = arrow::import(&keys)? {
            let is_str = arrow::holds_strings(&schema);
            (Source::Arrow(schema, chunks), is_str)
        } else {
            let source = Source::Packed(Packed::from_objects(&keys, origin, form)?);
            return Ok(Self { py, source, origin, to_mask });
        };
        let mut keys = Self { py, source, origin, to_mask };
        if !form.is_plain() {
            let formed = keys.with_rows(|rows| {
                (!rows.are_integers()).then(|| Packed::formed(py, rows, form, is_str)).transpose()
            })?;
            keys.source = formed.map_or(keys.source, Source::Packed);
        }
        Ok(keys)
    }

    pub fn py(&self) -> Python<'py> {
        self.py
    }

    /// Calls `with` on the keys, which may be read without the GIL.
    pub fn with_rows<T>(&self, with: impl FnOnce(Rows<'_>) -> PyResult<T>) -> PyResult<T> {
        let columns = match &self.source {
            Source::Packed(packed) => return with(Rows::new(&[packed.column()])),
            Source::Buffer(buffer) => vec![buffer.column()?],
            Source::Arrow(schema, chunks) => arrow::columns(self.py, schema, chunks)?,
        };
        let mut rows_before = 0;
        for column in &columns {
            if let Some((row, problem)) = self.py.detach(|| column.first_fault()) {
                return Err(bad_key(rows_before + row, problem));
            }
            rows_before += column.len;
        }
        with(Rows::new(&columns))
    }

    /// How the keys give whole numbers. To find one in a column of text takes a pass over it, which
    /// is spared unless `matters` says so.
    pub fn numbers(&self, rows: &Rows<'_>, matters: impl FnOnce(Numbers) -> bool) -> Numbers {
        let numbers = match self.origin {
            Origin::Program => Numbers::in_program,
            Origin::Column => Numbers::in_data,
        };
        let (text, integers) = match &self.source {
            Source::Packed(packed) => packed.numbers(),
            _ if rows.are_integers() => (false, true),
            _ => {
                let has_one = || rows.clone().any(Key::is_number_in_text);
                (matters(numbers(true, false)) && self.py.detach(has_one), false)
            }
        };
        numbers(text, integers)
    }

    pub fn has_integers(&self, rows: &Rows<'_>) -> bool {
        match &self.source {
            Source::Packed(packed) => packed.numbers().1,
            _ => rows.are_integers(),
        }
    }

    /// The answers for these keys, in the form that suits them.
    pub fn answers(&self, answers: &[bool]) -> PyResult<Bound<'py, PyAny>> {
        let Some(to_mask) = &self.to_mask else {
            return Ok(PyList::new(self.py, answers)?.into_any());
        };
        let bytes = PyByteArray::new_with(self.py, answers.len(), |bytes| {
            for (byte, &answer) in bytes.iter_mut().zip(answers) {
                *byte = answer.into();
            }
            Ok(())
        })?;
        to_mask.call1((bytes,))
    }
}

fn bad_key(index: usize, problem: &str) -> PyErr {
    PyTypeError::new_err(format!("the key at index {index} {problem}"))
}

fn wrong_column(holds: &str) -> PyErr {
    PyTypeError::new_err(format!("keys must be strings, bytes or integers, not {holds}"))
}
