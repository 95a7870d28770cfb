//! desilt.

pub mod generate;
