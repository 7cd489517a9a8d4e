//! Keys that had to be copied one by one: from Python objects, or from numpy's 32-bit characters.

use pyo3::prelude::*;

use super::column::{Column, IntegerType, Integers, Values};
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

    pub fn from_objects(keys: &Bound<'_, PyAny>, origin: Origin) -> PyResult<Self> {
        let (py, mut packed) = (keys.py(), Self::new());
        let keys = keys.try_iter()?;
        while let Some(key) = next(&keys)? {
            let index = packed.offsets.len() - 1;
            let pushed = with_key(&key, origin, |key| {
                packed.push(key);
                Ok(())
            });
            if let Err(error) = pushed {
                error.add_note(py, format!("at index {index} of the batch"))?;
                return Err(error);
            }
            if (index + 1).is_multiple_of(KEYS_PER_PAUSE) {
                py.detach(|| ());
                py.check_signals()?;
            }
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
