//! An open store's life in a Python process: it closes with its last handle or at exit, and a forked
//! child leaves it alone.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use everbloom::Store;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::interop::errors::named;

/// How many forks lie between the first process and this one.
static FORKS: AtomicU64 = AtomicU64::new(0);
/// Locked only under the GIL or after Python's end, so `os.fork` never finds it held.
static ALL: Mutex<Vec<Weak<Opened>>> = Mutex::new(Vec::new());

/// What a store's handle and its filters' handles share.
pub struct Opened {
    store: Store,
    absolute_path: PathBuf,
    forks: u64,
    changes: AtomicU64,
}

impl Opened {
    pub fn new(_py: Python<'_>, store: Store) -> Arc<Self> {
        let path = store.path();
        let absolute_path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let (forks, changes) = (FORKS.load(Relaxed), AtomicU64::new(0));
        let opened = Arc::new(Self { store, absolute_path, forks, changes });
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&opened));
        opened
    }

    /// Fails in a forked child, which has a copy of the store's memory but none of its threads.
    #[inline]
    pub fn store(&self, py: Python<'_>) -> PyResult<&Store> {
        if self.is_inherited() { Err(self.fork_error(py)) } else { Ok(&self.store) }
    }

    /// While this stays the same, a handle may rely on what it has learnt of its filter's numbers.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    pub fn note_change(&self) {
        self.changes.fetch_add(1, Relaxed);
    }

    pub fn path(&self) -> &std::path::Path {
        self.store.path()
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Relaxed)
    }

    #[cold]
    fn fork_error(&self, py: Python<'_>) -> PyErr {
        let message = format!(
            "{} was opened before a fork, and belongs to the parent process; open it again in the \
             child, read-only while the parent writes",
            self.path().display()
        );
        named(py, "ForkError", &message)
    }

    /// For when there is no caller to raise to.
    fn close_or_complain(&self) {
        if !self.is_inherited()
            && let Err(error) = self.store.close()
        {
            let path = self.path().display();
            let _ = writeln!(std::io::stderr(), "everbloom: {path} did not close cleanly: {error}");
        }
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The last handle would write to the parent's files, and free the parent's lock.
            std::mem::forget(self.store.clone());
        } else if Python::try_attach(|py| py.detach(|| self.close_or_complain())).is_none() {
            self.close_or_complain();
        }
    }
}

fn all() -> Vec<Arc<Opened>> {
    ALL.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect()
}

/// Closes every store that this process has open.
#[pyfunction]
pub fn close_all(py: Python<'_>) {
    for opened in all() {
        py.detach(|| opened.close_or_complain());
    }
}

/// Syncs every store that this process has open. A failure is told when the store closes.
#[pyfunction]
pub fn flush_all(py: Python<'_>) {
    for opened in all().iter().filter(|opened| !opened.is_inherited()) {
        let _ = py.detach(|| opened.store.flush());
    }
}

/// The directories of the stores that have handles, inherited ones too.
#[pyfunction]
pub fn open_paths() -> Vec<PathBuf> {
    all().iter().map(|opened| opened.absolute_path.clone()).collect()
}

pub fn watch_the_process() -> PyResult<()> {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        parking_lot_core::forget_all();
    }
    // Later than `atexit`, whose other handlers may still add keys.
    extern "C" fn after_python() {
        for opened in all() {
            opened.close_or_complain();
        }
    }
    // SAFETY: the child's handler only writes two atomics, and the other calls no Python API, since
    // `try_attach` fails by then. Python never unloads an extension, so both stay in memory.
    let failed = unsafe {
        libc::pthread_atfork(None, None, Some(in_child)) != 0
            || pyo3::ffi::Py_AtExit(Some(after_python)) != 0
    };
    if failed {
        return Err(PyRuntimeError::new_err("there is no room for another fork or exit handler"));
    }
    Ok(())
}
