//! What other libraries' layers have in common: plain double hashing over one array.

use super::{BloomShape, Kind};

/// RedisBloom adds a hash with each layer, until the layer's rate is too small for an `f64`.
const HASHES_MAX: u32 = 2048;

pub(super) fn is_valid(kind: impl Kind) -> bool {
    (1..=BloomShape::BITS_MAX).contains(&kind.bits()) && (1..=HASHES_MAX).contains(&kind.hashes())
}

/// The textbook's rate, and the keys whose step is so near a fraction of the array that they probe
/// only a few distinct bits. Those decide the rate of a small array with many hashes. The term was
/// fitted from above to simulations of 448 to 16,384 bits with 7 to 30 hashes.
pub(super) fn rate_at(kind: impl Kind, fill: f64) -> f64 {
    let (bits, hashes) = (kind.bits(), kind.hashes());
    let odd_part = bits >> bits.trailing_zeros();
    let poor_steps = 12.0 / f64::from(hashes) + 2.0 / odd_part as f64;
    (fill.powi(hashes as i32) + fill * poor_steps / bits as f64).min(1.0)
}
