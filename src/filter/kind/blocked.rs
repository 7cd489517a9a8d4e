//! The blocked layout: a digest picks one page, then a few cache lines in it, and has one bit in
//! each of a line's eight words.

use serde::{Deserialize, Serialize};

use super::{Kind, MARGIN_SIGMAS, fill_after};
use crate::filter::Digest;
use crate::filter::digest::mix;
use crate::filter::page::{LINE_WORDS, Mark, PAGE_BITS, PAGE_LINES, Page};

/// `lines` cache lines in one of `unfolded_pages` pages, whose number is then halved `folds` times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Blocked {
    pub unfolded_pages: u32,
    pub folds: u8,
    pub lines: u8,
}

impl Blocked {
    pub const LINES_MAX: u8 = 8;

    /// The lines a key should probe, for the lowest rate from a little over the textbook's space.
    pub fn best_lines(textbook_bits_per_key: f64) -> u8 {
        const BLOCKING_COST: f64 = 1.1;
        /// Another line costs time, so it must lower the rate by at least this factor.
        const WORTH_A_LINE: f64 = 1.05;
        let keys = PAGE_BITS as f64 / (textbook_bits_per_key * BLOCKING_COST);
        let rate = |lines| PageRate::new(keys, lines).mean;
        (1..Self::LINES_MAX)
            .find(|&lines| rate(lines) <= WORTH_A_LINE * rate(lines + 1))
            .unwrap_or(Self::LINES_MAX)
    }

    /// The page that holds all of a digest's bits.
    #[inline(always)]
    pub fn page(self, digest: Digest) -> u32 {
        (((u128::from(digest.high) * u128::from(self.unfolded_pages)) >> 64) as u32) >> self.folds
    }

    /// The same layer with each two neighbouring pages laid over each other, if that is possible.
    pub fn halved(self) -> Option<Self> {
        (self.pages() > 1 && self.folds < 31).then_some(Self { folds: self.folds + 1, ..self })
    }

    fn pages(self) -> u32 {
        ((self.unfolded_pages - 1) >> self.folds) + 1
    }

    /// The share of the keys that go to one page. Folding can leave the last page less.
    fn page_share(self, number: u32) -> f64 {
        let first = u64::from(number) << self.folds;
        let from_here = u64::from(self.unfolded_pages).saturating_sub(first);
        from_here.min(1 << self.folds) as f64 / f64::from(self.unfolded_pages)
    }
}

impl Kind for Blocked {
    fn is_valid(self) -> bool {
        self.unfolded_pages > 0 && self.folds < 32 && (1..=Self::LINES_MAX).contains(&self.lines)
    }

    #[inline]
    fn bits(self) -> u64 {
        u64::from(self.pages()) * PAGE_BITS
    }

    fn hashes(self) -> u32 {
        u32::from(self.lines) * LINE_WORDS as u32
    }

    #[inline(always)]
    fn marks(self, digest: Digest) -> impl Iterator<Item = Mark> {
        let first_line = u64::from(self.page(digest)) * PAGE_LINES as u64;
        (0..self.lines).map(move |index| {
            let probe = Probe::new(digest, index);
            Mark::in_each_word(first_line + probe.line() as u64, probe.0)
        })
    }

    fn mean_rate(self, keys: f64) -> f64 {
        let rate = |share| PageRate::new(keys * share, self.lines).mean;
        let (usual, last) = (self.page_share(0), self.page_share(self.pages() - 1));
        if usual == last { rate(usual) } else { (1.0 - last) * rate(usual) + last * rate(last) }
    }

    fn unlucky_rate(self, keys: f64) -> f64 {
        let share = self.page_share(0);
        let page = PageRate::new(keys * share, self.lines);
        // The layer's rate is the average of its pages', and close to log-normal.
        let sigma = (page.relative_variance * share).ln_1p().sqrt();
        page.mean * (MARGIN_SIGMAS * sigma).exp()
    }

    fn mean_fill(self, keys: f64) -> f64 {
        let pages = f64::from(self.pages());
        let page = |number| fill_after(keys * self.page_share(number), self.hashes(), PAGE_BITS);
        (page(0) * (pages - 1.0) + page(self.pages() - 1)) / pages
    }

    fn page_rate(self, number: u32, page: &Page) -> Option<f64> {
        let passes = |line: &[u64]| -> f64 {
            line.iter().map(|word| f64::from(word.count_ones()) / 64.0).product()
        };
        let one_line = page.chunks(LINE_WORDS).map(passes).sum::<f64>() / PAGE_LINES as f64;
        Some(self.page_share(number) * one_line.powi(self.lines.into()))
    }

