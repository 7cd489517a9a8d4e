//! The AVX2 and AVX-512 kernels.
//!
//! A vector load or store written in Rust may not race with another thread, so lines are touched
//! only from inline assembly, which need only do what some Rust code could have done. The load
//! keeps one bit of each word, and a bit cannot tear: it equals eight relaxed atomic loads. The
//! store, by the only writer, changes at most one bit of each word: it equals eight relaxed atomic
//! stores. Lookups therefore take no lock, in batches either.
//!
//! A table's words change by more than a bit, and its lookups throw away whatever they read during
//! a change. There a load or a store equals a relaxed atomic one of each word, whose value may be
//! any at all until the region's state has vouched for it.

use std::arch::asm;
use std::arch::x86_64::*;
use std::sync::atomic::AtomicU64;

use super::{Job, Lanes, Line, Probe, RunWords, TAGS};

#[inline(always)]
pub(super) fn prefetch(line: *const Line) {
    // SAFETY: SSE is part of x86-64, and a prefetch reads nothing that the program can see.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
}

/// Defines a proof that the CPU has some features, the way to run a job with them, and its lanes.
/// The three functions may need no other features, and every set must have AVX2 and BMI2.
macro_rules! instruction_set {
    ($name:ident, [$has:ident, $set:ident, $open:ident], $($feature:tt),+) => {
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

        impl Lanes for $name {
            #[inline(always)]
            fn has(self, line: &Line, probe: Probe) -> bool {
                // SAFETY: `self` proves that the CPU has the features.
                unsafe { $has(line, probe) }
            }

            #[inline(always)]
            fn set(self, line: &Line, probe: Probe) -> bool {
                // SAFETY: likewise.
                unsafe { $set(line, probe) }
            }

            #[inline(always)]
            fn select(self, word: u64, rank: u32) -> u32 {
                // SAFETY: likewise.
                unsafe { _pdep_u64(1u64.wrapping_shl(rank), word) }.trailing_zeros()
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
                // SAFETY: likewise.
                unsafe { covering_256(words, bit, width, print, dead) }
            }

            #[inline(always)]
            fn open(self, bucket: &[AtomicU64], bit: usize, width: u32, value: u64) {
                // SAFETY: likewise.
                unsafe { $open(bucket, bit, width, value) }
            }
        }
    };
}

instruction_set!(Avx2, [has_256, set_256, open_256], "avx2", "bmi1", "bmi2", "lzcnt", "popcnt");
instruction_set!(
    Avx512,
    [has_512, set_512, open_512],
    "avx512f",
    "bmi1",
    "bmi2",
    "lzcnt",
    "popcnt"
);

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

/// Brings each slot's two words into a lane of its own, and tests the four lanes as one.
#[inline]
#[target_feature(enable = "avx2")]
fn covering_256(words: &RunWords, bit: u32, width: u32, print: u64, dead: Option<u64>) -> u32 {
    let all = |value: u64| _mm256_set1_epi64x(value as i64);
    let (low, high): (__m256i, __m256i);
    // SAFETY: reads the five `words` as the module's comment describes.
    unsafe {
        asm!(
            "vmovdqu {low}, [{words}]",
            "vmovdqu {high}, [{words} + 8]",
            low = out(ymm_reg) low, high = out(ymm_reg) high, words = in(reg) words.as_ptr(),
            options(readonly, nostack, preserves_flags),
        );
    }
    let starts = _mm256_mul_epu32(all(width.into()), _mm256_setr_epi64x(0, 1, 2, 3));
    let starts = _mm256_add_epi64(starts, all(bit.into()));
    // The two halves of the word that each slot begins in.
    let halves = _mm256_shuffle_epi32::<0b1010_0000>(_mm256_srli_epi64::<6>(starts));
    let halves = _mm256_add_epi32(_mm256_add_epi32(halves, halves), all(1 << 32));
    let shifts = _mm256_and_si256(starts, all(63));
    let low = _mm256_srlv_epi64(_mm256_permutevar8x32_epi32(low, halves), shifts);
    let high = _mm256_permutevar8x32_epi32(high, halves);
    let slots = _mm256_or_si256(low, _mm256_sllv_epi64(high, _mm256_sub_epi64(all(64), shifts)));
    let tags = _mm256_and_si256(slots, all(if dead.is_some() { TAGS } else { 0 }));
    let (slots, zero) = (_mm256_xor_si256(slots, tags), _mm256_setzero_si256());
    let prefixes = _mm256_xor_si256(slots, _mm256_sub_epi64(zero, slots));
    let differ = _mm256_and_si256(_mm256_xor_si256(slots, all(print)), prefixes);
    let mut alike = _mm256_cmpeq_epi64(_mm256_sllv_epi64(differ, all((64 - width).into())), zero);
    if let Some(dead) = dead {
        alike = _mm256_andnot_si256(_mm256_cmpgt_epi64(all(dead), tags), alike);
    }
    _mm256_movemask_pd(_mm256_castsi256_pd(alike)) as u32
}

