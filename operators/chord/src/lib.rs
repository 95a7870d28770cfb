//! A replicated Chord ring of data-source descriptions. Nothing here starts a thread, reads a clock or touches a file.
//!
//! A [`Node`] is a state machine: messages and ticks go in, and messages and events come out in an [`Outbox`]. A host
//! carries the messages. The registry's host is a Timely dataflow; the one in [`simulation`] loses, delays and
//! reorders them. This crate serves `desilt-registry`, and its interface changes with it.
//!
//! ```
//! use desilt_chord::simulation::Network;
//! use desilt_chord::{Description, Operation, Registration};
//!
//! let mut ring = Network::new(8, 32, 1);
//! let valve = Registration::new(Description::from_iter([2, 0]), "SN-1", "mqtt://plant/valve", None)?;
//! let key = valve.key();
//! ring.call(key, Operation::put(valve, 1));
//!
//! let answer = ring.call(key, Operation::Get).unwrap();
//! assert_eq!(answer.live().unwrap().registration.provider(), "SN-1");
//! # Ok::<(), desilt_chord::Invalid>(())
//! ```

mod description;
mod id;
mod layout;
mod liveness;
mod message;
mod node;
mod position;
mod record;
pub mod simulation;
mod store;
mod survey;
mod table;

pub use description::{Description, Pattern};
pub use id::{Id, NodeId, Peer};
pub use layout::Layout;
pub use message::{Answer, Envelope, Event, Operation, Outbox};
pub use node::Node;
pub use record::{Record, Registration, Revision};
pub use survey::{NodeReport, PositionReport, Survey};
pub use table::{Attribute, Invalid, Table};

/// Distinct nodes that hold each entry, so that any two may fail at once.
pub const REPLICAS: usize = 3;

/// Positions that a node takes on the ring. With 32, the busiest node owns about twice the mean at most.
pub const POSITIONS: usize = 32;
