//! How long a name, a batch and a cursor may be.

use crate::error::{Error, Result};
use crate::storage::budget::Budget;
use crate::storage::pages::{CURSOR_BYTES_MAX, Cursors, NAME_BYTES_MAX, cursor_memory};

/// One batch is one frame, which must fit a segment and be read whole.
pub(crate) const BATCH_KEYS_MAX: usize = 1 << 24;
const CURSORS_MAX: usize = 10_000;

pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=NAME_BYTES_MAX).contains(&name.len()) {
        return Ok(());
    }
    let len = name.len();
    Err(Error::Invalid(format!(
        "a {what}'s name must be 1 to {NAME_BYTES_MAX} bytes, but is {len}"
    )))
}

pub(super) fn check_batch(keys: usize) -> Result<()> {
    if keys <= BATCH_KEYS_MAX {
        return Ok(());
    }
    Err(Error::Invalid(format!("a batch may hold at most {BATCH_KEYS_MAX} keys; split it")))
}

/// Like [`check_batch`], for the keys that documents came to.
pub(super) fn check_documents(keys: usize) -> Result<()> {
    check_batch(keys).map_err(|_| {
        Error::Invalid(format!(
            "these documents come to more than the {BATCH_KEYS_MAX} bands or n-grams that one batch \
             may hold; give fewer at a time, or split a single one that has so many words"
        ))
    })
}

/// Checks `cursors`, and takes the memory that they add to those which the owner has `held`.
pub(super) fn admit_cursors(
    budget: &Budget,
    owner: &str,
    held: &Cursors,
    cursors: &Cursors,
) -> Result<()> {
    let (mut count, mut bytes) = (held.len(), 0);
    for (name, value) in cursors {
        check_name("cursor", name)?;
        if value.len() > CURSOR_BYTES_MAX {
            return Err(Error::Invalid(format!(
                "cursor {name:?} may hold at most {CURSOR_BYTES_MAX} bytes, but is given {}",
                value.len()
            )));
        }
        let before = held.get(name).map(|value| cursor_memory((name, value)));
        count += usize::from(before.is_none());
        bytes += cursor_memory((name, value)).saturating_sub(before.unwrap_or(0));
    }
    if !cursors.is_empty() && count > CURSORS_MAX {
        return Err(Error::Invalid(format!("a {owner} may have at most {CURSORS_MAX} cursors")));
    }
    budget.grow_catalog(bytes)
}
