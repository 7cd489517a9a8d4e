//! One run of copying: how far it is, and whether it should stop.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::destination::Sink;
use super::options::Progress;
use crate::error::{Error, Result};
use crate::storage::disk::{File, check_interrupt};

/// Files are copied in pieces of this size.
const PIECE_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub(crate) struct Transfer {
    progress: Option<Progress>,
    cancelled: Arc<AtomicBool>,
    done_bytes: Cell<u64>,
    total_bytes: Cell<u64>,
}

impl Transfer {
    pub fn telling(self, progress: Option<Progress>) -> Self {
        Self { progress, ..self }
    }

    /// Fails with [`Error::Closed`] at its next step once the flag is set.
    pub fn until(self, cancelled: Arc<AtomicBool>) -> Self {
        Self { cancelled, ..self }
    }

    /// Says how much is still to come.
    pub fn expect(&self, bytes: u64) {
        self.total_bytes.set(self.done_bytes.get().saturating_add(bytes));
    }

    pub fn advance(&self, bytes: usize) -> Result<()> {
        let done = self.done_bytes.get() + bytes as u64;
        self.done_bytes.set(done);
        if let Some(tell) = &self.progress {
            tell.0(done, self.total_bytes.get().max(done));
        }
        if self.cancelled.load(Relaxed) || check_interrupt().is_err() {
            Err(Error::Closed)
        } else {
            Ok(())
        }
    }

    pub fn done_bytes(&self) -> u64 {
        self.done_bytes.get()
    }
}

/// Gives up to the first `bytes` of a file to `sink`.
pub(super) fn read_file(file: &File, bytes: u64, sink: Sink) -> Result<()> {
    let mut piece = vec![0; bytes.min(PIECE_BYTES) as usize];
    for offset in (0..bytes.min(file.len()?)).step_by(PIECE_BYTES as usize) {
        let read =
            file.read_at(&mut piece[..(bytes - offset).min(PIECE_BYTES) as usize], offset)?;
        sink(&piece[..read])?;
    }
    Ok(())
}

/// A sink that fills a new file from its start.
pub(super) fn file_sink(file: &File) -> impl FnMut(&[u8]) -> Result<()> {
    /// Syncing as the file grows keeps a log's syncs from queueing behind one huge flush.
    const SYNC_EVERY_BYTES: u64 = 8 << 20;
    let (mut offset, mut synced) = (0, 0);
    move |bytes| {
        file.write_at(bytes, offset)?;
        offset += bytes.len() as u64;
        if offset - synced >= SYNC_EVERY_BYTES {
            synced = offset;
            file.sync()?;
        }
        Ok(())
    }
}

/// Passes what `read` gives on to `sink`, and tells its length and checksum.
pub(super) fn measure(read: impl FnOnce(Sink) -> Result<()>, sink: Sink) -> Result<(u64, u32)> {
    let (mut len, mut crc) = (0, crc32fast::Hasher::new());
    read(&mut |bytes| {
        len += bytes.len() as u64;
        crc.update(bytes);
        sink(bytes)
    })?;
    Ok((len, crc.finalize()))
}
