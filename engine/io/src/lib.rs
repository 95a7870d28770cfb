//! Formats, sources and sinks: this crate finds the cells in text, and moves bytes in and out of a job.
//!
//! An input is read as *chunks*, which are runs of whole records. Its *layout* says how it is written, and is detected
//! once from its first rows. Given the layout, any worker can parse any chunk.
//!
//! | Module | Purpose |
//! |---|---|
//! | `syntax` | It finds where records and cells begin and end. |
//! | `value` | It converts between cells and numbers or times. |
//! | `sniff` | It detects the layout of an input. |
//! | `mapping` | It rewrites unlike payloads as rows of one table. |
//! | `read` | It cuts files into chunks, and parses chunks into columns. |
//! | `live` | It reads unbounded inputs, and defines the traits that connectors implement. |
//! | `write` | It formats cells, and writes blocks of bytes to their destinations. |
//! | `health` | It tracks whether inputs and outputs work. |
//! | `table_sink` | It passes rows with their columns to outputs such as databases. |
//! | `durable` | It writes files that survive a crash. |
//! | `passwords` | It finds passwords in URLs. |
//! | `terminal` | It escapes the control characters in text that is shown. |
//! | `threads` | It passes a job's log on to the threads that the job starts. |
//!
//! Items that are hidden from the documentation are shared between desilt's own crates, and are not a stable API.

mod cell_style;
#[doc(hidden)]
pub mod durable;
mod health;
mod layout;
mod live;
mod mapping;
mod options;
#[doc(hidden)]
pub mod passwords;
mod read;
mod sniff;
mod syntax;
mod table_sink;
#[doc(hidden)]
pub mod terminal;
mod threads;
mod value;
mod virtual_column;
mod write;

#[doc(hidden)]
pub use cell_style::CellStyle;
pub use health::Health;
#[doc(hidden)]
pub use health::{Condition, Endpoint, EndpointStatus, Fault, Monitor, Role};
#[doc(hidden)]
pub use layout::Layout;
pub use live::{
    Address, CleanUp, Connectors, Inlet, Lane, Message, Record, RecordId, Records, Sink, Source, TopicPattern,
};
#[doc(hidden)]
pub use live::{CheckpointListeners, LiveBatch, LiveInput, ResumeState, Timeouts};
pub use mapping::ColumnMapping;
pub use options::{Format, ReadOptions};
#[doc(hidden)]
pub use read::{
    Cells, Chunk, ChunkReader, Input, InputDescription, LogRecord, NO_COLUMN, Origin, ParsedChunk, Parser, Preview,
    RawCells, RepeatedHours, RowNotes, SetAside, TypedInput, expand_paths, is_parquet_file, read_text,
};
#[doc(hidden)]
pub use sniff::SAMPLE_ROWS;
#[doc(hidden)]
pub use syntax::{
    Dialect, MAX_COLUMNS, MAX_RECORD_BYTES, RecordKind, Span, Splitter, Syntax, count_lines, for_each_member,
};
#[doc(hidden)]
pub use table_sink::RowBlockBuilder;
pub use table_sink::{Cell, CellKind, ColumnKind, RowBlock, SinkColumn, SinkContext, SinkRow, SinkSchema, TableSink};
#[doc(hidden)]
pub use threads::{read_on_thread, with_callers_logs};
#[doc(hidden)]
pub use value::{MAX_MAGNITUDE, TimeReader, is_error_word, quote_for_message};
#[doc(hidden)]
pub use virtual_column::{VirtualColumn, file_labels};
#[doc(hidden)]
pub use write::{
    AfterCheckpoint, ClaimedFiles, Fragment, NameTemplate, RollingFormat, RollingOutput, Spool,
    directory_with_waiting_rows,
};
#[doc(hidden)]
pub use write::{
    BackgroundWriter, Compression, Destination, FileOutput, Outboxes, Output, OutputPosition, PersistTask, SinkConfig,
    partial_path, write_cell, write_error, write_json_number, write_json_string, write_row, write_text,
};
