//! What a store tells the outside: figures for the `metrics` crate, and its trouble for `inspect`.

use std::time::Duration;

use metrics::{counter, gauge, histogram};

use super::stats::health;
use crate::engine::report::filter_stats;
use crate::engine::{Engine, Trouble};
use crate::threads::Rest;

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Setting this many filters' gauges takes a few milliseconds.
const FILTERS_PER_SECOND: usize = 1000;
const FILTER_SECONDS_MAX: usize = 10;

/// Reports once a second, on a thread that never waits for a checkpoint.
pub(super) fn run_reporter(engine: &Engine, rest: &Rest) {
    let (mut seconds_until_filters, mut posted) = (0, Trouble::default());
    // A reader that is soon closed again, such as an `inspect`, leaves the gauges to the writer.
    let mut is_due = engine.access().writes() || rest.take(REPORT_EVERY);
    while is_due {
        let error = store_gauges(engine);
        if seconds_until_filters == 0 {
            let seconds = filter_gauges(engine).div_ceil(FILTERS_PER_SECOND);
            seconds_until_filters = seconds.clamp(1, FILTER_SECONDS_MAX);
        }
        seconds_until_filters -= 1;
        let trouble = Trouble { error, damage: engine.context().damage.list() };
        if trouble != posted && engine.post(&trouble).is_ok() {
            posted = trouble;
        }
        is_due = rest.take(REPORT_EVERY);
    }
}

/// Gives the error of the health report that they were set from.
pub(super) fn store_gauges(engine: &Engine) -> Option<String> {
    let (store, report) = ([("store", engine.context().label())], health(engine));
    let (disk_bytes, log_bytes) = engine.disk_and_log_bytes();
    engine.context().set_health_gauge(report.health);
    let is_failing = engine.failures().1.is_some();
    gauge!("everbloom_background_failing", &store).set(u8::from(is_failing));
    gauge!("everbloom_memory_bytes", &store).set(engine.context().budget.used() as f64);
    gauge!("everbloom_disk_bytes", &store).set(disk_bytes as f64);
    gauge!("everbloom_log_bytes", &store).set(log_bytes as f64);
    // Prometheus sees no increase in a counter that first appears at 1.
    counter!("everbloom_repairs_total", &store).increment(0);
    if engine.access().writes() {
        gauge!("everbloom_writable", &store).set(u8::from(report.writable));
        let _starts_empty = histogram!("everbloom_checkpoint_seconds", &store);
    }
    report.error
}

/// Tells how many filters there are.
fn filter_gauges(engine: &Engine) -> usize {
    let mut filters = 0;
    for stats in engine.directory().views().map(|view| filter_stats(&view)) {
        let filter = [("store", engine.context().label()), ("filter", stats.name)];
        gauge!("everbloom_keys", &filter).set(stats.count as f64);
        gauge!("everbloom_layers", &filter).set(stats.layers.len() as f64);
        gauge!("everbloom_filter_bytes", &filter).set(stats.bytes as f64);
        gauge!("everbloom_estimated_fp_rate", &filter).set(stats.estimated_fp_rate);
        gauge!("everbloom_target_fp_rate", &filter).set(stats.fp_rate);
        if let Some(window) = stats.window {
            gauge!("everbloom_window_seconds", &filter).set(window);
        }
        filters += 1;
    }
    filters
}
