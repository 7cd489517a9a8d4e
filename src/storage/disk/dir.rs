//! A directory and its files, with errors that name the path.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::tenure::Tenure;
use super::{Disk, DiskFile};
use crate::error::{Error, Result};

/// Ends the name of a file that is still being written.
const TEMPORARY: &str = ".tmp";
const NOT_OURS: [ErrorKind; 3] =
    [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem, ErrorKind::Unsupported];

#[derive(Clone)]
pub(crate) struct Dir {
    disk: Arc<dyn Disk>,
    /// As it was given, for messages.
    path: Arc<Path>,
    /// For the disk, so that a change of the working directory does not move it.
    absolute: Arc<Path>,
    tenure: Arc<Tenure>,
}

pub(crate) struct File {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    tenure: Arc<Tenure>,
}

impl Dir {
    pub fn new(disk: Arc<dyn Disk>, path: &Path) -> Self {
        // Without a working directory, the first operation fails and says so.
        let absolute = std::path::absolute(path).map_or_else(|_| path.into(), Arc::from);
        let path = path.into();
        Self { tenure: Tenure::new(&disk, &path), disk, path, absolute }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn absolute_path(&self) -> &Path {
        &self.absolute
    }

    /// For messages.
    pub fn join(&self, name: &str) -> PathBuf {
        if self.disk.is_one_file() { self.path().into() } else { self.path.join(name) }
    }

    pub fn subdir(&self, name: &str) -> Self {
        let (path, absolute) = (self.join(name).into(), self.absolute.join(name).into());
        Self { path, absolute, ..self.clone() }
    }

    /// Makes the directory and any missing parents, durably.
    pub fn make(&self) -> Result<()> {
        let Some(parent) = self.absolute.parent() else { return Ok(()) };
        let parent = Self::new(self.disk.clone(), parent);
        self.check_held()?;
        let mut made = self.disk.create_dir(&self.absolute);
        if made.as_ref().is_err_and(|e| e.kind() == ErrorKind::NotFound) {
            parent.make()?;
            made = self.disk.create_dir(&self.absolute);
        }
        match made {
            Err(e) if e.kind() != ErrorKind::AlreadyExists => {
                Err(Error::io("create", self.path(), e))
            }
            // Whoever made it may have died before syncing its name.
            _ => match parent.sync() {
                // A service's directory, or a mount point, in one that is not ours to read or sync.
                Err(Error::Io { cause, .. }) if NOT_OURS.contains(&cause.kind()) => Ok(()),
                synced => synced,
            },
        }
    }

    /// The sorted names in the directory, or `None` if it does not exist.
    pub fn list(&self) -> Result<Option<Vec<String>>> {
        match self.disk.list(&self.absolute) {
            Ok(mut names) => {
                names.sort_unstable();
                Ok(Some(names))
            }
            Err(e) if e.kind() == ErrorKind::NotFound => Ok(None),
            Err(e) if e.kind() == ErrorKind::NotADirectory => {
                Err(Error::NotAStore(self.path().into()))
            }
            Err(e) => Err(Error::io("list", self.path(), e)),
        }
    }

    fn file(&self, file: Box<dyn DiskFile>, path: PathBuf) -> File {
        File { file, path, tenure: self.tenure.clone() }
    }

    pub fn create(&self, name: &str) -> Result<File> {
        self.check_held()?;
        let path = self.join(name);
        let file = self
            .disk
            .create(&self.absolute.join(name))
            .map_err(|e| Error::io("create", &path, e))?;
        Ok(self.file(file, path))
    }

    /// Opens a file for reading, or gives `None` if it does not exist.
    pub fn open(&self, name: &str) -> Result<Option<File>> {
        let path = self.join(name);
        match self.disk.open(&self.absolute.join(name)) {
            Ok(file) => Ok(Some(self.file(file, path))),
            Err(e) if e.kind() == ErrorKind::NotFound => Ok(None),
            Err(e) => Err(Error::io("open", path, e)),
        }
    }

    /// Locks a file until the handle is dropped, or gives `None` if someone else holds it.
    pub fn lock(&self, name: &str) -> Result<Option<File>> {
        self.check_held()?;
        self.try_lock(name)
    }

    /// Like [`Dir::lock`], for the right to change the directory. From then on, every change through
    /// this handle, its clones and their files fails unless the locked file still has its name.
    pub fn hold(&self, name: &str) -> Result<Option<File>> {
        let Some(lock) = self.try_lock(name)? else { return Ok(None) };
        let id = lock.file.id().map_err(|e| Error::io("check", &lock.path, e))?;
        self.tenure.begin(self.absolute.join(name), id);
        Ok(Some(lock))
    }

    /// Fails if the directory was held, and has been lost since.
    pub fn check_held(&self) -> Result<()> {
        self.tenure.check()
    }

    /// Whether a check has found the directory lost. It does not look itself.
    pub fn is_lost(&self) -> bool {
        self.tenure.is_lost()
    }

    /// The same directory, for changes that do not depend on holding it.
    pub fn unheld(&self) -> Self {
        Self { tenure: Tenure::new(&self.disk, &self.path), ..self.clone() }
    }

    fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let path = self.join(name);
        let file =
            self.disk.lock(&self.absolute.join(name)).map_err(|e| Error::io("lock", &path, e))?;
        Ok(file.map(|file| self.file(file, path)))
    }

