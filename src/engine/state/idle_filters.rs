//! When open filters go back on the shelf, and what all filters take of the memory limit.

use std::sync::Arc;

use super::directory::Directory;
use super::journal::Journal;
use crate::engine::live::View;

/// What an open filter with one layer takes, apart from that layer's pages.
const OPEN_BYTES: u64 = 3 << 10;
/// The same with one page, and with what a checkpoint holds of it.
const BUSY_BYTES: u64 = 10 << 10;
/// So much is among the buffers that come on top of a limit.
const UNCOUNTED_BYTES: u64 = 256 << 10;
/// A filter with more than this in memory stays open until those layers are evicted.
const RESIDENT_BYTES_MAX: u64 = 64 << 10;
const IDLE_TICKS: u32 = 30;

/// Shelves the filters that are idle, or all that it can if the open ones take more than a quarter
/// of the memory limit. No checkpoint may be under way.
pub(super) fn shelve(journal: &Journal, directory: &Directory) {
    let (budget, least) =
        (&journal.context().budget, journal.context().env.tuning.open_filters_min);
    let most = budget.parts(4).map_or(usize::MAX, |bytes| least.max((bytes / BUSY_BYTES) as usize));
    // Those that a checkpoint would let go.
    let mut waiting = 0;
    // After a failure, a filter may pass for stored that is not.
    if directory.open_count() > least && journal.failure().is_none() {
        let idle_ticks = if directory.open_count() > most { 0 } else { IDLE_TICKS };
        let (mut stored, mut unstored) = (Vec::new(), 0);
        for slot in directory.slots() {
            if slot.idle_ticks() < idle_ticks || !is_small(&slot.last_view()) {
                continue;
            }
            match slot.try_lock().map(|guard| guard.stored_id()) {
                Some(Some(id)) => stored.push(id),
                Some(None) => {
                    unstored += usize::from(slot.idle_ticks() > 0);
                    // The directory has one hold on it, and this another.
                    waiting += usize::from(Arc::strong_count(&slot) == 2);
                }
                None => {}
            }
        }
        directory.shelve(&stored);
        if unstored > least {
            journal.note_change();
            journal.wakers().want_checkpoint();
        }
    }
    let open = directory.open_count();
    // Those that had to stay are not looked at again for each one that is opened.
    let with_slack = |count: usize| most.max(count + count / 2);
    let overcrowded = with_slack(open.saturating_sub(waiting)).saturating_add(most / 4 + 1);
    directory.set_crowded_at(with_slack(open), overcrowded);
    let bytes = budget.catalog() + open as u64 * OPEN_BYTES;
    budget.set_filter_bytes(bytes.saturating_sub(UNCOUNTED_BYTES));
}

fn is_small(view: &View) -> bool {
    let resident = view.all_layers().iter().filter(|layer| layer.is_resident());
    resident.map(|layer| layer.bytes()).sum::<u64>() <= RESIDENT_BYTES_MAX
}
