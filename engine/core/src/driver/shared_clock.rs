//! The out-of-order buffer for rows whose keys share one watermark.

use super::keyed_state::{KeyedState, OnRows};
use super::{Batch, KEY_GROUPS, key_group};
use crate::{BatchOperator, Timestamp};

/// Batches wait whole, each sorted by time, and the watermark takes a prefix of each: no row is copied.
#[derive(Default)]
pub(super) struct SharedClock {
    runs: Vec<Run>,
}

struct Run {
    batch: Batch,
    /// The first row not yet released.
    next: usize,
    /// The lowest row number in the batch.
    oldest: u64,
}

/// A waiting row. The derived order is by time, then by row number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    time: Timestamp,
    row: u64,
    run: u32,
    index: u32,
}

impl SharedClock {
    pub fn push(&mut self, batch: Batch) {
        if let Some(&oldest) = batch.columns.rows.iter().min() {
            self.runs.push(Run { batch, next: 0, oldest });
        }
    }

    /// Gives the operator every row up to `watermark`.
    pub fn release<O: BatchOperator>(&mut self, watermark: Timestamp, keys: &mut KeyedState<OnRows<O>>) {
        for Place { time, row, run, index } in self.waiting_until(watermark) {
            let (run, index) = (&mut self.runs[run as usize], index as usize);
            let rows = run.batch.columns.slice(index..index + 1);
            keys.event(key_of(&run.batch, index), time, row, |logic, state, cx| logic.0.on_rows(state, rows, cx));
            run.next = index + 1;
        }
        self.runs.retain(|run| run.next < run.batch.index.len());
    }

    fn waiting_until(&self, limit: Timestamp) -> Vec<Place> {
        let mut places = Vec::new();
        for (run, Run { batch, next, .. }) in (0..).zip(&self.runs) {
            let (times, rows) = (&batch.columns.times, &batch.columns.rows);
            let ready = *next..times.partition_point(|&time| time <= limit);
            places.extend(ready.map(|index| Place { time: times[index], row: rows[index], run, index: index as u32 }));
        }
        // The stable sort finds the runs and merges them.
        places.sort();
        places
    }

    /// A row number, at most `limit`, that no waiting row is before.
    pub fn oldest_waiting(&self, limit: u64) -> u64 {
        self.runs.iter().map(|run| run.oldest).fold(limit, u64::min)
    }

    pub fn bytes(&self) -> usize {
        self.runs.iter().map(|run| run.batch.columns.bytes()).sum()
    }

    /// Copies of the waiting rows, in one batch for each key group that has any.
    pub fn by_group(&self) -> Vec<Option<Batch>> {
        let mut groups = vec![None::<Batch>; KEY_GROUPS];
        for Place { run, index, .. } in self.waiting_until(Timestamp::MAX) {
            let (batch, index) = (&self.runs[run as usize].batch, index as usize);
            let key = key_of(batch, index);
            let group = groups[key_group(key)].get_or_insert_default();
            group.index.push(group.index.len() as u32);
            group.keys.push(key);
            group.columns.extend(batch.columns.slice(index..index + 1));
        }
        groups
    }
}

#[inline]
fn key_of(batch: &Batch, index: usize) -> &str {
    batch.keys.get(batch.index[index] as usize)
}
