//! Backups, in which `everbloom.spark` keeps its shards.

use std::collections::BTreeMap;
use std::path::PathBuf;

use everbloom::{BackupOptions, Location, Options, RestoreOptions};
use pyo3::prelude::*;

use crate::interop::errors::detached;
use crate::interop::values::Span;

/// Settings that stand in for the `AWS_` variables.
type Settings = BTreeMap<String, String>;

#[cfg(feature = "s3")]
fn location(path: PathBuf, settings: Settings) -> Location {
    settings.into_iter().fold(path.into(), |at: Location, (name, value)| at.s3_setting(name, value))
}

#[cfg(not(feature = "s3"))]
fn location(path: PathBuf, _: Settings) -> Location {
    path.into()
}

/// Adds a version to a backup, unless its newest is not one that the store comes from.
#[pyfunction]
pub fn backup(
    py: Python<'_>,
    store: PathBuf,
    to: PathBuf,
    settings: Settings,
    keep: Span,
) -> PyResult<()> {
    let options = BackupOptions::new().keep(keep.0);
    detached(py, || Options::default().backup(store, location(to, settings), &options).map(drop))
}

/// Makes a directory a copy of a backup's version, in place of any store that is there.
#[pyfunction]
pub fn restore(
    py: Python<'_>,
    store: PathBuf,
    source: PathBuf,
    settings: Settings,
    version: Option<u64>,
) -> PyResult<u64> {
    let mut options = RestoreOptions::new().overwrite(true);
    if let Some(version) = version {
        options = options.version(version);
    }
    let source = location(source, settings);
    Ok(detached(py, || everbloom::Store::restore(source, store, &options))?.version)
}

/// The versions that a backup keeps, oldest first.
#[pyfunction]
pub fn backup_versions(py: Python<'_>, at: PathBuf, settings: Settings) -> PyResult<Vec<u64>> {
    detached(py, || location(at, settings).versions())
}
