//! Starts a job's threads, which log to wherever the thread does that started them.

use std::sync::mpsc::{self, Receiver};
use std::thread;

use desilt_core::{Error, Result};
use tracing::Dispatch;
use tracing::dispatcher::{get_default, with_default};

/// Wraps the body of a new thread, so that it logs to the calling thread's subscriber.
///
/// A program that runs several jobs at once can then tell their warnings apart, by giving each its own subscriber.
pub fn with_callers_logs<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let subscriber = get_default(Dispatch::clone);
    move || with_default(&subscriber, work)
}

/// Calls `read` on a thread of its own until that fails or gives the last item, and returns what it gives.
///
/// The calling thread is unparked for each item. The reading thread also ends once the receiver is dropped.
pub fn read_on_thread<T: Send + 'static>(
    name: &str,
    mut read: impl FnMut() -> Result<T> + Send + 'static,
    is_last: fn(&T) -> bool,
) -> Result<Receiver<Result<T>>> {
    let (sender, items) = mpsc::sync_channel(1);
    let consumer = thread::current();
    let read_all = move || {
        loop {
            let item = read();
            let has_more = item.as_ref().is_ok_and(|item| !is_last(item));
            let was_sent = sender.send(item).is_ok();
            consumer.unpark();
            if !has_more || !was_sent {
                break;
            }
        }
    };
    thread::Builder::new()
        .name(name.into())
        .spawn(with_callers_logs(read_all))
        .map_err(|cause| Error::input(format!("cannot start a thread to read the input: {cause}")))?;
    Ok(items)
}
