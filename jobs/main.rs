//! The `desilt` command.

use std::process::ExitCode;

use clap::Parser;
use desilt::{clean, generate};

/// Rounds allocate and free columns across threads, which the system's allocator returns to the kernel each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A dataflow engine that cleans dirty sensor streams
#[derive(Parser)]
#[command(version)]
enum Command {
    Clean(Box<clean::Args>),
    Generate(generate::Args),
}

fn main() -> ExitCode {
    desilt::exit(match Command::parse() {
        Command::Clean(args) => clean::run(*args),
        Command::Generate(args) => generate::run(args),
    })
}
