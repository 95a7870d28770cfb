//! The `desilt` command.

fn main() {}
