//! The structures of the Arrow C data and stream interfaces, taken from Python capsules.
//!
//! Arrow freezes them so that they can be declared without an Arrow library. The crate for this,
//! pyo3-arrow, would add six crates of arrow-rs, numpy's and a time zone database to every install's
//! build. arrow-rs alone reads streams of tables only, and a chunked column is a stream of arrays.
//!
//! Every `unsafe` block here rests on the producer keeping to that specification.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::interop::callbacks::call;

#[repr(C)]
pub struct Schema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    n_children: i64,
    children: *mut *mut Schema,
    dictionary: *mut Schema,
    release: Option<unsafe extern "C" fn(*mut Schema)>,
    private_data: *mut c_void,
}

#[repr(C)]
pub struct Array {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const u8,
    children: *mut *mut Array,
    dictionary: *mut Array,
    release: Option<unsafe extern "C" fn(*mut Array)>,
    private_data: *mut c_void,
}

#[repr(C)]
struct Stream {
    get_schema: Option<unsafe extern "C" fn(*mut Stream, *mut Schema) -> c_int>,
    get_next: Option<unsafe extern "C" fn(*mut Stream, *mut Array) -> c_int>,
    get_last_error: Option<unsafe extern "C" fn(*mut Stream) -> *const c_char>,
    release: Option<unsafe extern "C" fn(*mut Stream)>,
    private_data: *mut c_void,
}

macro_rules! owned_until_released {
    ($structure:ty, $name:literal) => {
        impl $structure {
            /// Moves it out of its capsule.
            fn take(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
                let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some($name))?;
                // SAFETY: a capsule of this name holds this structure. It is moved by a copy, and
                // zeros mark the original as released.
                let taken = unsafe { pointer.cast::<Self>().replace(std::mem::zeroed()) };
                match taken.release {
                    Some(_) => Ok(taken),
                    None => Err(PyValueError::new_err("the Arrow data has been consumed already")),
                }
            }
        }

        impl Drop for $structure {
            fn drop(&mut self) {
                if let Some(release) = self.release {
                    // SAFETY: it is ours, and has not been released.
                    unsafe { release(self) }
                }
            }
        }
    };
}

owned_until_released!(Schema, c"arrow_schema");
owned_until_released!(Array, c"arrow_array");
owned_until_released!(Stream, c"arrow_array_stream");

/// The type and the chunks of an Arrow column. `None` if the object is something else.
pub fn import(column: &Bound<'_, PyAny>) -> PyResult<Option<(Schema, Vec<Array>)>> {
    if let Some(export) = column.getattr_opt("__arrow_c_array__")? {
        let (schema, array): (Bound<'_, PyAny>, Bound<'_, PyAny>) =
            call(&export, &[])?.extract()?;
        return Ok(Some((Schema::take(&schema)?, vec![Array::take(&array)?])));
    }
    let Some(export) = column.getattr_opt("__arrow_c_stream__")? else { return Ok(None) };
    let mut stream = Stream::take(&call(&export, &[])?)?;
    let (schema, mut chunks) = (stream.get(stream.get_schema)?, Vec::new());
    if schema.is_table() {
        let problem = "a batch is one column, and this is a table or a struct; pass its key column";
        return Err(PyTypeError::new_err(problem));
    }
    loop {
        column.py().check_signals()?;
        let chunk = stream.get(stream.get_next)?;
        if chunk.release.is_none() {
            return Ok(Some((schema, chunks)));
        }
        chunks.push(chunk);
    }
}

impl Stream {
    fn get<T>(
        &mut self,
        callback: Option<unsafe extern "C" fn(*mut Stream, *mut T) -> c_int>,
    ) -> PyResult<T> {
        let mut out = MaybeUninit::zeroed();
        // SAFETY: the stream is live. `T` is a schema or an array, for which zeros are valid, and
        // an error's text lasts until the stream's next call.
        unsafe {
            if callback.is_some_and(|callback| callback(self, out.as_mut_ptr()) == 0) {
                return Ok(out.assume_init());
            }
            let text = self.get_last_error.map(|get| get(self)).filter(|text| !text.is_null());
            let cause = text.map_or(c"no cause given", |text| CStr::from_ptr(text));
            let cause = cause.to_string_lossy();
            Err(PyValueError::new_err(format!("the Arrow stream failed: {cause}")))
        }
    }
}

impl Schema {
    pub fn format(&self) -> &str {
        // SAFETY: a live schema has a format, which ends in a zero.
        unsafe { CStr::from_ptr(self.format) }.to_str().unwrap_or_default()
    }

    pub fn holds_strings(&self) -> bool {
        matches!(self.dictionary().unwrap_or(self).format(), "u" | "U" | "vu")
    }

    fn is_table(&self) -> bool {
        self.format() == "+s"
    }

    pub fn dictionary(&self) -> Option<&Self> {
        // SAFETY: it is null, or lives as long as its parent.
        unsafe { self.dictionary.as_ref() }
    }
}

impl Array {
    pub fn len(&self) -> usize {
        self.length as usize
    }

    /// How many rows of the buffers come before this array's.
    pub fn offset(&self) -> usize {
        self.offset as usize
    }

    pub fn buffer_count(&self) -> usize {
        self.n_buffers as usize
    }

    /// The count of nulls may be unknown.
    pub fn may_have_nulls(&self) -> bool {
        self.null_count != 0
    }

    pub fn dictionary(&self) -> Option<&Self> {
        // SAFETY: it is null, or lives as long as its parent.
        unsafe { self.dictionary.as_ref() }
    }

    /// `None` if the array has no such buffer.
    fn start(&self, index: usize) -> Option<*const u8> {
        // SAFETY: there are `n_buffers` pointers.
        let start = (index < self.buffer_count()).then(|| unsafe { *self.buffers.add(index) });
        start.filter(|start| !start.is_null())
    }

    /// The start of a buffer. Empty if the array has no such buffer.
    ///
    /// # Safety
    ///
    /// The array's type must make the buffer at least this long, and it must not be one of those
    /// that [`copy`](Self::copy) is for.
    pub unsafe fn buffer(&self, index: usize, len: usize) -> &[u8] {
        // SAFETY: the bytes last, unchanged, until the array is released. The caller vouches for
        // the length.
        self.start(index).map_or(&[], |start| unsafe { std::slice::from_raw_parts(start, len) })
    }

    /// A copy of this array's rows, for a type of a fixed width. pyarrow and polars share such a
    /// buffer with the numpy array that it came from, which another thread may write to, so no
    /// reference may point into it.
    ///
    /// # Safety
    ///
    /// The array's type must have items of this width in its second buffer.
    pub unsafe fn copy(&self, width: usize) -> Vec<u8> {
        let mut copy = vec![0; self.len() * width];
        if let Some(start) = self.start(1) {
            // SAFETY: the buffer holds these rows after the offset, and any bytes are valid ones.
            unsafe { start.add(self.offset() * width).copy_to(copy.as_mut_ptr(), copy.len()) }
        }
        copy
    }
}
