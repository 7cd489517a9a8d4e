//! Tests of the mathematics, on plain arrays with no store around them.

mod config;
mod golden;
mod model;
mod sizing;

use super::{BloomShape, Kind, Settings, dispatch, next_layer};
use super::{Digest, FilterConfig, LayerSpec, Layout, PAGE_WORDS, Page, RateMeter};

const LAYOUTS: [Layout; 2] = [Layout::Blocked, Layout::Classic];

fn settings(config: FilterConfig) -> Settings {
    config.resolve(0).unwrap()
}

fn first_layer(config: FilterConfig) -> LayerSpec {
    next_layer(&settings(config), &[]).unwrap().unwrap()
}

fn bloom(layer: &LayerSpec) -> BloomShape {
    layer.shape.bloom().unwrap()
}

fn random_digest(random: &mut fastrand::Rng) -> Digest {
    Digest { high: random.u64(..), low: random.u64(..) }
}

/// Calls `visit` with each of a digest's bits, numbered within the layer.
pub(super) fn for_each_bit(shape: BloomShape, digest: Digest, mut visit: impl FnMut(u64)) {
    dispatch!(shape, kind => for mark in kind.marks(digest) {
        mark.for_each_word(|word, mask| {
            visit((mark.line * 8 + word as u64) * 64 + u64::from(mask.trailing_zeros()));
        });
    });
}

/// A layer that has taken a given count of random digests as new.
struct Array {
    shape: BloomShape,
    pages: Vec<Page>,
    offered: u64,
}

impl Array {
    fn filled(shape: BloomShape, count: u64, seed: u64) -> Self {
        let mut pages = vec![[0; PAGE_WORDS]; shape.pages() as usize];
        let words = pages.as_flattened_mut();
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut taken, mut offered) = (0, 0);
        while taken < count {
            let mut new = false;
            for_each_bit(shape, random_digest(&mut random), |bit| {
                let (word, mask) = (&mut words[bit as usize / 64], 1 << (bit % 64));
                new |= *word & mask == 0;
                *word |= mask;
            });
            taken += u64::from(new);
            offered += 1;
        }
        Self { shape, pages, offered }
    }

    fn contains(&self, digest: Digest) -> bool {
        let (words, mut present) = (self.pages.as_flattened(), true);
        for_each_bit(self.shape, digest, |bit| {
            present &= words[bit as usize / 64] >> (bit % 64) & 1 == 1;
        });
        present
    }

    fn meter(&self) -> RateMeter {
        let mut meter = RateMeter::new(self.shape);
        (0..).zip(&self.pages).for_each(|(number, page)| meter.add(number, page));
        meter
    }
}

#[track_caller]
fn assert_close(got: f64, expected: f64, tolerance: f64, case: impl std::fmt::Debug) {
    assert!((got / expected - 1.0).abs() <= tolerance, "{got:e} for {expected:e}: {case:?}");
}
