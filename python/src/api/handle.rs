//! The filter that has a name now, and whether it will take some keys.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use everbloom::internal::Numbers;
use everbloom::{Batch, Error, Filter, KeyForm};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::open_stores::Opened;
use crate::interop::errors::{detached, exception, named};
use crate::keys::{Key, Keys, Rows};

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    Adds,
    Removes,
}

/// A filter that takes keys as they are, and the form that they must be put in first.
#[derive(Clone)]
pub struct Target {
    filter: Filter,
    form: KeyForm,
}

impl Target {
    fn new(filter: &Filter) -> Self {
        Self { filter: filter.verbatim(), form: filter.key_form() }
    }

    #[inline]
    pub fn form(&self) -> KeyForm {
        self.form
    }

    pub fn with_overlap(&self, share: f64) -> everbloom::Result<Self> {
        Ok(Self { filter: self.filter.with_overlap(share)?, form: self.form })
    }
}

impl Deref for Target {
    type Target = Filter;

    #[inline]
    fn deref(&self) -> &Filter {
        &self.filter
    }
}

/// The library's handle ends when a filter with another seed takes its name. This one follows.
pub struct Handle {
    opened: Arc<Opened>,
    first: Target,
    /// Locked only under the GIL, so `os.fork` never finds it held.
    later: OnceLock<Mutex<Target>>,
    /// For each kind of single key and call, the store's count of changes when it was admitted.
    admitted: [[AtomicU64; 2]; 3],
}

impl Handle {
    pub fn new(opened: &Arc<Opened>, first: &Filter) -> Self {
        let first = Target::new(first);
        let admitted = [(); 3].map(|()| [u64::MAX; 2].map(AtomicU64::new));
        Self { opened: opened.clone(), first, later: OnceLock::new(), admitted }
    }

    pub fn name(&self) -> &str {
        self.first.name()
    }

    pub fn opened(&self) -> &Opened {
        &self.opened
    }

    /// The filter as it was last found. It may have gone since.
    #[inline(always)]
    pub fn last(&self, py: Python<'_>) -> PyResult<Cow<'_, Target>> {
        self.opened.store(py)?;
        Ok(match self.later.get() {
            None => Cow::Borrowed(&self.first),
            Some(later) => Cow::Owned(later.lock().unwrap_or_else(PoisonError::into_inner).clone()),
        })
    }

    /// The library shows a filter that was dropped or closed as empty, where Python should raise.
    pub fn present(&self, py: Python<'_>) -> PyResult<Cow<'_, Target>> {
        let last = self.last(py)?;
        match last.expiry() {
            Ok(_) => Ok(last),
            Err(Error::FilterNotFound(_)) => {
                let found = self.opened.store(py)?.open_filter(self.name());
                let found = found.map_err(|error| exception(py, error))?;
                let found = Target::new(&found.succeeding(&self.first));
                let later = self.later.get_or_init(|| Mutex::new(found.clone()));
                *later.lock().unwrap_or_else(PoisonError::into_inner) = found.clone();
                self.opened.note_change();
                Ok(Cow::Owned(found))
            }
            Err(error) => Err(exception(py, error)),
        }
    }

    /// Refuses a number that is text where the filter's are integers, or the other way round.
    #[inline(always)]
    pub fn admit_key(&self, py: Python<'_>, key: Key<'_>, effect: Effect) -> PyResult<()> {
        let (text, integer) = (key.is_number_in_text(), key.is_integer());
        let kind = usize::from(text) + 2 * usize::from(integer);
        let admitted = &self.admitted[kind][usize::from(effect == Effect::Adds)];
        let changes = self.opened.changes();
        if admitted.load(Relaxed) != changes {
            match self.present(py)? {
                filter if filter.takes_documents() => check_text(integer)?,
                filter => self.admit(py, &filter, Numbers::in_program(text, integer), effect)?,
            }
            admitted.store(changes, Relaxed);
        }
        Ok(())
    }

    /// Like [`admit_key`](Self::admit_key), for a batch.
    pub fn admit_rows(
        &self,
        filter: &Target,
        keys: &Keys<'_>,
        rows: &Rows<'_>,
        effect: Effect,
    ) -> PyResult<()> {
        if rows.len() == 0 {
            return Ok(());
        }
        if filter.takes_documents() {
            return check_text(keys.has_integers(rows));
        }
        let matters = |given| !matches!(new_cursor(filter, given, effect), Ok(None));
        self.admit(keys.py(), filter, keys.numbers(rows, matters), effect)
    }

    fn admit(
        &self,
        py: Python<'_>,
        filter: &Target,
        given: Numbers,
        effect: Effect,
    ) -> PyResult<()> {
        match new_cursor(filter, given, effect) {
            Ok(None) => Ok(()),
            Ok(Some(value)) => {
                detached(py, || filter.commit(Batch::new().cursor(Numbers::CURSOR, value)))?;
                self.opened.note_change();
                Ok(())
            }
            Err(Error::Invalid(message)) => Err(named(py, "MismatchError", &message)),
            Err(error) => Err(exception(py, error)),
        }
    }
}

fn check_text(has_integer: bool) -> PyResult<()> {
    if has_integer {
        return Err(PyTypeError::new_err(
            "this filter takes documents, which are text, not integers",
        ));
    }
    Ok(())
}

/// What the filter must remember before it takes such keys, if anything.
fn new_cursor(
    filter: &Target,
    given: Numbers,
    effect: Effect,
) -> everbloom::Result<Option<Vec<u8>>> {
    let cursor = filter.cursor(Numbers::CURSOR)?;
    // Bytes that were decoded from hexadecimal spell a number only by chance.
    if filter.form.hex || cursor.is_none() && effect != Effect::Adds {
        return Ok(None);
    }
    let value = given.admit(filter.name(), cursor.as_deref(), || filter.stats().count == 0)?;
    Ok(value.filter(|_| effect == Effect::Adds))
}
