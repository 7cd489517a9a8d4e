//! From a region's pages to a list of its entries, and back at any size.

use std::ops::RangeInclusive;

use super::geometry::{Geometry, HOME_BITS, SPARE_WORD, Spot, TAG_MAX, TRAILER_WORD, Trailer};
use super::search::{Form, Words};
use super::{Entry, Generation, REGION_PAGES, Region, StoredPage, TableShape, Terms};
use crate::filter::kernel::{Job, Kernel, Lanes};
use crate::filter::{Digest, LINE_WORDS, PAGE_WORDS, Page};

/// What some part of a table answers "present" for.
#[derive(Debug, Clone, Default)]
pub(crate) struct Contents {
    entries: Vec<Entry>,
    /// The first halves of the digests whose buckets were lost.
    lost: Vec<RangeInclusive<u64>>,
}

/// A region's pages, and how they are laid out.
pub(crate) struct Packed {
    pub(super) form: Form,
    pub pages: Vec<Page>,
    /// The entries that they had no room for.
    pub crowd: Vec<Entry>,
}

impl Contents {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.lost.is_empty()
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.lost.clear();
    }

    /// The chance that a stranger's digest lies in a lost bucket.
    pub fn lost_share(&self) -> f64 {
        self.lost.iter().map(|lost| (lost.end() - lost.start()) as f64 / u64::MAX as f64).sum()
    }

    /// Adds what the pages of a region hold. `None` if they are no pages of such a table.
    pub fn unpack(&mut self, shape: TableShape, region: Region, pages: &[Page]) -> Option<()> {
        for (index, page) in pages.iter().enumerate() {
            let widest = shape.geometry(region.depth, pages.len(), Entry::LENGTH_MAX);
            let form = StoredPage::new(page, shape, region.depth, pages.len())?.form();
            let form = form.unwrap_or(Form::new(shape, widest, region.depth, 0));
            Kernel::for_tables().run(Unpack { contents: self, page, index, region, form })?;
        }
        Some(())
    }

    /// Adds entries in any order. Of those with the same prefix, only the newest stays.
    pub fn add(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let before = self.entries.len();
        self.entries.extend(entries);
        let added = &self.entries[before.saturating_sub(1)..];
        if !added.is_sorted_by(|earlier, later| earlier.marked() < later.marked()) {
            self.sort();
        }
    }

    /// Like [`Contents::add`], with no pass over the others.
    pub(super) fn add_one(&mut self, entry: Entry) {
        let place = self.entries.partition_point(|held| held.marked() < entry.marked());
        match self.entries.get_mut(place) {
            Some(held) if held.marked() == entry.marked() => *held = entry.max(*held),
            _ => self.entries.insert(place, entry),
        }
    }

    fn sort(&mut self) {
        self.entries.sort();
        self.entries.dedup_by(|later, earlier| {
            let is_same = later.marked() == earlier.marked();
            if is_same {
                *earlier = *later;
            }
            is_same
        });
    }

    /// Takes back inserts: each entry goes, or returns to the generation that it came from.
    pub(super) fn undo(&mut self, changes: &[(Entry, Option<Generation>)]) {
        let mut gone = vec![false; self.entries.len()];
        for &(entry, from) in changes.iter().rev() {
            if let Ok(place) = self.entries.binary_search(&entry) {
                self.entries[place] = entry.in_generation(from.unwrap_or(entry.generation()));
                gone[place] = from.is_none();
            }
        }
        let mut gone = gone.into_iter();
        self.entries.retain(|_| gone.next() == Some(false));
    }

    pub fn drop_before(&mut self, kept: Generation) {
        if kept > 0 {
            self.entries.retain(|entry| entry.generation() >= kept);
        }
    }

    /// Drops each entry that a shorter one covers.
    pub fn drop_covered(&mut self) {
        let covers = |short: Entry, long: Entry| Entry::new(long.0, short.length(), 0) == short;
        let mut kept = Vec::<Entry>::new();
        // An entry sorts in the middle of those that it covers.
        for &entry in &self.entries {
            while kept
                .pop_if(|last| last.length() > entry.length() && covers(entry, *last))
                .is_some()
            {}
            if !kept
                .last()
                .is_some_and(|&last| last.length() < entry.length() && covers(last, entry))
            {
                kept.push(entry);
            }
        }
        self.entries = kept;
    }

    /// The chance that a stranger's digest is covered by an entry of generation `live` or later.
    pub fn rate(&self, live: Generation) -> f64 {
        let live = self.entries.iter().filter(|entry| entry.generation() >= live);
        live.map(|entry| Entry::rate(entry.length())).sum()
    }

    /// Adds the part of `other` that lies in the region. None of its entries is shorter than the
    /// region's depth.
    pub fn add_part(&mut self, other: &Self, region: Region) {
        let (first, last) = region.highs().into_inner();
        let from = other.entries.partition_point(|entry| entry.0.high < first);
        let to = other.entries.partition_point(|entry| entry.0.high <= last);
        self.add(other.entries[from..to].iter().copied());
        let parts = other.lost.iter().map(|lost| first.max(*lost.start())..=last.min(*lost.end()));
        self.lost.extend(parts.filter(|part| !part.is_empty()));
    }

    /// Cuts each entry of under `length` bits, 63 at most, into pieces of that length.
    pub fn lengthen(&mut self, length: u8) {
        let is_short =
            |Entry(bits): &Entry| (bits.high << length | bits.low >> Generation::BITS) == 0;
        if self.entries.iter().fold(false, |any, entry| any | is_short(entry)) {
            let short: Vec<_> = self.entries.extract_if(.., |entry| is_short(entry)).collect();
            self.add(short.iter().flat_map(|entry| entry.pieces(length)));
        }
    }

    pub fn longest(&self) -> u8 {
        let all = self.entries.iter().fold(1 << 127, |all, entry| all | entry.marked());
        Entry(all.into()).length()
    }

    /// Packs a region into `pages` pages or more: the fewest that hold it with room to spare, or
    /// else the most there can be. Its slots are wide enough for the entries of `terms`.
    pub fn pack(
        &mut self,
        shape: TableShape,
        region: Region,
        pages: usize,
        terms: &Terms,
    ) -> Packed {
        let longest = self.longest().max(terms.length);
        let count = self.entries.len() as u64;
        let mut pages = pages.clamp(1, REGION_PAGES);
        loop {
            let geometry = shape.geometry_ahead(region.depth, pages, longest, count, terms);
            let is_last = pages == REGION_PAGES;
            if is_last || count <= geometry.roomy() {
                let form = Form::new(shape, geometry, region.depth, terms.kept);
                let packed = self.pack_as(shape, region, form, longest);
                if is_last || packed.crowd.is_empty() {
                    return packed;
                }
            }
            pages += 1;
        }
    }

    /// No entry is longer than `longest`.
    pub(super) fn pack_as(
        &mut self,
        shape: TableShape,
        region: Region,
        form: Form,
        longest: u8,
    ) -> Packed {
        self.lengthen(form.placed());
        let pages = vec![[0; PAGE_WORDS]; form.geometry.pages.into()];
        let mut packed = Packed { form, pages, crowd: Vec::new() };
        let (mut entries, fitting): (&[_], Vec<_>);
        entries = &self.entries;
        let room = shape.longest(region.depth, form.geometry);
        let has_tag = |entry: &Entry| entry.generation().wrapping_sub(form.base) <= TAG_MAX;
        if longest > room || (shape.tagged && !entries.iter().all(has_tag)) {
            (fitting, packed.crowd) =
                entries.iter().partition(|entry| entry.length() <= room && has_tag(entry));
            entries = &fitting;
        }
        Kernel::for_tables().run(Pack { entries, lost: &self.lost, region, packed: &mut packed });
        packed
    }
}

