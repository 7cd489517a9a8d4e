//! One key.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyMemoryView, PyString};

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Bytes(&'a [u8]),
    /// Little-endian, and in two's complement if negative.
    Integer([u8; 8]),
}

impl AsRef<[u8]> for Key<'_> {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Integer(bytes) => bytes,
        }
    }
}

/// Calls `with` on a Python object's key. The bytes cannot change, so the GIL may be released.
#[inline(always)]
pub fn with_key<T>(
    value: &Bound<'_, PyAny>,
    with: impl FnOnce(&[u8]) -> PyResult<T>,
) -> PyResult<T> {
    let (copy, integer);
    let bytes = if let Ok(text) = value.cast_exact::<PyString>() {
        text.to_str()?.as_bytes()
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        bytes.as_bytes()
    } else if let Ok(text) = value.cast::<PyString>() {
        text.to_str()?.as_bytes()
    } else if value.is_exact_instance_of::<PyByteArray>() || value.is_instance_of::<PyMemoryView>()
    {
        copy = value.py().get_type::<PyBytes>().call1((value,))?.cast_into::<PyBytes>()?;
        copy.as_bytes()
    } else {
        integer = integer_key(value)?;
        &integer
    };
    with(bytes)
}

fn integer_key(value: &Bound<'_, PyAny>) -> PyResult<[u8; 8]> {
    // A mask that is passed in place of the keys should not pass for zeros and ones.
    if !value.is_instance_of::<PyBool>() {
        match value.extract::<i64>() {
            Ok(number) => return Ok(number.to_le_bytes()),
            Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => {
                return value.extract().map(u64::to_le_bytes).map_err(|_| {
                    PyOverflowError::new_err(
                        "an int key must be from -2**63 to 2**64 - 1; give a larger one as bytes",
                    )
                });
            }
            Err(error) if !error.is_instance_of::<PyTypeError>(value.py()) => return Err(error),
            Err(_) => {}
        }
    }
    let kind = if value.is_none() { "None".into() } else { value.get_type().name()?.to_string() };
    Err(PyTypeError::new_err(format!("a key must be str, bytes or int, not {kind}")))
}
