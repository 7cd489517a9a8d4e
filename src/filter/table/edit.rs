//! Changing one page in memory. Only the table's writer does, while the region is marked as busy.

use std::sync::atomic::Ordering::Relaxed;

use super::geometry::{Geometry, HOME_BITS, SPARE_WORD, Spot, TRAILER_WORD, Trailer};
use super::search::{SharedPage, Words};
use crate::filter::PAGE_WORDS;
use crate::filter::kernel::Lanes;

#[inline(always)]
fn set_word(page: &SharedPage, index: usize, word: u64) {
    page[index % PAGE_WORDS].store(word, Relaxed);
}

/// Puts `value` in the bits that `mask` has, counted from `bit`.
#[inline]
pub(super) fn set_bits(page: &SharedPage, bit: usize, mask: u64, value: u64) {
    let (index, shift) = (bit / 64, bit % 64);
    let pair = page.header(index) & !(u128::from(mask) << shift) | u128::from(value) << shift;
    set_word(page, index, pair as u64);
    set_word(page, index + 1, (pair >> 64) as u64);
}

#[inline(always)]
pub(super) fn is_full(page: &SharedPage, geometry: &Geometry, spot: Spot) -> bool {
    (page.header(spot.word) & geometry.header_mask()).count_ones() >= geometry.slots.into()
}

#[inline(always)]
pub(super) fn spare_left(page: &SharedPage, geometry: &Geometry) -> u8 {
    geometry.spare_slots.saturating_sub(Trailer::read(page.word(TRAILER_WORD)).spared)
}

/// Whether [`add`] has a slot for an entry at this spot.
#[inline(always)]
pub(super) fn has_room(page: &SharedPage, geometry: &Geometry, spot: Spot) -> bool {
    !is_full(page, geometry, spot) || spare_left(page, geometry) > 0
}

/// Puts `value` in a slot of the spot's bucket. A full bucket keeps its first entries, so that only
/// lookups at its very end need the spare.
#[inline(always)]
pub(super) fn add(
    lanes: impl Lanes,
    page: &SharedPage,
    geometry: &Geometry,
    spot: Spot,
    slot: u32,
    value: u64,
) {
    let (mask, slots) = (geometry.header_mask(), u32::from(geometry.slots));
    let mut header = page.header(spot.word) & mask;
    if header.count_ones() >= slots {
        if slot >= slots {
            return spare(page, geometry, Spot::home(spot.word, spot.position), value);
        }
        let last = header.ilog2();
        let evicted = page.bits(geometry.slot_bit(spot.word, slots - 1)) & geometry.slot_mask();
        spare(page, geometry, Spot::home(spot.word, last - slots), evicted);
        header ^= 1 << last;
    }
    let bucket = &page[spot.word..][..geometry.bucket_words.into()];
    lanes.open(bucket, geometry.slot_bit(0, slot), geometry.width.into(), value);
    // Adding the bits from here on to themselves moves them up by one.
    let own = 1u128 << ((spot.position + slot + 1) % 128);
    let header = header.wrapping_add(header & own.wrapping_neg()) | own;
    let first = page.header(spot.word) & !mask | header;
    set_word(page, spot.word, first as u64);
    set_word(page, spot.word + 1, (first >> 64) as u64);
}

fn spare(page: &SharedPage, geometry: &Geometry, home: u64, value: u64) {
    let trailer = page.word(TRAILER_WORD);
    let slot = usize::from(Trailer::read(trailer).spared);
    set_bits(page, SPARE_WORD * 64 + slot * HOME_BITS, (1 << HOME_BITS) - 1, home);
    set_bits(page, geometry.spare_bit(slot), geometry.slot_mask(), value);
    set_word(page, TRAILER_WORD, trailer + Trailer::ONE_SPARED);
}
