//! How a program ends.

use std::process::ExitCode;

use desilt_core::{ErrorKind, Result};

use crate::cluster;

/// Prints a job's error, if it has one, and gives its exit code: 0 when done, 2 on wrong usage, otherwise 1.
///
/// In a cluster it also tells the other processes why this one ends.
pub fn exit<T>(outcome: Result<T>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    cluster::announce(&error);
    if error.kind() == ErrorKind::Stopped {
        return ExitCode::SUCCESS;
    }
    if let Some(code) = cluster::leave_to_supervisor(&error) {
        return code;
    }
    crate::logs::error(&error);
    ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
}
