//! A filter's options, from keyword arguments.

use everbloom::{Error, FilterConfig};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::interop::values::{Count, Span};

/// An option that is `None` is left out.
pub fn config(py: Python<'_>, options: Option<&Bound<'_, PyDict>>) -> PyResult<FilterConfig> {
    let mut config = FilterConfig::default();
    for (name, value) in options.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        config = with_option(config, name.extract()?, &value).inspect_err(|error| {
            let _ = error.add_note(py, format!("in the option {name:?}"));
        })?;
    }
    Ok(config)
}

fn with_option(
    config: FilterConfig,
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<FilterConfig> {
    let count = || value.extract().map(|Count(count)| count);
    let unknown = |error: Error| PyValueError::new_err(error.to_string());
    Ok(match name {
        "capacity" => config.capacity(count()?),
        "fp_rate" => config.fp_rate(value.extract()?),
        "fixed" => config.fixed(value.extract()?),
        "keep_digests" => config.keep_digests(value.extract()?),
        "window" => config.window(value.extract::<Span>()?.0),
        "event_time" => config.event_time(value.extract()?),
        "renew" => config.renew(value.extract()?),
        "similar" => config.similar(value.extract()?),
        "ngrams" => config.ngrams(value.extract()?),
        "overlap" => config.overlap(value.extract()?),
        "trim" => config.trim(value.extract()?),
        "lowercase" => config.lowercase(value.extract()?),
        "hex" => config.hex(value.extract()?),
        "growth" => config.growth(value.extract()?),
        "seed" => config.seed(value.extract()?),
        "layout" => config.layout(value.extract::<&str>()?.parse().map_err(unknown)?),
        "hashing" => config.hashing(value.extract::<&str>()?.parse().map_err(unknown)?),
        "bits" => config.bits(count()?),
        "hashes" => config.hashes(value.extract()?),
        _ => return Err(PyTypeError::new_err(format!("a filter has no option {name:?}"))),
    })
}
