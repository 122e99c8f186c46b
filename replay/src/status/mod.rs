//! How a running engine is doing, read from its ring: as text for a person, or for Prometheus.

mod prometheus;
mod snapshot;
mod text;

pub use prometheus::Prometheus;
pub use snapshot::Snapshot;
