//! The `desilt` command.

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;
use desilt::generate;

/// A dataflow engine that cleans dirty sensor streams
#[derive(Parser)]
#[command(version)]
enum Command {
    Generate(generate::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Generate(args) => generate::run(args),
    };
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("error: {error}");
            ExitCode::from(if error.kind() == ErrorKind::InvalidInput { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}
