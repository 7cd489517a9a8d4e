//! A layer's bits in memory, of any kind.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::kernel::{self, Blocks, CHAIN, CHUNK, Kernel};
use super::memory::{Idleness, Line, Lines};
use super::{BloomShape, Digest, Hash, Hasher, Kind, LINE_WORDS, Mark, Page, dispatch};

/// With fewer digests than this, setting up a batch costs more than it saves.
const DIGESTS_MIN: usize = 8;

/// Any number of threads may read while one writes. Bits are only ever set.
pub(crate) struct Bits {
    lines: Lines,
    shape: BloomShape,
    kernel: Kernel,
    idleness: Idleness,
}

impl Bits {
    #[inline(always)]
    pub fn idleness(&self) -> &Idleness {
        &self.idleness
    }

    /// Marks the bits as in use.
    #[inline(always)]
    pub fn touch(&self) -> &Self {
        self.idleness.touch();
        self
    }

    #[inline(always)]
    pub(super) fn blocks(&self) -> Option<Blocks<'_>> {
        let shape = dispatch!(self.shape, kind => kind.as_blocked())?;
        Some(Blocks { pages: &self.lines, shape })
    }

    pub(super) fn kernel(&self) -> Kernel {
        self.kernel
    }

    #[inline(always)]
    fn line(&self, mark: Mark) -> &Line {
        &self.lines[mark.page() as usize][mark.line_in_page()]
    }

    #[inline(always)]
    pub fn has_mark(&self, mark: Mark) -> bool {
        let (line, mut clear) = (self.line(mark), 0);
        mark.for_each_word(|word, mask| clear |= mask & !line.0[word].load(Relaxed));
        clear == 0
    }

    #[inline(always)]
    pub fn contains(&self, digest: Digest) -> bool {
        match self.blocks() {
            // With no branch on the answer, the next lookup can start before it is known.
            Some(blocks) if blocks.shape.lines == 1 => self.kernel.has_line(blocks, digest, 0),
            _ => self.contains_in_steps(digest),
        }
    }

    #[inline(never)]
    pub(super) fn contains_in_steps(&self, digest: Digest) -> bool {
        let Some(blocks) = self.blocks() else {
            return dispatch!(self.shape, kind => kind.marks(digest).all(|mark| self.has_mark(mark)));
        };
        let has = |index| self.kernel.has_line(blocks, digest, index);
        // The later lines all at once, so that their cache misses overlap.
        has(0) && (1..blocks.shape.lines).fold(true, |all, index| all & has(index))
    }

    /// Whether any of the layers has the digest. It counts as a use of each.
    #[inline(always)]
    pub fn any_has(layers: &[Arc<Self>], digest: Digest) -> bool {
        let Some(oldest) = layers.first() else { return false };
        // They age together, so one look tells whether any needs a touch.
        if oldest.idleness.is_idle() {
            for bits in layers {
                bits.touch();
            }
        }
        let in_kernel = oldest.kernel.any_has(layers, |bits: &Arc<Self>| bits.blocks(), digest);
        in_kernel.unwrap_or_else(|| Self::any_has_in_steps(layers, digest))
    }

    #[inline(never)]
    fn any_has_in_steps(layers: &[Arc<Self>], digest: Digest) -> bool {
        for bits in layers {
            bits.prefetch(digest);
        }
        layers.iter().rev().any(|bits| bits.contains(digest))
    }

    /// Asks for the first line that a lookup of this digest will read.
    #[inline(always)]
    pub fn prefetch(&self, digest: Digest) {
        if let Some(first) = dispatch!(self.shape, kind => kind.marks(digest).next()) {
            kernel::prefetch(self.line(first));
        }
    }

    /// Hashes up to [`CHUNK`] keys into `digests`, and tells which are present. Gives the keys that
    /// are left, and the number that it took.
    #[inline(always)]
    pub fn contains_keys<K: Iterator<Item: AsRef<[u8]>>>(
        &self,
        hasher: Hasher,
        mut keys: K,
        digests: &mut [Digest; CHUNK],
        found: &mut [bool; CHUNK],
    ) -> (K, usize) {
        let (Some(blocks), Hash::Xxh3) = (self.blocks(), hasher.hash) else {
            let count = hasher.fill(&mut keys, digests);
            found.fill(false);
            self.contains_many(&digests[..count], found);
            return (keys, count);
        };
        let (keys, count) = self.kernel.test_keys(blocks, hasher.seed, keys, digests, found);
        self.kernel.test_later_lines(blocks, &digests[..count], found);
        (keys, count)
    }

    /// Sets `found` for each digest that is present, and clears none.
    pub fn contains_many(&self, digests: &[Digest], found: &mut [bool]) {
        let blocks = self.blocks().filter(|_| digests.len() > 1);
        for (digests, found) in digests.chunks(CHUNK).zip(found.chunks_mut(CHUNK)) {
            let Some(blocks) = blocks else {
                for &digest in digests {
                    self.prefetch(digest);
                }
                for (&digest, found) in digests.iter().zip(found) {
                    *found = *found || self.contains(digest);
                }
                continue;
            };
            let mut hits = [false; CHUNK];
            self.kernel.test_first_lines(blocks, digests, &mut hits);
            self.kernel.test_later_lines(blocks, digests, &mut hits);
            add_hits(found, &hits);
        }
    }

    /// Sets `found` for each digest that is present in any of the layers, and clears none.
    pub fn any_contains(layers: &[&Self], digests: &[Digest], found: &mut [bool]) {
        // The last two layers of a grown chain hold three keys in four, which need no other.
        let (older, newer) = layers.split_at(layers.len().saturating_sub(2));
        let has_grown = older.last().is_some_and(|old| 3 * old.lines.len() < newer[1].lines.len());
        if !has_grown || digests.len() < DIGESTS_MIN {
            return Self::any_at_once(layers, digests, found);
        }
        let mut open = [Digest::default(); CHUNK];
        for (digests, found) in digests.chunks(CHUNK).zip(found.chunks_mut(CHUNK)) {
            let (mut places, mut count) =
                (std::array::from_fn::<_, CHUNK, _>(|i| i), digests.len());
            open[..count].copy_from_slice(digests);
            for group in newer.rchunks(1).chain([older]) {
                let mut hits = [false; CHUNK];
                Self::any_at_once(group, &open[..count], &mut hits[..count]);
                kernel::for_each_hit_backwards(&hits, |i| {
                    (found[places[i]], count) = (true, count - 1);
                    (open[i], places[i]) = (open[count], places[count]);
                });
            }
        }
    }

    fn any_at_once(layers: &[&Self], digests: &[Digest], found: &mut [bool]) {
        for group in layers.chunks(CHAIN) {
            let is_worth_it = group.len() > 1 && digests.len() >= DIGESTS_MIN;
            let blocked = is_worth_it.then(|| group.iter().map(|bits| bits.blocks()).collect());
            let Some(blocked): Option<Vec<Blocks>> = blocked.flatten() else {
                for bits in group {
                    bits.contains_many(digests, found);
                }
                continue;
            };
            let (kernel, mut hits) = (group[0].kernel, vec![[false; CHUNK]; group.len()]);
            for (digests, found) in digests.chunks(CHUNK).zip(found.chunks_mut(CHUNK)) {
                kernel.test_chain(&blocked, digests, &mut hits);
                for (&blocks, hits) in blocked.iter().zip(&mut hits) {
                    kernel.test_later_lines(blocks, digests, hits);
                    add_hits(found, hits);
                }
            }
        }
    }

    /// Gives the memory back. Any bit may then read as clear.
    pub fn release(&self) {
        self.lines.release();
    }

    pub fn copy_page(&self, number: u32, page: &mut Page) {
        for (line, words) in self.lines[number as usize].iter().zip(page.as_chunks_mut().0) {
            *words = line.0.each_ref().map(|word| word.load(Relaxed));
        }
    }
}

