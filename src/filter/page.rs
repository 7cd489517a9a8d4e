//! A layer is pages, a page is cache lines, and a line is words.

pub(crate) const PAGE_BYTES: usize = 4096;
pub(crate) const PAGE_WORDS: usize = PAGE_BYTES / 8;
pub(crate) const PAGE_BITS: u64 = PAGE_BYTES as u64 * 8;
pub(crate) const PAGE_LINES: usize = PAGE_WORDS / LINE_WORDS;
pub(crate) const LINE_WORDS: usize = 8;
const LINE_BITS: u64 = LINE_WORDS as u64 * 64;

/// Bit `b` of a page is bit `b % 64` of word `b / 64`.
pub(crate) type Page = [u64; PAGE_WORDS];

/// The bits that a digest has in one line: one in each word, or one alone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Mark {
    /// Numbered across the whole layer.
    pub line: u64,
    pattern: u64,
}

/// Below this bit, a pattern has six bits for each word, or the number of its one bit.
const ALONE: u64 = 1 << 48;

impl Mark {
    /// A packed mark has this many bits above its pattern, to number its line from some start.
    pub const PACKED_LINE_BITS: u32 = 15;
    const PATTERN_BITS: u32 = u64::BITS - Self::PACKED_LINE_BITS;

    /// Bits `6w..6w + 6` of `fields` number the bit in word `w`.
    #[inline(always)]
    pub fn in_each_word(line: u64, fields: u64) -> Self {
        Self { line, pattern: fields % ALONE }
    }

    /// One bit, numbered across the whole layer.
    #[inline(always)]
    pub fn bit(bit: u64) -> Self {
        Self { line: bit / LINE_BITS, pattern: ALONE | (bit % LINE_BITS) }
    }

    #[inline(always)]
    pub fn page(self) -> u32 {
        (self.line / PAGE_LINES as u64) as u32
    }

    #[inline(always)]
    pub fn line_in_page(self) -> usize {
        (self.line % PAGE_LINES as u64) as usize
    }

    /// Calls `visit` with each word of the line that has a bit, and that bit as a mask.
    #[inline(always)]
    pub fn for_each_word(self, mut visit: impl FnMut(usize, u64)) {
        if self.pattern >= ALONE {
            visit((self.pattern / 64) as usize % LINE_WORDS, 1 << (self.pattern % 64));
            return;
        }
        for word in 0..LINE_WORDS {
            visit(word, 1 << ((self.pattern >> (6 * word)) % 64));
        }
    }

    /// Its bits, numbered across the whole layer.
    pub fn bits(self) -> impl Iterator<Item = u64> {
        let (mut bits, mut count) = ([0; LINE_WORDS], 0);
        self.for_each_word(|word, mask| {
            bits[count] = self.line * LINE_BITS + word as u64 * 64 + u64::from(mask.ilog2());
            count += 1;
        });
        bits.into_iter().take(count)
    }

    /// Whether the mark's page has all its bits.
    #[inline(always)]
    pub fn is_set(self, page: &Page) -> bool {
        let (line, mut clear) = (&page.as_chunks::<LINE_WORDS>().0[self.line_in_page()], 0);
        self.for_each_word(|word, mask| clear |= mask & !line[word]);
        clear == 0
    }

    #[inline(always)]
    pub fn set(self, page: &mut Page) {
        let line = &mut page.as_chunks_mut::<LINE_WORDS>().0[self.line_in_page()];
        self.for_each_word(|word, mask| line[word] |= mask);
    }

    /// The mark in one word, with its line counted from `first_line`.
    #[inline(always)]
    pub fn pack(self, first_line: u64) -> u64 {
        debug_assert!(self.line - first_line < 1 << Self::PACKED_LINE_BITS);
        (self.line - first_line) << Self::PATTERN_BITS | self.pattern
    }

    #[inline(always)]
    pub fn unpack(packed: u64, first_line: u64) -> Self {
        let pattern = packed % (1 << Self::PATTERN_BITS);
        Self { line: first_line + (packed >> Self::PATTERN_BITS), pattern }
    }
}
