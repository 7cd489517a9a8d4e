//! The native part of the Python package. Each folder uses only those before it: `interop/` calls
//! Python and converts errors and arguments, `keys/` reads keys, and `api/` is what Python sees.
//!
//! Doc comments on classes, methods and functions are their Python docstrings.

mod api;
mod interop;
mod keys;

use pyo3::prelude::*;

// It has not been tested in a Python without the GIL.
#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::api::backup::{backup, backup_versions, restore};
    #[pymodule_export]
    use crate::api::filter::{Filter, formed};
    #[pymodule_export]
    use crate::api::open_stores::{close_all, flush_all, open_paths};
    #[pymodule_export]
    use crate::api::store::{Store, open};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        crate::api::open_stores::watch_the_process()
    }
}
