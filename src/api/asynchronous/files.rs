//! Export and import, for tokio.

use std::io::{Read, Write};
use std::path::Path;

use super::{AsyncFilter, AsyncStore};
use crate::{ExportOptions, ImportOptions, Result};

impl AsyncFilter {
    /// Writes the filter to one file, and gives its length. See [`Filter::export`](crate::Filter::export).
    pub async fn export(&self, path: impl AsRef<Path>, options: &ExportOptions) -> Result<u64> {
        let (path, options) = (path.as_ref().to_owned(), options.clone());
        self.after_writes(move |filter| filter.export(path, &options)).await
    }

    /// Writes the filter to `out` on a thread that may block, and gives `out` back.
    /// See [`Filter::export_to`](crate::Filter::export_to).
    pub async fn export_to<W: Write + Send + 'static>(
        &self,
        mut out: W,
        options: &ExportOptions,
    ) -> Result<W> {
        let options = options.clone();
        self.after_writes(move |filter| filter.export_to(&mut out, &options).map(|_| out)).await
    }
}

impl AsyncStore {
    /// Makes a filter from a file. See [`Store::import`](crate::Store::import).
    pub async fn import(
        &self,
        name: &str,
        path: impl AsRef<Path>,
        options: &ImportOptions,
    ) -> Result<AsyncFilter> {
        let (path, options) = (path.as_ref().to_owned(), options.clone());
        Ok(self
            .wrap(self.named(name, move |store, name| store.import(name, path, &options)).await?))
    }

    /// Makes a filter from a reader, which is read on a thread that may block.
    /// See [`Store::import_from`](crate::Store::import_from).
    pub async fn import_from(
        &self,
        name: &str,
        reader: impl Read + Send + 'static,
        options: &ImportOptions,
    ) -> Result<AsyncFilter> {
        let options = options.clone();
        let importing =
            self.named(name, move |store, name| store.import_from(name, reader, &options));
        Ok(self.wrap(importing.await?))
    }
}
