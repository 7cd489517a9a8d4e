//! `everbloom.Store`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use everbloom::{CompactOptions, Durability, Error, ImportOptions, KeyForm, Options, StoreBatch};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyTuple};

use super::filter::Filter;
use super::filter_options::config;
use super::open_stores::Opened;
use crate::interop::errors::{detached, exception};
use crate::interop::values::{Cursors, Size, Span, report};
use crate::keys::Keys;

/// A wait for the lock is cut into pieces of this length, so that Ctrl-C ends it.
const LOCK_WAIT_PIECE: Duration = Duration::from_millis(100);

/// A directory of named filters, from `everbloom.open`.
///
/// It closes at the end of a `with` block, with its last handle, or when Python exits.
#[pyclass(frozen, module = "everbloom")]
pub struct Store(Arc<Opened>);

#[pyfunction]
pub fn open(
    py: Python<'_>,
    path: PathBuf,
    sync_every: Option<Span>,
    memory: Option<Size>,
    read_only: bool,
    create: bool,
    lock_wait: Span,
) -> PyResult<Store> {
    let mut options = Options::default();
    if let Some(Span(interval)) = sync_every.filter(|span| !span.0.is_zero()) {
        options = options.durability(Durability::Interval(interval));
    }
    if let Some(Size(bytes)) = memory {
        options = options.memory_limit(bytes);
    }
    let started = Instant::now();
    loop {
        let options = options.clone().lock_wait(lock_wait.0.min(LOCK_WAIT_PIECE));
        let opened = py.detach(|| match (read_only, create) {
            (true, _) => options.open_read_only(&path),
            (false, true) => options.open(&path),
            (false, false) => options.open_existing(&path),
        });
        match opened {
            Ok(store) => return Ok(Store(Opened::new(py, store))),
            Err(Error::Locked { .. }) if started.elapsed() < lock_wait.0 => py.check_signals()?,
            Err(error) => return Err(exception(py, error)),
        }
    }
}

impl Store {
    fn call<T: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&everbloom::Store) -> everbloom::Result<T> + Send,
    ) -> PyResult<T> {
        let store = self.0.store(py)?;
        let result = detached(py, || call(store));
        // It may have been a refresh, a rollback or a replacement.
        self.0.note_change();
        result
    }
}

#[pymethods]
impl Store {
    /// The store's directory, as it was given.
    #[getter]
    fn path(&self) -> &Path {
        self.0.path()
    }

    /// Open a filter, or create it.
    ///
    /// For one that exists, `capacity` is ignored, and any other option that contradicts it raises
    /// MismatchError.
    ///
    /// capacity: the keys to make room for at first, if that is known. The filter grows past it.
    /// fp_rate: the most that absent keys may be reported present, by default 1e-12.
    /// fixed: refuse keys past the capacity, and take less room.
    /// keep_digests: keep 16 bytes a key on disk, which allows `remove` and `compact`.
    /// window: forget a key so long after its last add, in seconds or as a timedelta.
    /// event_time: measure the window by `advance_time`, not by the system's clock.
    /// renew: if false, a repeat does not extend a key's time in the window.
    /// similar: keys are documents, and one is seen if an earlier one is so alike, such as 0.8.
    /// ngrams: keys are documents, and one is seen if enough of its runs of so many words are.
    /// overlap: with `ngrams`, the share that is enough, by default 0.8. It may differ between calls.
    /// trim, lowercase: strip each key that is text of its outer white space, or lower its case.
    /// hex: take each key that is text for the bytes that its hexadecimal digits spell.
    /// growth, seed, layout, hashing, bits, hashes: as on the command line.
    #[pyo3(signature = (name, **options))]
    fn filter(
        &self,
        py: Python<'_>,
        name: &str,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Filter> {
        let config = config(py, options)?;
        Ok(Filter::new(&self.0, self.call(py, |store| store.filter(name, config))?))
    }

    /// Open a filter, and raise NameNotFoundError if there is none.
    fn open_filter(&self, py: Python<'_>, name: &str) -> PyResult<Filter> {
        Ok(Filter::new(&self.0, self.call(py, |store| store.open_filter(name))?))
    }

    /// Make a filter from a file, whole or not at all, and return it.
    ///
    /// source: "guava" or "redisbloom" for a file of theirs. By default it is from `Filter.export`.
    /// replace: take the place of any filter of that name, atomically.
    /// shrink: replace it even if the file holds under a tenth as many keys, which is otherwise
    ///     refused as a likely mistake.
    /// expect: a batch of keys. The import is refused unless all are present, which shows that keys
    ///     become bytes here as they did there.
    #[pyo3(signature = (name, path, *, source = None, replace = false, shrink = false, expect = None))]
    #[expect(clippy::too_many_arguments, reason = "they are keyword arguments")]
    fn import_filter(
        &self,
        py: Python<'_>,
        name: &str,
        path: PathBuf,
        source: Option<&str>,
        replace: bool,
        shrink: bool,
        expect: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Filter> {
        let mut options = ImportOptions::new().replace(replace).shrink(shrink);
        if let Some(source) = source {
            options = options.source(source.parse().map_err(|error| exception(py, error))?);
        }
        if let Some(keys) = expect {
            options = Keys::gather(keys, KeyForm::default())?
                .with_rows(|rows| Ok(rows.fold(options, ImportOptions::expect)))?;
        }
        Ok(Filter::new(&self.0, self.call(py, |store| store.import(name, path, &options))?))
    }

    /// Delete a filter. Its handles raise NameNotFoundError until another takes the name.
    fn drop_filter(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.call(py, |store| store.drop_filter(name))
    }

    /// Give a filter another name. Handles of the old name then raise NameNotFoundError.
    fn rename_filter(&self, py: Python<'_>, name: &str, to: &str) -> PyResult<()> {
        self.call(py, |store| store.rename_filter(name, to))
    }

    /// Record a batch in each of several filters and set the store's cursors, all or none.
    ///
    /// `batches` is a dict from Filter to keys. The result is a dict from Filter to its answers.
    #[pyo3(signature = (batches, cursors = None))]
    fn commit<'py>(
        &self,
        batches: &Bound<'py, PyMapping>,
        cursors: Option<Cursors>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, mut batch, mut given) = (batches.py(), StoreBatch::new(), Vec::new());
        for item in batches.items()? {
            let (handle, given_keys): (Bound<'py, Filter>, Bound<'py, PyAny>) = item.extract()?;
            let (filter, keys) = handle.get().gather(&given_keys)?;
            let count;
            (batch, count) =
                handle.get().fill((batch, 0), &filter, &keys, |(batch, count), rows| {
                    let count = count + rows.len();
                    (batch.keys(&**filter, rows), count)
                })?;
            given.push((handle, keys, count));
        }
        for (name, value) in cursors.unwrap_or_default().0 {
            batch = batch.cursor(name, value);
        }
        let answers = self.call(py, |store| store.commit(batch))?.concat();
        let (result, mut start) = (PyDict::new(py), 0);
        for (handle, keys, count) in given {
            result.set_item(handle, keys.answers(&answers[start..start + count])?)?;
            start += count;
        }
        Ok(result)
    }

