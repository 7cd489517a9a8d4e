//! Testing and changing a blocked layer's lines or a table's buckets, with the best instructions
//! that the CPU has.
//!
//! Every kernel gives the same bits. Lookups may run beside one writer; two writers at once
//! could lose each other's bits, which `BitsMut` rules out.

#[cfg(target_arch = "aarch64")]
mod arm;
mod jobs;
mod minimums;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use jobs::{AnyHas, Has, Insert, TestChain, TestKeys, TestLines};
pub(crate) use minimums::MINIMUMS;

pub(super) use portable::Portable;

use super::kind::blocked::Probe;
use super::memory::{Line, PageLines};
use super::{Blocked, Digest};

/// How many digests a batch works on at a time. They fit the first-level cache.
pub(crate) const CHUNK: usize = 512;
/// The most layers that are tested side by side.
pub(crate) const CHAIN: usize = 12;

/// The bits of a slot that are its tag, in a table that has them.
pub(super) const TAGS: u64 = 0b111;
/// How many slots [`Lanes::covering`] tests at once, and the words that they can lie in.
pub(super) const WIDE_RUN: u32 = 4;
pub(super) type RunWords = [AtomicU64; WIDE_RUN as usize + 1];

/// Whether a slot without its tag is a prefix of the slot's worth of a digest.
#[inline(always)]
pub(super) fn covers(slot: u64, print: u64) -> bool {
    (slot ^ print) & (slot ^ slot.wrapping_neg()) == 0
}

/// A blocked layer's lines and geometry.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a> {
    pub pages: &'a [PageLines],
    pub shape: Blocked,
}

impl<'a> Blocks<'a> {
    #[inline(always)]
    fn line(self, digest: Digest, probe: Probe) -> &'a Line {
        &self.pages[self.shape.page(digest) as usize][probe.line()]
    }

    #[inline(always)]
    pub fn prefetch(self, digest: Digest, index: u8) {
        prefetch(self.line(digest, Probe::new(digest, index)));
    }
}

/// The address need not be valid any more.
#[inline(always)]
pub(crate) fn prefetch(_line: *const Line) {
    #[cfg(target_arch = "x86_64")]
    x86::prefetch(_line);
    #[cfg(target_arch = "aarch64")]
    arm::prefetch(_line);
}

/// An instruction set. A value proves that this CPU has it.
pub(super) trait Lanes: Copy {
    /// Whether the line has all eight of the probe's bits.
    fn has(self, line: &Line, probe: Probe) -> bool;

    /// Sets the probe's bits, and tells whether any was clear.
    fn set(self, line: &Line, probe: Probe) -> bool;

    /// The number of the one that has `rank` ones below it, or 64 if there is none.
    fn select(self, word: u64, rank: u32) -> u32;

    /// A bit for each of the four slots from `bit` of the first word on that is a prefix of `print`. If they have
    /// tags, those under `dead` do not count.
    fn covering(self, words: &RunWords, bit: u32, width: u32, print: u64, dead: Option<u64>)
    -> u32;

    /// Moves a bucket's bits from `bit` on up by `width`, and puts `value` in the gap.
    fn open(self, bucket: &[AtomicU64], bit: usize, width: u32, value: u64);
}

/// Work that is compiled once for each instruction set.
pub(super) trait Job {
    type Output;
    fn run(self, lanes: impl Lanes) -> Self::Output;
}

/// One bit for each answer.
fn packed(hits: &[bool; 64]) -> u64 {
    /// Gathers the low bits of eight bytes in the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let words = bytemuck::cast_slice::<bool, u8>(hits).as_chunks().0.iter().rev();
    words.fold(0, |mask, &bytes| mask << 8 | u64::from_le_bytes(bytes).wrapping_mul(GATHER) >> 56)
}

