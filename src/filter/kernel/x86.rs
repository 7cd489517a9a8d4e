//! The AVX2 and AVX-512 kernels.
//!
//! A vector load or store written in Rust may not race with another thread, so lines are touched
//! only from inline assembly, which need only do what some Rust code could have done. The load
//! keeps one bit of each word, and a bit cannot tear: it equals eight relaxed atomic loads. The
//! store, by the only writer, changes at most one bit of each word: it equals eight relaxed atomic
//! stores. Lookups therefore take no lock, in batches either.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Job, Lanes, Line, Probe};

#[inline(always)]
pub(super) fn prefetch(line: *const Line) {
    // SAFETY: SSE is part of x86-64, and a prefetch reads nothing that the program can see.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
}

/// Defines a proof that the CPU has some features, and the way to run a job with them.
macro_rules! instruction_set {
    ($name:ident, $($feature:tt),+) => {
        #[derive(Debug, Clone, Copy)]
        pub(crate) struct $name(());

        impl $name {
            pub(super) fn detect() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&+).then_some(Self(()))
            }

            #[inline(always)]
            pub(super) fn run<J: Job>(self, job: J) -> J::Output {
                $(#[target_feature(enable = $feature)])+
                fn enabled<J: Job>(lanes: $name, job: J) -> J::Output {
                    job.run(lanes)
                }
                // SAFETY: only `detect` makes this type, on a CPU with these features.
                unsafe { enabled(self, job) }
            }
        }
    };
}

instruction_set!(Avx2, "avx2", "bmi2");
instruction_set!(Avx512, "avx512f", "bmi2");

/// For the line's first four words and its last four, the probe with that word's bit number lowest.
#[inline]
#[target_feature(enable = "avx2")]
fn fields_256(probe: Probe) -> [__m256i; 2] {
    let all = _mm256_set1_epi64x(probe.0 as i64);
    [
        _mm256_srlv_epi64(all, _mm256_setr_epi64x(0, 6, 12, 18)),
        _mm256_srlv_epi64(all, _mm256_setr_epi64x(24, 30, 36, 42)),
    ]
}

/// Shifts each word's bit to the top, which takes fewer steps than making a mask.
#[inline]
#[target_feature(enable = "avx2")]
fn has_256(line: &Line, probe: Probe) -> bool {
    let ([first, last], low_six) = (fields_256(probe), _mm256_set1_epi64x(63));
    let tops: u32;
    // SAFETY: reads the 64 aligned bytes of `line` as the module's comment describes.
    unsafe {
        asm!(
            "vmovdqa {a}, [{line}]",
            "vmovdqa {b}, [{line} + 32]",
            "vpsllvq {a}, {a}, {first}",
            "vpsllvq {b}, {b}, {last}",
            "vpand {a}, {a}, {b}",
            "vmovmskpd {tops:e}, {a}",
            a = out(ymm_reg) _, b = out(ymm_reg) _, tops = lateout(reg) tops, line = in(reg) line,
            first = in(ymm_reg) _mm256_andnot_si256(first, low_six),
            last = in(ymm_reg) _mm256_andnot_si256(last, low_six),
            options(readonly, nostack, preserves_flags),
        );
    }
    tops == 0b1111
}

#[inline]
#[target_feature(enable = "avx2")]
fn set_256(line: &Line, probe: Probe) -> bool {
    let had = has_256(line, probe);
    let (one, low_six) = (_mm256_set1_epi64x(1), _mm256_set1_epi64x(63));
    let [first, last] = fields_256(probe);
    let first = _mm256_sllv_epi64(one, _mm256_and_si256(first, low_six));
    let last = _mm256_sllv_epi64(one, _mm256_and_si256(last, low_six));
    // SAFETY: writes the 64 aligned bytes of `line`, which are atomics, as the module's comment
    // describes.
    unsafe {
        asm!(
            "vpor {first}, {first}, [{line}]",
            "vpor {last}, {last}, [{line} + 32]",
            "vmovdqa [{line}], {first}",
            "vmovdqa [{line} + 32], {last}",
            first = inout(ymm_reg) first => _, last = inout(ymm_reg) last => _, line = in(reg) line,
            options(nostack, preserves_flags),
        );
    }
    !had
}

impl Lanes for Avx2 {
    #[inline(always)]
    fn has(self, line: &Line, probe: Probe) -> bool {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { has_256(line, probe) }
    }

    #[inline(always)]
    fn set(self, line: &Line, probe: Probe) -> bool {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { set_256(line, probe) }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn mask_512(probe: Probe) -> __m512i {
    let shifts = _mm512_setr_epi64(0, 6, 12, 18, 24, 30, 36, 42);
    // A rotation takes its count modulo 64, which saves masking the six bits.
    let counts = _mm512_srlv_epi64(_mm512_set1_epi64(probe.0 as i64), shifts);
    _mm512_rolv_epi64(_mm512_set1_epi64(1), counts)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn has_512(line: &Line, mask: __m512i) -> bool {
    let held: __m512i;
    // SAFETY: reads the 64 bytes of `line` as the module's comment describes.
    unsafe {
        asm!(
            "vpandq {held}, {mask}, [{line}]",
            held = out(zmm_reg) held, mask = in(zmm_reg) mask, line = in(reg) line,
            options(readonly, nostack, preserves_flags),
        );
    }
    _mm512_cmpneq_epi64_mask(held, mask) == 0
}

#[inline]
#[target_feature(enable = "avx512f")]
fn set_512(line: &Line, probe: Probe) -> bool {
    let mask = mask_512(probe);
    let had = has_512(line, mask);
    // SAFETY: writes the 64 aligned bytes of `line`, which are atomics, as the module's comment
    // describes.
    unsafe {
        asm!(
            "vporq {mask}, {mask}, [{line}]",
            "vmovdqa64 [{line}], {mask}",
            mask = inout(zmm_reg) mask => _, line = in(reg) line,
            options(nostack, preserves_flags),
        );
    }
    !had
}

impl Lanes for Avx512 {
    #[inline(always)]
    fn has(self, line: &Line, probe: Probe) -> bool {
        // SAFETY: `self` proves that the CPU has AVX-512F.
        unsafe { has_512(line, mask_512(probe)) }
    }

    #[inline(always)]
    fn set(self, line: &Line, probe: Probe) -> bool {
        // SAFETY: `self` proves that the CPU has AVX-512F.
        unsafe { set_512(line, probe) }
    }
}
