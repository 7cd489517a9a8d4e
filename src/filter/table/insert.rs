//! The usual insert, for which the digest's page has room as it is.

use std::mem::MaybeUninit;

use super::directory::Directory;
use super::geometry::TAG_MAX;
use super::lookup::Aim;
use super::search::{Form, Search};
use super::{Finding, Generation, Outcome, Region, TableShape, Terms, edit};
use crate::filter::Digest;
use crate::filter::kernel::{Job, Lanes};

/// A batch asks for the buckets of so many digests at a time. Each is in another page, and the CPU
/// finds several pages at once only if no long insert lies between them.
const BLOCK: usize = 16;
/// A page with so few free slots in its spare will be full within a batch or two.
pub(super) const NEARLY_FULL: u8 = 3;
/// Nobody need ever take the list of such pages' regions.
const DUE_MAX: usize = 256;

/// Whether this insert should repack a window's region, whose tags will soon run out. One in 256
/// does, so that the regions do not all have to in the first batch of one generation.
#[inline(always)]
pub(super) fn is_stale(form: Form, generation: Generation, digest: Digest) -> bool {
    generation.wrapping_sub(form.base) >= TAG_MAX - 1
        && (digest.high >> (64 - form.placed())) as u8 == 0
}

/// Retags the entry that the search found, or adds one. `false` if the page is full.
#[inline(always)]
pub(super) fn put_slot(lanes: impl Lanes, aim: &Aim, search: Search, slot: u64) -> bool {
    let (Aim { cell, page, spot, .. }, geometry) = (*aim, aim.state.geometry());
    if search.same_bit.is_none() && !edit::has_room(page, geometry, spot) {
        return false;
    }
    // The aim may be older than the region's version.
    let state = cell.state();
    cell.begin_change(state);
    match search.same_bit {
        Some(bit) => edit::set_bits(page, bit, geometry.slot_mask(), slot),
        None => edit::add(lanes, page, geometry, spot, search.slot, slot),
    }
    cell.end_change(state.next());
    true
}

/// Takes digests for as long as their pages can, and tells how many those were. No region changes
/// its layout meanwhile.
pub(super) struct Insert<'a, const TAGGED: bool> {
    pub directory: &'a Directory,
    pub shape: TableShape,
    /// For each region, a bit for each page that has changed.
    pub changed: &'a mut [u8],
    /// Counts the pages that this is the first change to.
    pub fresh: &'a mut u64,
    /// Gets each region in which a page becomes nearly full.
    pub due: &'a mut Vec<Region>,
    pub digests: &'a [Digest],
    pub terms: &'a Terms,
    pub outcomes: &'a mut [Outcome],
}

impl<const TAGGED: bool> Job for Insert<'_, TAGGED> {
    type Output = usize;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> usize {
        let Self { directory, shape, changed, fresh, due, digests, terms, outcomes } = self;
        let (shape, depth) = (TableShape { tagged: TAGGED, ..shape }, directory.depth);
        let aim_at = |digest| {
            let aim = Aim::new(directory, digest);
            aim.bucket().prefetch_whole(shape.lines);
            MaybeUninit::new(aim)
        };
        // Not filled with anything, which would cost a single insert more than all the rest.
        let mut aims = [MaybeUninit::uninit(); 2 * BLOCK];
        for (aim, &digest) in aims[..BLOCK].iter_mut().zip(digests) {
            *aim = aim_at(digest);
        }
        for (place, (&digest, outcome)) in digests.iter().zip(outcomes).enumerate() {
            if place % BLOCK == 0 && place + BLOCK < digests.len() {
                let (next, coming) = ((place + BLOCK) % (2 * BLOCK), &digests[place + BLOCK..]);
                for (aim, &digest) in aims[next..][..BLOCK].iter_mut().zip(coming) {
                    *aim = aim_at(digest);
                }
                coming.iter().skip(BLOCK).take(BLOCK).for_each(|&later| directory.prefetch(later));
            }
            // SAFETY: the aims of this block and of the next have been put in their places.
            let aim: Aim = unsafe { aims[place % (2 * BLOCK)].assume_init() };
            if place + BLOCK / 2 < digests.len() {
                // SAFETY: as above.
                let soon: &Aim =
                    unsafe { aims[(place + BLOCK / 2) % (2 * BLOCK)].assume_init_ref() };
                // In a region that is nearly full, one insert in four needs the spare.
                if edit::is_full(soon.page, soon.state.geometry(), soon.spot) {
                    soon.prefetch_spare();
                }
            }
            let form = Form::new(shape, aim.state.geometry(), depth, aim.state.base());
            let slot = form.slot(aim.spot, terms.length, terms.generation);
            let is_due = TAGGED && is_stale(form, terms.generation, digest);
            let Some(slot) = slot.filter(|_| aim.state.is_plain() && !is_due) else { return place };
            let (bucket, geometry) = (aim.bucket(), form.geometry);
            let run = bucket.run(lanes, aim.spot.position);
            let has = match shape.lines {
                1 => bucket.has::<TAGGED, true>(lanes, geometry, run, aim.spot.rest, 0),
                _ => bucket.has::<TAGGED, false>(lanes, geometry, run, aim.spot.rest, 0),
            };
            let search = match has {
                Some(false) => Search::absent(aim.page, geometry, aim.spot, run, slot),
                Some(true) if !TAGGED => Search { finding: Finding::ALWAYS, ..Search::default() },
                _ => Search::new(lanes, aim.page, form, aim.spot, terms.length),
            };
            *outcome = search.finding.outcome(terms);
            if outcome.entered {
                let (region, spilled) =
                    (Region::of(digest, depth), edit::is_full(aim.page, geometry, aim.spot));
                if !put_slot(lanes, &aim, search, slot) {
                    return place;
                }
                if spilled
                    && edit::spare_left(aim.page, geometry) == NEARLY_FULL
                    && due.len() < DUE_MAX
                {
                    due.push(region);
                }
                let changed = &mut changed[region.number as usize];
                if *changed >> aim.spot.page & 1 == 0 {
                    (*changed, *fresh) = (*changed | 1 << aim.spot.page, *fresh + 1);
                }
            }
        }
        digests.len()
    }
}
