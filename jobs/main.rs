//! The `desilt` command.

use std::process::ExitCode;

/// Rounds allocate and free columns across threads, which the system's allocator returns to the kernel each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    desilt::Program::new().main()
}