    #[inline(always)]
    fn page_of(self, digest: Digest) -> Option<u32> {
        Some(self.page(digest))
    }

    #[inline(always)]
    fn as_blocked(self) -> Option<Blocked> {
        Some(self)
    }
}

/// One of a digest's lines. The top six bits number the line in its page, and bits `6w..6w + 6`
/// number the bit in its word `w`. It does not depend on the layer, which lets a layer fold.
#[derive(Clone, Copy)]
pub(crate) struct Probe(pub u64);

impl Probe {
    /// The first probe is the digest's low half. Later ones remix both halves, because probes
    /// that differ by a constant overlap far too often inside one page.
    #[inline(always)]
    pub fn new(digest: Digest, index: u8) -> Self {
        if index == 0 {
            return Self(digest.low);
        }
        let step = u64::from(index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(mix(mix(digest.low.wrapping_add(step)) ^ digest.high))
    }

    #[inline(always)]
    pub fn line(self) -> usize {
        (self.0 >> 58) as usize
    }

    #[inline(always)]
    pub fn bit(self, word: usize) -> u64 {
        (self.0 >> (6 * word)) & 63
    }
}

/// The false-positive rate of one page of the blocked layout, as a random variable.
struct PageRate {
    mean: f64,
    /// The variance over the square of the mean.
    relative_variance: f64,
}

impl PageRate {
    /// For a page whose keys are Poisson with mean `keys`, each probing `lines` lines.
    fn new(keys: f64, lines: u8) -> Self {
        /// Past this load a line passes over 99.9% of probes, and its weights would overflow.
        const LOAD_MAX: f64 = 600.0;
        let (x, page_lines) = (f64::from(lines), PAGE_LINES as f64);
        let load = keys * x / page_lines;
        if load <= 0.0 || load > LOAD_MAX {
            return Self { mean: load.clamp(0.0, 1.0), relative_variance: 0.0 };
        }
        // A key brings all its lines to one page, so the lines' loads rise and fall together.
        let line = LineRate::new(load, 1.0 + (x - 1.0) / page_lines);
        // The variance of the average of a page's lines. The cap is met only in a nearly empty
        // page, whose rate is far below any target and not log-normal.
        let variance = (line.relative_variance + (x - 1.0) * line.variance_from_load) / page_lines;
        let spread = 1.0 + variance.clamp(0.0, 1.0);
        // A probe must pass x lines, so the page's rate is that average to the power x.
        let x = i32::from(lines);
        Self {
            mean: (line.mean.powi(x) * spread.powi(x * (x - 1) / 2)).min(1.0),
            relative_variance: spread.powi(x * x) - 1.0,
        }
    }
}

/// The chance that one line passes a probe, as a random variable.
struct LineRate {
    mean: f64,
    relative_variance: f64,
    /// The part of `relative_variance` that is linear in the line's load.
    variance_from_load: f64,
}

impl LineRate {
    /// Sums over the keys a line may hold. They are Poisson with mean `load` if `dispersion` is 1,
    /// and otherwise negative binomial, with `dispersion` times that variance.
    fn new(load: f64, dispersion: f64) -> Self {
        let (base, slope) = (load / dispersion, 1.0 - 1.0 / dispersion);
        let (mut total, mut first, mut second, mut with_load) = (0.0, 0.0, 0.0, 0.0);
        // The chances that one given bit of a word, and two, are still clear.
        let (mut one_clear, mut two_clear, mut weight) = (1.0_f64, 1.0_f64, 1.0);
        for keys in (0..(load + 9.0 * load.sqrt()) as u32 + 16).map(f64::from) {
            let fill = 1.0 - one_clear;
            let fill_squared = (fill + 63.0 * (1.0 - 2.0 * one_clear + two_clear)) / 64.0;
            let passes = weight * fill.powi(LINE_WORDS as i32);
            total += weight;
            first += passes;
            second += weight * fill_squared.powi(LINE_WORDS as i32);
            with_load += passes * keys;
            weight *= (base + slope * keys) / (keys + 1.0);
            one_clear *= 63.0 / 64.0;
            two_clear *= 62.0 / 64.0;
        }
        Self {
            mean: first / total,
            relative_variance: (second / first) * (total / first) - 1.0,
            variance_from_load: (with_load / first - load).powi(2) / (load * dispersion),
        }
    }
}
