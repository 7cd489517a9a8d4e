//! Taking a column from Python capsules, by the Arrow C data and stream interfaces.
//!
//! The stream is our own, since arrow-rs reads streams of tables only, and a chunked column is a
//! stream of arrays. pyo3-arrow reads those, but would add the rest of arrow-rs, numpy's crate and a
//! time zone database to every install's build.
//!
//! Every `unsafe` block here rests on the producer keeping to the specification.

use std::ffi::{CStr, c_char, c_int, c_void};

pub use arrow_data::ffi::FFI_ArrowArray as Array;
pub use arrow_schema::ffi::FFI_ArrowSchema as Schema;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::interop::callbacks::call;

#[repr(C)]
struct Stream {
    get_schema: Option<unsafe extern "C" fn(*mut Stream, *mut Schema) -> c_int>,
    get_next: Option<unsafe extern "C" fn(*mut Stream, *mut Array) -> c_int>,
    get_last_error: Option<unsafe extern "C" fn(*mut Stream) -> *const c_char>,
    release: Option<unsafe extern "C" fn(*mut Stream)>,
    private_data: *mut c_void,
}

/// The type and the chunks of an Arrow column. `None` if the object is something else.
pub fn import(column: &Bound<'_, PyAny>) -> PyResult<Option<(Schema, Vec<Array>)>> {
    if let Some(export) = column.getattr_opt("__arrow_c_array__")? {
        let (schema, array): (Bound<'_, PyAny>, Bound<'_, PyAny>) =
            call(&export, &[])?.extract()?;
        // SAFETY: these are the names of these structures' capsules.
        return unsafe {
            let schema = take(&schema, c"arrow_schema", |it: &Schema| it.release().is_none())?;
            Ok(Some((schema, vec![take(&array, c"arrow_array", Array::is_released)?])))
        };
    }
    let Some(export) = column.getattr_opt("__arrow_c_stream__")? else { return Ok(None) };
    let (capsule, is_released) = (call(&export, &[])?, |it: &Stream| it.release.is_none());
    // SAFETY: likewise.
    let mut stream = unsafe { take(&capsule, c"arrow_array_stream", is_released) }?;
    let (schema, mut chunks) = (stream.get(stream.get_schema, Schema::empty())?, Vec::new());
    if schema.format() == "+s" {
        let problem = "a batch is one column, and this is a table or a struct; pass its key column";
        return Err(PyTypeError::new_err(problem));
    }
    loop {
        column.py().check_signals()?;
        let chunk = stream.get(stream.get_next, Array::empty())?;
        if chunk.is_released() {
            return Ok(Some((schema, chunks)));
        }
        chunks.push(chunk);
    }
}

/// Moves a structure out of its capsule.
///
/// # Safety
///
/// `T` must be the structure that Arrow keeps in a capsule of this name.
unsafe fn take<T>(
    capsule: &Bound<'_, PyAny>,
    name: &CStr,
    is_released: fn(&T) -> bool,
) -> PyResult<T> {
    let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(name))?;
    // SAFETY: it is moved by a copy, and zeros mark the original as released.
    let taken = unsafe { pointer.cast::<T>().replace(std::mem::zeroed()) };
    match is_released(&taken) {
        false => Ok(taken),
        true => Err(PyValueError::new_err("the Arrow data has been consumed already")),
    }
}

impl Stream {
    fn get<T>(
        &mut self,
        callback: Option<unsafe extern "C" fn(*mut Stream, *mut T) -> c_int>,
        mut out: T,
    ) -> PyResult<T> {
        // SAFETY: the stream is live, and an error's text lasts until its next call.
        unsafe {
            if callback.is_some_and(|callback| callback(self, &mut out) == 0) {
                return Ok(out);
            }
            let text = self.get_last_error.map(|get| get(self)).filter(|text| !text.is_null());
            let cause = text.map_or(c"no cause given", |text| CStr::from_ptr(text));
            let cause = cause.to_string_lossy();
            Err(PyValueError::new_err(format!("the Arrow stream failed: {cause}")))
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: it is ours, and has not been released.
            unsafe { release(self) }
        }
    }
}

/// `None` if the array has no such buffer.
fn start(array: &Array, index: usize) -> Option<*const u8> {
    (index < array.num_buffers()).then(|| array.buffer(index)).filter(|start| !start.is_null())
}

/// The start of a buffer. Empty if the array has no such buffer.
///
/// # Safety
///
/// The array's type must make the buffer at least this long, and it must not be one of those that
/// [`copy`] is for.
pub unsafe fn buffer(array: &Array, index: usize, len: usize) -> &[u8] {
    // SAFETY: the bytes last, unchanged, until the array is released. The caller vouches for the
    // length.
    start(array, index).map_or(&[], |start| unsafe { std::slice::from_raw_parts(start, len) })
}

/// A copy of an array's rows, for a type of a fixed width. pyarrow and polars share such a buffer
/// with the numpy array that it came from, which another thread may write to, so no reference may
/// point into it.
///
/// # Safety
///
/// The array's type must have items of this width in its second buffer.
pub unsafe fn copy(array: &Array, width: usize) -> Vec<u8> {
    let mut copy = vec![0; array.len() * width];
    if let Some(start) = start(array, 1) {
        // SAFETY: the buffer holds these rows after the offset, and any bytes are valid ones.
        unsafe { start.add(array.offset() * width).copy_to(copy.as_mut_ptr(), copy.len()) }
    }
    copy
}