/// The first half of the first digest of a bucket. Past the last of all, it wraps to 0.
fn first_high(region: Region, form: Form, bucket: usize) -> u64 {
    let position = form.geometry.first_position(bucket);
    region.highs().start().wrapping_add(position << (64 - form.placed()))
}

struct Unpack<'a> {
    contents: &'a mut Contents,
    page: &'a Page,
    index: usize,
    region: Region,
    form: Form,
}

impl Job for Unpack<'_> {
    type Output = Option<()>;

    #[inline(always)]
    fn run(self, _: impl Lanes) -> Option<()> {
        let Self { contents: Contents { entries, lost }, page, index, region, form } = self;
        let (geometry, placed) = (form.geometry, form.placed());
        let (width, mask) = (usize::from(geometry.width), geometry.slot_mask());
        let entry = |high: u64, tagged: u64| {
            let rest = (tagged & !form.tags) << (64 - width);
            let generation = (u64::from(form.base) + (tagged & form.tags)) as Generation;
            let low = rest << (64 - placed) | u64::from(generation);
            Entry(Digest { high: high | rest >> placed, low })
        };
        let spared = Trailer::read(page[TRAILER_WORD]).spared;
        let spared = if page[TRAILER_WORD] == u64::MAX { 0 } else { usize::from(spared) };
        let home = |slot| page.bits(SPARE_WORD * 64 + slot * HOME_BITS) % (1 << HOME_BITS);
        let mut spare: Vec<_> = (0..spared)
            .map(|slot| (home(slot), page.bits(geometry.spare_bit(slot)) & mask))
            .collect();
        spare.sort_unstable();
        let mut spare = spare.into_iter().peekable();

        let (buckets, start) = (usize::from(geometry.buckets), entries.len());
        let mut next = first_high(region, form, index * buckets);
        let (mut is_sound, mut found) = (true, [Entry(Digest::default()); 128]);
        entries.reserve(buckets * usize::from(geometry.slots));
        for bucket in 0..buckets {
            let (first, before) = (next, entries.len());
            next = first_high(region, form, index * buckets + bucket + 1);
            let (word, last) = (bucket * usize::from(geometry.bucket_words), next.wrapping_sub(1));
            if page.header(word) == u128::MAX {
                match lost.last_mut() {
                    Some(earlier) if earlier.end().checked_add(1) == Some(first) => {
                        *earlier = *earlier.start()..=last;
                    }
                    _ => lost.push(first..=last),
                }
                continue;
            }
            let header = page.header(word) & geometry.header_mask();
            is_sound &= header.is_multiple_of(2) && header.count_ones() <= geometry.slots.into();
            let (mut bit, step) = (geometry.slot_bit(word, 0), 1u64 << (64 - placed));
            // Each one of the header is as far past its position as there are entries before it.
            let mut origin = first.wrapping_sub(step);
            let mut count = 0;
            for mut ones in [header as u64, (header >> 64) as u64] {
                while ones != 0 {
                    let high = origin.wrapping_add(step.wrapping_mul(ones.trailing_zeros().into()));
                    let tagged = page.bits(bit) & mask;
                    (ones, bit, origin) =
                        (ones & (ones - 1), bit + width, origin.wrapping_sub(step));
                    is_sound &= tagged > form.tags;
                    (found[count % 128], count) = (entry(high, tagged), count + 1);
                }
                origin = origin.wrapping_add(step << 6);
            }
            entries.extend_from_slice(&found[..count]);
            let homes = Spot::home(word, 0)..Spot::home(word + LINE_WORDS, 0);
            while let Some((home, tagged)) = spare.next_if(|(home, _)| homes.contains(home)) {
                is_sound &= tagged > form.tags && header.count_ones() == u32::from(geometry.slots);
                entries.push(entry(first.wrapping_add((home - homes.start) * step), tagged));
            }
            is_sound &=
                entries[before..].last().is_none_or(|end| (first..=last).contains(&end.0.high));
        }
        let is_sorted =
            entries[start.saturating_sub(1)..].is_sorted_by(|a, b| a.marked() < b.marked());
        (is_sound && is_sorted && spare.next().is_none()).then_some(())
    }
}

