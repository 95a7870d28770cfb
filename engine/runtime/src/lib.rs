//! Runs jobs on Timely Dataflow: workers, exchange, checkpoints and clusters.
//!
//! The `api` types build a plan of stages. Every worker runs every stage once for each round of input chunks, and
//! worker 0 feeds the rounds, adds up the counts and stores the checkpoints.

mod api;
mod checkpoint;
#[doc(hidden)]
pub mod cluster;
mod execute;
mod exit;
mod options;
mod plan;
mod report;
mod stage;
mod stages;
mod summary;

pub use api::{Applied, Folded, Job, JobOutput, KeyedStream, Processed, Stream, Table};
pub use exit::exit;
pub use options::{ClusterOptions, Options};
#[doc(hidden)]
pub use stages::splice::Patched;
pub use summary::Summary;
