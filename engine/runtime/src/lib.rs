//! Runs jobs on Timely Dataflow: workers, exchange, checkpoints and clusters.
//!
//! The `api` types build a plan of stages. Every worker runs every stage once for each round of input chunks, and
//! worker 0 feeds the rounds, adds up the counts and stores the checkpoints.

mod advertise;
mod api;
mod checkpoint;
#[doc(hidden)]
pub mod cluster;
mod execute;
mod exit;
mod logs;
mod options;
mod plan;
mod report;
mod stage;
mod stages;
mod stop;
mod summary;
mod ui;

#[doc(hidden)]
pub use api::Shape;
pub use api::{Applied, Folded, Job, JobOutput, KeyedStream, Processed, Stream, Table};
pub use exit::exit;
pub use logs::LogFormat;
#[doc(hidden)]
pub use logs::start_logs;
pub use options::{ClusterOptions, Options};
#[doc(hidden)]
pub use stages::splice::Patched;
#[doc(hidden)]
pub use stop::{STOP, stop_on_signals};
pub use summary::Summary;

/// A number that names something across machines and runs.
#[doc(hidden)]
pub fn random_identity() -> u64 {
    getrandom::u64().expect("the system has random numbers")
}
