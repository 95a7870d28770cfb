//! From named inputs to chunks, and from a chunk to columns or typed records.

mod cells;
mod chunks;
mod input;
mod keys;
mod parser;
mod paths;
mod row;
mod stream;
#[cfg(test)]
mod tests;
mod text;

pub use cells::Cells;
pub(crate) use cells::shown;
pub use chunks::{Chunk, Chunks};
pub use input::{Description, Input};
pub use parser::{ParsedChunk, Parser};
pub use paths::expand;
pub use row::RowReader;
pub use text::read_text;