fn add_hits(found: &mut [bool], hits: &[bool; CHUNK]) {
    for (found, hit) in found.iter_mut().zip(hits) {
        *found |= hit;
    }
}

/// The only right to set a layer's bits. Two writers at once could lose each other's.
pub(crate) struct BitsMut(Arc<Bits>);

impl BitsMut {
    /// `None` if the system has no such memory to give.
    pub fn zeroed(shape: BloomShape) -> Option<Self> {
        Self::with_kernel(shape, Kernel::chosen())
    }

    fn with_kernel(shape: BloomShape, kernel: Kernel) -> Option<Self> {
        let lines = Lines::zeroed(shape.pages())?;
        Some(Self(Arc::new(Bits { lines, shape, kernel, idleness: Idleness::default() })))
    }

    #[inline(always)]
    pub fn shared(&self) -> &Arc<Bits> {
        &self.0
    }

    /// Inserts in order, and tells for each digest whether it set a bit.
    #[inline]
    pub fn insert(&mut self, digests: &[Digest], new: &mut [bool]) {
        match self.0.blocks() {
            Some(blocks) => self.0.kernel.insert(blocks, digests, new),
            None => self.insert_watched(digests, new, |_, _| {}),
        }
    }

    /// Like [`BitsMut::insert`], and gives `watch` each mark with what [`BitsMut::set`] said of it.
    #[inline(always)]
    pub fn insert_watched(
        &mut self,
        digests: &[Digest],
        new: &mut [bool],
        mut watch: impl FnMut(Mark, u8),
    ) {
        const AHEAD: usize = 16;
        dispatch!(self.0.shape, kind => {
            for (i, (&digest, new)) in digests.iter().zip(new).enumerate() {
                if let Some(&ahead) = digests.get(i + AHEAD) {
                    for mark in kind.marks(ahead) {
                        kernel::prefetch(self.0.line(mark));
                    }
                }
                *new = false;
                for mark in kind.marks(digest) {
                    let were_clear = self.set(mark);
                    watch(mark, were_clear);
                    *new |= were_clear != 0;
                }
            }
        });
    }

