//! What the tests share.

use std::ops::Range;
use std::path::{Path, PathBuf};

use everbloom::{Filter, ManualClock, Store};
use tempfile::TempDir;

/// A path for a store, in a directory that goes when this is dropped.
pub struct Place {
    _dir: TempDir,
    pub path: PathBuf,
}

impl Place {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { path: dir.path().join("store"), _dir: dir }
    }

    /// A copy of a store under `data/`.
    pub fn golden(path: &str) -> Self {
        let place = Self::new();
        copy_tree(&data(path), &place.path);
        place
    }

    pub fn open(&self) -> Store {
        Store::options().auto_compact(false).open(&self.path).unwrap()
    }

    pub fn open_at(&self, clock: &ManualClock) -> Store {
        Store::options().auto_compact(false).clock(clock).open(&self.path).unwrap()
    }

    /// Runs `check` on the open store, and on the same state as a reader replays it from the log,
    /// and as it is stored once a writer has opened and closed what a kill would leave.
    pub fn in_each_state(&self, store: &Store, clock: &ManualClock, check: impl Fn(&Store)) {
        let read =
            |place: &Self| Store::options().clock(clock).open_read_only(&place.path).unwrap();
        check(store);
        check(&read(self));
        // The store may begin a checkpoint at any time, which a copy file by file would straddle.
        let copy = loop {
            let manifest = || std::fs::read(self.path.join("MANIFEST.0")).unwrap();
            let (before, copy) = (manifest(), self.try_copy());
            if let Some(copy) = copy.filter(|_| manifest() == before) {
                break copy;
            }
        };
        copy.open_at(clock).close().unwrap();
        check(&read(&copy));
        assert!(Store::verify(&copy.path).unwrap().is_clean());
    }

    pub fn read(&self) -> Store {
        Store::open_read_only(&self.path).unwrap()
    }

    /// The store as a killed process would leave it. No write may be running.
    pub fn copy(&self) -> Self {
        (0..100).find_map(|_| self.try_copy()).expect("the store comes to rest")
    }

    /// `None` if a checkpoint came between.
    fn try_copy(&self) -> Option<Self> {
        let state = || (self.files(""), std::fs::read(self.path.join("MANIFEST.0")).ok());
        let (copy, before) = (Self::new(), state());
        std::fs::create_dir(&copy.path).unwrap();
        for file in &before.0 {
            std::fs::copy(file, copy.path.join(file.file_name().unwrap())).ok()?;
        }
        (state() == before).then_some(copy)
    }

    /// The store's files whose names end so, sorted.
    pub fn files(&self, ending: &str) -> Vec<PathBuf> {
        let all = std::fs::read_dir(&self.path).unwrap().map(|entry| entry.unwrap().path());
        let wanted = |path: &Path| path.is_file() && path.to_str().unwrap().ends_with(ending);
        let mut files: Vec<_> = all.filter(|path| wanted(path)).collect();
        files.sort();
        files
    }

    /// The length of the page files together.
    pub fn page_bytes(&self) -> u64 {
        self.files(".pages").iter().map(|file| file.metadata().unwrap().len()).sum()
    }
}

/// A file or directory under `data/`.
pub fn data(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "data", path].iter().collect()
}

pub fn copy_tree(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_tree(&from, &to);
        } else if entry.file_name() != "LOCK" {
            std::fs::copy(from, to).unwrap();
        }
    }
}

pub fn clock() -> ManualClock {
    ManualClock::new(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_800_000_000))
}

pub fn keys(numbers: Range<u64>) -> impl Iterator<Item = [u8; 8]> + Clone {
    numbers.map(u64::to_le_bytes)
}

pub fn count_true(answers: Vec<bool>) -> u64 {
    answers.into_iter().filter(|&answer| answer).count() as u64
}

/// How many of these keys the filter reports.
pub fn hits(filter: &Filter, numbers: Range<u64>) -> u64 {
    count_true(filter.contains_many(keys(numbers)).unwrap())
}

/// Inserts in batches of 10,000, and tells how many keys were new.
pub fn fill(filter: &Filter, numbers: Range<u64>) -> u64 {
    let end = numbers.end;
    let batch = |start: u64| filter.insert_many(keys(start..end.min(start + 10_000))).unwrap();
    numbers.step_by(10_000).map(batch).map(count_true).sum()
}

#[track_caller]
pub fn assert_holds(filter: &Filter, numbers: Range<u64>) {
    assert_eq!(hits(filter, numbers.clone()), numbers.end - numbers.start, "a key is missing");
}
