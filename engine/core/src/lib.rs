//! Batches, event time and keyed operators for desilt.
