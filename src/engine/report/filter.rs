//! A filter's figures.

use std::time::Duration;

use super::{FilterStats, LayerStats};
use crate::engine::live::{LayerView, View};
use crate::error::Result;
use crate::filter::{DocumentOptions, Numbers, expected_fill, expected_rate};
use crate::health::Health;
use crate::storage::context::system_time;

pub(crate) fn filter_health(view: &View) -> Health {
    if view.head().is_lossy() {
        Health::Lossy
    } else if view.all_layers().iter().any(|layer| layer.saturated_pages() > 0)
        || view.head().micros_ahead().is_some()
    {
        Health::Degraded
    } else {
        Health::Ok
    }
}

/// Fill and rate as the load model expects them.
fn layer_stats(view: &View, layer: &LayerView) -> LayerStats {
    let (spec, shape, count) = (layer.definition().spec, layer.shape(), layer.count());
    let saturated = (f64::from(layer.saturated_pages()) / f64::from(shape.pages())).min(1.0);
    let with_saturated = |share: f64| share + saturated * (1.0 - share);
    let explicit = view.head().settings().explicit.is_some();
    LayerStats {
        count,
        capacity: if explicit { view.head().settings().capacity } else { spec.capacity },
        bytes: shape.bytes(),
        bits: shape.bits(),
        hashes: shape.hashes(),
        fill: with_saturated(expected_fill(shape, count)),
        estimated_fp_rate: with_saturated(expected_rate(shape, count)),
        budget: spec.budget,
        resident: layer.is_resident(),
        saturated_pages: layer.saturated_pages(),
        expires: layer.definition().end_micros.map(|_| system_time(layer.expiry())),
    }
}

pub(crate) fn filter_stats(view: &View) -> FilterStats {
    summed(view, view.layers().iter().map(|layer| layer_stats(view, layer)).collect())
}

/// With fill and rate from the bits that are set.
pub(crate) fn measured_stats(view: &View) -> Result<FilterStats> {
    let measure = |layer: &LayerView| {
        let (stats, meter) = (layer_stats(view, layer), layer.measure()?);
        let fill = (meter.set_bits() as f64 / stats.bits as f64).min(1.0);
        Ok(LayerStats { fill, estimated_fp_rate: meter.rate(), ..stats })
    };
    Ok(summed(view, view.layers().iter().map(measure).collect::<Result<_>>()?))
}

fn summed(view: &View, layers: Vec<LayerStats>) -> FilterStats {
    let settings = view.head().settings();
    let sum = |part: fn(&LayerStats) -> u64| layers.iter().map(part).fold(0, u64::saturating_add);
    let either = |rate: f64, layer: &LayerStats| rate + layer.estimated_fp_rate * (1.0 - rate);
    let mut cursors = view.head().cursors();
    cursors.remove(Numbers::CURSOR);
    let DocumentOptions { similar, ngrams, overlap } = DocumentOptions::of(settings.documents);
    FilterStats {
        name: view.head().name(),
        count: view.count() / settings.keys_each(),
        capacity: sum(|layer| layer.capacity) / settings.keys_each(),
        fp_rate: settings.fp_rate,
        estimated_fp_rate: settings.rate_from(layers.iter().fold(0.0, either)),
        bytes: sum(|layer| layer.bytes),
        memory_bytes: sum(|layer| if layer.resident { layer.bytes } else { 0 }),
        health: filter_health(view),
        fixed: settings.fixed,
        keep_digests: settings.keep_digests,
        trim: settings.form.trim,
        lowercase: settings.form.lowercase,
        hex: settings.form.hex,
        command_form: settings.command_form,
        similar,
        ngrams,
        overlap,
        imported_from: settings.imported_from(),
        layout: settings.layout,
        hashing: settings.hashing,
        growth: settings.growth,
        seed: settings.seed,
        initial_capacity: settings.capacity,
        window: settings.window.map(|window| Duration::from_micros(window.micros)),
        event_time: settings.window.is_some_and(|window| window.event_time),
        renew: settings.renews(),
        window_removals: view.head().removals().len(),
        expires: view.head().expiry_micros().map(system_time),
        clock_ahead: view.head().micros_ahead().map(Duration::from_micros),
        kept_digests: view.head().kept().len(),
        tombstones: view.head().tombstones().len(),
        cursors,
        has_jobs: view.head().jobs().any(),
        layers,
    }
}
