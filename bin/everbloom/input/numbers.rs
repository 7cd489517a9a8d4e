//! Keeping numbers that are text from a filter that holds integers, where all would look new.

use everbloom::internal::{FilterSummary, Numbers};

use crate::console::failure::{Failure, Result};

/// What a filter remembers of its numbers, until the input has shown one of its own.
pub struct NumberCheck {
    filter: String,
    cursor: Option<Vec<u8>>,
    is_empty: bool,
    /// With `--raw`, nothing is refused.
    is_strict: bool,
    is_settled: bool,
}

impl NumberCheck {
    pub fn new(filter: &FilterSummary, is_strict: bool) -> Self {
        let (cursor, is_empty) = (filter.numbers.clone(), filter.count == 0);
        let is_settled = cursor.is_none() && !is_empty;
        Self { filter: filter.name.clone(), cursor, is_empty, is_strict, is_settled }
    }

    /// Refuses the keys, or gives the cursor's new value if they change it.
    pub fn admit(&mut self, keys: &[&[u8]]) -> Result<Option<Vec<u8>>> {
        if self.is_settled || keys.is_empty() {
            return Ok(None);
        }
        self.is_settled = keys.iter().any(|key| Numbers::is_text(key));
        let (given, is_empty) = (Numbers::in_data(self.is_settled, false), self.is_empty);
        let changed = match given.admit(&self.filter, self.cursor.as_deref(), || is_empty) {
            Err(error) if self.is_strict => {
                return Err(Failure::from(error).and("--raw takes them as text all the same"));
            }
            verdict => verdict.unwrap_or_default(),
        };
        self.cursor = changed.clone().or(self.cursor.take());
        Ok(changed)
    }
}
