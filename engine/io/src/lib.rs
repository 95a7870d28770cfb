//! Formats, sources and sinks: from bytes to columns, and from patches and records back to bytes.
//!
//! An input is read as chunks of whole records. Any worker can parse a chunk, given the input's `Layout`, which is
//! found once from its first rows. The hidden items are shared between desilt's own crates, and are not promised.

mod layout;
mod options;
mod read;
mod sniff;
mod syntax;
mod value;
mod write;

#[doc(hidden)]
pub use layout::Layout;
pub use options::{Format, ReadOptions};
#[doc(hidden)]
pub use read::{Cells, Chunk, Chunks, Description, Input, ParsedChunk, Parser, RowReader, read_text};
pub use sniff::Sample;
#[doc(hidden)]
pub use syntax::{Dialect, MAX_COLUMNS, MAX_RECORD_BYTES};
#[doc(hidden)]
pub use write::{
    Destination, FileSink, Flattener, HeldChunk, Packing, Persist, REJECTS_HEADER, REPAIRS_HEADER, Rejected, Sink,
    Splicer, sync_directory, write_row,
};
