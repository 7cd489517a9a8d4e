//! Putting keys in a filter's form. The library would do it for any bytes, so this does it instead,
//! since only Python's types tell an integer, a field and a mistyped `str` apart.

use everbloom::KeyForm;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Appends what a `str` becomes, or else bytes, which may have been decoded already.
pub fn append_formed(form: KeyForm, key: &[u8], is_str: bool, out: &mut Vec<u8>) -> PyResult<()> {
    match form.apply(key, out) {
        Err(error) if is_str => {
            return Err(PyValueError::new_err(format!("the filter has hex=True, so {error}")));
        }
        Err(_) => out.extend_from_slice(key),
        Ok(()) => {}
    }
    Ok(())
}