struct Pack<'a> {
    /// In order, and each ends within a slot.
    entries: &'a [Entry],
    lost: &'a [RangeInclusive<u64>],
    region: Region,
    packed: &'a mut Packed,
}

impl Job for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, _: impl Lanes) {
        let Self { mut entries, lost, region, packed: Packed { form, pages, crowd } } = self;
        let (form, geometry, placed) = (*form, form.geometry, form.placed());
        let (buckets, words) = (usize::from(geometry.buckets), usize::from(geometry.bucket_words));
        let mut next = first_high(region, form, 0);
        for (index, page) in pages.iter_mut().enumerate() {
            let (mut spared, mut lost_buckets) = (0, 0);
            for bucket in 0..buckets {
                let first = next;
                next = first_high(region, form, index * buckets + bucket + 1);
                let (word, last) = (bucket * words, next.wrapping_sub(1));
                let is_own = |entry: &Entry| entry.0.high <= last;
                if lost.iter().any(|lost| *lost.start() <= last && first <= *lost.end()) {
                    page[word..][..words].fill(u64::MAX);
                    (entries, lost_buckets) =
                        (&entries[entries.partition_point(is_own)..], lost_buckets + 1);
                    continue;
                }
                let position = |entry: &Entry| ((entry.0.high - first) >> (64 - placed)) as u32;
                let (mut header, mut slot) = (0u128, 0);
                let mut out = BitWriter::new(page, geometry.slot_bit(word, 0));
                for entry in &entries[..entries.len().min(geometry.slots.into())] {
                    if !is_own(entry) {
                        break;
                    }
                    slot += 1;
                    header |= 1 << ((position(entry) + slot) % 128);
                    out.push(geometry.slot_of(*entry, placed, form.base), geometry.width);
                }
                out.finish();
                page[word] |= header as u64;
                page[word + 1] |= (header >> 64) as u64;
                entries = &entries[slot as usize..];
                while let Some((entry, rest)) = entries.split_first().filter(|(e, _)| is_own(e)) {
                    entries = rest;
                    if spared == geometry.spare_slots {
                        crowd.push(*entry);
                        continue;
                    }
                    let value = geometry.slot_of(*entry, placed, form.base);
                    spare(page, geometry, spared.into(), Spot::home(word, position(entry)), value);
                    spared += 1;
                }
            }
            page[TRAILER_WORD] = Trailer { width: geometry.width, spared, base: form.base }.word();
            if lost_buckets == buckets {
                page.fill(u64::MAX);
            }
        }
        assert!(entries.is_empty(), "entries were packed into another region than their own");
    }
}

