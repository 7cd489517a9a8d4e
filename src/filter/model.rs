//! What a layer's fill and false-positive rate will be, before any key is seen.
//!
//! Two numbers of keys appear here. `keys` is the distinct keys that were offered to a layer, and
//! `count` is those it took as new. They differ by the false positives met on the way.

use super::{BloomShape, Kind, dispatch};

/// The expected false-positive rate of a layer that has taken `count` keys as new.
pub(crate) fn expected_rate(shape: BloomShape, count: u64) -> f64 {
    mean_rate(shape, keys_offered(shape, count))
}

/// The expected share of set bits in a layer that has taken `count` keys as new.
pub(crate) fn expected_fill(shape: BloomShape, count: u64) -> f64 {
    mean_fill(shape, keys_offered(shape, count))
}

/// The distinct keys that would set this many bits. It is finite for a layer of all ones too.
pub(crate) fn keys_for_fill(shape: BloomShape, set_bits: u64) -> u64 {
    let bits = shape.bits();
    let fill = (set_bits as f64).min(bits as f64 - 0.5) / bits as f64;
    least(0, bits * 128, |keys| mean_fill(shape, keys as f64 + 0.5) >= fill)
}

/// The least number from `low` to `high` that is `enough`, or `high` if none is.
pub(super) fn least(mut low: u64, mut high: u64, enough: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = low.midpoint(high);
        if enough(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

pub(super) fn mean_rate(shape: BloomShape, keys: f64) -> f64 {
    dispatch!(shape, kind => kind.mean_rate(keys))
}

fn mean_fill(shape: BloomShape, keys: f64) -> f64 {
    dispatch!(shape, kind => kind.mean_fill(keys))
}

/// Integrates d keys / d count = 1 / (1 - rate) by the midpoint rule.
fn keys_offered(shape: BloomShape, count: u64) -> f64 {
    const STEPS: u32 = 8;
    const NEGLIGIBLE: f64 = 1e-3;
    let count = count as f64;
    if mean_rate(shape, count) < NEGLIGIBLE {
        return count;
    }
    let step = count / f64::from(STEPS);
    let slope = |keys| 1.0 / (1.0 - mean_rate(shape, keys)).max(NEGLIGIBLE);
    (0..STEPS).fold(0.0, |keys, _| keys + step * slope(keys + step / 2.0 * slope(keys)))
}
