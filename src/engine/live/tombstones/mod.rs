//! The digests that were removed from a filter, until a rebuild drops their bits.
//!
//! The stored list holds exactly those: a key that comes back is taken out of it, not overruled by
//! a later entry. So losing any part of it can bring a removed key back, and never hide a key.

mod removed;
mod stored;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use removed::Removed;
pub(super) use stored::StoredTombstones;

use super::flags::chosen;
use crate::error::Result;
use crate::filter::{CHUNK, Digest};
use crate::storage::budget::{Account, Charge};
use crate::storage::context::Context;
use crate::storage::pages::{DigestsEntry, Files};
use crate::storage::runs::DigestList;
use crate::sync::{RwLock, RwLockWriteGuard};

/// A slot in a map that has just doubled.
const CHANGE_BYTES: u64 = 56;

/// Whether each of these digests is removed now.
type Changes = foldhash::HashMap<Digest, bool>;

pub(crate) struct Tombstones {
    len: AtomicU64,
    parts: RwLock<TombstoneParts>,
}

struct TombstoneParts {
    sealed: Removed,
    open: Changes,
    charge: Charge,
}

impl TombstoneParts {
    fn unsaved_bytes(&self) -> u64 {
        (self.sealed.change_count() + self.open.len()) as u64 * CHANGE_BYTES
    }

    /// `None` if only the stored pages can tell.
    #[inline]
    fn has(&self, digest: Digest) -> Option<bool> {
        self.open.get(&digest).copied().or_else(|| self.sealed.has_in_memory(digest))
    }
}

impl Tombstones {
    pub(super) fn open(
        context: &Arc<Context>,
        account: &Arc<Account>,
        entry: DigestsEntry,
        files: &Files,
    ) -> Self {
        let len = entry.count.into();
        let sealed = Removed::new(StoredTombstones::new(DigestList::open(context, entry, files)));
        let parts = TombstoneParts { sealed, open: Changes::default(), charge: account.charge() };
        Self { len, parts: RwLock::new(parts) }
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    /// The memory that a checkpoint would free.
    pub fn unsaved_bytes(&self) -> u64 {
        self.parts.read().unsaved_bytes()
    }

    /// `None` if the answer needs the disk.
    #[inline]
    pub fn has_in_memory(&self, digest: Digest) -> Option<bool> {
        if self.len() == 0 { Some(false) } else { self.parts.read().has(digest) }
    }

    /// Clears `found` for each digest that was removed. Without `may_read` it gives up instead of
    /// reading a page, and tells whether it got through.
    pub fn mask(&self, digests: &[Digest], found: &mut [bool], may_read: bool) -> Result<bool> {
        if self.len() == 0 {
            return Ok(true);
        }
        let mut doubtful = Vec::new();
        for start in (0..digests.len()).step_by(CHUNK) {
            let parts = self.parts.read();
            for place in start..digests.len().min(start + CHUNK) {
                match found[place].then(|| parts.has(digests[place])) {
                    Some(Some(removed)) => found[place] = !removed,
                    Some(None) => doubtful.push(place),
                    None => {}
                }
            }
        }
        if doubtful.is_empty() || !may_read {
            return Ok(doubtful.is_empty());
        }
        // A checkpoint since then has only made the list more recent.
        let stored = self.parts.read().sealed.stored().clone();
        stored.find(digests, &mut doubtful, &mut |place, _| found[place] = false)?;
        Ok(true)
    }

    /// Tells for each digest whether it was removed; empty if none can be. May read pages.
    pub(super) fn which(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        let mut flags = vec![true; if self.len() > 0 { digests.len() } else { 0 }];
        self.mask(&digests[..flags.len()], &mut flags, true)?;
        Ok(flags.into_iter().map(|stays| !stays).collect())
    }

    /// The digests that were removed, or those that were not. May read pages.
    pub fn select(&self, digests: &[Digest], removed: bool) -> Result<Vec<Digest>> {
        let mut flags = self.which(digests)?;
        flags.resize(digests.len(), false);
        Ok(chosen(digests, &flags, removed))
    }

    /// For the filter's writer, which has just found the flagged digests in the other state. Of
    /// repeats, only the first keeps its flag.
    pub(super) fn set(&self, digests: &[Digest], flags: &mut [bool], removed: bool) {
        for (flags, digests) in flags.chunks_mut(CHUNK).zip(digests.chunks(CHUNK)) {
            if !flags.contains(&true) {
                continue;
            }
            self.make_room(digests.len());
            let (mut parts, mut changed) = (self.parts.write(), 0);
            for (flag, &digest) in flags.iter_mut().zip(digests) {
                *flag = *flag && parts.open.insert(digest, removed) != Some(removed);
                changed += u64::from(*flag);
            }
            let (bytes, len) = (parts.unsaved_bytes(), self.len());
            parts.charge.set(bytes);
            self.len
                .store(if removed { len + changed } else { len.saturating_sub(changed) }, Relaxed);
            RwLockWriteGuard::unlock_fair(parts);
        }
    }

    /// Grows the map by a copy, since one that grew in place would keep lookups waiting meanwhile.
    fn make_room(&self, more: usize) {
        let parts = self.parts.read();
        let needed = parts.open.len() + more;
        if needed <= parts.open.capacity() {
            return;
        }
        // With the same hasher the entries keep their order, so the copy seldom misses the cache.
        let mut larger = Changes::with_capacity_and_hasher(needed, parts.open.hasher().clone());
        larger.extend(&parts.open);
        drop(parts);
        // Freed once the lock is.
        let _smaller = std::mem::replace(&mut self.parts.write().open, larger);
    }

    /// For the filter's writer, since [`Tombstones::set`] must see all of its own changes.
    pub(super) fn now(&self) -> Removed {
        let mut parts = self.parts.write();
        let changes = std::mem::take(&mut parts.open);
        parts.sealed.add(changes);
        parts.sealed.clone()
    }

    /// Puts what `saved` was stored as in its place. The caller's `saved` keeps the old files open,
    /// so that no lookup waits while they close.
    pub(super) fn thaw(&self, saved: &Removed, stored: &Arc<StoredTombstones>) {
        let mut parts = self.parts.write();
        parts.sealed.replace(saved, stored);
        let bytes = parts.unsaved_bytes();
        parts.charge.set(bytes);
    }
}