    /// Puts a file in place whole and durably, or leaves what had that name before.
    pub fn replace(&self, name: &str, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        let temporary = Self::temporary(name);
        self.remove(&temporary)?;
        let filled =
            self.create(&temporary).and_then(|file| fill(&file).and_then(|()| file.sync()));
        if let Err(error) = filled.and_then(|()| self.rename(&temporary, name)) {
            // It may be what has filled the disk.
            let _ = self.remove(&temporary);
            return Err(error);
        }
        self.sync()
    }

    /// The name under which [`Dir::replace`] fills a file.
    pub fn temporary(name: &str) -> String {
        format!("{name}{TEMPORARY}")
    }

    /// The name that an unfinished [`Dir::replace`] was meant for.
    pub fn unfinished(name: &str) -> Option<&str> {
        name.strip_suffix(TEMPORARY)
    }

    pub(super) fn rename(&self, name: &str, new_name: &str) -> Result<()> {
        self.check_held()?;
        let path = self.join(name);
        self.disk
            .rename(&self.absolute.join(name), &self.absolute.join(new_name))
            .map_err(|e| Error::io("rename", path, e))
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.check_held()?;
        let path = self.join(name);
        match self.disk.remove(&self.absolute.join(name)) {
            Err(e) if e.kind() != ErrorKind::NotFound => Err(Error::io("remove", path, e)),
            _ => Ok(()),
        }
    }

    /// Removes this directory and the files in it, if it is there.
    pub fn remove_all(&self) -> Result<()> {
        let Some(names) = self.list()? else { return Ok(()) };
        self.check_held()?;
        // The lock's own file goes too.
        let unheld = self.unheld();
        names.iter().try_for_each(|name| unheld.remove(name))?;
        self.disk.remove_dir(&self.absolute).map_err(|e| Error::io("remove", self.path(), e))
    }

    pub fn sync(&self) -> Result<()> {
        self.check_held()?;
        self.disk.sync_dir(&self.absolute).map_err(|e| Error::io("sync", self.path(), e))
    }

    /// Fails unless the file system has so much space left.
    pub fn check_space(&self, needed_bytes: u64) -> Result<()> {
        let free_bytes = self.free_bytes()?;
        if needed_bytes > free_bytes {
            Err(Error::NoSpace { needed_bytes, free_bytes })
        } else {
            Ok(())
        }
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.disk.free_bytes(&self.absolute).map_err(|e| Error::io("measure", self.path(), e))
    }
}

impl File {
    pub fn into_handle(self) -> Box<dyn DiskFile> {
        self.file
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fills `buffer`, stopping short only at the end of the file. Returns the bytes read.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.file.read_at(buffer, offset).map_err(|e| Error::io("read", &self.path, e))
    }

    /// Reads the whole file, or gives `None` if it is longer than `bytes_max`.
    pub fn read_all(&self, bytes_max: u64) -> Result<Option<Vec<u8>>> {
        let len = self.len()?;
        if len > bytes_max {
            return Ok(None);
        }
        let mut bytes = vec![0; len as usize];
        let read = self.read_at(&mut bytes, 0)?;
        bytes.truncate(read);
        Ok(Some(bytes))
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.tenure.check()?;
        self.file.write_at(bytes, offset).map_err(|e| Error::io("write", &self.path, e))
    }

    pub fn is_locked(&self) -> bool {
        self.file.is_locked()
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.tenure.check()?;
        self.file.set_len(len).map_err(|e| Error::io("resize", &self.path, e))
    }

    pub fn len(&self) -> Result<u64> {
        self.file.len().map_err(|e| Error::io("measure", &self.path, e))
    }

    /// If this succeeds in a held directory, whoever holds it next finds the bytes.
    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(|e| Error::io("sync", &self.path, e))?;
        self.tenure.check()
    }
}