    /// Sets a mark's bits. Bit `w` of the answer says that the one in word `w` was clear.
    #[inline(always)]
    pub fn set(&mut self, mark: Mark) -> u8 {
        let (line, mut were_clear) = (self.0.line(mark), 0);
        mark.for_each_word(|word, mask| {
            let old = line.0[word].load(Relaxed);
            line.0[word].store(old | mask, Relaxed);
            were_clear |= u8::from(old & mask == 0) << word;
        });
        were_clear
    }

    /// Sets every bit that `page` has.
    pub fn or_page(&mut self, number: u32, page: &Page) {
        let lines = &self.0.lines[number as usize];
        for (line, words) in lines.iter().zip(page.chunks_exact(LINE_WORDS)) {
            for (word, bits) in line.0.iter().zip(words) {
                word.store(word.load(Relaxed) | bits, Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::filter::Blocked;
    use crate::filter::tests::for_each_bit;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        /// The reference is the definition that the golden vectors pin.
        #[test]
        fn every_kernel_gives_the_bits_of_the_definition(
            unfolded_pages in 1..6u32, folds in 0..3u8, lines in 1..=Blocked::LINES_MAX, seed: u64,
        ) {
            let shape = BloomShape::Blocked(Blocked { unfolded_pages, folds, lines });
            let mut rng = fastrand::Rng::with_seed(seed);
            let count = 6000 / usize::from(lines);
            let pool: Vec<_> =
                (0..count).map(|_| Digest { high: rng.u64(..), low: rng.u64(..) }).collect();
            let digests: Vec<_> = (0..count).map(|_| pool[rng.usize(..count)]).collect();

            let mut model = BTreeSet::new();
            let mut expected_new = vec![false; count];
            for (&digest, new) in digests.iter().zip(&mut expected_new) {
                for_each_bit(shape, digest, |bit| *new |= model.insert(bit));
            }
            let mut expected_found = vec![true; count];
            for (&digest, found) in pool.iter().zip(&mut expected_found) {
                for_each_bit(shape, digest, |bit| *found &= model.contains(&bit));
            }

            for (name, kernel) in Kernel::available() {
                let mut writer = BitsMut::with_kernel(shape, kernel).unwrap();
                let (mut new, mut found) = (vec![false; count], vec![false; count]);
                writer.insert(&digests, &mut new);
                let bits = writer.shared();
                bits.contains_many(&pool, &mut found);
                let (empty, mut in_chain) = (BitsMut::zeroed(shape).unwrap(), vec![false; count]);
                Bits::any_contains(&[bits, empty.shared()], &pool, &mut in_chain);
                prop_assert!(in_chain == found, "{name} chains");
                let tiny = BitsMut::zeroed(BloomShape::Blocked(Blocked { unfolded_pages: 1, folds: 0, lines })).unwrap();
                let huge = BitsMut::zeroed(BloomShape::Blocked(Blocked { unfolded_pages: 20, folds: 0, lines })).unwrap();
                let (tiny, huge) = (tiny.shared(), huge.shared());
                for grown in [[bits, tiny, huge], [tiny, bits, huge]] {
                    in_chain.fill(false);
                    Bits::any_contains(&grown.map(|bits| &**bits), &pool, &mut in_chain);
                    prop_assert!(in_chain == found, "{name} grown chains");
                }
                let chain = [bits.clone(), empty.shared().clone(), bits.clone()];
                let each: Vec<_> = pool.iter().map(|&digest| Bits::any_has(&chain, digest)).collect();
                prop_assert!(each == found, "{name} chains, singly");
                let single: Vec<_> = pool.iter().map(|&digest| bits.contains(digest)).collect();
                let set: BTreeSet<_> = (0..shape.bits()).filter(|&bit| bits.has_mark(Mark::bit(bit))).collect();
                prop_assert!(set == model && new == expected_new, "{name} inserts");
                prop_assert!(found == expected_found && single == found, "{name} lookups");
            }
        }
    }
}