fn spare(page: &mut Page, geometry: &Geometry, slot: usize, home: u64, value: u64) {
    for (bit, value) in
        [(SPARE_WORD * 64 + slot * HOME_BITS, home), (geometry.spare_bit(slot), value)]
    {
        let pair = u128::from(value) << (bit % 64);
        page[bit / 64] |= pair as u64;
        page[bit / 64 + 1] |= (pair >> 64) as u64;
    }
}

/// Writes slots one after another into words that are still zero, with no branch.
struct BitWriter<'a> {
    page: &'a mut Page,
    bit: usize,
    word: u64,
}

impl<'a> BitWriter<'a> {
    #[inline(always)]
    fn new(page: &'a mut Page, bit: usize) -> Self {
        Self { page, bit, word: 0 }
    }

    #[inline(always)]
    fn push(&mut self, value: u64, width: u8) {
        let (shift, end) = (self.bit % 64, self.bit + usize::from(width));
        let (word, carried) = (self.word | value << shift, value >> 1 >> (63 - shift));
        self.page[self.bit / 64 % PAGE_WORDS] = word;
        self.word = std::hint::select_unpredictable(end / 64 > self.bit / 64, carried, word);
        self.bit = end;
    }

    #[inline(always)]
    fn finish(self) {
        self.page[self.bit / 64 % PAGE_WORDS] |= self.word;
    }
}
