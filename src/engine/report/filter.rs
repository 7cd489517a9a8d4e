//! A filter's figures.

use std::time::Duration;

use super::{FilterStats, LayerStats};
use crate::engine::live::{Body, LayerView, View};
use crate::error::Result;
use crate::filter::{DocumentOptions, GrowsBy, Numbers, expected_fill, expected_rate};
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

/// Fill and rate as the load model expects them of a Bloom layer, and as a table has counted them.
fn layer_stats(view: &View, layer: &LayerView) -> LayerStats {
    let (spec, now) = (layer.definition().spec, view.head().now());
    let (count, settings) = (layer.count_at(now), view.head().settings());
    let (mut capacity, mut bits, mut hashes) = (spec.capacity, layer.bytes() * 8, 1);
    let (fill, rate) = match layer.body() {
        Body::Bloom(bloom) => {
            (bits, hashes) = (bloom.shape().bits(), bloom.shape().hashes());
            capacity = settings.explicit.map_or(capacity, |_| settings.capacity);
            (expected_fill(bloom.shape(), count), expected_rate(bloom.shape(), count))
        }
        Body::Table(table) => {
            if spec.is_growing_table() {
                capacity = table.capacity(layer.pages()).max(count);
            }
            (
                count as f64 / capacity.max(1) as f64,
                table.sum(now, |generation| generation.rate).min(1.0),
            )
        }
    };
    let with_lost = |share: f64| share + layer.lost_share() * (1.0 - share);
    LayerStats {
        kind: spec.shape.kind(),
        count,
        capacity,
        bytes: layer.bytes(),
        bits,
        hashes,
        fill: with_lost(fill),
        estimated_fp_rate: with_lost(rate),
        budget: spec.budget,
        resident: layer.is_resident(),
        saturated_pages: layer.saturated_pages(),
        expires: layer.definition().end_micros.map(|_| system_time(layer.expiry())),
    }
}

pub(crate) fn filter_stats(view: &View) -> FilterStats {
    summed(view, view.layers().iter().map(|layer| layer_stats(view, layer)).collect())
}

/// With fill and rate from the bits that are set, or the entries that are there.
pub(crate) fn measured_stats(view: &View) -> Result<FilterStats> {
    let measure = |layer: &LayerView| {
        let stats = layer_stats(view, layer);
        Ok(match layer.body() {
            Body::Bloom(bloom) => {
                let meter = bloom.measure()?;
                let fill = (meter.set_bits() as f64 / stats.bits as f64).min(1.0);
                LayerStats { fill, estimated_fp_rate: meter.rate(), ..stats }
            }
            Body::Table(table) => {
                LayerStats { estimated_fp_rate: table.measure(view.head().now())?, ..stats }
            }
        })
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
        count: view.shown_count(),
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
        chained: settings.grows_by != GrowsBy::Table,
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
