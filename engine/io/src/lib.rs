//! Formats, sources and sinks for desilt.
