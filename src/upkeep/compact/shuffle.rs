//! Kept digests in an order that is fit to insert.
//!
//! They are stored in the order of their pages. A layer is sealed by its count, so one that filled
//! up from a part of such a run would have all those keys in a few pages, and miss its rate by far.

use super::sorter::Sorter;
use crate::engine::Engine;
use crate::engine::live::KeptDigests;
use crate::error::Result;
use crate::filter::Digest;
use crate::storage::runs::{merge, sort_digests_max};

/// Sorted by `high` times this, neighbours are spread evenly over all pages.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
const GATHER: u64 = 0xf1de_83e1_9937_733d;
const _: () = assert!(SCATTER.wrapping_mul(GATHER) == 1);

/// Visits all but the first `skip` of the stored list, without repeats, a batch at a time.
pub(crate) fn for_each_shuffled(
    engine: &Engine,
    kept: &KeptDigests,
    skip: u64,
    mut visit: impl FnMut(&[Digest]) -> Result<()>,
) -> Result<()> {
    let mut sorter = Sorter::new(engine);
    kept.for_each(skip, |digests| sorter.add(&times(digests, SCATTER)))?;
    merge(sorter.finish(Vec::new())?, sort_digests_max(engine.context()), &mut |block| {
        visit(&times(block, GATHER))
    })
}

fn times(digests: &[Digest], factor: u64) -> Vec<Digest> {
    digests
        .iter()
        .map(|&Digest { high, low }| Digest { high: high.wrapping_mul(factor), low })
        .collect()
}
