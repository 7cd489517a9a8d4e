//! When open filters go back on the shelf, and what all filters take of the memory limit.

use crate::engine::Engine;
use crate::engine::live::View;
use crate::engine::state::directory::Directory;
use crate::engine::state::journal::Journal;

/// What an open filter with one layer takes, apart from that layer's pages.
const OPEN_BYTES: u64 = 3 << 10;
/// So much is among the buffers that come on top of a limit.
const UNCOUNTED_BYTES: u64 = 256 << 10;
/// A filter with more than this in memory stays open until those layers are evicted.
const RESIDENT_BYTES_MAX: u64 = 64 << 10;
const IDLE_TICKS: u32 = 30;

/// For whoever has just opened a filter. It never waits.
#[inline]
pub(crate) fn shelve_if_crowded(engine: &Engine) {
    if engine.context().budget.limit().is_some()
        && engine.directory().open_count() > engine.directory().crowded_at()
        && let Some(version) = engine.versions().try_lock()
    {
        version.shelve();
    }
}

/// Shelves the filters that are idle, or all that it can if the open ones take more than a quarter
/// of the memory limit. No checkpoint may be under way. The version takes `listed_bytes` of memory.
pub(in crate::engine) fn shelve(journal: &Journal, directory: &Directory, listed_bytes: u64) {
    let (budget, least) =
        (&journal.context().budget, journal.context().env.tuning.open_filters_min);
    let most = budget.parts(4).map_or(usize::MAX, |bytes| least.max((bytes / OPEN_BYTES) as usize));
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
                Some(None) if slot.idle_ticks() > 0 => unstored += 1,
                _ => {}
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
    directory.set_crowded_at(most.max(open + open / 2));
    let bytes = listed_bytes + open as u64 * OPEN_BYTES;
    budget.set_filter_bytes(bytes.saturating_sub(UNCOUNTED_BYTES));
}

fn is_small(view: &View) -> bool {
    let resident = view.all_layers().iter().filter(|layer| layer.is_resident());
    resident.map(|layer| layer.bytes()).sum::<u64>() <= RESIDENT_BYTES_MAX
}