    /// The bytes that were last committed for a cursor of the store, or None.
    fn cursor(&self, py: Python<'_>, name: &str) -> PyResult<Option<Vec<u8>>> {
        self.call(py, |store| store.cursor(name))
    }

    /// The filters' names, sorted.
    fn filter_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.call(py, |store| Ok(store.filter_names()))
    }

    /// Return once every earlier write is on disk. It is needed only with `sync_every`.
    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, everbloom::Store::flush)
    }

    /// Bring a read-only store and its filters up to date with the writer.
    fn refresh(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, everbloom::Store::refresh)
    }

    /// Resume writing after a failure such as a full disk. Handles stay valid, but a filter whose
    /// creation failed must be made again.
    fn reopen(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, everbloom::Store::reopen)
    }

    /// Whether the store can be trusted and takes writes.
    ///
    /// A dict of `health` ("ok", "degraded", "lossy" or "damaged"), `writable`, `error` and `repairs`.
    fn health<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        report(py, &self.0.store(py)?.health())
    }

    /// The figures of the store and all its filters, as in `everbloom inspect --json`.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        report(py, &self.call(py, everbloom::Store::stats)?)
    }

    /// Free unused disk, rebuild each filter that keeps digests as one layer, and return a report.
    fn compact<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        report(py, &self.call(py, |store| store.compact(&CompactOptions::new()))?)
    }

    /// Finish the rebuilds that otherwise run in the background, and that `close` cuts short.
    ///
    /// A script that runs briefly calls it last, so that a growing filter with `keep_digests` is not
    /// left in many layers.
    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, everbloom::Store::settle)
    }

    /// Keep the store's present state under a name. It costs space only as pages change.
    fn create_snapshot(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.call(py, |store| store.create_snapshot(name))
    }

    /// Forget a snapshot, and free what only it held.
    fn delete_snapshot(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.call(py, |store| store.delete_snapshot(name))
    }

    /// A dict for each snapshot, oldest first, with its `name` and when it was `created`.
    fn snapshots<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        report(py, &self.call(py, everbloom::Store::snapshots)?)
    }

    /// Open a snapshot as a read-only store of its own.
    fn at_snapshot(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        Ok(Self(Opened::new(py, self.call(py, |store| store.at_snapshot(name))?)))
    }

    /// Take every filter back to a snapshot, or only the one named: later keys are absent again, and
    /// cursors and jobs return.
    #[pyo3(signature = (name, *, filter = None))]
    fn rollback(&self, py: Python<'_>, name: &str, filter: Option<&str>) -> PyResult<()> {
        self.call(py, |store| match filter {
            Some(filter) => store.rollback_filter(name, filter),
            None => store.rollback(name),
        })
    }

    /// Store everything and free the lock. In a forked child it does nothing.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        // A child may well leave the `with` block that it was forked in.
        if self.0.is_inherited() { Ok(()) } else { self.call(py, everbloom::Store::close) }
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().0.store(this.py())?;
        Ok(this)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(py)
    }

    fn __repr__(&self) -> String {
        format!("<everbloom.Store {:?}>", self.0.path())
    }
}
