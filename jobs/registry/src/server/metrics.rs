//! `/metrics`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets, linear_buckets};
use prometheus_client::registry::Registry;

pub(super) struct Metrics {
    pub requests: Family<[(&'static str, u16); 1], Counter>,
    pub seconds: Histogram,
    pub hops: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            requests: Family::default(),
            seconds: Histogram::new(exponential_buckets(1e-4, 3.0, 11)),
            hops: Histogram::new(linear_buckets(0.0, 1.0, 12)),
        }
    }

    /// With these gauges, each a name, its meaning and its value.
    pub fn render(&self, gauges: &[(&str, &str, u64)]) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("desilt_registry"), String::new());
        registry.register("requests", "Requests by status", self.requests.clone());
        registry.register("request_seconds", "The time to answer a request", self.seconds.clone());
        registry.register("lookup_hops", "The hops of a read by key", self.hops.clone());
        gauges
            .iter()
            .for_each(|&(name, meaning, value)| registry.register(name, meaning, ConstGauge::new(value.cast_signed())));
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}
