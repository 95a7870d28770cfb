//! Decides when a checkpoint is due, and stores it on a thread of its own while the job goes on.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use desilt_io::Persist;

use crate::checkpoint::{Checkpoint, Store};
use crate::cluster::Alarm;

pub(super) struct Keeper {
    store: Arc<Store>,
    every: Duration,
    last: Instant,
    /// Whether a round in flight will end in a checkpoint.
    expected: bool,
    storing: Option<JoinHandle<()>>,
}

impl Keeper {
    pub fn new(store: Store, every: Duration) -> Self {
        Self { store: Arc::new(store), every, last: Instant::now(), expected: false, storing: None }
    }

    /// Whether the next round should end in a checkpoint. A slow disk gets fewer, and never holds the job up.
    pub fn asks_for_one(&mut self) -> bool {
        let idle = !self.expected && self.storing.as_ref().is_none_or(JoinHandle::is_finished);
        let due = idle && self.last.elapsed() >= self.every;
        if due {
            (self.expected, self.last) = (true, Instant::now());
        }
        due
    }

    /// Stores a checkpoint, once the outputs that it counts on are safe.
    pub fn store(&mut self, checkpoint: Checkpoint, persists: Vec<Persist>, alarm: &Arc<Alarm>) {
        self.wait();
        let (store, alarm) = (Arc::clone(&self.store), Arc::clone(alarm));
        self.expected = false;
        self.storing = Some(thread::spawn(move || {
            alarm.check(persists.into_iter().try_for_each(|persist| persist()).and_then(|()| store.save(&checkpoint)));
        }));
    }

    pub fn wait(&mut self) {
        // Its failure has raised the alarm.
        let _ = self.storing.take().map(JoinHandle::join);
    }
}
