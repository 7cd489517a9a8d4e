//! Running Python code from here, on a thread that Python may end meanwhile.
//!
//! Before 3.14, an exiting Python ends its daemon threads with `pthread_exit`. That aborts the process
//! if it unwinds through Rust, and no store would be closed. So such a thread is kept waiting, as
//! PyO3 does where it takes the GIL itself.

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyTuple};

unsafe extern "C-unwind" {
    fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
    fn PyIter_Next(iterator: *mut PyObject) -> *mut PyObject;
}

#[inline(always)]
fn never_unwinding(call: impl FnOnce() -> *mut PyObject) -> *mut PyObject {
    struct WaitForEver;
    impl Drop for WaitForEver {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    let guard = WaitForEver;
    let result = call();
    std::mem::forget(guard);
    result
}

pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: &[&Bound<'py, PyAny>],
) -> PyResult<Bound<'py, PyAny>> {
    let arguments = PyTuple::new(function.py(), arguments)?;
    // SAFETY: the GIL is held, and the result is a new reference, or null with an exception set.
    unsafe {
        let result = never_unwinding(|| PyObject_CallObject(function.as_ptr(), arguments.as_ptr()));
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

#[inline]
pub fn next<'py>(iterator: &Bound<'py, PyIterator>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = iterator.py();
    // SAFETY: the GIL is held, and the result is a new reference, or null.
    let item = unsafe {
        Bound::from_owned_ptr_or_opt(py, never_unwinding(|| PyIter_Next(iterator.as_ptr())))
    };
    match item {
        None => PyErr::take(py).map_or(Ok(None), Err),
        item => Ok(item),
    }
}
