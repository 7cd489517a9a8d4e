//! Filters on their way in or out, a chunk at a time.
//!
//! Each lies in a spool, so memory stays small and a crash leaves nothing. Any connection may go on
//! with one, since a pool or a shell script does not keep to one. Left alone, it is given up.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::reply::Refusal;
use super::state::State;
use crate::AsyncStore;
use crate::transfer::import::{ChunkHeader, Spool};

/// In each direction.
const UNDER_WAY_MAX: usize = 64;
/// Far more chunks than a client has unanswered when it loses its connection.
const RECEIPTS_MAX: usize = 1024;
const TIDY_EVERY: Duration = Duration::from_secs(2);

/// Tells one connection from another, and whether it is still open.
#[derive(Clone, Default)]
pub struct Caller(Weak<()>);

impl Caller {
    /// It is open for as long as `life` is held.
    pub fn new(life: &Arc<()>) -> Self {
        Self(Arc::downgrade(life))
    }

    fn is(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// The chunks that have come for one name.
pub struct Load {
    pub spool: Spool,
    pub awaited: Awaited,
    pub receipts: Receipts,
}

/// Stands for a chunk and its iterator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Receipt(u128);

impl Receipt {
    pub fn new(iterator: u64, data: &[u8]) -> Self {
        Self(xxh3_128_with_seed(data, iterator))
    }
}

/// The latest chunks that were taken. A client that lost a reply sends its chunk again.
#[derive(Default)]
pub struct Receipts(VecDeque<Receipt>);

impl Receipts {
    pub fn add(&mut self, receipt: Receipt) {
        self.0.truncate(RECEIPTS_MAX - 1);
        self.0.push_front(receipt);
    }

    pub fn has(&self, receipt: Receipt) -> bool {
        self.0.contains(&receipt)
    }
}

pub enum Awaited {
    /// The bytes of the layers that this describes.
    RedisBloom(ChunkHeader),
    /// The chunk with this iterator, or with one more if it is the last.
    Export(u64),
}

struct Loading {
    /// `None` while a chunk is being added.
    load: Option<Load>,
    sender: Caller,
    /// Those whose load this one began over. RedisBloom's chunks have no checksum, so theirs would
    /// fit in unnoticed.
    ousted: Vec<Caller>,
    used: Instant,
}

/// A load that became a filter, whose last replies may yet be lost.
struct Finished {
    lineage: u64,
    receipts: Receipts,
    at: Instant,
}

struct Scan {
    name: Vec<u8>,
    export: Arc<Spool>,
    used: Instant,
}

#[derive(Default)]
pub struct Transfers {
    loads: Mutex<HashMap<Vec<u8>, Loading>>,
    finished: Mutex<HashMap<Vec<u8>, Finished>>,
    scans: Mutex<HashMap<u64, Scan>>,
    dump_turn: Mutex<()>,
}

impl Transfers {
    /// Fails while a client that is still there is loading a filter of this name.
    pub fn check_not_loading(&self, name: &[u8]) -> Result<(), Refusal> {
        match self.loads.lock().get(name) {
            Some(loading) if loading.sender.0.strong_count() > 0 => {
                Err(Refusal::new("the filter is still being loaded by BF.LOADCHUNK"))
            }
            _ => Ok(()),
        }
    }

    /// Takes the place of any load of that name.
    pub fn begin_load(&self, name: &[u8], sender: &Caller) -> Result<(), Refusal> {
        let mut loads = self.loads.lock();
        let mut ousted = Vec::new();
        let earlier = loads.remove(name);
        if let Some(earlier) = &earlier {
            ousted.extend(earlier.ousted.iter().chain([&earlier.sender]).cloned());
            ousted.retain(|other| other.0.strong_count() > 0 && !other.is(sender));
        }
        check_room(loads.len(), "loaded")?;
        let loading = Loading { load: None, sender: sender.clone(), ousted, used: Instant::now() };
        loads.insert(name.into(), loading);
        // Freeing its spool may take a while.
        drop(loads);
        Ok(())
    }

    /// The caller must put it back, or end it.
    pub fn take_load(&self, name: &[u8], sender: &Caller) -> Result<Load, Refusal> {
        let mut loads = self.loads.lock();
        let unknown =
            || Refusal::new("not found: no load is under way; send the first chunk again");
        let loading = loads.get_mut(name).ok_or_else(unknown)?;
        if loading.ousted.iter().any(|other| other.is(sender)) {
            return Err(Refusal::new("another client has begun to load this filter anew"));
        }
        loading.sender = sender.clone();
        loading.load.take().ok_or_else(unknown)
    }

    pub fn put_load(&self, name: &[u8], load: Load) {
        if let Some(loading) = self.loads.lock().get_mut(name) {
            (loading.load, loading.used) = (Some(load), Instant::now());
        }
    }

    pub fn end_load(&self, name: &[u8]) {
        // Its spool is freed after the lock.
        let _ended = self.loads.lock().remove(name);
    }

    pub fn note_finished(&self, name: &[u8], lineage: u64, receipts: Receipts) {
        let finished = Finished { lineage, receipts, at: Instant::now() };
        self.finished.lock().insert(name.into(), finished);
    }

    /// The lineage of the filter that this chunk has lately gone into.
    pub fn finished_with(&self, name: &[u8], receipt: Receipt) -> Option<u64> {
        let finished = self.finished.lock();
        finished.get(name).filter(|load| load.receipts.has(receipt)).map(|load| load.lineage)
    }

    /// A `DUMP` counts against the server's buffers only once it is made, so one is made at a time.
    pub fn dump_turn(&self) -> MutexGuard<'_, ()> {
        self.dump_turn.lock()
    }

    /// For before the work of an export.
    pub fn check_room_to_scan(&self) -> Result<(), Refusal> {
        check_room(self.scans.lock().len(), "dumped")
    }

    pub fn begin_scan(&self, id: u64, name: &[u8], export: Arc<Spool>) -> Result<(), Refusal> {
        let mut scans = self.scans.lock();
        check_room(scans.len(), "dumped")?;
        scans.insert(id, Scan { name: name.into(), export, used: Instant::now() });
        Ok(())
    }

    pub fn scan(&self, id: u64, name: &[u8]) -> Option<Arc<Spool>> {
        let mut scans = self.scans.lock();
        let scan = scans.get_mut(&id).filter(|scan| scan.name == name)?;
        scan.used = Instant::now();
        Some(scan.export.clone())
    }

    pub fn end_scan(&self, id: u64) {
        // Its spool is freed after the lock.
        let _ended = self.scans.lock().remove(&id);
    }

    /// It may wait for the disk.
    fn give_up_idle(&self, patience: Duration) {
        let is_idle =
            |loading: &Loading| loading.load.is_some() && loading.used.elapsed() > patience;
        let loads: Vec<_> = self.loads.lock().extract_if(|_, loading| is_idle(loading)).collect();
        let scans: Vec<_> =
            self.scans.lock().extract_if(|_, scan| scan.used.elapsed() > patience).collect();
        drop((loads, scans));
        self.finished.lock().retain(|_, load| load.at.elapsed() <= patience);
    }
}

/// Runs until it is dropped.
pub async fn keep_tidy(state: Arc<State>, store: AsyncStore) {
    let patience = state.options().stall_timeout;
    loop {
        tokio::time::sleep(TIDY_EVERY).await;
        let state = state.clone();
        let tidying = store.unblock(move |_| {
            state.transfers().give_up_idle(patience);
            Ok(())
        });
        // It fails only when the runtime is stopping.
        let _ = tidying.await;
    }
}

fn check_room(under_way: usize, verb: &str) -> Result<(), Refusal> {
    if under_way < UNDER_WAY_MAX {
        return Ok(());
    }
    Err(Refusal::new(format_args!(
        "{UNDER_WAY_MAX} filters are already being {verb} in chunks; try again when one is done"
    )))
}
