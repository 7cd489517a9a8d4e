//! What a filter would cost, worked out without creating it.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{
    BloomShape, Digest, Documents, FilterConfig, LayerSpec, Layout, Settings, classic, model,
    sizing,
};
use crate::Result;

/// The multiples of the capacity that a plan looks ahead to.
const GROWTH_STEPS: [u64; 3] = [10, 100, 1000];
/// One block of parity for this many, and page maps.
const DISK_BYTES_PER_OVERHEAD_BYTE: u64 = 28;

/// The size and rate of a filter that holds its capacity. See [`plan`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The keys, or with `similar` the documents, that were planned for: in all, or in each window.
    pub capacity: u64,
    /// What that counts.
    #[doc(hidden)]
    #[serde(skip)]
    pub unit: &'static str,
    /// The rate that the filter stays within. Explicit bits promise none, and give the expected.
    pub fp_rate: f64,
    /// The bits that keys can land on.
    pub bits: u64,
    /// The bits that one key sets in the first layer, or 1 for its entry in a table.
    pub hashes: u32,
    /// The memory that the bits take, in whole pages.
    pub bytes: u64,
    /// An estimate of the disk they take, with parity and kept digests but without the log.
    pub disk_bytes: u64,
    /// The rate to expect at `capacity` keys.
    pub expected_fp_rate: f64,
    /// What m = -n ln p / (ln 2)² gives, which no Bloom filter beats.
    pub textbook_bits: u64,
    /// How the first layer holds its keys.
    pub layout: Layout,
    /// Whether the filter never adds a layer.
    pub fixed: bool,
    /// Whether the bits were given outright, so that no rate is promised.
    pub explicit: bool,
    /// How long keys stay, if they expire.
    #[serde(rename = "window_seconds", serialize_with = "optional_seconds")]
    pub window: Option<Duration>,
    /// The layers in use: one, or in a chain with a window, one for each generation.
    pub layers: u64,
    /// The filter at 10, 100 and 1,000 times its capacity, as far as it would take those keys.
    pub growth: Vec<Projection>,
}

/// A filter as it would be with a given number of keys.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Projection {
    /// The keys, in all or in each window.
    pub keys: u64,
    /// The layers that a lookup of an absent key visits.
    pub layers: u64,
    /// The bits that keys can land on.
    pub bits: u64,
    /// The memory that the bits take, in whole pages.
    pub bytes: u64,
    /// An estimate of the disk they take, with parity and kept digests but without the log.
    pub disk_bytes: u64,
    /// The rate to expect.
    pub expected_fp_rate: f64,
}

/// Works out the filter that `config` would create, and how it would grow.
///
/// With explicit [`bits`](FilterConfig::bits), it gives the rate of that array at `capacity` keys.
///
/// ```
/// use everbloom::{FilterConfig, plan};
///
/// let fixed = plan(&FilterConfig::new(1_000_000, 0.01).fixed(true))?;
/// assert!(fixed.bytes < 1_300_000);
///
/// let array = plan(&FilterConfig::default().bits(26_048).hashes(7).capacity(3_714))?;
/// assert_eq!(format!("{:.3}", array.expected_fp_rate), "0.040");
/// # Ok::<(), everbloom::Error>(())
/// ```
pub fn plan(config: &FilterConfig) -> Result<Plan> {
    let settings = config.resolve(0)?;
    let first = sizing::first_layer(&settings)?;
    let capacity = settings.capacity;
    let full = project(&settings, &[first], capacity);
    let fp_rate =
        if settings.explicit.is_some() { full.expected_fp_rate } else { settings.fp_rate };
    let key_rate = if settings.explicit.is_some() { fp_rate } else { settings.key_rate() };
    let key_bits = classic::bits_per_key(key_rate.max(f64::MIN_POSITIVE));
    let grown = |times| {
        let keys = capacity * times;
        Some(project(&settings, &chain_for(&settings, first, keys)?, keys))
    };
    Ok(Plan {
        capacity,
        unit: Documents::unit(settings.documents),
        fp_rate,
        bits: full.bits,
        hashes: first.shape.bloom().map_or(1, BloomShape::hashes),
        bytes: full.bytes,
        disk_bytes: full.disk_bytes,
        expected_fp_rate: full.expected_fp_rate,
        textbook_bits: (settings.key_capacity() as f64 * key_bits).ceil() as u64,
        layout: settings.layout,
        fixed: settings.fixed,
        explicit: settings.explicit.is_some(),
        window: settings.window.map(|window| Duration::from_micros(window.micros)),
        layers: full.layers,
        growth: GROWTH_STEPS.into_iter().map_while(grown).collect(),
    })
}

/// The chain that `keys` keys grow, or `None` if the filter would refuse them.
fn chain_for(settings: &Settings, first: LayerSpec, keys: u64) -> Option<Vec<LayerSpec>> {
    let (mut chain, keys) = (vec![first], keys.saturating_mul(settings.keys_each()));
    let held =
        |chain: &[LayerSpec]| chain.iter().map(|layer| layer.capacity).fold(0, u64::saturating_add);
    while held(&chain) < sizing::per_chain(settings, keys) {
        chain.push(sizing::next_layer(settings, &chain).ok()??);
    }
    Some(chain)
}

fn project(settings: &Settings, chain: &[LayerSpec], keys: u64) -> Projection {
    let chains = sizing::chains(settings);
    let held = keys.saturating_mul(settings.keys_each());
    let mut left = sizing::per_chain(settings, held);
    let (mut rate, mut bytes, mut bits) = (0.0, 0, 0);
    for layer in chain {
        let count = left.min(layer.capacity);
        left -= count;
        let layer_rate = match settings.explicit.and(layer.shape.bloom()) {
            Some(shape) => model::mean_rate(shape, count as f64),
            None => layer.rate_at(count),
        };
        for _ in 0..chains {
            rate += (1.0 - rate) * layer_rate;
        }
        bytes += chains * layer.bytes_at(count);
        bits += chains * layer.shape.bloom().map_or(layer.bytes_at(count) * 8, BloomShape::bits);
    }
    let stored = bytes + if settings.keep_digests { held * size_of::<Digest>() as u64 } else { 0 };
    Projection {
        keys,
        layers: chains * chain.len() as u64,
        bits,
        bytes,
        disk_bytes: stored + stored / DISK_BYTES_PER_OVERHEAD_BYTE,
        expected_fp_rate: settings.rate_from(rate),
    }
}

pub(crate) fn optional_seconds<S: Serializer>(
    span: &Option<Duration>,
    out: S,
) -> Result<S::Ok, S::Error> {
    span.map(|span| span.as_secs_f64()).serialize(out)
}
