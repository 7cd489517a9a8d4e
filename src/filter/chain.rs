//! Single lookups in several resident layers at once.

use std::sync::Arc;

use super::table::{Generation, Table};
use super::{Bits, Digest};

/// The layers that alone decide every answer of a view: no removal has a say.
#[derive(Default)]
pub(crate) struct Chain {
    /// Oldest first.
    blooms: Vec<Arc<Bits>>,
    /// Each with its oldest generation that is live.
    tables: Vec<(Arc<Table>, Generation)>,
    /// When the store's clock ends a generation, or the whole filter.
    until_micros: Option<u64>,
}

impl Chain {
    pub fn until(until_micros: Option<u64>) -> Self {
        Self { until_micros, ..Self::default() }
    }

    pub fn add_bloom(&mut self, bits: &Arc<Bits>) {
        self.blooms.push(bits.clone());
    }

    pub fn add_table(&mut self, table: &Arc<Table>, live: Generation) {
        self.tables.push((table.clone(), live));
    }

    /// The one Bloom layer, if that is all and no clock has a say.
    pub(super) fn only_bloom(&self) -> Option<&Bits> {
        match (&*self.blooms, &*self.tables, self.until_micros) {
            ([only], [], None) => Some(only),
            _ => None,
        }
    }

    /// The one table, if that is all, with its oldest live generation and the time that ends that.
    pub(super) fn only_table(&self) -> Option<(&Table, Generation, Option<u64>)> {
        match (&*self.blooms, &*self.tables) {
            ([], [(only, live)]) => Some((only, *live, self.until_micros)),
            _ => None,
        }
    }

    /// `None` unless `is_before` vouches that its time is not up.
    #[inline(always)]
    pub fn contains(&self, digest: Digest, is_before: impl FnOnce(u64) -> bool) -> Option<bool> {
        let in_table = |(table, live): &(Arc<Table>, _)| table.touch().contains(digest, *live);
        self.until_micros.is_none_or(is_before).then(|| {
            // With no branch on an answer, the cache misses overlap.
            let in_tables = self.tables.iter().fold(false, |any, table| any | in_table(table));
            in_tables | Bits::any_has(&self.blooms, digest)
        })
    }
}
