//! The native part of the Python package. It uses Everbloom's public API alone.
//!
//! Doc comments on classes, methods and functions are their Python docstrings.

mod backup;
mod callbacks;
mod config;
mod convert;
mod errors;
mod filter;
mod keys;
mod opened;
mod store;

use pyo3::prelude::*;

// It has not been tested in a Python without the GIL.
#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::backup::{backup, backup_versions, restore};
    #[pymodule_export]
    use crate::filter::Filter;
    #[pymodule_export]
    use crate::opened::{close_all, flush_all, open_paths};
    #[pymodule_export]
    use crate::store::{Store, open};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        crate::opened::watch_the_process()
    }
}
