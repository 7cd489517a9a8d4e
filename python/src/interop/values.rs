//! Arguments and results that are not keys.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMapping, PyString};

use crate::interop::callbacks::call;

/// A number of seconds, or a `timedelta`.
pub struct Span(pub Duration);

impl FromPyObject<'_, '_> for Span {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        seconds(&value, "total_seconds", "a number of seconds or a timedelta").map(Self)
    }
}

/// Seconds since 1970, or a `datetime`.
pub struct Moment(pub SystemTime);

impl FromPyObject<'_, '_> for Moment {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let since = seconds(&value, "timestamp", "seconds since 1970 or a datetime")?;
        let time = UNIX_EPOCH.checked_add(since);
        time.map(Self).ok_or_else(|| PyValueError::new_err("the time is too far ahead"))
    }
}

/// A `timedelta` from now, or a moment that is still to come.
pub struct Deadline(pub SystemTime);

impl FromPyObject<'_, '_> for Deadline {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let now = SystemTime::now();
        let time = if value.hasattr("total_seconds")? {
            now.checked_add(value.extract::<Span>()?.0)
        } else {
            Some(value.extract::<Moment>()?.0)
        };
        match time {
            Some(time) if time > now => Ok(Self(time)),
            Some(_) => Err(PyValueError::new_err(format!(
                "the time {:?} has passed, so the filter would be deleted at once; a number counts \
                 seconds since 1970, so give a timedelta for a time from now, or call drop_filter",
                *value
            ))),
            None => Err(PyValueError::new_err("the time is too far ahead")),
        }
    }
}

fn seconds(value: &Bound<'_, PyAny>, method: &str, wanted: &str) -> PyResult<Duration> {
    let number = if value.hasattr(method)? { value.call_method0(method)? } else { value.clone() };
    let Ok(seconds) = number.extract::<f64>() else {
        return Err(PyTypeError::new_err(format!("expected {wanted}, not {value:?}")));
    };
    Duration::try_from_secs_f64(seconds).map_err(|_| {
        PyValueError::new_err(format!("a time must be finite and not negative, but is {value:?}"))
    })
}

/// A number of bytes, or a text such as `"256MiB"`.
pub struct Size(pub u64);

impl FromPyObject<'_, '_> for Size {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let Ok(text) = value.cast::<PyString>() else {
            return value.extract().map(|Count(bytes)| Self(bytes));
        };
        let size = text.to_str()?.parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.0)).map_err(|_| {
            PyValueError::new_err(format!("expected a size such as '256MiB', not {:?}", *value))
        })
    }
}

/// A whole number. People write large ones as `1e9`, which is a float.
pub struct Count(pub u64);

impl FromPyObject<'_, '_> for Count {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(count) = value.extract() {
            return Ok(Self(count));
        }
        let number: f64 = value.extract()?;
        if number.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&number) {
            return Ok(Self(number as u64));
        }
        let problem = format!("expected a whole number from 0 to 2**64 - 1, not {:?}", *value);
        Err(PyValueError::new_err(problem))
    }
}

/// Cursors' values by name. A `str` is stored as UTF-8.
#[derive(Default)]
pub struct Cursors(pub BTreeMap<String, Vec<u8>>);

impl FromPyObject<'_, '_> for Cursors {
    type Error = PyErr;

    fn extract(cursors: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let mut all = BTreeMap::new();
        for item in cursors.cast::<PyMapping>()?.items()? {
            let (name, value): (String, Bound<'_, PyAny>) = item.extract()?;
            let bytes = if let Ok(text) = value.cast::<PyString>() {
                text.to_str()?.as_bytes()
            } else if let Ok(bytes) = value.cast::<PyBytes>() {
                bytes.as_bytes()
            } else {
                let kind = value.get_type().name()?;
                let problem = format!("cursor {name:?} must be str or bytes, not {kind}");
                return Err(PyTypeError::new_err(problem));
            };
            all.insert(name, bytes.to_vec());
        }
        Ok(Self(all))
    }
}

/// A report as dicts and lists, with the names of the command line's JSON.
pub fn report<'py>(py: Python<'py>, report: &impl serde::Serialize) -> PyResult<Bound<'py, PyAny>> {
    let text = serde_json::to_string(report).map_err(|e| PyValueError::new_err(e.to_string()))?;
    call(&py.import("json")?.getattr("loads")?, &[&PyString::new(py, &text)])
}
