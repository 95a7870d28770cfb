//! A registry of data sources on a Chord ring: its server, and the commands.
//!
//! ```text
//! HTTP ─ front ═ ring of nodes on Timely workers
//!          └─ journal ─ catalogue (Differential views) ─ queries and watches
//! ```
//!
//! A write goes round the ring to its three replicas, then into the journal, and is acknowledged once that is synced.
//! This crate is part of the `desilt` binary, and its API is not promised.

mod catalogue;
mod commands;
mod journal;
mod ring;
mod server;
mod wire;

pub use commands::{Args, run};
