//! The figures that a store gives to the `metrics` crate.

use metrics::gauge;

use crate::engine::Engine;
use crate::report::filter_stats;

pub(super) fn store_gauges(engine: &Engine) {
    let store = [("store", engine.context().label())];
    let (disk_bytes, log_bytes) = engine.disk_and_log_bytes();
    gauge!("everbloom_writable", &store).set(u8::from(engine.journal().check_writable().is_ok()));
    gauge!("everbloom_memory_bytes", &store).set(engine.context().budget.used() as f64);
    gauge!("everbloom_disk_bytes", &store).set(disk_bytes as f64);
    gauge!("everbloom_log_bytes", &store).set(log_bytes as f64);
}

pub(super) fn filter_gauges(engine: &Engine) {
    for stats in engine.directory().views().map(|view| filter_stats(&view)) {
        let filter = [("store", engine.context().label()), ("filter", stats.name)];
        gauge!("everbloom_keys", &filter).set(stats.count as f64);
        gauge!("everbloom_layers", &filter).set(stats.layers.len() as f64);
        gauge!("everbloom_filter_bytes", &filter).set(stats.bytes as f64);
        gauge!("everbloom_estimated_fp_rate", &filter).set(stats.estimated_fp_rate);
        gauge!("everbloom_target_fp_rate", &filter).set(stats.fp_rate);
    }
}
