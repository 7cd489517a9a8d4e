//! Looking at files and damaging them, from outside any process.

use std::path::{Path, PathBuf};

use super::{BLOCK_BYTES, Node, SimulatedDisk};

impl SimulatedDisk {
    /// The paths of the files in a directory, sorted.
    pub fn files(&self, dir: impl AsRef<Path>) -> Vec<PathBuf> {
        let (dir, names) = (dir.as_ref(), &self.machine.lock().names);
        let entries = names.dir(dir).into_iter().flat_map(|dir| names.list(dir));
        entries.filter(|entry| matches!(entry.1, Node::File(_))).map(|e| dir.join(e.0)).collect()
    }

    pub fn len(&self, path: &Path) -> u64 {
        self.machine.lock().contents(path).len()
    }

    /// The offsets of the blocks that have been written.
    pub fn blocks(&self, path: &Path) -> Vec<u64> {
        self.machine.lock().contents(path).blocks().map(|block| block * BLOCK_BYTES).collect()
    }

    pub fn read(&self, path: &Path) -> Vec<u8> {
        let mut bytes = vec![0; self.len(path) as usize];
        self.machine.lock().contents(path).read(&mut bytes, 0);
        bytes
    }

    /// Changes bytes within the file's length.
    pub fn overwrite(&self, path: &Path, offset: u64, bytes: &[u8]) {
        self.machine.lock().contents(path).overwrite(bytes, offset);
    }

    pub fn flip_bit(&self, path: &Path, bit: u64) {
        let mut byte = [0];
        self.machine.lock().contents(path).read(&mut byte, bit / 8);
        self.overwrite(path, bit / 8, &[byte[0] ^ (1 << (bit % 8))]);
    }

    pub fn truncate(&self, path: &Path, len: u64) {
        let mut machine = self.machine.lock();
        machine.contents(path).set_len(len);
        machine.contents(path).sync();
    }

    pub fn delete(&self, path: &Path) {
        let names = &mut self.machine.lock().names;
        names.rename(path, None).expect("the test names a file that exists");
        names.sync(names.dir(path.parent().unwrap_or(path)).expect("it had a directory"));
    }
}
