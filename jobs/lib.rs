//! desilt.
