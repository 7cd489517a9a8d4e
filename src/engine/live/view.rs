//! A filter's layers at one moment, for lookups and reports.

use std::sync::{Arc, OnceLock};

use super::{FilterHead, LayerView};
use crate::error::{Error, Result};
use crate::filter::{Bits, CHUNK, Chain, Digest, ViewNumber};
use crate::storage::context::Context;
use crate::storage::pages::{Files, FilterDefinition, FilterEntry};

/// It goes on seeing inserts until the filter's layers change, which makes a new view.
pub(crate) struct View {
    number: ViewNumber,
    head: Arc<FilterHead>,
    /// Oldest first.
    layers: Box<[LayerView]>,
    had_removals: bool,
    /// How many of the layers had expired by the logged time.
    expired: usize,
    chain: OnceLock<Option<Arc<Chain>>>,
    /// Why the filter cannot be used.
    gone: Option<Error>,
}

impl View {
    pub(super) fn new<'a>(
        head: &Arc<FilterHead>,
        layers: impl Iterator<Item = &'a LayerView>,
    ) -> Self {
        let layers: Box<[_]> = layers.cloned().collect();
        Self {
            number: ViewNumber::new(),
            head: head.clone(),
            had_removals: head.has_removals(),
            expired: expired_by(&layers, head.logged_time()),
            layers,
            chain: OnceLock::new(),
            gone: None,
        }
    }

    /// A filter that is not there, and holds no memory or file. Reports show it as empty.
    pub fn gone(context: &Arc<Context>, definition: &FilterDefinition, why: Error) -> Self {
        let entry = FilterEntry::new(definition.clone(), false);
        let head = FilterHead::open(context, &context.budget.account(), entry, &Files::new());
        Self { gone: Some(why), ..Self::new(&head, std::iter::empty()) }
    }

    #[inline]
    pub(super) fn shows<'a>(
        &self,
        head: &Arc<FilterHead>,
        layers: impl ExactSizeIterator<Item = &'a LayerView>,
    ) -> bool {
        Arc::ptr_eq(&self.head, head)
            && self.had_removals == head.has_removals()
            && self.expired == expired_by(&self.layers, head.logged_time())
            && self.layers.len() == layers.len()
            && self.layers.iter().zip(layers).all(|(shown, layer)| shown.is_same(layer))
    }

    pub fn number(&self) -> ViewNumber {
        self.number
    }

    pub fn head(&self) -> &Arc<FilterHead> {
        &self.head
    }

    #[inline]
    pub fn check_present(&self) -> Result<()> {
        match &self.gone {
            Some(why) => Err(why.clone()),
            None if self.head.has_expired() => Err(Error::FilterNotFound(self.head.name())),
            None => Ok(()),
        }
    }

    pub fn is_present(&self) -> bool {
        self.gone.is_none() && !self.head.has_expired()
    }

    /// With those that have expired but are not yet dropped.
    pub fn all_layers(&self) -> &[LayerView] {
        &self.layers
    }

    /// The layers that have not expired, oldest first.
    #[inline]
    pub fn layers(&self) -> &[LayerView] {
        &self.layers[expired_by(&self.layers, self.head.now())..]
    }

    /// The keys that it holds, as far as they were told apart.
    pub fn count(&self) -> u64 {
        let now = self.head.now();
        let inserted =
            self.layers().iter().map(|layer| layer.count_at(now)).fold(0, u64::saturating_add);
        inserted.saturating_sub(self.head.tombstones().len() + self.head.removals().len())
    }

    /// The same as users see it: in documents, for a filter of similar ones.
    pub fn shown_count(&self) -> u64 {
        self.count() / self.head.settings().keys_each()
    }

    pub fn newest_bits(&self) -> Option<&Bits> {
        self.layers.last()?.bits().map(|bits| &**bits)
    }

    /// `None` if an answer may need the disk, or a removal has a say.
    pub fn chain(&self) -> Option<&Arc<Chain>> {
        let make = || {
            let layers = &self.layers[self.expired..];
            let on_clock = self.head.settings().window.is_some_and(|window| !window.event_time);
            let oldest = layers.first().filter(|_| on_clock).map(LayerView::first_expiry);
            let mut chain = Chain::until(oldest.into_iter().chain(self.head.expiry_micros()).min());
            layers.iter().try_for_each(|layer| layer.add_to(&mut chain))?;
            (!self.had_removals).then(|| Arc::new(chain))
        };
        self.chain.get_or_init(make).as_ref()
    }

    /// `None` if the answer needs the disk.
    #[inline]
    pub fn contains_in_memory(&self, digest: Digest) -> Option<bool> {
        let now = self.head.now();
        let layers = &self.layers[expired_by(&self.layers, now)..];
        // So that a chain's cache misses overlap.
        for layer in layers {
            layer.prefetch(digest);
        }
        // Newest first, which is also largest first.
        if layers.iter().rev().any(|layer| layer.contains(digest, now) == Some(true)) {
            let has_tombstone = self.head.tombstones().has_in_memory(digest)?;
            return Some(!has_tombstone && !self.head.removals().contains(&digest));
        }
        layers.iter().all(LayerView::is_resident).then_some(false)
    }

    pub fn is_in_memory(&self) -> bool {
        self.layers().iter().all(LayerView::is_resident)
    }

    /// Answers for up to [`CHUNK`] keys of a view that is in memory, and gives back the rest. Without
    /// `may_read`, gives `None` instead of reading a page of tombstones.
    #[inline(always)]
    pub fn contains_chunk<K: Iterator<Item: AsRef<[u8]>>>(
        &self,
        mut keys: K,
        digests: &mut [Digest; CHUNK],
        answers: &mut Vec<bool>,
        may_read: bool,
    ) -> Result<Option<K>> {
        let (hasher, layers) = (self.head.settings().hasher(), self.layers());
        let mut found = [false; CHUNK];
        let count = if let [only] = layers
            && let Some(bits) = only.bits()
        {
            let count;
            (keys, count) = bits.touch().contains_keys(hasher, keys, digests, &mut found);
            count
        } else {
            let count = hasher.fill(&mut keys, digests);
            LayerView::any_contains(
                layers.iter(),
                self.head.now(),
                &digests[..count],
                &mut found[..count],
            )?;
            count
        };
        let is_whole = self.head.tombstones().mask(&digests[..count], &mut found, may_read)?;
        self.head.removals().mask(&digests[..count], &mut found[..count]);
        answers.extend_from_slice(&found[..count]);
        Ok(is_whole.then_some(keys))
    }

    /// Tells for each digest whether the filter reports it. May read pages.
    pub fn contains_many(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        let mut found = vec![false; digests.len()];
        LayerView::any_contains(self.layers().iter(), self.head.now(), digests, &mut found)?;
        self.head.tombstones().mask(digests, &mut found, true)?;
        self.head.removals().mask(digests, &mut found);
        Ok(found)
    }

    /// Counts a use of so many digests, and loads the layers that it pays for. Tells whether any
    /// waits for the writer to take it in.
    pub fn use_for(&self, digests: usize) -> bool {
        let mut loaded = false;
        for layer in self.layers() {
            loaded |= layer.use_for(digests);
        }
        loaded
    }
}

#[inline]
fn expired_by(layers: &[LayerView], micros: Option<u64>) -> usize {
    micros.map_or(0, |micros| layers.partition_point(|layer| layer.expiry() <= micros))
}
