//! The route of a lookup. It loads the slot's view and takes no lock.
//!
//! [`Slot::contains_digests`] is the whole route, and can answer for any filter. Keys try a quicker
//! way first while the layers are in memory, and fall back on it.

use std::sync::Arc;

use super::Slot;
use crate::error::Result;
use crate::filter::{CHUNK, Digest};

/// Lookups in layers on disk take so many keys at a time, to read each page once for all of them.
const PAGED_BATCH_KEYS: usize = 1 << 18;

/// How far a lookup may go for its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// It gives `None` instead of reading a page.
    Memory,
    Disk,
}

impl Slot {
    /// May read pages, and load the layers that have been used enough.
    pub fn contains_digests(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        // If the writer is busy, it or a later lookup takes the layers in.
        if self.view()?.use_for(digests.len())
            && let Some(mut guard) = self.try_lock()
            && let Some(writer) = &mut guard.writers.current
        {
            writer.take_loaded();
        }
        self.view()?.contains_many(digests)
    }

    /// For most filters, the few instructions that are inlined here give the answer.
    #[inline(always)]
    pub fn contains(&self, key: &[u8], reach: Reach) -> Result<Option<bool>> {
        match self.shortcut.contains(key, |micros| self.journal.context().is_well_before(micros)) {
            None => self.contains_in_chain(key, reach),
            found => Ok(found),
        }
    }

    #[inline(never)]
    fn contains_in_chain(&self, key: &[u8], reach: Reach) -> Result<Option<bool>> {
        let digest = self.hasher.digest(key);
        let is_before = |micros| self.journal.context().is_well_before(micros);
        match self.shortcut.chain_contains(digest, is_before) {
            Some(found) => Ok(Some(found)),
            None => self.contains_in_view(digest, reach),
        }
    }

    #[inline(never)]
    fn contains_in_view(&self, digest: Digest, reach: Reach) -> Result<Option<bool>> {
        let view = self.view.load();
        view.check_present()?;
        if let Some(chain) = view.chain() {
            self.shortcut.hold(view.number(), self.hasher, chain);
        }
        let found = view.contains_in_memory(digest);
        if found.is_some() || reach == Reach::Memory {
            return Ok(found);
        }
        drop(view);
        Ok(Some(self.contains_digests(&[digest])?[0]))
    }

    pub fn contains_many(
        &self,
        mut keys: impl Iterator<Item: AsRef<[u8]>>,
        reach: Reach,
    ) -> Result<Option<Vec<bool>>> {
        let (mut answers, may_read) =
            (Vec::with_capacity(keys.size_hint().0), reach == Reach::Disk);
        let mut scratch = [Digest::default(); CHUNK];
        loop {
            let (view, before) = (self.view.load(), answers.len());
            view.check_present()?;
            let mut wanted = CHUNK;
            if view.is_in_memory() {
                let rest = view.contains_chunk(keys, &mut scratch, &mut answers, may_read)?;
                let Some(rest) = rest else { return Ok(None) };
                keys = rest;
                // The keys came after the view was loaded, and so may be in a layer that it lacks.
                if !Arc::ptr_eq(&view, &self.view.load()) {
                    if !may_read {
                        return Ok(None);
                    }
                    let again = self.contains_digests(&scratch[..answers.len() - before])?;
                    answers[before..].copy_from_slice(&again);
                }
            } else if may_read {
                drop(view);
                wanted = PAGED_BATCH_KEYS;
                let digests =
                    keys.by_ref().take(wanted).map(|key| self.hasher.digest(key.as_ref()));
                answers.extend(self.contains_digests(&digests.collect::<Vec<_>>())?);
            } else {
                return Ok(None);
            }
            if answers.len() - before < wanted {
                return Ok(Some(answers));
            }
        }
    }
}
