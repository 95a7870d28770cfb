//! Reads files as chunks, and parses a chunk into columns.
//!
//! Reading has three steps:
//!
//! 1. [`Input`] opens the files, and detects their layout from the *sample*, which is their first rows.
//! 2. A [`ChunkReader`] cuts the files into *chunks*, which are runs of whole records that have not been parsed yet.
//! 3. On any worker, a [`Parser`] turns a chunk into columns.

mod cells;
mod chunk;
mod column_reader;
mod description;
mod file_chunks;
mod grid_reader;
mod input;
mod keys;
mod notes;
mod open_file;
mod parser;
mod paths;
mod read_ahead;
mod repeated_hours;
mod rewriting;
mod stream;
#[cfg(test)]
mod tests;
mod text;
mod typed;
mod word_cache;

pub use cells::Cells;
pub use chunk::{Chunk, ChunkReader, ParsedChunk, RawCells};
pub use description::InputDescription;
pub use input::{Input, Preview};
pub use notes::{LogRecord, NO_COLUMN, Origin, RowNotes, SetAside};
pub use parser::Parser;
pub use paths::expand_paths;
pub(crate) use repeated_hours::ChunkRetimer;
pub use repeated_hours::RepeatedHours;
pub(crate) use rewriting::Rewrite;
pub use stream::is_parquet_file;
pub use text::read_text;
pub use typed::TypedInput;
