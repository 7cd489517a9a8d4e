//! Stores to damage.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::{Scratch, keys};

/// A closed store `s`, whose filter `f` holds 20,000 keys.
pub fn filled(options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("keys", keys(0..20_000));
    scratch.run(&format!("add s f keys --capacity 30000 {options}")).ok();
    scratch
}

/// The files of `s` with this ending, smallest first.
pub fn files(scratch: &Scratch, ending: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = scratch.files("s").into_iter().collect();
    files.retain(|(name, _)| name.ends_with(ending));
    files.sort_by_key(|(_, bytes)| bytes.len());
    files.into_iter().map(|(name, _)| scratch.path(&name)).collect()
}

pub fn zero_blocks(file: &PathBuf, first: u64, count: usize) {
    let file = fs::OpenOptions::new().write(true).open(file).unwrap();
    file.write_all_at(&vec![0; count * 4096], first * 4096).unwrap();
}