/// With no branch on each answer, which would be guessed wrong half of the time.
#[inline]
pub(super) fn for_each_hit_backwards(hits: &[bool; CHUNK], mut visit: impl FnMut(usize)) {
    for (group, hits) in hits.as_chunks().0.iter().enumerate().rev() {
        let mut mask = packed(hits);
        while let Some(last) = mask.checked_ilog2() {
            visit(group * 64 + last as usize);
            mask ^= 1 << last;
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kernel {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(arm::Neon),
}

impl Kernel {
    /// The kernels that this CPU can run, by name, the widest last.
    pub fn available() -> Vec<(&'static str, Self)> {
        let all = [
            Some(("portable", Self::Portable)),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(|lanes| ("avx2", Self::Avx2(lanes))),
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(|lanes| ("avx512", Self::Avx512(lanes))),
            #[cfg(target_arch = "aarch64")]
            arm::Neon::detect().map(|lanes| ("neon", Self::Neon(lanes))),
        ];
        all.into_iter().flatten().collect()
    }

    /// The best kernel, unless `EVERBLOOM_KERNEL` names another that this CPU can run.
    pub fn chosen() -> Self {
        static CHOSEN: LazyLock<Kernel> = LazyLock::new(|| {
            let (all, wanted) = (Kernel::available(), std::env::var("EVERBLOOM_KERNEL"));
            let named = all.iter().find(|(name, _)| wanted.as_deref() == Ok(name));
            let best = all.iter().rfind(|(_, kernel)| !kernel.slows_the_core());
            named.or(best).map_or(Kernel::Portable, |&(_, kernel)| kernel)
        });
        *CHOSEN
    }

    /// The same for a table, whose every lookup takes a PDEP. Before Zen 3, which brought VAES, AMD's
    /// cores need hundreds of cycles for that.
    pub fn for_tables() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("sse4a") && !is_x86_feature_detected!("vaes") {
            return Self::Portable;
        }
        Self::chosen()
    }

    /// Before Ice Lake, which brought VBMI2, a 512-bit instruction lowers the core's clock for the
    /// whole program, and that costs more than it saves.
    fn slows_the_core(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => !is_x86_feature_detected!("avx512vbmi2"),
            _ => false,
        }
    }

    #[inline(always)]
    pub(super) fn run<J: Job>(self, job: J) -> J::Output {
        match self {
            Self::Portable => Portable.run(job),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(lanes) => lanes.run(job),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(lanes) => lanes.run(job),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(lanes) => lanes.run(job),
        }
    }

    /// Whether the digest's line with this index has all its bits.
    #[inline(always)]
    pub fn has_line(self, blocks: Blocks, digest: Digest, index: u8) -> bool {
        let probe = Probe::new(digest, index);
        self.run(Has(blocks.line(digest, probe), probe))
    }

    /// Whether any of the layers has the digest. `None` if they are too many, or not all blocked.
    #[inline(always)]
    pub fn any_has<T>(
        self,
        layers: &[T],
        blocks: impl Fn(&T) -> Option<Blocks>,
        digest: Digest,
    ) -> Option<bool> {
        self.run(AnyHas { layers, blocks, digest })
    }

    /// Tests the first line of up to [`CHUNK`] digests.
    pub fn test_first_lines(self, blocks: Blocks, digests: &[Digest], hits: &mut [bool; CHUNK]) {
        let draw = |i| digests.get(i).map(|&digest| (digest, Probe::new(digest, 0)));
        self.run(TestLines { blocks, draw, hits });
    }

    /// Hashes up to [`CHUNK`] keys with XXH3 and tests their first lines. Gives the keys that are left, and
    /// the number that it took.
    #[inline(always)]
    pub fn test_keys<K: Iterator<Item: AsRef<[u8]>>>(
        self,
        blocks: Blocks,
        seed: u64,
        keys: K,
        digests: &mut [Digest; CHUNK],
        hits: &mut [bool; CHUNK],
    ) -> (K, usize) {
        self.run(TestKeys { blocks, seed, keys, digests, hits })
    }

    /// Tests the first line of up to [`CHUNK`] digests in each of up to [`CHAIN`] layers.
    pub fn test_chain(self, layers: &[Blocks], digests: &[Digest], hits: &mut [[bool; CHUNK]]) {
        self.run(TestChain { layers, digests, hits });
    }

    /// Clears each hit whose digest fails a later line. Nearly every miss has failed the first, so
    /// few of those lines are fetched in vain.
    pub fn test_later_lines(self, blocks: Blocks, digests: &[Digest], hits: &mut [bool; CHUNK]) {
        if blocks.shape.lines == 1 {
            return;
        }
        let (mut survivors, mut count, mut again) = ([0u16; CHUNK], 0, [false; CHUNK]);
        for (group, hits) in
            hits[..digests.len().next_multiple_of(64)].as_chunks().0.iter().enumerate()
        {
            let mut mask = packed(hits);
            while mask != 0 {
                survivors[count] = (group * 64) as u16 + mask.trailing_zeros() as u16;
                (mask, count) = (mask & (mask - 1), count + 1);
            }
        }
        count = survivors[..count].partition_point(|&i| usize::from(i) < digests.len());
        let survivors = &survivors[..count];
        for index in 1..blocks.shape.lines {
            let draw = |i: usize| {
                let digest = digests[usize::from(*survivors.get(i)?)];
                Some((digest, Probe::new(digest, index)))
            };
            self.run(TestLines { blocks, draw, hits: &mut again });
            for (&i, again) in survivors.iter().zip(&again) {
                hits[usize::from(i)] &= again;
            }
        }
    }

    /// Inserts in order, and tells for each digest whether it set a bit.
    pub fn insert(self, blocks: Blocks, digests: &[Digest], new: &mut [bool]) {
        self.run(Insert(blocks, digests, new));
    }
}
