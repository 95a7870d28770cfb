//! A dataflow engine for dirty sensor streams: keyed state, event time and checkpoints, on threads, processes and
//! hosts.
//!
//! Write a [`KeyedOperator`] or a [`BatchOperator`], test it with a [`Harness`], and run it with [`Job::run`]. The
//! built-in operators use the same API.

#[doc(hidden)]
pub mod clean;
#[doc(hidden)]
pub mod generate;

pub use desilt_core::{
    BatchHarness, BatchOperator, Break, Context, Error, ErrorKind, Harness, Key, KeyedOperator, Needs, Patch, Result,
    Rows, Schema, ShownTime, SideOutput, StoredState, TimeStyle, Timestamp, parse_duration,
};
pub use desilt_io::{Format, ReadOptions, Sample};
pub use desilt_runtime::{
    Applied, ClusterOptions, Job, JobOutput, KeyedStream, Options, Processed, Stream, Summary, Table, exit,
};
pub use desilt_series as series;
