//! The Prometheus exporter.

use std::net::SocketAddr;
use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use metrics_util::MetricKindMask;

use crate::console::failure::{Failure, Result};

/// From a sync on a fast disk to a checkpoint of a very large store.
const BUCKET_SECONDS: [f64; 18] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    10.0, 30.0, 120.0, 600.0,
];
/// Every gauge is set at least every ten seconds, so an older one is that of a dropped filter.
const GAUGE_LIFE: Duration = Duration::from_secs(15);

/// It must be called inside the runtime.
pub fn export(address: SocketAddr) -> Result<()> {
    let exporter = PrometheusBuilder::new()
        .with_http_listener(address)
        .idle_timeout(MetricKindMask::GAUGE, Some(GAUGE_LIFE))
        .set_buckets(&BUCKET_SECONDS);
    exporter
        .and_then(PrometheusBuilder::install)
        .map_err(|error| Failure::new(format_args!("cannot serve metrics on {address}: {error}")))
}
