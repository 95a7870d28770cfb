//! From patches and records back to bytes, and from bytes to files.

mod csv_rows;
mod destination;
mod file;
mod flatten;
mod packing;
mod splice;

pub use csv_rows::write_row;
pub use destination::Destination;
pub use file::{FileSink, Persist, Sink, sync_directory};
pub use flatten::Flattener;
pub use packing::Packing;
pub use splice::{HeldChunk, REJECTS_HEADER, REPAIRS_HEADER, Rejected, Splicer};
