//! Inputs that never end, and outputs at an address.
//!
//! A [`Source`] puts messages into the lanes of an [`Inlet`], on threads of its own. [`Live`] finds the table's layout
//! from the first ones, rewrites each lane's lines in that layout, and merges the lanes by time into chunks.

mod address;
mod connectors;
mod describe;
mod inlet;
mod lane;
mod merge;
mod staged;
mod translate;

pub use address::Address;
pub use connectors::{Connectors, Record, RecordId, Records, Sink, Source};
pub use inlet::Inlet;
pub use lane::{Lane, Message};
pub use merge::{Intake, Live, Patience, Resumption};
