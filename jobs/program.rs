//! The command line, and what a program of one's own can add to it.

use std::process::ExitCode;

use clap::Parser;

use crate::clean::method::{Method, Methods};
use crate::measure::{evaluate, tune};
use crate::{clean, detect, generate};

/// A dataflow engine that cleans dirty sensor streams
#[derive(Parser)]
#[command(name = "desilt", version)]
enum Command {
    Clean(Box<clean::Args>),
    Evaluate(Box<evaluate::Args>),
    Tune(Box<tune::Args>),
    Detect(Box<detect::Args>),
    Visits(Box<detect::visits::Args>),
    Registry(desilt_registry::Args),
    Generate(generate::Args),
}

/// A binary with all of desilt's commands, and with methods and operators of your own.
#[derive(Debug, Default)]
#[must_use]
pub struct Program {
    methods: Methods,
}

impl Program {
    /// Just desilt.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a cleaning method to `clean`, `evaluate`, `tune` and job files.
    pub fn method(mut self, method: Method) -> Self {
        self.methods.0.push(method);
        self
    }

    /// Runs the command that the program's arguments name.
    pub fn main(self) -> ExitCode {
        crate::exit(match Command::parse() {
            Command::Clean(args) => clean::run(*args, &self.methods),
            Command::Evaluate(args) => evaluate::run(*args, &self.methods),
            Command::Tune(args) => tune::run(*args, &self.methods),
            Command::Detect(args) => detect::run(*args),
            Command::Visits(args) => detect::visits::run(*args),
            Command::Registry(args) => desilt_registry::run(args),
            Command::Generate(args) => generate::run(args),
        })
    }
}
