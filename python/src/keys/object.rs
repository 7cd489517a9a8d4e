//! From one Python object to its key.

use everbloom::KeyForm;
use everbloom::internal::append_part;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyFloat, PyMemoryView, PyString, PyTuple};

use super::form::append_formed;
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
    form: KeyForm,
    with: impl FnOnce(Key<'_>) -> PyResult<T>,
) -> PyResult<T> {
    let mut made = Vec::new();
    with(match (value.cast_exact::<PyString>(), value.cast::<PyBytes>()) {
        (Ok(text), _) if form.is_plain() => Key::Bytes(text.to_str()?.as_bytes()),
        (_, Ok(bytes)) if form.is_plain() => Key::Bytes(bytes.as_bytes()),
        _ => match append_key(value, origin, form, &mut made)? {
            Some(number) => Key::Integer((number as u64).to_le_bytes()),
            None => Key::Bytes(&made),
        },
    })
}

/// Gives an integer, and appends any other key.
fn append_key(
    value: &Bound<'_, PyAny>,
    origin: Origin,
    form: KeyForm,
    out: &mut Vec<u8>,
) -> PyResult<Option<i128>> {
    let Ok(tuple) = value.cast::<PyTuple>() else { return append_field(value, origin, form, out) };
    match tuple.len() {
        0 => return Err(PyTypeError::new_err("an empty tuple is no key")),
        1 => return append_field(&tuple.get_item(0)?, origin, form, out),
        _ => {}
    }
    // The key is the command line's for the same fields, and in a file a number is text.
    for field in tuple {
        append_part(out, |out| match append_field(&field, origin, form, out)? {
            Some(number) => append_formed(form, number.to_string().as_bytes(), true, out),
            None => Ok(()),
        })?;
    }
    Ok(None)
}

/// Like [`append_key`], for what is not a tuple.
fn append_field(
    value: &Bound<'_, PyAny>,
    origin: Origin,
    form: KeyForm,
    out: &mut Vec<u8>,
) -> PyResult<Option<i128>> {
    let py = value.py();
    if let Ok(text) = value.cast::<PyString>() {
        return append_formed(form, text.to_str()?.as_bytes(), true, out).map(|()| None);
    }
    if let Ok(bytes) = value.cast::<PyBytes>() {
        return append_formed(form, bytes.as_bytes(), false, out).map(|()| None);
    }
    if value.is_exact_instance_of::<PyByteArray>() || value.is_instance_of::<PyMemoryView>() {
        return append_field(&py.get_type::<PyBytes>().call1((value,))?, origin, form, out);
    }
    if let Some(number) = integer(value)? {
        return Ok(Some(number));
    }
    if origin == Origin::Column
        && let Ok(float) = value.cast::<PyFloat>()
    {
        let number = whole(float.value(), f64::MANTISSA_DIGITS);
        let refuse = |problem| PyTypeError::new_err(format!("the key {problem}"));
        return number.map(|number| Some(number.into())).map_err(refuse);
    }
    let plain = call(&py.import("everbloom._keys")?.getattr("text_or_bytes")?, &[value])?;
    append_field(&plain, origin, form, out)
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
