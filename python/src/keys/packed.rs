//! Keys that had to be copied one by one: from Python objects or numpy's 32-bit characters, or to
//! put them in a filter's form.

use everbloom::KeyForm;
use pyo3::prelude::*;

use super::PART_KEYS;
use super::column::{Column, IntegerType, Integers, Rows, Values};
use super::form::append_formed;
use super::key::Key;
use super::object::{Origin, with_key};
use crate::interop::callbacks::next;

/// So many keys are copied between two looks for Ctrl-C and for threads that want the GIL.
const KEYS_PER_PAUSE: usize = 1 << 18;

pub struct Packed {
    offsets: Vec<[u8; 8]>,
    data: Vec<u8>,
    has_integers: bool,
    has_numbers_in_text: bool,
}

impl Packed {
    pub fn new() -> Self {
        let offsets = vec![[0; 8]];
        Self { offsets, data: Vec::new(), has_integers: false, has_numbers_in_text: false }
    }

    pub fn from_objects(keys: &Bound<'_, PyAny>, origin: Origin, form: KeyForm) -> PyResult<Self> {
        let (py, mut packed) = (keys.py(), Self::new());
        let keys = keys.try_iter()?;
        while let Some(key) = next(&keys)? {
            let index = packed.offsets.len() - 1;
            let pushed = with_key(&key, origin, form, |key| {
                packed.push(key);
                Ok(())
            });
            pushed.map_err(|error| at_index(py, error, index))?;
            if (index + 1).is_multiple_of(KEYS_PER_PAUSE) {
                py.detach(|| ());
                py.check_signals()?;
            }
        }
        Ok(packed)
    }

    /// A column's strings or bytes, in a filter's form.
    pub fn formed(
        py: Python<'_>,
        mut rows: Rows<'_>,
        form: KeyForm,
        is_str: bool,
    ) -> PyResult<Self> {
        let (mut packed, mut formed) = (Self::new(), Vec::new());
        while rows.len() > 0 {
            let mut part = rows.split_off(PART_KEYS);
            let push = |key: Key<'_>| {
                formed.clear();
                append_formed(form, key.as_ref(), is_str, &mut formed)
                    .map(|()| packed.push(Key::Bytes(&formed)))
            };
            py.detach(|| part.try_for_each(push))
                .map_err(|error| at_index(py, error, packed.offsets.len() - 1))?;
            py.check_signals()?;
        }
        Ok(packed)
    }

    #[inline]
    pub fn push(&mut self, key: Key<'_>) {
        self.has_integers |= key.is_integer();
        self.has_numbers_in_text = self.has_numbers_in_text || key.is_number_in_text();
        self.data.extend_from_slice(key.as_ref());
        self.offsets.push((self.data.len() as u64).to_le_bytes());
    }

    /// Whether any key was a number in text, and whether any was an integer.
    pub fn numbers(&self) -> (bool, bool) {
        (self.has_numbers_in_text, self.has_integers)
    }

    pub fn column(&self) -> Column<'_> {
        let offsets = Integers(IntegerType::Wide, self.offsets.as_flattened().into());
        let values = Values::Ranges { offsets, data: &self.data };
        Column { len: self.offsets.len() - 1, values, codes: None }
    }
}

fn at_index(py: Python<'_>, error: PyErr, index: usize) -> PyErr {
    error.add_note(py, format!("at index {index} of the batch")).err().unwrap_or(error)
}
