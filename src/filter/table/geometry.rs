//! Where a digest lies in a table, and how a page is laid out. All of it is part of the format.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Entry, Generation, Terms};
use crate::filter::kernel::TAGS;
use crate::filter::{Digest, LINE_WORDS, PAGE_LINES, PAGE_WORDS};

/// The most pages that a region has.
pub(crate) const REGION_PAGES: usize = 8;
/// The last lines of a page are its **spare**, which takes what full buckets cannot.
const SPARE_LINES: usize = 4;
pub(super) const SPARE_WORD: usize = (PAGE_LINES - SPARE_LINES) * LINE_WORDS;
/// The bits that say which bucket and position an entry of the spare belongs to.
pub(super) const HOME_BITS: usize = 16;
/// The last word of a page: see [`Trailer`].
pub(super) const TRAILER_WORD: usize = PAGE_WORDS - 1;
/// In a window, the last bits of a slot count the generations since its page's base.
pub(super) const TAG_BITS: u8 = TAGS.count_ones() as u8;
pub(super) const TAG_MAX: Generation = (1 << TAG_BITS) - 1;
const WIDTHS: RangeInclusive<u8> = 4..=64;

/// What is decided when a table is added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TableShape {
    /// The cache lines of a bucket: 1, 2 or 4.
    pub lines: u8,
    /// Whether each entry has a generation.
    pub tagged: bool,
    /// The keys to make room for at once, or 0.
    pub expected: u64,
}

impl TableShape {
    /// Under this, a table would need more positions than it has keys for, to keep slots in a word.
    pub const RATE_MIN: f64 = 1e-19;
    /// Room is made for no more keys than fill so many regions; past that, the table grows.
    const EXPECTED_DEPTH_MAX: u8 = 16;

    /// Wide slots need large buckets, or too many of them would overflow.
    pub fn new(budget: f64, tagged: bool, expected: u64) -> Self {
        const BEYOND_THE_RATE: u8 = 5;
        let width = (-budget.log2()).clamp(0.0, 64.0) as u8 + BEYOND_THE_RATE;
        let lines = match width + if tagged { TAG_BITS } else { 0 } {
            ..=18 => 1,
            19..=30 => 2,
            _ => 4,
        };
        Self { lines, tagged, expected }
    }

    pub fn is_valid(self) -> bool {
        [1, 2, 4].contains(&self.lines)
    }

    #[inline(always)]
    pub(super) fn tag_bits(self) -> u8 {
        if self.tagged { TAG_BITS } else { 0 }
    }

