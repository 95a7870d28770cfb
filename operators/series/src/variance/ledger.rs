//! The newest repairs of a series: those held back in case the change is real, and those that ARX looks back on.

use serde::{Deserialize, Serialize};

use super::settings::MAX_ORDER;
use crate::{Reason, Repair};

/// One more bad value in a row than this is a real change.
const LONGEST_RUN: usize = 10;

const _: () = assert!(LONGEST_RUN <= MAX_ORDER, "a ledger of MAX_ORDER entries must hold a whole run");

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    index: u64,
    raw: f64,
    value: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// Oldest first. Invariant: `held <= run <= entries.len() <= MAX_ORDER`.
    entries: Vec<Entry>,
    /// How many of the newest values were bad.
    run: usize,
    /// How many of those are not yet reported: fewer, if the output could not wait.
    held: usize,
}

impl Ledger {
    pub fn held(&self) -> usize {
        self.held
    }

    /// Whether another bad value would show the run to be a real change.
    pub fn run_is_full(&self) -> bool {
        self.run >= LONGEST_RUN
    }

    /// What was added to the values before the one at `index`, newest first, or `None` if the last `order` were good.
    #[inline]
    pub fn corrections(&self, index: u64, order: usize) -> Option<[f64; MAX_ORDER]> {
        let within_reach = |entry: &&Entry| index - entry.index <= order as u64;
        self.entries.last().filter(within_reach)?;
        let mut corrections = [0.0; MAX_ORDER];
        for entry in self.entries.iter().rev().take_while(within_reach) {
            corrections[(index - entry.index - 1) as usize] = entry.value - entry.raw;
        }
        Some(corrections)
    }

    /// Adds a repair to the run. Older ones are kept only while a model of the given order can reach them.
    #[inline]
    pub fn hold(&mut self, index: u64, raw: f64, value: f64, order: usize) {
        if self.run == 0 && self.entries.last().is_some_and(|last| index - last.index > order as u64) {
            self.entries.clear();
        } else if self.entries.len() == MAX_ORDER {
            self.entries.remove(0);
        }
        self.entries.push(Entry { index, raw, value });
        self.run += 1;
        self.held += 1;
    }

    /// Reports the held repairs. The run may yet go on.
    #[inline]
    pub fn release(&mut self, repairs: &mut Vec<Repair>) {
        for entry in &self.entries[self.entries.len() - self.held..] {
            if entry.value != entry.raw {
                repairs.push(Repair::new(entry.index, entry.raw, entry.value, Reason::Variance));
            }
        }
        self.held = 0;
    }

    /// A good value came, so the run was an error.
    #[inline]
    pub fn end_run(&mut self, repairs: &mut Vec<Repair>) {
        self.release(repairs);
        self.run = 0;
    }

    /// The run was a real change: forgets its repairs, and returns its raw values, newest first.
    pub fn revoke_run(&mut self) -> impl Iterator<Item = f64> {
        let first = self.entries.len() - self.run;
        (self.run, self.held) = (0, 0);
        self.entries.drain(first..).rev().map(|entry| entry.raw)
    }
}
