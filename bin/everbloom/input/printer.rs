//! Records on standard output.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;

use super::source::Source;
use crate::console::blocking::{Blocking, stdout};
use crate::console::failure::Result;
use crate::console::output;

pub struct Printer {
    out: BufWriter<Blocking<File>>,
    metadata: Metadata,
    is_synced: bool,
}

impl Printer {
    pub(super) fn new() -> Result<Self> {
        let out = stdout().map_err(output::write_failed)?;
        let metadata = out.metadata().map_err(output::write_failed)?;
        Ok(Self {
            out: BufWriter::with_capacity(256 << 10, Blocking(out)),
            metadata,
            is_synced: true,
        })
    }

    pub(super) fn writes_to(&self, source: &Source) -> bool {
        let identity = |file: &Metadata| (file.dev(), file.ino());
        self.metadata.is_file() && identity(&self.metadata) == identity(&source.metadata)
    }

    /// Hands the records to the operating system.
    pub fn print<'a>(&mut self, records: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
        for record in records {
            self.is_synced = false;
            self.out.write_all(record)?;
        }
        self.out.flush()
    }

    /// Makes what was printed durable, if it went to a file.
    pub fn sync(&mut self) -> io::Result<()> {
        if self.metadata.is_file() && !self.is_synced {
            self.out.get_ref().0.sync_data()?;
            self.is_synced = true;
        }
        Ok(())
    }
}
