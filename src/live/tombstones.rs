//! The digests that were removed from a filter, until a rebuild drops their bits.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{DigestSet, DigestWriter, read_digests};
use crate::budget::Charge;
use crate::context::Context;
use crate::error::Result;
use crate::filter::{CHUNK, Digest};
use crate::pages::{DigestsEntry, Editor, Files, PageWriter, Table};
use crate::sync::{RwLock, RwLockWriteGuard};

/// A slot in a set that has just doubled.
pub(crate) const TOMBSTONE_BYTES: u64 = 40;

pub(crate) struct Tombstones {
    len: AtomicU64,
    parts: RwLock<Parts>,
}

struct Parts {
    set: DigestSet,
    stored: Arc<Table>,
    changes: u64,
    stored_changes: u64,
    charge: Charge,
}

/// The tombstones at the start of a checkpoint.
pub(crate) struct FrozenTombstones {
    pub count: u64,
    changes: u64,
    /// `None` if the stored ones are current.
    all: Option<Vec<Digest>>,
}

impl Tombstones {
    pub(super) fn open(context: &Arc<Context>, entry: DigestsEntry, files: &Files) -> Result<Self> {
        let (stored, mut set) = (Table::open(context, entry.table, files), DigestSet::default());
        read_digests(&stored, 0, entry.count, |some| {
            set.extend(some);
            Ok(())
        })?;
        let (len, mut charge) = (set.len() as u64, context.budget.hold());
        charge.set(len * TOMBSTONE_BYTES);
        let parts = Parts { set, stored, changes: 0, stored_changes: 0, charge };
        Ok(Self { len: len.into(), parts: RwLock::new(parts) })
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub fn to_vec(&self) -> Vec<Digest> {
        self.parts.read().set.iter().copied().collect()
    }

    /// Clears `found` for each digest that was removed.
    #[inline]
    pub fn mask(&self, digests: &[Digest], found: &mut [bool]) {
        if self.len() > 0 {
            let parts = self.parts.read();
            for (digest, found) in digests.iter().zip(found).filter(|(_, found)| **found) {
                *found = !parts.set.contains(digest);
            }
        }
    }

    /// The digests that were not removed.
    pub fn without(&self, digests: &[Digest]) -> Vec<Digest> {
        let parts = self.parts.read();
        digests.iter().filter(|digest| !parts.set.contains(digest)).copied().collect()
    }

    /// Tells for each digest whether it had no tombstone yet.
    pub(super) fn add(&self, digests: &[Digest]) -> Vec<bool> {
        self.change(digests, |set, digest| set.insert(digest))
    }

    /// Tells for each digest whether it had a tombstone. Empty if none had.
    pub(super) fn lift(&self, digests: &[Digest]) -> Vec<bool> {
        if self.len() == 0 {
            return Vec::new();
        }
        self.change(digests, |set, digest| set.remove(&digest))
    }

    fn change(&self, digests: &[Digest], edit: fn(&mut DigestSet, Digest) -> bool) -> Vec<bool> {
        let mut changed = Vec::with_capacity(digests.len());
        for digests in digests.chunks(CHUNK) {
            let (mut parts, before) = (self.parts.write(), self.len());
            changed.extend(digests.iter().map(|&digest| edit(&mut parts.set, digest)));
            let len = parts.set.len() as u64;
            parts.changes += u64::from(len != before);
            parts.charge.set(len * TOMBSTONE_BYTES);
            self.len.store(len, Relaxed);
            RwLockWriteGuard::unlock_fair(parts);
        }
        changed
    }

    pub(super) fn freeze(&self) -> FrozenTombstones {
        let parts = self.parts.read();
        let all =
            (parts.changes != parts.stored_changes).then(|| parts.set.iter().copied().collect());
        FrozenTombstones { count: self.len(), changes: parts.changes, all }
    }

    pub(super) fn save(
        &self,
        context: &Arc<Context>,
        frozen: &mut FrozenTombstones,
        out: &mut PageWriter,
    ) -> Result<Arc<Table>> {
        let Some(mut all) = frozen.all.take() else {
            let stored = self.parts.read().stored.clone();
            return Editor::new(&stored, out).finish(out);
        };
        all.sort_unstable();
        let mut writer = DigestWriter::after(&Table::empty(context), 0, out);
        writer.push(&all, out)?;
        writer.finish(out)
    }

    pub(super) fn thaw(&self, table: Arc<Table>, frozen: &FrozenTombstones) {
        let mut parts = self.parts.write();
        let old = std::mem::replace(&mut parts.stored, table);
        parts.stored_changes = frozen.changes;
        // Letting go of a table may close a file, which lookups must not wait for.
        drop(parts);
        drop(old);
    }
}
