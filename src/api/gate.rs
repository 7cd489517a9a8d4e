//! A filter in front of a sled tree.
//!
//! Invariant: while the mark in sled is the filter's own, the filter holds every key of the tree.
//! So a key is durable in the filter before sled gets its row, and a mark is written only after
//! the keys that it vouches for.
//!
//! sled holds nothing of the store itself. Version 0.34.7 has no read-only open, and on Linux its
//! `flush` uses `sync_file_range`, which is not durable: a lost row would be a false negative.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::RwLock;
use sled::{Db, IVec, Tree};

use crate::Error::Sled;
use crate::engine::Write;
use crate::storage::pages::Cursors;
use crate::{Error, Filter, FilterConfig, Result, Store};

/// The tree settles every doubt, so a false positive costs only a read.
const FP_RATE_DEFAULT: f64 = 0.001;
/// The sled tree that holds each gated tree's mark, under that tree's name.
const MARKS_TREE: &str = "everbloom-gates";
/// Renewed at each opening, so that an older copy of the store's directory has another mark.
const TOKEN_CURSOR: &str = "everbloom-gate";
const REBUILD_BATCH_KEYS: usize = 1 << 16;
/// More switches than a filter ever makes.
const UNTRUSTED: u64 = u64::MAX;

/// A [`sled::Tree`] behind a filter. Answers are exact, and most absent keys cost no read of sled.
///
/// Add rows only through the gate, or call [`rebuild`](Self::rebuild) afterwards, and never remove
/// keys from its filter. If the filter was rolled back, replaced, restored or deleted, the gate
/// refills it from the tree. Rows are as durable as sled makes them. Clones share everything.
///
/// ```
/// use everbloom::{FilterConfig, Gate, Store};
///
/// # let dir = tempfile::tempdir()?;
/// # let path = |name| dir.path().join(name);
/// let (store, db) = (Store::open(path("filters"))?, sled::open(path("rows"))?);
/// let users = Gate::open(&store, &db, "users", FilterConfig::new(1_000_000, 0.001))?;
/// assert!(users.claim("ada", "Ada Lovelace")?);
/// assert!(!users.claim("ada", "Ada Yonath")?);
/// assert_eq!(users.get("grace")?, None);
/// assert_eq!(users.stats().saved_reads, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Gate {
    filter: Filter,
    tree: Tree,
    marks: Tree,
    state: Arc<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The filter's count of switches when its mark was last found to match.
    trusted: AtomicU64,
    /// Shared by writers from filter to tree, so that a rebuild's scan cannot fall in between.
    writing: RwLock<()>,
    saved_reads: AtomicU64,
    reads: AtomicU64,
    rebuilds: AtomicU64,
}

/// What a [`Gate`] has done since it was opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct GateStats {
    /// The lookups that the filter answered alone.
    pub saved_reads: u64,
    /// The lookups that went on to sled.
    pub reads: u64,
    /// How often the filter was filled from the tree, a first opening included.
    pub rebuilds: u64,
}

impl Gate {
    /// Puts the filter `name` in front of the tree `name`. Either is created if it is missing, and
    /// rows that the filter may lack are read into it. A new filter's default rate is 0.1%.
    pub fn open(store: &Store, db: &Db, name: &str, config: FilterConfig) -> Result<Self> {
        Self::attach(store, name, config, db, db.open_tree(name).map_err(Sled)?)
    }

    /// Like [`open`](Self::open), for any tree of `db`, such as its default one.
    pub fn attach(
        store: &Store,
        filter_name: &str,
        config: FilterConfig,
        db: &Db,
        tree: Tree,
    ) -> Result<Self> {
        let existing = store.open_filter(filter_name).map(|filter| filter.config());
        let defaults = existing.unwrap_or(FilterConfig::default().fp_rate(FP_RATE_DEFAULT));
        let config = config.or(defaults);
        check_suitable(&config)?;
        let (filter, marks) =
            (store.filter(filter_name, config)?, db.open_tree(MARKS_TREE).map_err(Sled)?);
        let state = Arc::new(State { trusted: UNTRUSTED.into(), ..State::default() });
        // The tree tells keys apart by their bytes, so the filter must too.
        let gate = Self { filter: filter.verbatim(), tree, marks, state };
        gate.align(false)?;
        Ok(gate)
    }

