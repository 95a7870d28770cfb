//! A dataflow engine for dirty sensor streams: keyed state, event time and checkpoints, on threads, processes and
//! hosts.
//!
//! Write a [`KeyedOperator`] or a [`BatchOperator`], test it with a [`Harness`], and run it with [`Job::run`]. The
//! built-in operators use the same API.

mod clean;
mod detect;
mod generate;
mod measure;
mod program;
mod text;

pub use clean::method::{Method, Settings};
pub use desilt_core::{
    BatchHarness, BatchOperator, Break, Context, Error, ErrorKind, Harness, Key, KeyedOperator, Needs, Patch, Result,
    Rows, Schema, ShownTime, SideOutput, StoredState, TimeStyle, Timestamp, parse_duration,
};
pub use desilt_io::{Format, ReadOptions, Sample};
pub use desilt_runtime::{
    Applied, ClusterOptions, Folded, Job, JobOutput, KeyedStream, Options, Processed, Stream, Summary, Table, exit,
};
pub use desilt_series as series;
pub use program::Program;

/// Event patterns, and the cleaning of RFID reads.
pub mod patterns {
    pub use desilt_patterns::{Match, Queries, Site, Visit};

    pub use crate::detect::wiring::{Detect, Visits};
}

/// The client of a registry of data sources.
pub mod registry {
    pub use desilt_registry::{Change, Client, Entry, Lease, Source, Watch};
}
