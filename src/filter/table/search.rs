//! Finding a digest's entries in one page, in memory or as it was read from disk.
//!
//! A lookup may meet a page in the middle of a change, and throws that answer away. So nothing
//! here may fail or read outside the page, whatever the page holds.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::bucket::Run;
use super::geometry::{Geometry, HOME_BITS, SPARE_WORD, Spot, TRAILER_WORD, Trailer};
use super::{Crowd, Entry, Generation, TableShape};
use crate::filter::kernel::{Lanes, Portable, covers};
use crate::filter::{Digest, PAGE_WORDS, Page};

/// A page that any thread may read while one writes.
pub(in crate::filter) type SharedPage = [AtomicU64; PAGE_WORDS];

pub(in crate::filter) trait Words {
    fn word(&self, index: usize) -> u64;

    /// The 64 bits from this one on.
    #[inline(always)]
    fn bits(&self, bit: usize) -> u64 {
        let pair = u128::from(self.word(bit / 64)) | u128::from(self.word(bit / 64 + 1)) << 64;
        (pair >> (bit % 64)) as u64
    }

    /// The first 128 bits of the bucket at `word`. They are all ones if it was lost.
    #[inline(always)]
    fn header(&self, word: usize) -> u128 {
        u128::from(self.word(word)) | u128::from(self.word(word + 1)) << 64
    }
}

impl Words for Page {
    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        self[index % PAGE_WORDS]
    }
}

impl Words for SharedPage {
    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        self[index % PAGE_WORDS].load(Relaxed)
    }
}

/// What an insert must know beside the digest.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Terms {
    /// Of a new entry.
    pub length: u8,
    pub generation: Generation,
    /// Entries of earlier generations give no answer.
    pub live: Generation,
    /// Entries of earlier generations are gone by the logged time too, and a repack drops them.
    pub kept: Generation,
    /// How many more entries will have this length, and the length of those after them.
    pub room: u64,
    pub next_length: u8,
    /// The entries that the table is known to be getting, which may be more than it has.
    pub count: u64,
}

impl Terms {
    /// For entries that are not about to get longer, in a table that nothing more is known of.
    pub fn settled(length: u8, generation: Generation, kept: Generation) -> Self {
        Self { length, generation, live: kept, kept, room: u64::MAX, next_length: length, count: 0 }
    }
}

/// What an insert did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Outcome {
    /// The digest was present before.
    pub seen: bool,
    /// The digest has an entry now that it did not have, so the log must say so.
    pub entered: bool,
    /// That entry was there already, in this earlier generation.
    pub from: Option<Generation>,
}

/// The entries that cover one digest.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Finding {
    newest: Option<Generation>,
    /// The generation of the one that has the length asked about.
    same: Option<Generation>,
}

impl Finding {
    /// Present for good, as every digest is in a lost bucket.
    pub(super) const ALWAYS: Self = Self { newest: Some(Generation::MAX), same: None };

    #[inline]
    fn add(&mut self, generation: Generation, is_same: bool) {
        self.join(Self { newest: Some(generation), same: is_same.then_some(generation) });
    }

    #[inline]
    pub fn join(&mut self, other: Self) {
        (self.newest, self.same) = (self.newest.max(other.newest), self.same.max(other.same));
    }

    pub fn in_crowd(crowd: &Crowd, digest: Digest, length: u8) -> Self {
        let mut finding = Self::default();
        for entry in crowd.covering(digest) {
            finding.add(entry.generation(), entry.length() == length);
        }
        finding
    }

    #[inline]
    pub fn is_present(self, live: Generation) -> bool {
        self.newest >= Some(live)
    }

    /// A digest that an entry of this generation covers needs none of its own. Only an entry of
    /// full length is moved to a later generation, or strangers would keep a short one alive.
    #[inline]
    pub fn outcome(self, terms: &Terms) -> Outcome {
        let entered = self.newest < Some(terms.generation);
        Outcome { seen: self.is_present(terms.live), entered, from: self.same.filter(|_| entered) }
    }

    /// For a digest that was looked for when entries were shorter, so that none was as long as now.
    pub fn at_greater_length(self) -> Self {
        Self { same: None, ..self }
    }

    /// Whether this very entry would add nothing.
    pub(super) fn has(self, entry: Entry) -> bool {
        self.same >= Some(entry.generation()) || self.newest == Self::ALWAYS.newest
    }
}

/// How the slots of one page are to be read.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub geometry: &'static Geometry,
    pub depth: u8,
    pub base: Generation,
    /// The bits of a slot that are its tag.
    pub tags: u64,
}

impl Form {
    #[inline(always)]
    pub fn new(
        shape: TableShape,
        geometry: &'static Geometry,
        depth: u8,
        base: Generation,
    ) -> Self {
        Self { geometry, depth, base, tags: !(u64::MAX << shape.tag_bits()) }
    }

    /// How many bits of a digest its position stands for.
    #[inline(always)]
    pub fn placed(self) -> u8 {
        self.depth + self.geometry.position_bits
    }

