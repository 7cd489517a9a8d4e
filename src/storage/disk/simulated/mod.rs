//! A disk in memory that fails in every way the store must survive. Its seed decides each
//! outcome, so a failure replays.
//!
//! A [`SimulatedDisk`] is the machine, which a test controls. Each [`Process`] on it is a
//! [`Disk`](super::Disk) for one store, and every call through it fails once it has died.

mod contents;
mod damage;
mod names;
mod process;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use contents::Contents;
use fastrand::Rng;
use names::{Names, Node};
use parking_lot::Mutex;
pub(crate) use process::Process;

pub(crate) const BLOCK_BYTES: u64 = 4096;

/// What goes wrong at an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Every process dies, and whatever was not synced may be lost, reordered or torn.
    PowerCut,
    /// The calling process dies, perhaps within a write. The cache lives on.
    Kill,
    /// The operation fails with EIO. A write may be done in part. A sync loses some of its
    /// writes for good, but leaves them in the cache, looking clean.
    Error,
    /// No room is left, until [`SimulatedDisk::set_free_bytes`] makes some.
    Full,
    /// The next write succeeds, and its bytes go nowhere.
    LostWrite,
    /// The next write succeeds, and its bytes land elsewhere in the file.
    MisdirectedWrite,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// Anything that changes nothing: open, list, read or measure.
    Read,
    /// Writing or resizing.
    Write,
    SyncFile,
    /// Creating, renaming or removing.
    Name,
    SyncDir,
}

/// A call that is about to reach the disk.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub action: Action,
    /// For an open file, the path that it was opened by.
    pub path: &'a Path,
}

/// What becomes of the changes that were not synced.
enum Fate {
    Lost,
    Kept,
    Mixed(Rng),
}

impl Fate {
    /// The extremes get weight of their own: chance alone would all but never reach them.
    fn draw(rng: &mut Rng) -> Self {
        match rng.u8(..6) {
            0 => Self::Lost,
            1 => Self::Kept,
            _ => Self::Mixed(rng.fork()),
        }
    }

    /// Which of a thing's unsynced states reached the disk, if any did.
    fn pick<'a, T>(&mut self, states: &'a [T]) -> Option<&'a T> {
        match self {
            Self::Lost => None,
            Self::Kept => states.last(),
            Self::Mixed(rng) => states.get(rng.usize(..=states.len())),
        }
    }
}

#[derive(Clone)]
struct Machine {
    rng: Rng,
    names: Names,
    files: Vec<Contents>,
    operations: u64,
    /// By the number of the operation they strike.
    faults: BTreeMap<u64, Fault>,
    struck: u64,
    /// Operations are not counted, and so not struck.
    sparing: bool,
    /// A lost or misdirected write that waits for a write to happen to.
    silent: Option<Fault>,
    blocks_max: Option<u64>,
    has_filled: bool,
    ignored_syncs: fn(Operation) -> bool,
    processes_started: u64,
    alive: BTreeSet<u64>,
    /// From a file to the process that has locked it.
    locks: BTreeMap<usize, u64>,
}

impl Machine {
    fn blocks_used(&self) -> u64 {
        self.names.files().map(|file| self.files[file].blocks().len() as u64).sum()
    }

    fn blocks_free(&self) -> u64 {
        self.blocks_max.map_or(1 << 30, |max| max.saturating_sub(self.blocks_used()))
    }

    fn kill(&mut self, process: u64) {
        self.alive.remove(&process);
        self.locks.retain(|_, holder| *holder != process);
    }

    fn cut_power(&mut self) {
        self.alive.clear();
        self.locks.clear();
        self.names.cut_power(&mut Fate::draw(&mut self.rng));
        for file in self.names.files() {
            self.files[file].cut_power(&mut Fate::draw(&mut self.rng));
        }
    }

    fn contents(&mut self, path: &Path) -> &mut Contents {
        let file = self.names.file(path).expect("the test names a file that exists");
        &mut self.files[file]
    }
}

type Hook = Box<dyn FnMut(Operation) + Send>;

#[derive(Clone)]
pub(crate) struct SimulatedDisk {
    machine: Arc<Mutex<Machine>>,
    hook: Arc<Mutex<Option<Hook>>>,
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self::with(Rng::with_seed(seed), Names::default(), Vec::new())
    }

    fn with(rng: Rng, names: Names, files: Vec<Contents>) -> Self {
        let machine = Machine {
            rng,
            names,
            files,
            operations: 0,
            faults: BTreeMap::new(),
            struck: 0,
            sparing: false,
            silent: None,
            blocks_max: None,
            has_filled: false,
            ignored_syncs: |_| false,
            processes_started: 0,
            alive: BTreeSet::new(),
            locks: BTreeMap::new(),
        };
        Self { machine: Arc::new(Mutex::new(machine)), hook: Arc::default() }
    }

    /// Another machine with the same files and cache, and no processes or faults.
    pub fn fork(&self) -> Self {
        let mut machine = self.machine.lock();
        Self::with(machine.rng.fork(), machine.names.clone(), machine.files.clone())
    }

    pub fn start_process(&self) -> Process {
        let mut machine = self.machine.lock();
        machine.processes_started += 1;
        let id = machine.processes_started;
        machine.alive.insert(id);
        Process { disk: self.clone(), id }
    }

    /// The operations so far.
    pub fn operations(&self) -> u64 {
        self.machine.lock().operations
    }

    /// Lets `skipped` more operations pass, and strikes the next.
    pub fn schedule(&self, skipped: u64, fault: Fault) {
        let mut machine = self.machine.lock();
        let at = machine.operations + skipped;
        machine.faults.insert(at, fault);
    }

    /// The scheduled faults that have struck so far.
    pub fn faults_struck(&self) -> u64 {
        self.machine.lock().struck
    }

    /// Whether a [`Fault::Full`] is among them.
    pub fn has_filled(&self) -> bool {
        self.machine.lock().has_filled
    }

    /// Calls off the faults that have yet to strike, and makes room.
    pub fn calm(&self) {
        let mut machine = self.machine.lock();
        machine.faults.clear();
        (machine.silent, machine.blocks_max) = (None, None);
    }

    /// Runs `work` out of the faults' reach. Its operations do not count.
    pub fn sparing<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = std::mem::replace(&mut self.machine.lock().sparing, true);
        let outcome = work();
        self.machine.lock().sparing = before;
        outcome
    }

    pub fn cut_power(&self) {
        self.machine.lock().cut_power();
    }

    /// Drops the clean part of the cache, as memory pressure does.
    pub fn evict(&self) {
        let machine = &mut *self.machine.lock();
        for file in machine.names.files() {
            machine.files[file].evict();
        }
    }

    /// Shrinks or grows the disk until this much of it is free.
    pub fn set_free_bytes(&self, bytes: u64) {
        let mut machine = self.machine.lock();
        machine.blocks_max = Some(machine.blocks_used() + bytes / BLOCK_BYTES);
    }

    /// Makes the matching syncs succeed without doing anything.
    pub fn ignore_syncs(&self, matches: fn(Operation) -> bool) {
        self.machine.lock().ignored_syncs = matches;
    }

    /// Runs `work`, and `hook` before each of its operations, on the same thread. The hook may
    /// use the disk itself, and is not called for that. It stands for another thread's turn.
    pub fn with_hook<T>(
        &self,
        hook: impl FnMut(Operation) + Send + 'static,
        work: impl FnOnce() -> T,
    ) -> T {
        *self.hook.lock() = Some(Box::new(hook));
        let outcome = work();
        let hook = self.hook.lock().take();
        drop(hook);
        outcome
    }
}
