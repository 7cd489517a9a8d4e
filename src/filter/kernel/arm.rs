//! The NEON kernel. Lines are touched only from inline assembly, for the reason that `x86.rs` gives:
//! a load keeps one bit of each word, and a store, by the only writer, changes at most one.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{Job, Lanes, Line, Probe};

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
}
