//! A filter's tombstones at one moment: the stored ones, and what has changed since.

use std::sync::Arc;

use super::{Changes, StoredTombstones};
use crate::error::Result;
use crate::filter::Digest;
use crate::storage::pages::PageWriter;

#[derive(Clone)]
pub(crate) struct Removed {
    stored: Arc<StoredTombstones>,
    /// Oldest first.
    changes: Vec<Arc<Changes>>,
}

impl Removed {
    pub(super) fn new(stored: StoredTombstones) -> Self {
        Self { stored: Arc::new(stored), changes: Vec::new() }
    }

    pub(super) fn stored(&self) -> &Arc<StoredTombstones> {
        &self.stored
    }

    pub(super) fn change_count(&self) -> usize {
        self.changes.iter().map(|changes| changes.len()).sum()
    }

    pub(super) fn add(&mut self, changes: Changes) {
        if !changes.is_empty() {
            self.changes.push(Arc::new(changes));
        }
    }

    /// Takes `stored` for the part of this that `earlier` was.
    pub(super) fn replace(&mut self, earlier: &Self, stored: &Arc<StoredTombstones>) {
        assert!(earlier.changes.iter().zip(&self.changes).all(|(a, b)| Arc::ptr_eq(a, b)));
        self.changes.drain(..earlier.changes.len());
        self.stored = stored.clone();
    }

    /// Whether it is certain that nothing is removed.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.stored.list().len() == 0
    }

    #[inline]
    fn changed(changes: &[Arc<Changes>], digest: Digest) -> Option<bool> {
        changes.iter().rev().find_map(|changes| changes.get(&digest).copied())
    }

    /// `None` if only the stored pages can tell.
    #[inline]
    pub(super) fn has_in_memory(&self, digest: Digest) -> Option<bool> {
        let changed = Self::changed(&self.changes, digest);
        changed.or_else(|| (!self.stored.may_have(digest)).then_some(false))
    }

    /// Takes out the digests that were removed. May read pages.
    pub fn drop_from(&self, digests: &mut Vec<Digest>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut removed: Vec<_> =
            digests.iter().map(|&digest| self.has_in_memory(digest)).collect();
        let mut doubtful: Vec<_> = (0..digests.len()).filter(|&at| removed[at].is_none()).collect();
        self.stored.find(digests, &mut doubtful, &mut |place, _| removed[place] = Some(true))?;
        let mut removed = removed.into_iter();
        digests.retain(|_| removed.next() != Some(Some(true)));
        Ok(())
    }

    /// Visits every digest that is removed, in batches, and perhaps some that are not.
    pub fn for_each_candidate(&self, mut visit: impl FnMut(&[Digest]) -> Result<()>) -> Result<()> {
        let list = self.stored.list();
        list.for_each(0..list.len(), &mut visit)?;
        self.latest(true).chunks(8192).try_for_each(visit)
    }

    /// The digests whose latest change is this one.
    fn latest(&self, removed: bool) -> Vec<Digest> {
        let mut latest = Vec::new();
        for (index, changes) in self.changes.iter().enumerate() {
            for (&digest, &state) in changes.iter() {
                if state == removed && Self::changed(&self.changes[index + 1..], digest).is_none() {
                    latest.push(digest);
                }
            }
        }
        latest
    }

    pub(in crate::engine::live) fn save(
        &self,
        out: &mut PageWriter,
    ) -> Result<Arc<StoredTombstones>> {
        self.stored.with_changes(&self.latest(true), &self.latest(false), out)
    }
}
