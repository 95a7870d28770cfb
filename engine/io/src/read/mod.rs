//! From named inputs to chunks, and from a chunk to columns or typed records.

mod chunks;
mod input;
mod parser;
mod row;
mod stream;
#[cfg(test)]
mod tests;

pub use chunks::{Chunk, Chunks};
pub use input::{Description, Input};
pub(crate) use parser::shown;
pub use parser::{Cells, ParsedChunk, Parser};
pub use row::RowReader;
