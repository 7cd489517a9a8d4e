//! Single lookups in several resident layers at once.

use std::sync::Arc;

use super::{Bits, Digest};

/// The layers that alone decide every answer of a view: no removal has a say.
pub(crate) struct Chain {
    /// Oldest first.
    layers: Box<[Arc<Bits>]>,
    /// When the store's clock ends one of them, or the whole filter.
    until_micros: Option<u64>,
}

impl Chain {
    pub fn new(layers: Box<[Arc<Bits>]>, until_micros: Option<u64>) -> Self {
        Self { layers, until_micros }
    }

    /// The one layer, if that is all and no clock has a say.
    pub(super) fn only_layer(&self) -> Option<&Bits> {
        match (&*self.layers, self.until_micros) {
            ([only], None) => Some(only),
            _ => None,
        }
    }

    /// `None` unless `is_before` vouches that its time is not up.
    #[inline(always)]
    pub fn contains(&self, digest: Digest, is_before: impl FnOnce(u64) -> bool) -> Option<bool> {
        self.until_micros.is_none_or(is_before).then(|| Bits::any_has(&self.layers, digest))
    }
}
