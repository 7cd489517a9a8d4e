//! A filter as one file, on its way out of a store or into one.

use std::io::{Read, Write};
use std::path::Path;

use super::{Filter, Store};
use crate::error::Result;
use crate::transfer::export::{ExportOptions, STREAM_NAME, export, to_path};
use crate::transfer::import::{ImportOptions, Input, import};

impl Filter {
    /// Writes the filter to one file as it is at one moment, while inserts go on. Gives the file's
    /// length. The file is put in place whole and durably, or whatever had its name stays.
    ///
    /// [`Store::open_read_only`] opens such a file as it lies, and [`Store::import`] copies it in.
    ///
    /// ```
    /// use everbloom::{ExportOptions, FilterConfig, Store};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let store = Store::open(dir.path().join("seen.db"))?;
    /// # let path = dir.path().join("blocked.ebf");
    /// let blocked = store.filter("blocked", FilterConfig::default())?;
    /// blocked.insert("bad.example")?;
    /// blocked.export(&path, &ExportOptions::new())?;
    ///
    /// let shipped = Store::open_read_only(&path)?.open_filter("blocked")?;
    /// assert!(shipped.contains("bad.example")?);
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn export(&self, path: impl AsRef<Path>, options: &ExportOptions) -> Result<u64> {
        let (engine, path) = (self.store().engine(), path.as_ref());
        to_path(engine.context(), path, |out| export(engine, self.slot(), options, out, path))
    }

    /// Like [`export`](Self::export), to any writer, front to back.
    pub fn export_to(&self, mut out: impl Write, options: &ExportOptions) -> Result<u64> {
        export(self.store().engine(), self.slot(), options, &mut out, Path::new(STREAM_NAME))
    }
}

impl Store {
    /// Makes a filter of this name from a file: an [export](Filter::export), or with
    /// [`ImportOptions::source`] another library's. It appears whole and durable, or not at all.
    ///
    /// Handles to a filter that it replaces follow if the two hash keys the same way, as two
    /// exports of one filter do. Otherwise they end with the old filter.
    ///
    /// ```no_run
    /// use everbloom::{ImportOptions, ImportSource, Store};
    ///
    /// let store = Store::open("seen.db")?;
    /// let from_guava = ImportOptions::new().source(ImportSource::Guava).expect("a known key");
    /// let urls = store.import("urls", "urls.bin", &from_guava)?;
    /// urls.insert("a new key")?;
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn import(
        &self,
        name: &str,
        path: impl AsRef<Path>,
        options: &ImportOptions,
    ) -> Result<Filter> {
        self.import_input(name, Input::open(self.context(), path.as_ref())?, options)
    }

    /// Like [`import`](Self::import), from any reader. An export needs twice its size on the
    /// store's disk meanwhile, since it is described at its end.
    pub fn import_from(
        &self,
        name: &str,
        reader: impl Read,
        options: &ImportOptions,
    ) -> Result<Filter> {
        self.import_input(name, Input::stream(reader, Path::new("the input"))?, options)
    }

    fn import_input(&self, name: &str, input: Input, options: &ImportOptions) -> Result<Filter> {
        Ok(self.handle(import(self.engine(), name, input, options)?))
    }
}
