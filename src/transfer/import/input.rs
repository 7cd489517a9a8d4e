//! The bytes to import, read front to back, with errors that name them.

use std::fmt::Display;
use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Spool;
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::disk::DiskFile;

const BUFFER_BYTES: usize = 128 << 10;
/// Enough to tell one kind of file from another.
const START_BYTES: u64 = 16;

pub(crate) struct Input<'a> {
    path: PathBuf,
    start: Vec<u8>,
    reader: BufReader<Box<dyn Read + 'a>>,
    offset: u64,
    /// If it is a file that can be read in any order. The reader keeps its own place in it.
    file: Option<Arc<dyn DiskFile>>,
}

/// Reads a file from its start.
struct InOrder(Arc<dyn DiskFile>, u64);

impl Read for InOrder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read_at(buffer, self.1)?;
        self.1 += read as u64;
        Ok(read)
    }
}

impl<'a> Input<'a> {
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        let (disk, failed) = (&context.env.disk, |error| Error::io("open", path, error));
        if disk.is_file(path) {
            Self::file(disk.open(path).map_err(failed)?, path)
        } else {
            Self::stream(fs::File::open(path).map_err(failed)?, path)
        }
    }

    pub fn file(file: Box<dyn DiskFile>, path: &Path) -> Result<Self> {
        let file: Arc<dyn DiskFile> = file.into();
        Ok(Self { file: Some(file.clone()), ..Self::stream(InOrder(file, 0), path)? })
    }

    pub fn stream(mut reader: impl Read + 'a, path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        let read = reader.by_ref().take(START_BYTES).read_to_end(&mut start);
        read.map_err(|error| Error::io("read", path, error))?;
        let all: Box<dyn Read> = Box::new(io::Cursor::new(start.clone()).chain(reader));
        let reader = BufReader::with_capacity(BUFFER_BYTES, all);
        Ok(Self { path: path.into(), start, reader, offset: 0, file: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The first few bytes, however far the reading has come.
    pub(super) fn start(&self) -> &[u8] {
        &self.start
    }

    pub(super) fn refuse(&self, why: impl Display) -> Error {
        Error::Invalid(format!("cannot import {}: {why}", self.path.display()))
    }

    pub(super) fn read(&mut self, bytes: &mut [u8]) -> Result<()> {
        match self.reader.read_exact(bytes) {
            Ok(()) => self.offset += bytes.len() as u64,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                return Err(self.refuse("it is cut short"));
            }
            Err(error) => return Err(Error::io("read", &self.path, error)),
        }
        Ok(())
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read(&mut bytes)?;
        Ok(bytes)
    }

    /// Fails at once if the length is known, and so many bytes are not left.
    pub(super) fn check_left(&self, bytes: u64) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let len = file.len().map_err(|error| Error::io("measure", &self.path, error))?;
        let left = len.saturating_sub(self.offset);
        if bytes > left {
            let why = format!("it is cut short: it announces {bytes} bytes where {left} are left");
            return Err(self.refuse(why));
        }
        Ok(())
    }

    /// Fails unless all that is left is one of these endings.
    pub(super) fn check_end(&mut self, endings: &[&[u8]]) -> Result<()> {
        let mut rest = Vec::new();
        let read = self.reader.by_ref().take(START_BYTES).read_to_end(&mut rest);
        read.map_err(|error| Error::io("read", &self.path, error))?;
        if endings.contains(&rest.as_slice()) {
            return Ok(());
        }
        Err(self.refuse(format!("the filter ends after {} bytes, and more follow", self.offset)))
    }

    /// All of it, to be read in any order. Nothing has been read yet.
    pub(super) fn into_file(mut self, context: &Context) -> Result<Arc<dyn DiskFile>> {
        if let Some(file) = self.file {
            return Ok(file);
        }
        // The store's disk has the room that a filter needs, where `/tmp` may not.
        let mut spool = Spool::new(context, context.dir.clone())?;
        loop {
            let bytes = match self.reader.fill_buf() {
                Ok([]) => return Ok(spool.into_file().into()),
                Ok(bytes) => bytes,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(Error::io("read", &self.path, error)),
            };
            spool.append(bytes)?;
            let len = bytes.len();
            self.reader.consume(len);
        }
    }
}
