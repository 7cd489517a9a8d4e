//! Chooses each layer's geometry, capacity and share of the error budget.
//!
//! Invariant: the budgets of a filter's live layers add up to at most its rate, and each layer
//! meets its budget until it holds its capacity.

use super::config::resolve::CAPACITY_DEFAULT;
use super::model::least;
use super::table::TableShape;
use super::{Blocked, BloomShape, Classic, GrowsBy, Kind, LayerSpec, Layout, PAGE_BITS};
use super::{Settings, Shape, Window, classic, dispatch};
use crate::{Error, Result};

/// Of the chain's budget, for the first or a rebuilt layer.
const FIRST_SHARE: f64 = 1.0 / 2.0;
/// Of what the earlier layers leave, for each later one.
const LATER_SHARE: f64 = 1.0 / 8.0;
/// A layer is never planned to be fuller than this, or it might saturate before it is sealed.
const RATE_MAX: f64 = 0.5;
/// With equal layers the budget would run out, so a chain this long at least doubles.
const EQUAL_LAYERS_MAX: usize = 32;
/// From this size on, a filter that keeps digests is rebuilt as soon as it has a second layer.
pub(crate) const REBUILT_AT_ONCE_BYTES: u64 = 128 << 10;

/// How much room a rebuilt layer leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    /// For one more key in twelve.
    Little,
    /// For half as many keys again, so that each is rebuilt three times at most, on average. The
    /// layers that may follow only last until the next rebuild, so this one takes most of the budget.
    ToGrow,
}

/// The layer that follows `chain`, or `None` if the filter does not grow. With a window, `chain`
/// is one generation's.
pub(crate) fn next_layer(settings: &Settings, chain: &[LayerSpec]) -> Result<Option<LayerSpec>> {
    let Some(last) = chain.last() else { return first_layer(settings).map(Some) };
    if settings.fixed {
        return Ok(None);
    }
    let left = chain_budget(settings) - chain.iter().map(|layer| layer.budget).sum::<f64>();
    let (Shape::Bloom(shape), GrowsBy::Chain | GrowsBy::FormerDefault) =
        (last.shape, settings.grows_by)
    else {
        return table(settings, 0, left).map(Some);
    };
    if dispatch!(shape, kind => kind.is_imported()) {
        // How full the other library's last layer happened to be says nothing.
        return growing_layer(settings, settings.key_capacity(), left * FIRST_SHARE).map(Some);
    }
    let growth = settings.growth.max(if chain.len() < EQUAL_LAYERS_MAX { 1 } else { 2 });
    let mut keys = last.capacity.saturating_mul(growth.into());
    if settings.keep_digests && chain.len() == 1 && shape.bytes() >= REBUILT_AT_ONCE_BYTES {
        // It only has to take the keys that come during the rebuild.
        keys = last.capacity.div_ceil(4);
    }
    growing_layer(settings, keys, left * LATER_SHARE).map(Some)
}

/// A filter's first table, or a window's next beside older ones whose rates add up to `spent`.
pub(crate) fn growing_table(settings: &Settings, spent: f64) -> Result<LayerSpec> {
    let is_sized = settings.capacity > CAPACITY_DEFAULT;
    let mut expected = if is_sized { per_chain(settings, settings.key_capacity()) } else { 0 };
    loop {
        let spec = table(settings, expected, chain_budget(settings) - spent)?;
        if spec.can_begin_empty() {
            return Ok(spec);
        }
        // It grows to the rest.
        expected /= 2;
    }
}

/// A table that takes any number of keys, unless the filter is fixed.
fn table(settings: &Settings, expected: u64, budget: f64) -> Result<LayerSpec> {
    if budget < TableShape::RATE_MIN {
        return Err(Error::Invalid(format!(
            "a table cannot keep a rate of {budget:.1e} for each key; the least is {:e}",
            TableShape::RATE_MIN
        )));
    }
    let capacity = if settings.fixed { expected } else { u64::MAX };
    let expected = if expected > CAPACITY_DEFAULT { expected } else { 0 };
    let shape = Shape::Table(TableShape::new(budget, settings.window.is_some(), expected));
    let spec = LayerSpec { shape, capacity, budget };
    if settings.fixed && !spec.can_begin_empty() {
        return Err(Error::Invalid(format!(
            "a fixed table cannot take {capacity} keys at a rate of {budget:.1e} for each; give it \
             a smaller capacity, or let it grow"
        )));
    }
    Ok(spec)
}

/// One layer to replace a chain of `keys` keys. Only a fixed filter keeps its unused capacity.
pub(crate) fn rebuilt_layer(settings: &Settings, keys: u64, room: Room) -> Result<LayerSpec> {
    if settings.fixed || settings.explicit.is_some() {
        return only_layer(settings, keys.max(settings.key_capacity()).max(1));
    }
    if settings.layout == Layout::Table {
        return only_layer(settings, keys);
    }
    let (spare, share) = match room {
        Room::Little => (keys / 12, FIRST_SHARE),
        Room::ToGrow => (keys / 2, 1.0 - LATER_SHARE),
    };
    growing_layer(settings, keys.saturating_add(spare).max(1), chain_budget(settings) * share)
}