    /// The geometry of so many pages for entries of up to `length` bits, or the widest there is.
    pub(super) fn geometry(self, depth: u8, pages: usize, length: u8) -> &'static Geometry {
        let placed = depth + Geometry::of(self.lines, pages, *WIDTHS.end()).position_bits;
        let width = (length + 1).saturating_sub(placed).max(*WIDTHS.start()) + self.tag_bits();
        Geometry::of(self.lines, pages, width.min(*WIDTHS.end()))
    }

    /// The same for a region that has `count` entries now. If entries get longer before it is full,
    /// every region would have to widen at once, so it does that now.
    pub(super) fn geometry_ahead(
        self,
        depth: u8,
        pages: usize,
        longest: u8,
        count: u64,
        terms: &Terms,
    ) -> &'static Geometry {
        let geometry = self.geometry(depth, pages, longest);
        // Only this step must rewrite every slot. One more bit costs wide ones little, and spares
        // them a second such step before they double again.
        let until = if pages == REGION_PAGES && self.lines == 4 {
            2 * count
        } else {
            geometry.full() * 33 / 32
        };
        match terms.room >> depth < until.saturating_sub(count) {
            true => self.geometry(depth, pages, longest.max(terms.next_length)),
            false => geometry,
        }
    }

    /// The longest entry that a region's slots can hold.
    #[inline(always)]
    pub(super) fn longest(self, depth: u8, geometry: &Geometry) -> u8 {
        depth + geometry.position_bits + geometry.width - 1 - self.tag_bits()
    }

    /// Whether a region of so many pages has room for its share of `keys`, and for some more.
    pub(super) fn is_roomy(self, depth: u8, pages: usize, length: u8, keys: u64) -> bool {
        let geometry = self.geometry(depth, pages, length);
        self.longest(depth, geometry) >= length && keys >> depth <= geometry.roomy()
    }

    /// How many of a digest's bits should choose its region, for `keys` entries of `length` bits.
    pub fn depth_for(self, keys: u64, length: u8) -> u8 {
        // With a margin, since a region that is packed for the disk cannot double the table.
        let fits = |keys: u64, depth| {
            self.is_roomy(depth, REGION_PAGES, length, keys.saturating_add(keys / 8))
        };
        let least = |keys| (0..Region::DEPTH_MAX).find(|&depth| fits(keys, depth));
        let expected = least(self.expected).unwrap_or(u8::MAX).min(Self::EXPECTED_DEPTH_MAX);
        least(keys).unwrap_or(Region::DEPTH_MAX).max(expected)
    }

    /// The greatest depth that a table of `keys` entries can have come by honestly. A file that
    /// asks for more could have it take any amount of memory.
    pub fn depth_max(keys: u64) -> u8 {
        (keys.max(1).ilog2() as u8)
            .saturating_sub(7)
            .clamp(Self::EXPECTED_DEPTH_MAX, Region::DEPTH_MAX)
    }

    /// Whether a table of `keys` entries can have come to need entries of this length.
    pub fn allows(self, keys: u64, length: u8) -> bool {
        length <= Entry::LENGTH_MAX && self.is_roomy(Self::depth_max(keys), REGION_PAGES, length, 0)
    }

    /// The pages that a region should have, in a table of `keys` entries.
    pub(super) fn pages_for(self, depth: u8, keys: u64, length: u8) -> usize {
        let fits = |&pages: &usize| self.is_roomy(depth, pages, length, keys);
        (1..REGION_PAGES).find(fits).unwrap_or(REGION_PAGES)
    }

    /// About how many pages the table has with `keys` entries of `length` bits. One that grew by
    /// itself fills them further than one that made room ahead.
    pub fn pages_at(self, keys: u64, length: u8) -> u64 {
        let mut grown = (0..=Region::DEPTH_MAX)
            .flat_map(|depth| (1..=REGION_PAGES).map(move |pages| (depth, pages)));
        let holds = |&(depth, pages): &(u8, usize)| {
            let geometry = self.geometry(depth, pages, length);
            (depth == 0 || pages > REGION_PAGES / 2)
                && self.longest(depth, geometry) >= length
                && keys >> depth <= geometry.full()
        };
        let (depth, pages) = grown.find(holds).unwrap_or((Region::DEPTH_MAX, REGION_PAGES));
        let ahead = self.depth_for(0, length);
        ((pages as u64) << depth)
            .max((self.pages_for(ahead, self.expected, length) as u64) << ahead)
    }

    /// About how many entries of `length` bits so many pages hold before they must grow.
    pub fn capacity(self, pages: u64, length: u8) -> u64 {
        let depth = pages.max(4).ilog2() as u8 - 2;
        let geometry = self.geometry(depth, (pages >> depth).max(1) as usize, length);
        pages.saturating_mul(geometry.full()) / u64::from(geometry.pages)
    }

    /// Which of a region's pages has the digest.
    pub fn page_of(self, digest: Digest, depth: u8, pages: usize) -> usize {
        Geometry::of(self.lines, pages, *WIDTHS.end()).locate(digest, depth).page
    }
}

/// The digests that begin with the same `depth` bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Region {
    pub depth: u8,
    pub number: u32,
}

impl Region {
    /// With this depth, the numbers of a table's pages still fit 32 bits.
    pub const DEPTH_MAX: u8 = 28;

    #[inline(always)]
    pub fn of(digest: Digest, depth: u8) -> Self {
        Self { depth, number: (digest.high >> 32 >> (32 - depth)) as u32 }
    }

    pub fn all(depth: u8) -> impl Iterator<Item = Self> {
        (0..1 << depth).map(move |number| Self { depth, number })
    }

    /// The regions of another depth that it overlaps.
    pub fn at_depth(self, depth: u8) -> impl Iterator<Item = Self> {
        let number = |high| Self::of(Digest { high, low: 0 }, depth).number;
        let (first, last) = self.highs().into_inner();
        (number(first)..=number(last)).map(move |number| Self { depth, number })
    }