/// Rewrites the whole bucket, which costs less than a branch on where the gap is. A shift by 64 or
/// more, or by less than 0, gives zeros.
#[inline]
#[target_feature(enable = "avx2")]
fn open_256(bucket: &[AtomicU64], bit: usize, width: u32, value: u64) {
    let all = |value: u64| _mm256_set1_epi64x(value as i64);
    let (zero, width, value) = (_mm256_setzero_si256(), all(width.into()), all(value));
    let from = |bits| _mm256_sllv_epi64(all(u64::MAX), _mm256_max_epi32(bits, zero));
    let mut gap = _mm256_sub_epi64(all(bit as u64), _mm256_setr_epi64x(0, 64, 128, 192));
    let mut turned_before = zero;
    for words in bucket.as_chunks::<4>().0 {
        // SAFETY: these are 32 bytes, and only this thread writes to them.
        let old = unsafe { _mm256_loadu_si256(words.as_ptr().cast()) };
        let turned = _mm256_permute4x64_epi64::<0b1001_0011>(old);
        let below = _mm256_blend_epi32::<0b11>(turned, turned_before);
        let carried = _mm256_srlv_epi64(below, _mm256_sub_epi64(all(64), width));
        let moved = _mm256_or_si256(_mm256_sllv_epi64(old, width), carried);
        let moved = _mm256_and_si256(moved, from(_mm256_add_epi64(gap, width)));
        let upper = _mm256_srlv_epi64(value, _mm256_sub_epi64(zero, gap));
        let put = _mm256_or_si256(_mm256_sllv_epi64(value, gap), upper);
        let new = _mm256_or_si256(_mm256_andnot_si256(from(gap), old), _mm256_or_si256(moved, put));
        // SAFETY: writes the four `words`, which are atomics, as the module's comment describes.
        unsafe {
            asm!(
                "vmovdqu [{words}], {new}",
                new = in(ymm_reg) new, words = in(reg) words, options(nostack, preserves_flags),
            );
        }
        (gap, turned_before) = (_mm256_sub_epi64(gap, all(256)), turned);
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
fn has_512(line: &Line, probe: Probe) -> bool {
    let mask = mask_512(probe);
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
    let (mask, had) = (mask_512(probe), has_512(line, probe));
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

/// As [`open_256`] does, a line at a time.
#[inline]
#[target_feature(enable = "avx512f")]
fn open_512(bucket: &[AtomicU64], bit: usize, width: u32, value: u64) {
    let all = |value: u64| _mm512_set1_epi64(value as i64);
    let (zero, width, value) = (_mm512_setzero_si512(), all(width.into()), all(value));
    let from = |bits| _mm512_sllv_epi64(all(u64::MAX), _mm512_max_epi64(bits, zero));
    let starts = _mm512_setr_epi64(0, 64, 128, 192, 256, 320, 384, 448);
    let (mut gap, mut before) = (_mm512_sub_epi64(all(bit as u64), starts), zero);
    for words in bucket.as_chunks::<8>().0 {
        // SAFETY: these are 64 bytes, and only this thread writes to them.
        let old = unsafe { _mm512_loadu_si512(words.as_ptr().cast()) };
        let below = _mm512_alignr_epi64::<7>(old, before);
        let carried = _mm512_srlv_epi64(below, _mm512_sub_epi64(all(64), width));
        let moved = _mm512_or_si512(_mm512_sllv_epi64(old, width), carried);
        let moved = _mm512_and_si512(moved, from(_mm512_add_epi64(gap, width)));
        let upper = _mm512_srlv_epi64(value, _mm512_sub_epi64(zero, gap));
        let put = _mm512_or_si512(_mm512_sllv_epi64(value, gap), upper);
        let new = _mm512_or_si512(_mm512_andnot_si512(from(gap), old), _mm512_or_si512(moved, put));
        // SAFETY: writes the eight `words`, which are atomics, as the module's comment describes.
        unsafe {
            asm!(
                "vmovdqu64 [{words}], {new}",
                new = in(zmm_reg) new, words = in(reg) words, options(nostack, preserves_flags),
            );
        }
        (gap, before) = (_mm512_sub_epi64(gap, all(512)), old);
    }
}