    /// The row with this key.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<IVec>> {
        let key = key.as_ref();
        if self.rules_out(key)? { Ok(None) } else { self.tree.get(key).map_err(Sled) }
    }

    /// Whether there is a row with this key.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        let key = key.as_ref();
        Ok(!self.rules_out(key)? && self.tree.contains_key(key).map_err(Sled)?)
    }

    /// Answers for each key as [`contains`](Self::contains) does, but faster.
    pub fn contains_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<bool>> {
        let mut found = self.ask(|filter| filter.contains_many(keys))?;
        let mut reads = 0;
        for (found, key) in found.iter_mut().zip(keys).filter(|(found, _)| **found) {
            *found = self.tree.contains_key(key).map_err(Sled)?;
            reads += 1;
        }
        self.state.reads.fetch_add(reads, Relaxed);
        self.state.saved_reads.fetch_add(keys.len() as u64 - reads, Relaxed);
        Ok(found)
    }

    /// Sets a row, and gives back its earlier value. A new key costs one sync of the filter.
    pub fn insert(&self, key: impl AsRef<[u8]>, value: impl Into<IVec>) -> Result<Option<IVec>> {
        self.write([&key], |tree| tree.insert(&key, value))
    }

    /// Sets rows, all or none, with one sync of the filter.
    pub fn insert_many<K: AsRef<[u8]>>(
        &self,
        rows: impl IntoIterator<Item = (K, impl Into<IVec>)>,
    ) -> Result<()> {
        let (mut keys, mut batch) = (Vec::new(), sled::Batch::default());
        for (key, value) in rows {
            batch.insert(key.as_ref(), value);
            keys.push(key);
        }
        self.write(keys, |tree| tree.apply_batch(batch))
    }

    /// Deletes a row, and gives back its value. Lookups of that key go on costing a read of sled.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<Option<IVec>> {
        self.tree.remove(key).map_err(Sled)
    }

    /// Adds a row unless its key is taken, and tells whether it did.
    ///
    /// Of many claims on one key, one at most succeeds. It returns only after sled's flush.
    pub fn claim(&self, key: impl AsRef<[u8]>, value: impl Into<IVec>) -> Result<bool> {
        let swap = |tree: &Tree| tree.compare_and_swap(&key, None::<IVec>, Some(value));
        let claimed = self.write([&key], swap)?.is_ok();
        if claimed {
            self.tree.flush().map_err(Sled)?;
        }
        Ok(claimed)
    }

    /// Draws keys from `candidate` until one is [claimed](Self::claim), and gives that one back.
    /// After `attempts` keys that were all taken, it fails with [`Error::Exhausted`].
    pub fn claim_any<K: AsRef<[u8]>>(
        &self,
        attempts: u32,
        value: impl Into<IVec>,
        mut candidate: impl FnMut() -> K,
    ) -> Result<K> {
        let value = value.into();
        for _ in 0..attempts {
            let key = candidate();
            if !self.contains(&key)? && self.claim(&key, value.clone())? {
                return Ok(key);
            }
        }
        Err(Error::Exhausted { attempts })
    }

    /// Reads all of the tree's keys into the filter, for rows that were added behind the gate.
    pub fn rebuild(&self) -> Result<()> {
        self.align(true)
    }

    /// The tree, for scans, flushes and other work that adds no key.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The reads that the gate has saved, and those it has not.
    pub fn stats(&self) -> GateStats {
        let State { saved_reads, reads, rebuilds, .. } = &*self.state;
        let [saved_reads, reads, rebuilds] =
            [saved_reads, reads, rebuilds].map(|n| n.load(Relaxed));
        GateStats { saved_reads, reads, rebuilds }
    }

    #[inline(always)]
    fn rules_out(&self, key: &[u8]) -> Result<bool> {
        let absent = !self.ask(|filter| filter.contains(key))?;
        if absent { &self.state.saved_reads } else { &self.state.reads }.fetch_add(1, Relaxed);
        Ok(absent)
    }

    /// An answer counts only if the filter was trusted before it, and had not switched after it.
    #[inline(always)]
    fn ask<T>(&self, lookup: impl Fn(&Filter) -> Result<T>) -> Result<T> {
        loop {
            let trusted = self.state.trusted.load(SeqCst);
            let answer = lookup(&self.filter)?;
            if self.filter.switches() == trusted {
                return Ok(answer);
            }
            self.align(false)?;
        }
    }

    fn write<T>(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
        to_tree: impl FnOnce(&Tree) -> sled::Result<T>,
    ) -> Result<T> {
        let _writing = self.state.writing.read();
        self.record(keys, Cursors::new())?;
        to_tree(&self.tree).map_err(Sled)
    }

    /// Makes keys and cursors durable in the filter, whatever the store's durability mode.
    fn record(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>, cursors: Cursors) -> Result<()> {
        let digests = crate::api::store::digests(self.filter.hasher(), keys);
        let (_, ticket) = self.filter.submit(Write { digests, cursors, ..Write::default() })?;
        self.filter.store().engine().sync(ticket)
    }

    /// Restores the invariant, by a rebuild if the marks differ or `must_rebuild` says so.
    #[cold]
    fn align(&self, must_rebuild: bool) -> Result<()> {
        let _no_writers = self.state.writing.write();
        let opening = self.state.trusted.load(SeqCst) == UNTRUSTED;
        let identity = self.filter.identity()?;
        check_suitable(&self.filter.config())?;
        let mark = |token: &[u8]| {
            [&identity.lineage.to_le_bytes(), &identity.epoch.to_le_bytes(), token].concat()
        };
        let token = self.filter.cursor(TOKEN_CURSOR)?.unwrap_or_default();
        let stored = self.marks.get(self.tree.name()).map_err(Sled)?;
        let rebuild = must_rebuild || stored.is_none_or(|stored| stored != mark(&token));
        if rebuild {
            self.read_keys()?;
        }
        if rebuild || opening {
            let token = self.filter.store().context().new_id()?.to_le_bytes();
            self.record(None::<IVec>, [(TOKEN_CURSOR.into(), token.into())].into())?;
            self.marks.insert(self.tree.name(), mark(&token)).map_err(Sled)?;
            self.marks.flush().map_err(Sled)?;
        }
        self.state.trusted.store(identity.switches, SeqCst);
        Ok(())
    }

    fn read_keys(&self) -> Result<()> {
        tracing::info!(filter = self.filter.name(), "filling a gate's filter from its tree");
        let mut keys = self.tree.iter().keys().peekable();
        while keys.peek().is_some() {
            let batch: sled::Result<Vec<_>> = keys.by_ref().take(REBUILD_BATCH_KEYS).collect();
            self.record(batch.map_err(Sled)?, Cursors::new())?;
        }
        self.state.rebuilds.fetch_add(1, Relaxed);
        Ok(())
    }
}

fn check_suitable(config: &FilterConfig) -> Result<()> {
    if config.has_documents() {
        let problem = "a gate's filter cannot have similar or ngrams, since a row has an exact key";
        return Err(Error::Unsupported(problem.into()));
    }
    if config.has_window() {
        let problem = "a gate's filter cannot have a window, since it would forget rows";
        return Err(Error::Unsupported(problem.into()));
    }
    Ok(())
}
