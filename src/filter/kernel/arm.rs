//! The NEON kernel. Lines are touched only from inline assembly, for the reason that `x86.rs` gives:
//! a load keeps one bit of each word, and a store, by the only writer, changes at most one. A
//! table's words may read as anything until their region's state has vouched for them.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::sync::atomic::AtomicU64;

use super::{Job, Lanes, Line, Portable, Probe, RunWords, TAGS};

#[inline(always)]
pub(super) fn prefetch(line: *const Line) {
    // SAFETY: a prefetch reads nothing that the program can see.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) line, options(readonly, nostack, preserves_flags))
    }
}

/// Proves that the CPU has NEON.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        (cfg!(target_endian = "little") && is_aarch64_feature_detected!("neon")).then_some(Self(()))
    }

    /// Out of line like the others, so that it does not crowd a caller's registers.
    #[inline(never)]
    pub(super) fn run<J: Job>(self, job: J) -> J::Output {
        job.run(self)
    }
}

/// The probe's bits in two neighbouring words.
#[inline]
#[target_feature(enable = "neon")]
fn mask(probe: Probe, word: i64) -> uint64x2_t {
    // A negative count shifts to the right.
    let shifts = vcombine_s64(vdup_n_s64(-6 * word), vdup_n_s64(-6 * (word + 1)));
    let bits = vandq_u64(vshlq_u64(vdupq_n_u64(probe.0), shifts), vdupq_n_u64(63));
    vshlq_u64(vdupq_n_u64(1), vreinterpretq_s64_u64(bits))
}

#[inline]
#[target_feature(enable = "neon")]
fn has(line: &Line, probe: Probe) -> bool {
    let [mut a, mut b, mut c, mut d] = [0, 2, 4, 6].map(|word| mask(probe, word));
    // SAFETY: reads the 64 bytes of `line` as the module's comment describes.
    unsafe {
        asm!(
            "ldp {x:q}, {y:q}, [{line}]",
            "bic {a:v}.16b, {a:v}.16b, {x:v}.16b",
            "bic {b:v}.16b, {b:v}.16b, {y:v}.16b",
            "ldp {x:q}, {y:q}, [{line}, #32]",
            "bic {c:v}.16b, {c:v}.16b, {x:v}.16b",
            "bic {d:v}.16b, {d:v}.16b, {y:v}.16b",
            a = inout(vreg) a, b = inout(vreg) b, c = inout(vreg) c, d = inout(vreg) d,
            x = out(vreg) _, y = out(vreg) _, line = in(reg) line,
            options(readonly, nostack, preserves_flags),
        );
    }
    let clear = vorrq_u64(vorrq_u64(a, b), vorrq_u64(c, d));
    vmaxvq_u32(vreinterpretq_u32_u64(clear)) == 0
}

#[inline]
#[target_feature(enable = "neon")]
fn set(line: &Line, probe: Probe) -> bool {
    let had = has(line, probe);
    let [a, b, c, d] = [0, 2, 4, 6].map(|word| mask(probe, word));
    // SAFETY: writes the 64 bytes of `line`, which are atomics, as the module's comment describes.
    unsafe {
        asm!(
            "ldp {x:q}, {y:q}, [{line}]",
            "orr {x:v}.16b, {x:v}.16b, {a:v}.16b",
            "orr {y:v}.16b, {y:v}.16b, {b:v}.16b",
            "stp {x:q}, {y:q}, [{line}]",
            "ldp {x:q}, {y:q}, [{line}, #32]",
            "orr {x:v}.16b, {x:v}.16b, {c:v}.16b",
            "orr {y:v}.16b, {y:v}.16b, {d:v}.16b",
            "stp {x:q}, {y:q}, [{line}, #32]",
            a = in(vreg) a, b = in(vreg) b, c = in(vreg) c, d = in(vreg) d,
            x = out(vreg) _, y = out(vreg) _, line = in(reg) line,
            options(nostack, preserves_flags),
        );
    }
    !had
}

#[inline]
#[target_feature(enable = "neon")]
fn pair(first: i64, second: i64) -> int64x2_t {
    vcombine_s64(vdup_n_s64(first), vdup_n_s64(second))
}

/// Shifts to the left, or to the right by a negative count. Past 64 either way, it gives zeros.
#[inline]
#[target_feature(enable = "neon")]
fn shifted(words: uint64x2_t, by: int64x2_t) -> uint64x2_t {
    // Only the lowest byte of a count is read, and the counts here fit 32 bits.
    let by = vmaxq_s32(vminq_s32(vreinterpretq_s32_s64(by), vdupq_n_s32(64)), vdupq_n_s32(-64));
    vshlq_u64(words, vreinterpretq_s64_s32(by))
}

