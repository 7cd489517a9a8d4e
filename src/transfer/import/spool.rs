//! A file with no name, for bytes that arrive or leave in order and are needed in another.

use std::io::{self, Write};
use std::ops::Range;

use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::disk::{Dir, DiskFile};
use crate::storage::pages::PageFile;

/// A spool must not be what fills the disk, since that would stop the store's writes. It leaves this
/// much free, and its own length again, which is what the filter in it takes to store.
const SPARE_BYTES: u64 = 1 << 20;

/// Its space is freed when it is dropped, or the process ends in any way.
pub(crate) struct Spool {
    dir: Dir,
    file: Box<dyn DiskFile>,
    len: u64,
}

#[cfg_attr(not(feature = "server"), allow(dead_code))]
impl Spool {
    pub fn new(context: &Context, dir: Dir) -> Result<Self> {
        // If a crash comes between the two steps, a store's next writer sweeps this name away.
        let name = Dir::temporary(&PageFile::name(context.new_id()?));
        let file = dir.create(&name)?.into_handle();
        dir.remove(&name)?;
        Ok(Self { dir, file, len: 0 })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.dir.check_space(bytes.len() as u64 + SPARE_BYTES + self.len)?;
        let written = self.file.write_at(bytes, self.len);
        written.map_err(|error| Error::io("write in", self.dir.path(), error))?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = self.file.read_at(&mut bytes, range.start);
        read.map_err(|error| Error::io("read in", self.dir.path(), error))?;
        Ok(bytes)
    }

    pub fn into_file(self) -> Box<dyn DiskFile> {
        self.file
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