    pub fn includes(self, other: Self) -> bool {
        self.depth <= other.depth && other.number >> (other.depth - self.depth) == self.number
    }

    /// The values that the first halves of its digests have.
    pub fn highs(self) -> RangeInclusive<u64> {
        let first = u64::from(self.number) << 32 << (32 - self.depth);
        first..=first | u64::MAX >> self.depth
    }

    /// The number that the page map knows one of its pages by.
    pub fn page_number(self, page: usize) -> u32 {
        self.number * REGION_PAGES as u32 + page as u32
    }
}

/// The layout of a region's pages, which follows from three numbers.
///
/// A bucket begins with its **header**: a zero, and then for each of its positions a one for each
/// entry and a zero. Its slots follow, in the order of their entries.
#[derive(Debug)]
#[repr(align(64))]
pub(super) struct Geometry {
    /// The lowest and the highest bit of each slot that fits a word.
    pub ones: u64,
    pub tops: u64,
    reciprocal: u32,
    position_mask: u32,
    pub pages: u8,
    pub buckets: u8,
    pub bucket_words: u8,
    /// How many bits choose a position in the region.
    pub position_bits: u8,
    pub width: u8,
    pub slots: u8,
    pub header_bits: u8,
    /// How many slots fit a word.
    pub lanes: u8,
    pub spare_slots: u8,
    position_stride: u16,
    pub index: u16,
}

/// A digest's place in its region.
#[derive(Clone, Copy, Default)]
pub(super) struct Spot {
    pub page: usize,
    /// The first word of its bucket.
    pub word: usize,
    /// Counted from the bucket's first.
    pub position: u32,
    /// The 64 bits of the digest that follow those of the position.
    pub rest: u64,
}

impl Spot {
    /// What the spare knows the position by. It is never 0.
    #[inline(always)]
    pub fn home(word: usize, position: u32) -> u64 {
        ((word / LINE_WORDS) << 7) as u64 + u64::from(position) + 1
    }

    /// The line of the page that a home's bucket begins in, and its position there.
    pub fn of_home(home: u64) -> (usize, u32) {
        ((home - 1) as usize >> 7, (home - 1) as u32 % 128)
    }
}

static GEOMETRIES: [Geometry; Geometry::COUNT] = {
    let mut all = [const { Geometry::new(0) }; Geometry::COUNT];
    let mut index = 0;
    while index < Geometry::COUNT {
        all[index] = Geometry::new(index);
        index += 1;
    }
    all
};

impl Geometry {
    /// Two bits for the lines, three for the pages and six for the width.
    pub const COUNT: usize = 1 << 11;

    const fn new(index: usize) -> Self {
        let (lines, pages, width) = (1 << (index >> 9), (index >> 6) % 8 + 1, index % 64 + 1);
        let buckets = (PAGE_LINES - SPARE_LINES) / lines;
        let position_bits = 12 - lines.ilog2() + pages.ilog2();
        let zeros = (1usize << position_bits).div_ceil(pages * buckets) + 1;
        let slots = (lines * LINE_WORDS * 64 - zeros) / (width + 1);
        let slots = if slots < 128 - zeros { slots } else { 128 - zeros };
        let lanes = 64 / width;
        let ones = (((1u128 << (lanes * width)) - 1) / ((1 << width) - 1)) as u64;
        Self {
            ones,
            tops: ones << (width - 1),
            reciprocal: (1u64 << (16 + position_bits)).div_ceil((pages * buckets) as u64) as u32,
            position_mask: u32::MAX << (32 - position_bits),
            pages: pages as u8,
            buckets: buckets as u8,
            bucket_words: (lines * LINE_WORDS) as u8,
            position_bits: position_bits as u8,
            width: width as u8,
            slots: slots as u8,
            header_bits: (zeros + slots) as u8,
            lanes: lanes as u8,
            spare_slots: ((TRAILER_WORD - SPARE_WORD) * 64 / (HOME_BITS + width)) as u8,
            position_stride: (slots * width * 13 / 16 / zeros) as u16,
            index: index as u16,
        }
    }

