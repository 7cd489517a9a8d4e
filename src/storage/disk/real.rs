//! The operating system's file system.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::owners::match_parent;
use super::{Disk, DiskFile, FileId, check_interrupt};

pub(crate) struct RealDisk;

struct RealFile {
    file: fs::File,
    locked: bool,
}

fn unlocked(file: fs::File) -> Box<dyn DiskFile> {
    Box::new(RealFile { file, locked: false })
}

/// For reading. Whoever owns the directory could point a link at a file that only we may change.
fn without_links() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(OFlags::NOFOLLOW.bits().cast_signed());
    options
}

fn id_in(metadata: &fs::Metadata) -> FileId {
    FileId { device: metadata.dev(), inode: metadata.ino() }
}

/// Puts words to the answers of a file system that lacks an operation.
fn explain_lack(error: io::Error, lack: &str) -> io::Error {
    let lacks = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::NOLCK];
    if !Errno::from_io_error(&error).is_some_and(|errno| lacks.contains(&errno)) {
        return error;
    }
    let problem =
        format!("this file system cannot {lack}; use another, such as a local one ({error})");
    io::Error::new(ErrorKind::Unsupported, problem)
}

impl Disk for RealDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)?;
        if let Ok(directory) = without_links().open(path) {
            match_parent(&directory, path);
        }
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let file = fs::File::create_new(path)?;
        match_parent(&file, path);
        Ok(unlocked(file))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        fs::File::open(path).map(unlocked)
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn DiskFile>>> {
        check_interrupt()?;
        let file = match without_links().write(true).create(true).truncate(false).open(path) {
            // Another user's file can be locked all the same.
            Err(denied) if denied.kind() == ErrorKind::PermissionDenied => {
                without_links().open(path).map_err(|_| denied)?
            }
            opened => opened?,
        };
        match_parent(&file, path);
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(RealFile { file, locked: true }))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(explain_lack(error, "lock files, so it cannot keep a second writer out"))
            }
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let lack = "sync a directory, so it cannot keep the promise that keys survive a power cut";
        fs::File::open(path)?.sync_all().map_err(|error| explain_lack(error, lack))
    }

    fn id_at(&self, path: &Path) -> io::Result<FileId> {
        Ok(id_in(&fs::metadata(path)?))
    }

    fn is_file(&self, path: &Path) -> bool {
        path.is_file()
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let space = rustix::fs::statvfs(path)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }
}

impl DiskFile for RealFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            match self.file.read_at(&mut buffer[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(read) => done += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        check_interrupt()?;
        self.file.write_all_at(bytes, offset)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn sync(&self) -> io::Result<()> {
        let lack = "sync a file, so it cannot keep the promise that keys survive a power cut";
        self.file.sync_data().map_err(|error| explain_lack(error, lack))
    }

    fn id(&self) -> io::Result<FileId> {
        Ok(id_in(&self.file.metadata()?))
    }

    fn is_locked(&self) -> bool {
        matches!(
            self.file.try_lock_shared().map(|()| self.file.unlock()),
            Err(TryLockError::WouldBlock)
        )
    }
}

impl Drop for RealFile {
    fn drop(&mut self) {
        // Closing is not enough: a child that has forked and not yet exec'd shares the lock.
        if self.locked {
            let _ = self.file.unlock();
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// Like CIFS, procfs answers a directory's sync with EINVAL.
    #[test]
    fn a_file_system_that_cannot_sync_a_directory_is_named_as_the_cause() {
        let error = RealDisk.sync_dir(Path::new("/proc/self")).unwrap_err().to_string();
        assert!(error.starts_with("this file system cannot sync a directory"), "{error}");
    }
}
