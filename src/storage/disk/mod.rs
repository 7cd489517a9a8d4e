//! The file system, as the store sees it. Nothing outside this module touches `std::fs` for a
//! store's files, so a simulated disk can stand in for all of it.

mod dir;
mod interrupt;
mod owners;
mod real;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code))]
pub(crate) mod simulated;
mod tenure;

use std::io;
use std::path::Path;

pub(crate) use dir::{Dir, File};
pub(crate) use interrupt::check_interrupt;
pub use interrupt::interrupt;
pub(crate) use real::RealDisk;

/// Tells a file from every other that exists, whatever their names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

/// Directory operations. None is durable before [`Disk::sync_dir`].
pub(crate) trait Disk: Send + Sync + 'static {
    /// Makes one directory, whose parent exists.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in any order.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    /// Makes a file that does not exist yet, open for reading and writing.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    /// Opens a file for reading. It stays readable after it is removed or replaced.
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    /// Opens or makes a file and locks it until the handle is dropped. `None` if it is held.
    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn DiskFile>>>;
    /// Replaces `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Removes an empty directory.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    /// Makes the directory's names durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Which file has this name now.
    fn id_at(&self, path: &Path) -> io::Result<FileId>;
    /// The space left on the file system that holds `path`.
    fn free_bytes(&self, path: &Path) -> io::Result<u64>;
    /// Whether `path` is a plain file. A disk that cannot tell says no.
    fn is_file(&self, _path: &Path) -> bool {
        false
    }
    /// Whether what it shows as a directory of files is really one file.
    fn is_one_file(&self) -> bool {
        false
    }
}

/// An open file. No change is durable before [`DiskFile::sync`].
pub(crate) trait DiskFile: Send + Sync + 'static {
    /// Fills `buffer`, stopping short only at the end of the file. Returns the bytes read.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Sets the length. New space reads as zeros and takes no room.
    fn set_len(&self, len: u64) -> io::Result<()>;
    fn len(&self) -> io::Result<u64>;
    fn id(&self) -> io::Result<FileId>;
    /// Makes the contents and length durable.
    fn sync(&self) -> io::Result<()>;
    /// Whether another handle holds the file's lock. A disk that cannot tell says no.
    fn is_locked(&self) -> bool {
        false
    }
}