/// Brings each slot's two words into a lane of its own, and tests two lanes as one.
#[inline]
#[target_feature(enable = "neon")]
fn covering(words: &RunWords, bit: u32, width: u32, print: u64, dead: Option<u64>) -> u32 {
    let two = |index: u32| {
        let starts = [index, index + 1].map(|index| (bit + index * width) as usize);
        let [first, second] = starts.map(|start| &words[start / 64 % 4..][..2]);
        let (a, b): (uint64x2_t, uint64x2_t);
        // SAFETY: reads the two words of `first` and of `second` as the module's comment describes.
        unsafe {
            asm!(
                "ldr {a:q}, [{first}]",
                "ldr {b:q}, [{second}]",
                a = out(vreg) a, b = out(vreg) b,
                first = in(reg) first.as_ptr(), second = in(reg) second.as_ptr(),
                options(readonly, nostack, preserves_flags),
            );
        }
        let right = pair(-((starts[0] % 64) as i64), -((starts[1] % 64) as i64));
        let high = vshlq_u64(vzip2q_u64(a, b), vaddq_s64(right, vdupq_n_s64(64)));
        let slots = vorrq_u64(vshlq_u64(vzip1q_u64(a, b), right), high);
        let tags = vandq_u64(slots, vdupq_n_u64(if dead.is_some() { TAGS } else { 0 }));
        let slots = veorq_u64(slots, tags);
        let prefixes = veorq_u64(slots, vsubq_u64(vdupq_n_u64(0), slots));
        let differ = vandq_u64(veorq_u64(slots, vdupq_n_u64(print)), prefixes);
        let alike = vceqzq_u64(vshlq_u64(differ, vdupq_n_s64((64 - width).into())));
        let alike = vandq_u64(alike, vcgeq_u64(tags, vdupq_n_u64(dead.unwrap_or(0))));
        vandq_u64(alike, vreinterpretq_u64_s64(pair(1 << index, 2 << index)))
    };
    vaddvq_u64(vorrq_u64(two(0), two(2))) as u32
}

/// Starts at the gap's line, since two words at a time are too few to pay for the lines before it.
#[inline]
#[target_feature(enable = "neon")]
fn open(bucket: &[AtomicU64], bit: usize, width: u32, value: u64) {
    let (bucket, bit) = (&bucket[bit / 512 * 8..], (bit % 512) as i64);
    let (width, value) = (vdupq_n_s64(width.into()), vdupq_n_u64(value));
    let from = |bits: int64x2_t| {
        let at_least_zero = vandq_s64(bits, vreinterpretq_s64_u64(vcgezq_s64(bits)));
        shifted(vdupq_n_u64(u64::MAX), at_least_zero)
    };
    let (mut gap, mut before) = (pair(bit, bit - 64), vdupq_n_u64(0));
    for words in bucket.as_chunks::<2>().0 {
        // SAFETY: these are 16 bytes, and only this thread writes to them.
        let old = unsafe { vld1q_u64(words.as_ptr().cast()) };
        let carried = vshlq_u64(vextq_u64::<1>(before, old), vsubq_s64(width, vdupq_n_s64(64)));
        let moved =
            vandq_u64(vorrq_u64(vshlq_u64(old, width), carried), from(vaddq_s64(gap, width)));
        let new = vorrq_u64(vbicq_u64(old, from(gap)), vorrq_u64(moved, shifted(value, gap)));
        // SAFETY: writes the two `words`, which are atomics, as the module's comment describes.
        unsafe {
            asm!(
                "str {new:q}, [{words}]",
                new = in(vreg) new, words = in(reg) words, options(nostack, preserves_flags),
            );
        }
        (gap, before) = (vsubq_s64(gap, vdupq_n_s64(128)), old);
    }
}

impl Lanes for Neon {
    #[inline(always)]
    fn has(self, line: &Line, probe: Probe) -> bool {
        // SAFETY: `self` proves that the CPU has NEON.
        unsafe { has(line, probe) }
    }

    #[inline(always)]
    fn set(self, line: &Line, probe: Probe) -> bool {
        // SAFETY: `self` proves that the CPU has NEON.
        unsafe { set(line, probe) }
    }

    #[inline(always)]
    fn select(self, word: u64, rank: u32) -> u32 {
        Portable.select(word, rank)
    }

    #[inline(always)]
    fn covering(
        self,
        words: &RunWords,
        bit: u32,
        width: u32,
        print: u64,
        dead: Option<u64>,
    ) -> u32 {
        // SAFETY: `self` proves that the CPU has NEON.
        unsafe { covering(words, bit, width, print, dead) }
    }

    #[inline(always)]
    fn open(self, bucket: &[AtomicU64], bit: usize, width: u32, value: u64) {
        // SAFETY: `self` proves that the CPU has NEON.
        unsafe { open(bucket, bit, width, value) }
    }
}
