//! The quick way to give a region one more page, when no slot changes.
//!
//! Most repacks only let fewer positions share a bucket. A new bucket is then a stretch of one or two
//! old ones, and is copied word by word and not entry by entry.

use super::bucket::Run;
use super::directory::Cell;
use super::edit;
use super::geometry::{Geometry, HOME_BITS, SPARE_WORD, Spot, TRAILER_WORD, Trailer};
use super::search::{Form, Search, SharedPage, Words};
use crate::filter::kernel::{Job, Lanes};
use crate::filter::{LINE_WORDS, PAGE_WORDS, Page};

/// Gives the new pages. `None` if a bucket was lost, or the entries do not fit.
pub(super) struct Spread<'a> {
    pub cell: &'a Cell,
    pub from: &'static Geometry,
    /// With as many position bits and as wide a slot.
    pub to: Form,
}

/// An entry that is in no bucket for the moment: its position in the region, and its slot.
type Loose = (u32, u64);

impl Job for Spread<'_> {
    type Output = Option<Vec<Page>>;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Option<Vec<Page>> {
        let Self { cell, from, to: form } = self;
        let (to, width, mut loose) = (form.geometry, usize::from(from.width), Vec::<Loose>::new());
        let mut pages = vec![[0; PAGE_WORDS]; to.pages.into()];
        let mut old = OldBucket::new(cell, from, 0)?;
        let (mut bucket, mut position) = (0, 0);
        for page in &mut pages {
            page[TRAILER_WORD] = Trailer { width: to.width, spared: 0, base: form.base }.word();
            for word in (0..SPARE_WORD).step_by(to.bucket_words.into()) {
                bucket += 1;
                let (first, end) = (position, to.first_position(bucket) as u32);
                let (mut header, mut count) = (0u128, 0);
                while position < end {
                    if position == old.end {
                        old = OldBucket::new(cell, from, old.number + 1)?;
                    }
                    let (stop, slot) = (end.min(old.end), old.taken);
                    let (mut ones, mut entries) = old.take(lanes, position, stop);
                    while count + entries > u32::from(to.slots) {
                        let last = ones.ilog2();
                        (ones, entries) = (ones ^ 1 << last, entries - 1);
                        let value = old.page.bits(from.slot_bit(old.word, slot + entries));
                        loose.push((position + last - entries, value & from.slot_mask()));
                    }
                    header |= ones.unbounded_shl(1 + position - first + count);
                    let bits = (from.slot_bit(old.word, slot), to.slot_bit(word, count));
                    copy_bits(old.page, page, bits, entries as usize * width);
                    (position, count) = (stop, count + entries);
                }
                page[word] |= header as u64;
                page[word + 1] |= (header >> 64) as u64;
            }
        }
        for index in 0..from.pages.into() {
            add_spared(cell.page(index), from, index, &mut loose);
        }
        for (position, slot) in loose {
            let spot = to.locate_position(position << (32 - to.position_bits), 0);
            // SAFETY: an atomic word is laid out as a plain one, and nothing else uses this page.
            let page = unsafe { &*std::ptr::from_mut(&mut pages[spot.page]).cast::<SharedPage>() };
            let run = Some(Run::quick(lanes, page.header(spot.word), spot.position))
                .filter(|run| run.len < 63)?;
            let place = Search::absent(page, to, spot, run, slot).slot;
            edit::has_room(page, to, spot).then_some(())?;
            edit::add(lanes, page, to, spot, place, slot);
        }
        Some(pages)
    }
}

/// A bucket that is being taken apart, from its first position to its last.
struct OldBucket<'a> {
    number: usize,
    page: &'a SharedPage,
    word: usize,
    /// What is left of the header, from the first entry of the next position on.
    header: u128,
    taken: u32,
    /// The position after its last.
    end: u32,
}

impl<'a> OldBucket<'a> {
    #[inline(always)]
    fn new(cell: &'a Cell, geometry: &Geometry, number: usize) -> Option<Self> {
        let (index, bucket) = (
            number as u32 / u32::from(geometry.buckets),
            number as u32 % u32::from(geometry.buckets),
        );
        let (page, word) =
            (cell.page(index as usize), bucket as usize * usize::from(geometry.bucket_words));
        let header = Some(page.header(word)).filter(|&header| header != u128::MAX)?;
        let (header, end) =
            ((header & geometry.header_mask()) >> 1, geometry.first_position(number + 1) as u32);
        Some(Self { number, page, word, header, taken: 0, end })
    }

    /// The part of the header for these positions, and how many entries they have.
    #[inline(always)]
    fn take(&mut self, lanes: impl Lanes, first: u32, end: u32) -> (u128, u32) {
        let (low, high, rank) = (!self.header as u64, (!self.header >> 64) as u64, end - first - 1);
        let zero = match rank.checked_sub(low.count_ones()) {
            None => lanes.select(low, rank),
            Some(rank) => 64 + lanes.select(high, rank),
        };
        let (ones, entries) = (self.header & !u128::MAX.unbounded_shl(zero), zero - rank);
        (self.header, self.taken) = (self.header.unbounded_shr(zero + 1), self.taken + entries);
        (ones, entries)
    }
}

/// Copies `count` bits into words that are zeros from there on.
#[inline(always)]
fn copy_bits(source: &SharedPage, page: &mut Page, (from, to): (usize, usize), count: usize) {
    // Both begin a word early by as many bits as the first word of the copy already has.
    let (from, end, shift) =
        (from + PAGE_WORDS * 64 - to % 64, to + count, (from + 64 - to % 64) % 64);
    let (first, mut low) = (page[to / 64], source.word(from / 64));
    for (word, index) in page[to / 64..=end / 64].iter_mut().zip(from / 64 + 1..) {
        let high = source.word(index);
        (*word, low) = (low >> shift | high << 1 << (63 - shift), high);
    }
    page[to / 64] = page[to / 64] & u64::MAX << (to % 64) | first;
    page[end / 64] &= !(u64::MAX << (end % 64));
}

#[inline(always)]
fn add_spared(page: &SharedPage, geometry: &Geometry, index: usize, loose: &mut Vec<Loose>) {
    for slot in 0..Trailer::read(page.word(TRAILER_WORD)).spared.into() {
        let home = page.bits(SPARE_WORD * 64 + slot * HOME_BITS) % (1 << HOME_BITS);
        let (line, position) = Spot::of_home(home);
        let bucket = index * usize::from(geometry.buckets)
            + line * LINE_WORDS / usize::from(geometry.bucket_words);
        let value = page.bits(geometry.spare_bit(slot)) & geometry.slot_mask();
        loose.push((geometry.first_position(bucket) as u32 + position, value));
    }
}