/// The layer folded as often as `keys` keys allow, or `None` if that is never.
pub(crate) fn folded(layer: &LayerSpec, keys: u64) -> Option<LayerSpec> {
    let shape = std::iter::successors(layer.shape.bloom()?.halved(), |shape| shape.halved())
        .take_while(|&shape| holds(shape, keys.max(1), layer.budget))
        .last()?;
    let capacity = capacity_of(shape, keys.max(1), layer.budget).min(layer.capacity);
    Some(LayerSpec { shape: Shape::Bloom(shape), capacity, budget: layer.budget })
}

pub(super) fn first_layer(settings: &Settings) -> Result<LayerSpec> {
    if settings.layout == Layout::Table && !settings.fixed {
        return growing_table(settings, 0.0);
    }
    only_layer(settings, per_chain(settings, settings.key_capacity()))
}

/// One chain's part of the keys that arrive in all, or in a window.
pub(super) fn per_chain(settings: &Settings, keys: u64) -> u64 {
    match (settings.window, settings.layout) {
        (None, _) => keys,
        (Some(_), Layout::Table) => keys.div_ceil(Window::PARTS) * Window::GENERATIONS_MAX,
        (Some(_), Layout::Blocked | Layout::Classic) => keys.div_ceil(Window::PARTS),
    }
}

/// The most chains that are live at once.
pub(super) fn chains(settings: &Settings) -> u64 {
    let has_one_each = settings.window.is_some() && settings.layout != Layout::Table;
    if has_one_each { Window::GENERATIONS_MAX } else { 1 }
}

fn chain_budget(settings: &Settings) -> f64 {
    settings.key_rate() / chains(settings) as f64
}

fn only_layer(settings: &Settings, keys: u64) -> Result<LayerSpec> {
    let budget = chain_budget(settings);
    if let Some((bits, hashes)) = settings.explicit {
        let shape =
            Shape::Bloom(BloomShape::Classic(Classic { bits, hashes, hashing: settings.hashing }));
        Ok(LayerSpec { shape, capacity: u64::MAX, budget: 1.0 })
    } else if settings.layout == Layout::Table {
        table(settings, keys, budget)
    } else if settings.fixed {
        Ok(LayerSpec {
            shape: Shape::Bloom(smallest_shape(settings, keys, budget)?),
            capacity: keys,
            budget,
        })
    } else {
        growing_layer(settings, keys, budget * FIRST_SHARE)
    }
}

/// A layer for at least `keys` keys, which takes as many more as its last page has room for.
fn growing_layer(settings: &Settings, keys: u64, budget: f64) -> Result<LayerSpec> {
    let shape = smallest_shape(settings, keys, budget)?;
    Ok(LayerSpec { shape: Shape::Bloom(shape), capacity: capacity_of(shape, keys, budget), budget })
}

fn smallest_shape(settings: &Settings, keys: u64, budget: f64) -> Result<BloomShape> {
    let rate = budget.min(RATE_MAX);
    let bits_per_key = classic::bits_per_key(rate);
    let hashes = classic::best_hashes(bits_per_key);
    let lines = Blocked::best_lines(bits_per_key);
    let shape = |pages: u64| match settings.layout {
        Layout::Blocked | Layout::Table => {
            BloomShape::Blocked(Blocked { unfolded_pages: pages as u32, folds: 0, lines })
        }
        Layout::Classic => BloomShape::Classic(Classic {
            bits: pages * PAGE_BITS,
            hashes,
            hashing: settings.hashing,
        }),
    };
    // No layout beats the textbook's size, and none is anywhere near four times it.
    let pages_max = u64::from(u32::MAX);
    let fewest = ((keys as f64 * bits_per_key / PAGE_BITS as f64) as u64).clamp(1, pages_max);
    let most = (4 * fewest + 4).min(pages_max);
    let shape = shape(least(fewest, most, |pages| holds(shape(pages), keys, budget)));
    if budget > 0.0 && holds(shape, keys, budget) {
        return Ok(shape);
    }
    Err(Error::Invalid(format!(
        "a layer for {keys} keys at a rate of {budget:.1e} would pass the limit of 16 TiB; \
         spread the keys over several filters, or use a smaller growth factor"
    )))
}

/// Whether a layer still meets `budget` once it has taken `count` keys as new.
fn holds(shape: BloomShape, count: u64, budget: f64) -> bool {
    /// While a layer fills, its rate averages less than this share of the final one.
    const AVERAGE_SHARE: f64 = 0.6;
    let rate = budget.min(RATE_MAX);
    // Keys that were false positives are in the layer too, uncounted.
    let keys = count as f64 / (1.0 - AVERAGE_SHARE * rate);
    dispatch!(shape, kind => kind.unlucky_rate(keys)) <= rate
}

/// The most keys that a layer holds, given that it holds `keys`.
fn capacity_of(shape: BloomShape, keys: u64, budget: f64) -> u64 {
    least(keys, shape.bits(), |count| !holds(shape, count + 1, budget))
}
