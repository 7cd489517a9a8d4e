//! The digests that were removed from a window. Each is remembered until the last generation that
//! may hold its bits expires, or until it is inserted again. No bit changes, so no other key does.
//!
//! They are not tombstones, which last until a rebuild and so must live on disk. These go with their
//! generation, a whole set at a time, and are few enough to stay in memory.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};
use crate::filter::{CHUNK, Digest};
use crate::storage::budget::Charge;
use crate::storage::context::Context;
use crate::storage::pages::RemovedUntil;
use crate::sync::{RwLock, RwLockWriteGuard};

/// A digest in a tree whose nodes are half full.
const REMOVAL_BYTES: u64 = 40;
/// Every manifest holds them all, at 16 bytes each.
const REMOVALS_MAX: u64 = 1 << 20;

pub(crate) struct WindowRemovals {
    len: AtomicU64,
    parts: RwLock<RemovalSets>,
}

struct RemovalSets {
    /// One set for each generation, and no digest is in two.
    sets: RemovedUntil,
    charge: Charge,
}

impl RemovalSets {
    fn contains(&self, digest: &Digest) -> bool {
        self.sets.values().any(|set| set.contains(digest))
    }
}

impl WindowRemovals {
    pub(super) fn open(context: &Context, sets: RemovedUntil) -> Self {
        let parts = RemovalSets { sets, charge: context.budget.pin() };
        let removals = Self { len: 0.into(), parts: RwLock::new(parts) };
        removals.change(&mut |_| ());
        removals
    }

    /// Fails unless so many more can be remembered.
    pub fn check_room(&self, context: &Context, name: &str, more: u64) -> Result<()> {
        if self.len() + more > REMOVALS_MAX {
            return Err(Error::OutOfMemory(format!(
                "filter {name:?} would have more than {REMOVALS_MAX} removed keys to remember; wait \
                 for its window to pass, or clear it"
            )));
        }
        if !context.budget.may_pin(more * REMOVAL_BYTES) {
            return Err(Error::OutOfMemory(format!(
                "cannot remove keys from filter {name:?}, since those removed from windows would take \
                 over a quarter of the memory limit; wait for a window to pass, or raise the limit"
            )));
        }
        Ok(())
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    #[inline]
    pub fn contains(&self, digest: &Digest) -> bool {
        self.len() > 0 && self.parts.read().contains(digest)
    }

    /// Clears `found` for each digest that was removed.
    #[inline]
    pub fn mask(&self, digests: &[Digest], found: &mut [bool]) {
        if self.len() > 0 {
            self.mask_by_chunk(digests, found);
        }
    }

    /// A writer that waited for a whole batch would hold up every other lookup behind it.
    fn mask_by_chunk(&self, digests: &[Digest], found: &mut [bool]) {
        for (digests, found) in digests.chunks(CHUNK).zip(found.chunks_mut(CHUNK)) {
            let parts = self.parts.read();
            for (digest, found) in digests.iter().zip(found) {
                *found = *found && !parts.contains(digest);
            }
        }
    }

    /// Tells for each digest whether it was not removed already.
    pub(super) fn add(&self, until_micros: u64, digests: &[Digest]) -> Vec<bool> {
        self.change_each(digests, |sets, digest| {
            let was_removed = take(sets, digest);
            sets.entry(until_micros).or_default().insert(*digest);
            !was_removed
        })
    }

    /// Tells for each digest whether it had been removed. Empty if there are no removals.
    #[inline]
    pub(super) fn lift(&self, digests: &[Digest]) -> Vec<bool> {
        if self.len() == 0 { Vec::new() } else { self.change_each(digests, take) }
    }

    /// Forgets the digests whose bits are gone by this time.
    pub(super) fn expire(&self, micros: u64) {
        // Freed once the lock is.
        let mut expired = Vec::new();
        self.change(&mut |sets| expired.extend(sets.extract_if(..=micros, |_, _| true)));
    }

    pub(super) fn to_entry(&self) -> RemovedUntil {
        self.parts.read().sets.clone()
    }

    fn change_each(
        &self,
        digests: &[Digest],
        edit: impl Fn(&mut RemovedUntil, &Digest) -> bool,
    ) -> Vec<bool> {
        let mut answers = Vec::with_capacity(digests.len());
        for digests in digests.chunks(CHUNK) {
            self.change(&mut |sets| {
                answers.extend(digests.iter().map(|digest| edit(sets, digest)))
            });
        }
        answers
    }

    fn change(&self, edit: &mut dyn FnMut(&mut RemovedUntil)) {
        let mut parts = self.parts.write();
        edit(&mut parts.sets);
        parts.sets.retain(|_, set| !set.is_empty());
        let len = parts.sets.values().map(BTreeSet::len).sum::<usize>() as u64;
        parts.charge.set(len * REMOVAL_BYTES);
        self.len.store(len, Relaxed);
        RwLockWriteGuard::unlock_fair(parts);
    }
}

fn take(sets: &mut RemovedUntil, digest: &Digest) -> bool {
    sets.values_mut().any(|set| set.remove(digest))
}
