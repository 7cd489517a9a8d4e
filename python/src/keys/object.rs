//! From one Python object to its key.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyFloat, PyMemoryView, PyString, PyTuple};

use super::key::{Key, whole};
use crate::interop::callbacks::call;

/// Where an object comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Program,
    /// Its library chose the type, and makes floats of integers as soon as one is missing.
    Column,
}

/// Calls `with` on an object's key. The bytes cannot change, so the GIL may be released.
#[inline(always)]
pub fn with_key<T>(
    value: &Bound<'_, PyAny>,
    origin: Origin,
    with: impl FnOnce(Key<'_>) -> PyResult<T>,
) -> PyResult<T> {
    let other;
    with(if let Ok(text) = value.cast_exact::<PyString>() {
        Key::Bytes(text.to_str()?.as_bytes())
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Key::Bytes(bytes.as_bytes())
    } else {
        other = convert(value, origin)?;
        match &other {
            Converted::Integer(number) => Key::Integer((*number as u64).to_le_bytes()),
            Converted::Bytes(bytes) => Key::Bytes(bytes),
        }
    })
}

enum Converted {
    Integer(i128),
    Bytes(Vec<u8>),
}

fn convert(value: &Bound<'_, PyAny>, origin: Origin) -> PyResult<Converted> {
    let Ok(tuple) = value.cast::<PyTuple>() else { return field(value, origin) };
    match tuple.len() {
        0 => return Err(PyTypeError::new_err("an empty tuple is no key")),
        1 => return field(&tuple.get_item(0)?, origin),
        _ => {}
    }
    // The key is the command line's for the same fields, and in a file a number is text.
    let fields = tuple.iter().map(|value| {
        Ok(match field(&value, origin)? {
            Converted::Integer(number) => number.to_string().into_bytes(),
            Converted::Bytes(bytes) => bytes,
        })
    });
    let joined: everbloom::Key = fields.collect::<PyResult<_>>()?;
    Ok(Converted::Bytes(joined.as_ref().to_vec()))
}

fn field(value: &Bound<'_, PyAny>, origin: Origin) -> PyResult<Converted> {
    let py = value.py();
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(Converted::Bytes(text.to_str()?.into()));
    }
    if let Ok(bytes) = value.cast::<PyBytes>() {
        return Ok(Converted::Bytes(bytes.as_bytes().into()));
    }
    if value.is_exact_instance_of::<PyByteArray>() || value.is_instance_of::<PyMemoryView>() {
        return field(&py.get_type::<PyBytes>().call1((value,))?, origin);
    }
    if let Some(number) = integer(value)? {
        return Ok(Converted::Integer(number));
    }
    if origin == Origin::Column
        && let Ok(float) = value.cast::<PyFloat>()
    {
        let number = whole(float.value(), f64::MANTISSA_DIGITS);
        let refuse = |problem| PyTypeError::new_err(format!("the key {problem}"));
        return number.map(|number| Converted::Integer(number.into())).map_err(refuse);
    }
    field(&call(&py.import("everbloom._keys")?.getattr("text_or_bytes")?, &[value])?, origin)
}

/// `None` if the value is no integer.
fn integer(value: &Bound<'_, PyAny>) -> PyResult<Option<i128>> {
    // A mask that is passed in place of the keys should not pass for zeros and ones.
    if value.is_instance_of::<PyBool>() {
        return Ok(None);
    }
    match value.extract::<i64>() {
        Ok(number) => Ok(Some(number.into())),
        Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => {
            value.extract::<u64>().map(|number| Some(number.into())).map_err(|_| {
                PyOverflowError::new_err(
                    "an int key must be from -2**63 to 2**64 - 1; give a larger one as bytes",
                )
            })
        }
        Err(error) if error.is_instance_of::<PyTypeError>(value.py()) => Ok(None),
        Err(error) => Err(error),
    }
}
