//! What a compaction would do, free and need.

use super::fold::folded_bytes;
use super::{CompactAction, CompactOptions, CompactedFilter};
use crate::engine::live::{LayerView, View};
use crate::engine::report::filter_stats;
use crate::error::{Error, Result};
use crate::filter::{Digest, PAGE_BYTES, REBUILT_AT_ONCE_BYTES, Room, check_fp_rate};
use crate::storage::context::Context;
use crate::storage::runs::sort_digests_max;

const DIGEST_BYTES: u64 = size_of::<Digest>() as u64;

/// The work on one filter.
pub(super) struct FilterWork {
    pub filter: CompactedFilter,
    pub needed_bytes: u64,
    pub freed_bytes: u64,
}

/// With parity and page maps.
pub(super) fn on_disk(bytes: u64) -> u64 {
    bytes + bytes / 28
}

pub(super) fn plan_step(
    context: &Context,
    view: &View,
    options: &CompactOptions,
) -> Result<FilterWork> {
    let (goal, stats, name) = (options.goal, filter_stats(view), view.head().name());
    let count = view.count();
    if let Some(fp_rate) = goal.fp_rate {
        check_fp_rate(fp_rate)?;
        goal.settings(view.head()).check_documents()?;
        if !stats.keep_digests || view.head().settings().explicit.is_some() {
            return Err(Error::Unsupported(format!(
                "only a filter that keeps digests and has a rate can change it, and {name:?} \
                 does not; replace it with one built from its keys at the new rate"
            )));
        }
    }
    let insisted = goal.fp_rate.is_some() || (options.filter.is_some() && !goal.shrink);
    if view.head().has_lost_digests() && insisted {
        return Err(Error::Unsupported(format!(
            "some digests of filter {name:?} were lost, so it cannot be rebuilt; replace it \
             with one built from its keys"
        )));
    }

    let (layers, bytes) = (stats.layers.len() as u64, stats.bytes);
    let mut filter = CompactedFilter {
        name: name.clone(),
        action: CompactAction::Unchanged,
        layers_before: layers,
        layers_after: layers,
        bytes_before: bytes,
        bytes_after: bytes,
    };
    let stored: u64 = view.all_layers().iter().map(LayerView::stored_bytes).sum();
    let (mut needed_bytes, mut dropped_bytes) = (0, 0);
    // Only by name, since it may be the system's clock that is wrong.
    if stats.clock_ahead.is_some() && options.filter.is_some() {
        filter.action = CompactAction::Redated;
    } else if view.head().can_rebuild() {
        let spec = goal.layer(view, count, Room::Little)?;
        let new_bytes = spec.bytes_at(count);
        // A table's size is only an estimate, and a second compaction should find nothing to do.
        let worth_shrinking = spec.shape.bloom().map_or(bytes * 3 / 4, |_| bytes);
        if layers > 1
            || stats.kept_digests > count
            || stats.layers.iter().any(|layer| layer.saturated_pages > 0)
            || goal.fp_rate.is_some_and(|rate| rate != stats.fp_rate)
            || (goal.shrink && new_bytes < worth_shrinking)
        {
            (filter.action, filter.layers_after) = (CompactAction::Rebuilt, 1);
            filter.bytes_after = new_bytes;
            let may_spill = stats.kept_digests > sort_digests_max(context) as u64 / 2;
            let runs = if may_spill { stats.kept_digests } else { 0 };
            let touched = new_bytes.min(count.saturating_mul(PAGE_BYTES as u64 * 8));
            needed_bytes = (runs + count) * DIGEST_BYTES + touched;
            dropped_bytes = stats.kept_digests.saturating_sub(count) * DIGEST_BYTES;
        }
    } else if goal.shrink {
        filter.bytes_after = view.layers().iter().map(folded_bytes).sum();
        if filter.bytes_after < bytes {
            (filter.action, needed_bytes) = (CompactAction::Folded, filter.bytes_after);
        }
    }
    let freed_bytes = on_disk(dropped_bytes + stored.saturating_sub(filter.bytes_after));
    Ok(FilterWork { filter, needed_bytes: on_disk(needed_bytes), freed_bytes })
}

/// Whether rebuilding a filter unasked saves enough to pay for itself. Each condition takes
/// growth by a fixed factor to come true again, so the cost for each insert is bounded.
pub(super) fn rebuild_pays(view: &View) -> bool {
    /// For a filter so small that a rebuild's syncs cost more than its layers.
    const SMALL_LAYERS_MAX: usize = 3;
    const WASTE_MIN: u64 = 1 << 16;
    let (head, layers, count) = (view.head(), view.layers(), view.count());
    let is_large = |layer: &LayerView| layer.bytes() >= REBUILT_AT_ONCE_BYTES;
    head.can_rebuild()
        && (layers.len() > if layers.iter().any(is_large) { 1 } else { SMALL_LAYERS_MAX }
            || head.tombstones().len() > (count / 4).max(WASTE_MIN)
            || head.kept().len() > count.saturating_mul(2).saturating_add(WASTE_MIN)
            || layers.iter().any(|layer| layer.saturated_pages() > 0))
}
