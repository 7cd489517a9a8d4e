//! From what Python passes to keys, and from the answers back.
//!
//! A whole batch is checked before any of it is used, so one that holds a bad key records nothing.

mod arrow;
mod arrow_ffi;
mod buffer;
mod column;
mod key;
mod packed;

use buffer::Buffer;
pub use column::Rows;
pub use key::with_key;
use packed::Packed;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList, PyMemoryView, PyTuple};

use crate::callbacks::call;

/// A long batch is worked on in parts of so many keys, and Ctrl-C is heard between them.
pub const PART_KEYS: usize = 1 << 20;

/// A batch of keys, which it keeps alive.
pub struct Keys<'py> {
    py: Python<'py>,
    source: Source,
    /// Turns a `bytearray` of answers into a mask. Without it they become a list.
    to_mask: Option<Bound<'py, PyAny>>,
}

enum Source {
    Packed(Packed),
    Buffer(Buffer),
    Arrow(arrow_ffi::Schema, Vec<arrow_ffi::Array>),
}

impl<'py> Keys<'py> {
    pub fn gather(keys: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = keys.py();
        if keys.is_exact_instance_of::<PyList>() || keys.is_exact_instance_of::<PyTuple>() {
            let source = Source::Packed(Packed::from_objects(keys)?);
            return Ok(Self { py, source, to_mask: None });
        }
        let prepare = py.import("everbloom._columns")?.getattr("prepare")?;
        let (keys, to_mask): (Bound<'py, PyAny>, _) = call(&prepare, &[keys])?.extract()?;
        let source = if keys.is_instance_of::<PyMemoryView>() {
            let buffer = Buffer::new(&keys)?;
            buffer.text(py)?.map_or(Source::Buffer(buffer), Source::Packed)
        } else if let Some((schema, chunks)) = arrow_ffi::import(&keys)? {
            Source::Arrow(schema, chunks)
        } else {
            Source::Packed(Packed::from_objects(&keys)?)
        };
        Ok(Self { py, source, to_mask })
    }

    pub fn py(&self) -> Python<'py> {
        self.py
    }

    /// Calls `with` on the keys, which may be read without the GIL.
    pub fn with_rows<T>(&self, with: impl FnOnce(Rows<'_>) -> PyResult<T>) -> PyResult<T> {
        let columns = match &self.source {
            Source::Packed(packed) => vec![packed.column()],
            Source::Buffer(buffer) => vec![buffer.column()?],
            Source::Arrow(schema, chunks) => arrow::columns(self.py, schema, chunks)?,
        };
        with(Rows::new(&columns))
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

fn wrong_column(holds: &str) -> PyErr {
    PyTypeError::new_err(format!("keys must be strings, bytes or integers, not {holds}"))
}
