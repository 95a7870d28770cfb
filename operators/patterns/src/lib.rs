//! Finds patterns in events, and turns RFID reads into visits in the same pass.
//!
//! ```text
//! text ─ query ─ automaton ─┐
//! rows ─ events ──────────── matcher ─ matches
//! rows ─ reads ─ rfid (site) ─ visits ┘
//! ```
//!
//! Programs use it through the `desilt` crate, which re-exports the part that is promised.

mod automaton;
mod detect;
mod event;
mod matcher;
mod output;
mod query;
mod rfid;
mod site;

pub use automaton::Patterns;
pub use detect::Detect;
pub use event::Columns;
pub use output::Match;
pub use query::Queries;
pub use rfid::{Consumer, Interruptions, Listing, MOVES, Matching, Read, Rules, Tracker, Visit};
pub use site::{Move, Site, Transits};
