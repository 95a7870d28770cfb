//! A registry of data sources on a Chord ring: its server, its client and their commands.
//!
//! ```text
//! HTTP ─ front ═ ring of nodes on Timely workers
//!          └─ journal ─ catalogue (Differential views) ─ queries and watches
//! ```
//!
//! A write goes round the ring to its three replicas, then into the journal, and is acknowledged once that is synced.
//! Programs use this crate through `desilt`, which re-exports the part that is promised.

mod catalogue;
mod client;
mod commands;
mod journal;
mod ring;
mod server;
mod wire;

pub use client::{Client, Lease, Watch};
#[doc(hidden)]
pub use commands::{Args, parse_attribute, run};
pub use wire::{Change, Entry, Source};