    /// `None` if the entry does not end within a slot, or its generation has no tag.
    #[inline(always)]
    pub fn slot(self, spot: Spot, length: u8, generation: Generation) -> Option<u64> {
        let width = self.geometry.width;
        let after =
            (self.placed() + width - 1).checked_sub(length).filter(|&after| after < width)?;
        let (marker, tag) = (1 << after, u64::from(generation.wrapping_sub(self.base)));
        (marker > self.tags && tag <= self.tags)
            .then_some(spot.rest >> (64 - width) & !(marker - 1) | marker | tag)
    }
}

/// All that a page says of one digest.
#[derive(Clone, Copy, Default)]
pub(super) struct Search {
    pub finding: Finding,
    /// The slot of the bucket that a new entry would take.
    pub slot: u32,
    /// Where the entry of the length asked about begins, in bits, if it is here.
    pub same_bit: Option<usize>,
}

impl Search {
    /// For a digest that no entry covers, and whose own would be `slot`.
    #[inline(always)]
    pub fn absent(page: &impl Words, geometry: &Geometry, spot: Spot, run: Run, slot: u64) -> Self {
        let is_before = |index| {
            let held = page.bits(geometry.slot_bit(spot.word, run.first + index));
            u32::from((index < run.len) & (held & geometry.slot_mask() < slot))
        };
        // Few runs are longer than two, so this seldom branches.
        let before = is_before(0) + is_before(1) + (2..run.len).map(is_before).sum::<u32>();
        Self { slot: run.first + before, ..Self::default() }
    }

    #[inline(always)]
    pub fn new(lanes: impl Lanes, page: &impl Words, form: Form, spot: Spot, length: u8) -> Self {
        let (geometry, header) = (form.geometry, page.header(spot.word));
        if header == u128::MAX {
            return Self { finding: Finding::ALWAYS, ..Self::default() };
        }
        let first = Run::quick(lanes, header, spot.position).first.min(geometry.slots.into());
        let len = header.unbounded_shr(first + spot.position + 1).trailing_ones();
        let run = Run { first, len: len.min(u32::from(geometry.slots) - first) };
        let print = spot.rest >> (64 - geometry.width);
        let own = form.slot(spot, length, form.base);
        let mut search = Self { slot: first, ..Self::default() };
        let mut look_at = |bit: usize| {
            let tagged = page.bits(bit) & geometry.slot_mask();
            let slot = tagged & !form.tags;
            if slot != 0 && covers(slot, print) {
                let generation = form.base.saturating_add((tagged & form.tags) as Generation);
                search.finding.add(generation, Some(slot) == own);
                search.same_bit = search.same_bit.or((Some(slot) == own).then_some(bit));
            }
            u32::from(Some(slot) < own)
        };
        let before: u32 =
            (first..first + run.len).map(|slot| look_at(geometry.slot_bit(spot.word, slot))).sum();
        if run.may_spill(geometry) {
            for_each_spared(page, geometry, spot, |slot| {
                look_at(geometry.spare_bit(slot));
            });
        }
        search.slot += before;
        search
    }
}

/// Visits the slots of the spare that belong to this position.
#[inline(always)]
fn for_each_spared(
    page: &impl Words,
    geometry: &Geometry,
    spot: Spot,
    mut visit: impl FnMut(usize),
) {
    const HOMES: usize = 64 / HOME_BITS;
    const ONES: u64 = 0x0001_0001_0001_0001;
    const TOPS: u64 = ONES << (HOME_BITS - 1);
    let spared =
        usize::from(Trailer::read(page.word(TRAILER_WORD)).spared.min(geometry.spare_slots));
    let wanted = Spot::home(spot.word, spot.position) * ONES;
    for index in 0..spared.div_ceil(HOMES) {
        let differ = page.word(SPARE_WORD + index) ^ wanted;
        let mut alike = !((differ & !TOPS) + !TOPS) & !differ & TOPS;
        while alike != 0 {
            let slot = index * HOMES + alike.trailing_zeros() as usize / HOME_BITS;
            if slot < spared {
                visit(slot);
            }
            alike &= alike - 1;
        }
    }
}

/// One page of a table on disk.
pub(crate) struct StoredPage<'a> {
    page: &'a Page,
    /// `None` for a page that was lost.
    form: Option<Form>,
}

impl<'a> StoredPage<'a> {
    /// `None` if it is no page of such a table.
    pub fn new(page: &'a Page, shape: TableShape, depth: u8, pages: usize) -> Option<Self> {
        if page[TRAILER_WORD] == u64::MAX {
            return page.iter().all(|&word| word == u64::MAX).then_some(Self { page, form: None });
        }
        let trailer = Trailer::read(page[TRAILER_WORD]);
        let form = Form::new(shape, trailer.geometry(shape, pages)?, depth, trailer.base);
        Some(Self { page, form: Some(form) })
    }

    pub(super) fn form(&self) -> Option<Form> {
        self.form
    }

    /// For a digest that lies in this page.
    pub fn find(&self, digest: Digest, length: u8) -> Finding {
        let Some(form) = self.form else { return Finding::ALWAYS };
        let spot = form.geometry.locate(digest, form.depth);
        Search::new(Portable, self.page, form, spot, length).finding
    }
}
