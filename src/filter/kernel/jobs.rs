//! The loops that are compiled once for each instruction set.

use super::{Blocks, CHAIN, CHUNK, Digest, Job, Lanes, Line, Probe, prefetch};
use crate::filter::digest::xxh3;

/// How many digests ahead a batch asks for its lines.
const AHEAD: usize = 32;

/// Small enough to be passed in registers.
pub(super) struct Has<'a>(pub &'a Line, pub Probe);

impl Job for Has<'_> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        lanes.has(self.0, self.1)
    }
}

/// Tests one digest's first line in every layer before it looks at any result, so that their cache
/// misses overlap.
pub(super) struct AnyHas<'a, T, F> {
    pub layers: &'a [T],
    pub blocks: F,
    pub digest: Digest,
}

impl<T, F: Fn(&T) -> Option<Blocks>> Job for AnyHas<'_, T, F> {
    type Output = Option<bool>;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Option<bool> {
        let Self { layers, blocks, digest } = self;
        if layers.len() > u64::BITS as usize {
            return None;
        }
        /// Nearly all keys are in so many of the newest layers.
        const LIKELY_LAYERS: usize = 3;
        let (first, mut found, mut unsure) = (Probe::new(digest, 0), false, 0u64);
        for (age, layer) in layers.iter().rev().enumerate() {
            let layer = blocks(layer)?;
            let passes = lanes.has(layer.line(digest, first), first);
            if layer.shape.lines == 1 {
                found |= passes;
                continue;
            }
            if age < LIKELY_LAYERS {
                layer.prefetch(digest, 1);
            }
            unsure |= u64::from(passes) << age;
        }
        while unsure != 0 {
            let layer = blocks(&layers[layers.len() - 1 - unsure.trailing_zeros() as usize])?;
            let mut passes = true;
            for probe in (1..layer.shape.lines).map(|index| Probe::new(digest, index)) {
                passes &= lanes.has(layer.line(digest, probe), probe);
            }
            (found, unsure) = (found | passes, unsure & (unsure - 1));
        }
        Some(found)
    }
}

/// Tests one line of each of at most [`CHUNK`] digests, and counts them. It draws digests ahead of
/// testing them, so that hashing, fetching and testing overlap. Hits past the count mean nothing.
pub(super) struct TestLines<'a, F> {
    pub blocks: Blocks<'a>,
    /// Not an iterator, since those pass digests through memory unless they happen to be inlined.
    pub draw: F,
    pub hits: &'a mut [bool; CHUNK],
}

impl<F: FnMut(usize) -> Option<(Digest, Probe)>> Job for TestLines<'_, F> {
    type Output = usize;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> usize {
        let Self { blocks, mut draw, hits } = self;
        let mut waiting = [(&blocks.pages[0][0], Probe(0)); AHEAD];
        let mut count = 0;
        while count < CHUNK
            && let Some((digest, probe)) = draw(count)
        {
            let line = blocks.line(digest, probe);
            prefetch(line);
            let (due, its_probe) = std::mem::replace(&mut waiting[count % AHEAD], (line, probe));
            // The first rounds test nothing of use, which is cheaper than a branch in every round.
            hits[count.wrapping_sub(AHEAD) % CHUNK] = lanes.has(due, its_probe);
            count += 1;
        }
        for i in count.saturating_sub(AHEAD)..count {
            let (line, probe) = waiting[i % AHEAD];
            hits[i] = lanes.has(line, probe);
        }
        count
    }
}

/// [`TestLines`] for the first lines of keys. It owns the iterator and gives it back, since one
/// behind a reference would be stored to memory for each key.
pub(super) struct TestKeys<'a, K> {
    pub blocks: Blocks<'a>,
    pub seed: u64,
    pub keys: K,
    pub digests: &'a mut [Digest; CHUNK],
    pub hits: &'a mut [bool; CHUNK],
}

impl<K: Iterator<Item: AsRef<[u8]>>> Job for TestKeys<'_, K> {
    type Output = (K, usize);

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> (K, usize) {
        let Self { blocks, seed, mut keys, digests, hits } = self;
        let draw = std::convert::identity(
            #[inline(always)]
            |i: usize| {
                let digest = xxh3(keys.next()?.as_ref(), seed);
                digests[i] = digest;
                Some((digest, Probe::new(digest, 0)))
            },
        );
        let count = TestLines { blocks, draw, hits }.run(lanes);
        (keys, count)
    }
}

/// Takes each digest through all layers, so that its mask is made once, and the waits for a large
/// layer's lines are filled with the tests of the small ones.
pub(super) struct TestChain<'a> {
    pub layers: &'a [Blocks<'a>],
    pub digests: &'a [Digest],
    pub hits: &'a mut [[bool; CHUNK]],
}

impl Job for TestChain<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        const LEAD: usize = 8;
        let Self { layers, digests, hits } = self;
        let (Some(first), Some(last)) = (layers.first(), digests.len().checked_sub(1)) else {
            return;
        };
        let mut waiting = [[&first.pages[0][0]; CHAIN]; LEAD];
        for (lines, &digest) in waiting.iter_mut().zip(digests) {
            for (line, layer) in lines.iter_mut().zip(layers) {
                *line = layer.line(digest, Probe::new(digest, 0));
                prefetch(*line);
            }
        }
        for (i, &digest) in digests.iter().enumerate().take(CHUNK) {
            let (probe, ahead) = (Probe::new(digest, 0), digests[last.min(i + LEAD)]);
            for ((line, layer), hits) in waiting[i % LEAD].iter_mut().zip(layers).zip(&mut *hits) {
                hits[i] = lanes.has(line, probe);
                *line = layer.line(ahead, Probe::new(ahead, 0));
                prefetch(*line);
            }
        }
    }
}

pub(super) struct Insert<'a>(pub Blocks<'a>, pub &'a [Digest], pub &'a mut [bool]);

impl Job for Insert<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let Self(blocks, digests, new) = self;
        for (i, (&digest, new)) in digests.iter().zip(new).enumerate() {
            let ahead = digests.get(i + AHEAD).copied().unwrap_or(digest);
            *new = false;
            for index in 0..blocks.shape.lines {
                blocks.prefetch(ahead, index);
                let probe = Probe::new(digest, index);
                *new |= lanes.set(blocks.line(digest, probe), probe);
            }
        }
    }
}
