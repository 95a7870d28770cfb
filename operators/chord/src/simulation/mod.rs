//! The same nodes as the registry runs, on a seeded network that loses, delays and reorders their messages.

mod churn;
mod network;
mod recall;
mod scale;

pub use churn::{Churn, ChurnReport};
pub use network::{Fault, Network};
pub use recall::recall;
pub use scale::{Hops, greatest_load, hops};
