//! From the library's errors to exceptions. The classes are in `everbloom/_errors.py`.

use everbloom::Error;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;

/// Runs a call that may wait, without the GIL.
pub fn detached<T: Send>(
    py: Python<'_>,
    call: impl FnOnce() -> everbloom::Result<T> + Send,
) -> PyResult<T> {
    py.detach(call).map_err(|error| exception(py, error))
}

#[cold]
pub fn exception(py: Python<'_>, error: Error) -> PyErr {
    let message = error.to_string();
    let class = match error {
        // Python picks the subclass by the number: `PermissionError`, say.
        Error::Io { cause, .. } => {
            return match cause.raw_os_error() {
                Some(number) => PyOSError::new_err((number, message)),
                None => PyOSError::new_err(message),
            };
        }
        Error::NoSpace { .. } => return PyOSError::new_err((libc::ENOSPC, message)),
        Error::Invalid(_) => return PyValueError::new_err(message),
        Error::OutOfMemory(_) => return PyMemoryError::new_err(message),
        Error::Corrupt(_)
        | Error::KeysLost(_)
        | Error::BackupDamaged(_)
        | Error::ExportDamaged(_) => "DamageError",
        Error::StoreNotFound(_) | Error::BackupNotFound(_) => "StoreNotFoundError",
        Error::FilterNotFound(_) | Error::SnapshotNotFound(_) => "NameNotFoundError",
        Error::FilterExists(_) | Error::SnapshotExists(_) | Error::StoreExists(_) => "ExistsError",
        Error::Locked { .. } => {
            let way_out = "Processes that all write, such as a web server's workers, can share it \
                           through the server, `everbloom serve`";
            return named(py, "LockedError", &format!("{message}. {way_out}"));
        }
        Error::Mismatch { .. } => "MismatchError",
        Error::Full { .. } => "FullError",
        Error::Unsupported(_) | Error::NewerFormat { .. } => "UnsupportedError",
        Error::Busy(_) => "BusyError",
        Error::Conflict(_) => "ConflictError",
        Error::Remote { .. } => "RemoteError",
        Error::ReadOnly => "ReadOnlyError",
        Error::Stopped(_) | Error::Panicked => "StoppedError",
        Error::Closed => "ClosedError",
        _ => "Error",
    };
    named(py, class, &message)
}

/// An exception of one of the package's own classes.
#[cold]
pub fn named(py: Python<'_>, class: &str, message: &str) -> PyErr {
    match py.import("everbloom._errors").and_then(|errors| errors.call_method1(class, (message,))) {
        Ok(value) => PyErr::from_value(value),
        Err(error) => error,
    }
}
