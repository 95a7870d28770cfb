//! The write path: formats the cells of text outputs, and delivers blocks of bytes to files and sinks.
//!
//! A *block* is a run of whole records that is written at once. [`Compression`] turns it into the bytes to store, and an
//! [`Output`] writes those to a [`Destination`]. The *head* of an output is everything before its first record, such as
//! a CSV header.

mod compression;
mod conflicts;
mod csv_rows;
mod cut_tail;
mod destination;
mod file;
mod json;
mod outbox;
mod output;
mod remote;
mod resume;
mod rolling;
mod torn_line;
mod transcribe;
mod writer;

pub use compression::Compression;
pub use csv_rows::{write_cell, write_row, write_text};
pub use destination::{Destination, partial_path};
pub use file::{FileOutput, write_error};
pub use json::{write_json_number, write_json_string};
pub use outbox::Outboxes;
pub use output::{AfterCheckpoint, Output, OutputPosition, PersistTask, SinkConfig};
pub use rolling::{
    ClaimedFiles, Fragment, NameTemplate, RollingFormat, RollingOutput, Spool, directory_with_waiting_rows,
};
pub(crate) use transcribe::Transcriber;
pub use writer::BackgroundWriter;
