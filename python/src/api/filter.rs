//! `everbloom.Filter`.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use everbloom::internal::NamedJob;
use everbloom::{Error, ExportOptions, KeyForm};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::handle::{Effect, Handle, Target};
use super::open_stores::Opened;
use crate::interop::errors::{detached, exception};
use crate::interop::values::{Cursors, Deadline, Moment, report};
use crate::keys::{Keys, Origin, PART_KEYS, Rows, with_key};

/// The library's limit, which is checked here too so that nothing larger is copied.
const COMMIT_KEYS_MAX: usize = 1 << 24;

/// Answers for one part of a batch, and is told whether that is the last.
type OnPart<'a> =
    dyn FnMut(&everbloom::Filter, Rows<'_>, bool) -> everbloom::Result<Vec<bool>> + Send + 'a;

/// A set of keys that may report a key it does not hold, and never misses one that it does.
///
/// A key is a str (as UTF-8), bytes, an int (as 8 little-endian bytes), a UUID (as its text), or a
/// tuple of those. A batch is a list, any other iterable, or a column of numpy, pandas, polars or
/// Arrow. The answers for a column are a numpy mask, and otherwise a list of bool. Threads may share
/// a filter. The handle belongs to the name, and follows it to any filter that takes it over.
#[pyclass(frozen, module = "everbloom")]
pub struct Filter(Handle);

impl Filter {
    pub fn new(opened: &Arc<Opened>, inner: everbloom::Filter) -> Self {
        Self(Handle::new(opened, &inner))
    }

    /// Releasing the GIL costs as much as the call, and up to 5 ms more if another thread takes it.
    /// So that happens only if `at_once` has no answer.
    #[inline(always)]
    fn for_one(
        &self,
        value: &Bound<'_, PyAny>,
        effect: Effect,
        at_once: impl Fn(&everbloom::Filter, &[u8]) -> everbloom::Result<Option<bool>>,
        waiting: impl Fn(&everbloom::Filter, &[u8]) -> everbloom::Result<bool> + Sync,
    ) -> PyResult<bool> {
        let py = value.py();
        let mut filter = self.0.last(py)?;
        loop {
            let answer = with_key(value, Origin::Program, filter.form(), |key| {
                self.0.admit_key(py, key, effect)?;
                Ok(match at_once(&filter, key.as_ref()).transpose() {
                    Some(answer) => answer,
                    None => py.detach(|| waiting(&filter, key.as_ref())),
                })
            })?;
            match answer {
                Err(Error::FilterNotFound(_)) => filter = self.0.present(py)?,
                answer => return answer.map_err(|error| exception(py, error)),
            }
        }
    }

    /// The filter that has the name now, and a batch in its form.
    pub fn gather<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<(Cow<'_, Target>, Keys<'py>)> {
        let filter = self.0.present(keys.py())?;
        Keys::gather(keys, filter.form()).map(|keys| (filter, keys))
    }

    /// Gives `call` one part after another.
    fn for_many<'py>(
        &self,
        keys: &Bound<'py, PyAny>,
        effect: Effect,
        overlap: Option<f64>,
        call: &mut OnPart<'_>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = keys.py();
        let (mut filter, keys) = self.gather(keys)?;
        if let Some(share) = overlap {
            filter = Cow::Owned(filter.with_overlap(share).map_err(|error| exception(py, error))?);
        }
        let answers = keys.with_rows(|mut rows| {
            self.0.admit_rows(&filter, &keys, &rows, effect)?;
            let mut answers = Vec::with_capacity(rows.len());
            loop {
                let part =
                    rows.split_off(filter.documents_at_once(rows.clone()).unwrap_or(PART_KEYS));
                let is_last = rows.len() == 0;
                match py
                    .check_signals()
                    .and_then(|()| detached(py, || call(&filter, part, is_last)))
                {
                    Ok(more) => answers.extend(more),
                    Err(error) if effect != Effect::Reads && !answers.is_empty() => {
                        let note = format!("the first {} keys were committed", answers.len());
                        return error.add_note(py, note).and(Err(error));
                    }
                    Err(error) => return Err(error),
                }
                if is_last {
                    return Ok(answers);
                }
            }
        })?;
        keys.answers(&answers)
    }

    /// Hands keys over for one atomic commit, a part at a time and without the GIL.
    pub fn fill<B: Send>(
        &self,
        mut batch: B,
        filter: &Target,
        keys: &Keys<'_>,
        add: impl Fn(B, Rows<'_>) -> B + Sync,
    ) -> PyResult<B> {
        keys.with_rows(|mut rows| {
            if rows.len() > COMMIT_KEYS_MAX {
                let problem = format!("a commit may hold at most {COMMIT_KEYS_MAX} keys; split it");
                return Err(PyValueError::new_err(problem));
            }
            self.0.admit_rows(filter, keys, &rows, Effect::Adds)?;
            while rows.len() > 0 {
                let part = rows.split_off(PART_KEYS);
                batch = keys.py().detach(|| add(batch, part));
                keys.py().check_signals()?;
            }
            Ok(batch)
        })
    }
}

#[pymethods]
impl Filter {
    /// The filter's name.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// Record a key. True means that it is certainly new, False that it was probably seen.
    #[pyo3(signature = (key, /))]
    fn add(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.for_one(key, Effect::Adds, |f, key| f.try_insert(key), |f, key| f.insert(key))
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.for_one(key, Effect::Reads, |f, key| f.try_contains(key), |f, key| f.contains(key))
    }

    /// Record a batch, and answer for each key as `add` does.
    ///
    /// A batch with a bad key records nothing. Each 1,048,576 keys are one atomic commit, and so
    /// are some megabytes of documents. For a filter with `ngrams`, `overlap` is this call's share.
    ///
    /// With the name of a `job`, the same keys get the same answers however often they come. If more
    /// keys follow them the job goes on, and other keys raise ConflictError.
    #[pyo3(signature = (keys, *, job = None, overlap = None))]
    fn add_many<'py>(
        &self,
        keys: &Bound<'py, PyAny>,
        job: Option<&str>,
        overlap: Option<f64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut run = None;
        self.for_many(keys, Effect::Adds, overlap, &mut |filter, rows, is_last| {
            let Some(name) = job else { return filter.insert_many(rows) };
            let mut job = run.take().map_or_else(|| NamedJob::new(filter, name), Ok)?;
            if is_last {
                job.finish(rows)
            } else {
                job.insert_many(rows).inspect(|_| run = Some(job))
            }
        })
    }

    /// Answer for each key as `in` does: False is certainly absent, True is probably present.
    ///
    /// For a filter with `ngrams`, `overlap` is this call's share, and 0 means any n-gram.
    #[pyo3(signature = (keys, *, overlap = None))]
    fn contains_many<'py>(
        &self,
        keys: &Bound<'py, PyAny>,
        overlap: Option<f64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.for_many(keys, Effect::Reads, overlap, &mut |filter, rows, _| {
            filter.contains_many(rows)
        })
    }

    /// Take a key out, and tell whether it was reported present. It needs `keep_digests` or a window.
    #[pyo3(signature = (key, /))]
    fn remove(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.for_one(key, Effect::Removes, |_, _| Ok(None), |filter, key| filter.remove(key))
    }

    /// Take a batch out, and answer for each key as `remove` does.
    fn remove_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.for_many(keys, Effect::Removes, None, &mut |filter, rows, _| filter.remove_many(rows))
    }

    /// Record up to 16,777,216 keys and set cursors, all or none, and answer as `add_many` does.
    ///
    /// A cursor is a named note of up to 4 KiB, such as a queue's offset. After a crash it says
    /// where to resume. A `job` that is only repeated sets none.
    #[pyo3(signature = (keys, cursors = None, *, job = None))]
    fn commit<'py>(
        &self,
        keys: &Bound<'py, PyAny>,
        cursors: Option<Cursors>,
        job: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = keys.py();
        let (filter, keys) = self.gather(keys)?;
        let mut batch =
            self.fill(everbloom::Batch::new(), &filter, &keys, |batch, rows| batch.keys(rows))?;
        for (name, value) in cursors.unwrap_or_default().0 {
            batch = batch.cursor(name, value);
        }
        let batch = job.into_iter().fold(batch, everbloom::Batch::job);
        keys.answers(&detached(py, || filter.commit(batch))?)
    }

    /// The jobs that are kept, oldest first, as in `everbloom inspect --json`.
    fn jobs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let filter = self.0.present(py)?;
        report(py, &detached(py, || filter.jobs())?)
    }

    /// The bytes that were last committed for a cursor, or None.
    fn cursor(&self, py: Python<'_>, name: &str) -> PyResult<Option<Vec<u8>>> {
        self.0.present(py)?.cursor(name).map_err(|error| exception(py, error))
    }

    /// Set the clock of a filter with `event_time=True`, to a datetime or to seconds since 1970.
    ///
    /// It never moves back. Call it before the first add.
    fn advance_time(&self, py: Python<'_>, time: Moment) -> PyResult<()> {
        let filter = self.0.present(py)?;
        detached(py, || filter.advance_time(time.0))
    }

    /// Take out every key, cursor and job, atomically. The settings and any expiry stay.
    fn clear(&self, py: Python<'_>) -> PyResult<()> {
        let filter = self.0.present(py)?;
        detached(py, || filter.clear()).inspect(|()| self.0.opened().note_change())
    }

    /// Have the whole filter dropped after a timedelta, at a datetime or at seconds since 1970, or
    /// with None never. A time that has passed raises ValueError.
    fn set_expiry(&self, py: Python<'_>, time: Option<Deadline>) -> PyResult<()> {
        let filter = self.0.present(py)?;
        detached(py, || filter.set_expiry(time.map(|time| time.0)))
    }

    /// The datetime at which the whole filter is dropped, or None.
    fn expiry(&self, py: Python<'_>) -> PyResult<Option<SystemTime>> {
        self.0.present(py)?.expiry().map_err(|error| exception(py, error))
    }

    /// Write the filter to one file, whole or not at all, and return the file's length.
    ///
    /// `everbloom.open(path, read_only=True)` opens it as it lies, and `Store.import_filter` copies
    /// it in. With `digests` it also holds the kept digests, which take 16 bytes a key.
    #[pyo3(signature = (path, *, digests = false))]
    fn export(&self, py: Python<'_>, path: PathBuf, digests: bool) -> PyResult<u64> {
        let filter = self.0.present(py)?;
        detached(py, || filter.export(path, &ExportOptions::new().digests(digests)))
    }

    /// The filter's settings and figures, as in `everbloom inspect --json`.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        report(py, &self.0.present(py)?.stats())
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.0.present(py)?.stats().count as usize)
    }

    fn __repr__(&self) -> String {
        format!("<everbloom.Filter {:?} in {:?}>", self.0.name(), self.0.opened().path())
    }
}

/// What a filter with these settings makes of each key, for choosing the key's shard.
#[pyfunction]
#[pyo3(signature = (keys, *, trim, lowercase, hex))]
pub fn formed(
    keys: &Bound<'_, PyAny>,
    trim: bool,
    lowercase: bool,
    hex: bool,
) -> PyResult<Vec<Vec<u8>>> {
    let keys = Keys::gather(keys, KeyForm { trim, lowercase, hex })?;
    keys.with_rows(|rows| Ok(rows.map(|key| key.as_ref().to_vec()).collect()))
}
