//! An exported file, shown as the directory of a cleanly closed store.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::file::{ExportFile, Part};
use crate::error::{Error, Result};
use crate::storage::disk::{Dir, Disk, DiskFile, FileId};
use crate::storage::pages::MANIFESTS;
use crate::sync::Mutex;

/// The directory at `path`, or the exported file there as one.
pub(crate) fn dir_at(disk: &Arc<dyn Disk>, path: &Path) -> Result<Dir> {
    if !disk.is_file(path) {
        return Ok(Dir::new(disk.clone(), path));
    }
    let file = Mutex::new(open(&**disk, path)?);
    Ok(Dir::new(Arc::new(ExportDisk { file, outer: Some(disk.clone()) }), path))
}

/// An open file as a directory. `path` is only for messages.
pub(crate) fn as_dir(file: ExportFile, path: &Path) -> Dir {
    Dir::new(Arc::new(ExportDisk { file: Mutex::new(file), outer: None }), path)
}

fn open(disk: &dyn Disk, path: &Path) -> Result<ExportFile> {
    let file = disk.open(path).map_err(|e| Error::io("open", path, e))?;
    ExportFile::open(file.into(), path)?.ok_or_else(|| Error::NotAStore(path.into()))
}

struct ExportDisk {
    /// The file that the manifest was last read from.
    file: Mutex<ExportFile>,
    /// Where to open it again, so that a refresh finds a file that has taken its place.
    outer: Option<Arc<dyn Disk>>,
}

/// Makes each of these methods fail.
macro_rules! refuse {
    ($(fn $name:ident($($argument:ty),*) -> $answer:ty;)*) => {$(
        fn $name(&self, $(_: $argument),*) -> io::Result<$answer> {
            Err(io::Error::new(ErrorKind::ReadOnlyFilesystem, ONLY_READ))
        }
    )*};
}

const ONLY_READ: &str =
    "it is an exported filter, which is only read; import it into a store to change it";

impl Disk for ExportDisk {
    fn list(&self, _path: &Path) -> io::Result<Vec<String>> {
        Ok(vec![MANIFESTS[0].into(), self.file.lock().pages_name()])
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        if path.ends_with(MANIFESTS[0]) {
            if let Some((outer, path)) = self.outer.as_ref().zip(path.parent()) {
                *self.file.lock() = open(&**outer, path).map_err(io::Error::other)?;
            }
            return Ok(Box::new(self.file.lock().manifest()));
        }
        let file = self.file.lock();
        if path.ends_with(file.pages_name()) {
            return Ok(Box::new(file.pages()));
        }
        Err(ErrorKind::NotFound.into())
    }

    fn is_one_file(&self) -> bool {
        true
    }

    refuse! {
        fn create_dir(&Path) -> ();
        fn create(&Path) -> Box<dyn DiskFile>;
        fn lock(&Path) -> Option<Box<dyn DiskFile>>;
        fn rename(&Path, &Path) -> ();
        fn remove(&Path) -> ();
        fn remove_dir(&Path) -> ();
        fn sync_dir(&Path) -> ();
        fn id_at(&Path) -> FileId;
        fn free_bytes(&Path) -> u64;
    }
}

impl DiskFile for Part {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        self.file.read_at(&mut buffer[..len], self.start + offset)
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.len)
    }

    refuse! {
        fn write_at(&[u8], u64) -> ();
        fn set_len(u64) -> ();
        fn id() -> FileId;
        fn sync() -> ();
    }
}