    #[inline(always)]
    pub fn at(index: usize) -> &'static Self {
        &GEOMETRIES[index % Self::COUNT]
    }

    pub fn of(lines: u8, pages: usize, width: u8) -> &'static Self {
        Self::at((lines.ilog2() as usize) << 9 | (pages - 1) << 6 | usize::from(width - 1))
    }

    #[inline(always)]
    pub fn locate(&self, digest: Digest, depth: u8) -> Spot {
        let placed = depth + self.position_bits;
        let fraction = (digest.high << depth >> 32) as u32 & self.position_mask;
        self.locate_position(fraction, digest.high << placed | digest.low >> (64 - placed))
    }

    /// The position is a fraction of the region. Each multiplication parts a fraction into an index
    /// and what is left of it.
    #[inline(always)]
    pub fn locate_position(&self, fraction: u32, rest: u64) -> Spot {
        let in_pages = u64::from(fraction) * u64::from(self.pages);
        let in_buckets = u64::from(in_pages as u32) * u64::from(self.buckets);
        Spot {
            page: (in_pages >> 32) as usize,
            word: (in_buckets >> 32) as usize * usize::from(self.bucket_words),
            position: ((u64::from(in_buckets as u32) * u64::from(self.reciprocal)) >> 48) as u32,
            rest,
        }
    }

    /// The first position of a bucket. Both are counted through the region.
    #[inline(always)]
    pub fn first_position(&self, bucket: usize) -> u64 {
        let buckets = u32::from(self.pages) * u32::from(self.buckets);
        ((bucket as u32) << self.position_bits).div_ceil(buckets).into()
    }

    /// Where a slot of the bucket at `word` begins, in bits from the start of the page.
    #[inline(always)]
    pub fn slot_bit(&self, word: usize, slot: u32) -> usize {
        word * 64 + usize::from(self.header_bits) + slot as usize * usize::from(self.width)
    }

    /// A little before where a position's run is likely to be, in bits from the start of its bucket.
    #[inline(always)]
    pub fn likely_bit(&self, position: u32) -> usize {
        position as usize * usize::from(self.position_stride)
    }

    #[inline(always)]
    pub fn spare_bit(&self, slot: usize) -> usize {
        SPARE_WORD * 64 + usize::from(self.spare_slots) * HOME_BITS + slot * usize::from(self.width)
    }

    #[inline(always)]
    pub fn slot_mask(&self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    #[inline(always)]
    pub fn header_mask(&self) -> u128 {
        u128::MAX >> (128 - self.header_bits)
    }

    /// About how many entries the region has when the first of its spares fills.
    pub fn full(&self) -> u64 {
        let slots = f64::from(self.slots);
        ((slots - 0.55 * slots.sqrt()) * f64::from(self.buckets) * f64::from(self.pages)) as u64
    }

    /// With no more entries than this, a repack is not due again at once.
    pub fn roomy(&self) -> u64 {
        self.full() * 15 / 16
    }

    /// An entry's slot. It must end within the slot, and its generation must have a tag.
    #[inline(always)]
    pub fn slot_of(&self, Entry(bits): Entry, placed: u8, base: Generation) -> u64 {
        let rest = bits.high << placed | bits.low >> (64 - placed);
        rest >> (64 - self.width) | u64::from((bits.low as Generation).wrapping_sub(base))
    }
}

/// The last word of a page, from its lowest bits: a byte for the width of its slots, a byte for
/// the entries in its spare, and the generation that tag 0 stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Trailer {
    pub width: u8,
    pub spared: u8,
    pub base: Generation,
}

impl Trailer {
    pub const ONE_SPARED: u64 = 1 << 8;

    #[inline(always)]
    pub fn read(word: u64) -> Self {
        Self { width: word as u8, spared: (word >> 8) as u8, base: (word >> 16) as Generation }
    }

    pub fn word(self) -> u64 {
        u64::from(self.width) | u64::from(self.spared) << 8 | u64::from(self.base) << 16
    }

    /// `None` if no page of such a table ends so.
    pub fn geometry(self, shape: TableShape, pages: usize) -> Option<&'static Geometry> {
        let is_valid = WIDTHS.contains(&self.width) && (shape.tagged || self.base == 0);
        let geometry = is_valid.then(|| Geometry::of(shape.lines, pages, self.width))?;
        (self.spared <= geometry.spare_slots).then_some(geometry)
    }
}
