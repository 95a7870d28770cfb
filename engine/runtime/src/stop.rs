//! Ctrl-C and SIGTERM, for a live job.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Set once the job should decide what is waiting, and end.
pub static STOP: AtomicBool = AtomicBool::new(false);

/// A process gets a terminal's Ctrl-C twice if its supervisor passes that on. A later signal is one of impatience.
const ECHO: Duration = Duration::from_secs(1);

/// Has the first signal set [`STOP`], and another end the process.
pub fn stop_on_signals() {
    let mut first: Option<Instant> = None;
    // That fails only if the program has a handler already.
    let _ = ctrlc::set_handler(move || {
        STOP.store(true, Ordering::Relaxed);
        if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
            crate::logs::error("stopped before all was written");
            std::process::exit(1);
        }
    });
}

pub(crate) fn is_stopping() -> bool {
    STOP.load(Ordering::Relaxed)
}
