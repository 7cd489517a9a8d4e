//! Whether a directory is still the one that was locked. A lock is on a file and not on its name,
//! so it keeps nobody out once that name is deleted, or the directory moved or replaced.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{Disk, FileId};
use crate::error::{Error, Result};
use crate::sync::RwLock;

/// Shared by a directory's handles and its files, which ask it before every change.
pub(super) struct Tenure {
    disk: Arc<dyn Disk>,
    /// For messages.
    dir: Arc<Path>,
    /// Where the locked file should be. `None` for a directory that was never locked.
    lock: RwLock<Option<(PathBuf, FileId)>>,
    /// Even if the file is put back, since another writer may have come and gone meanwhile.
    lost: AtomicBool,
}

impl Tenure {
    pub fn new(disk: &Arc<dyn Disk>, dir: &Arc<Path>) -> Arc<Self> {
        let (disk, dir) = (disk.clone(), dir.clone());
        Arc::new(Self { disk, dir, lock: RwLock::new(None), lost: false.into() })
    }

    pub fn begin(&self, lock_path: PathBuf, lock: FileId) {
        *self.lock.write() = Some((lock_path, lock));
        self.lost.store(false, Relaxed);
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        let Some((path, locked)) = &*self.lock.read() else { return Ok(()) };
        match self.disk.id_at(path) {
            Ok(found) if found == *locked && !self.is_lost() => return Ok(()),
            Ok(_) => {}
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(e) => return Err(Error::io("check", path, e)),
        }
        self.lost.store(true, Relaxed);
        Err(Error::Conflict(format!(
            "{} or its LOCK was deleted, moved or replaced, and another writer may have taken over; \
             close it, and open it again",
            self.dir.display()
        )))
    }
}
