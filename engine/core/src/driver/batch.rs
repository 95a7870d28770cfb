//! A parsed chunk, and its division into a batch for each worker.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::{Columns, LATE, Reject, TextColumn, key_worker};
use crate::Timestamp;

/// The readable rows of one chunk, in input order.
#[derive(Debug)]
pub struct Parsed {
    /// The rows, numbered within the chunk until [`number_from`](Self::number_from).
    pub columns: Columns,
    /// Each row's key, as [`intern`](Self::intern) numbered it.
    pub key_of_row: Vec<u32>,
    keys: TextColumn,
    key_numbers: HashTable<u32>,
    hasher: RandomState,
    /// Which rows came late; empty if none did.
    late: Vec<bool>,
}

/// The rows of a chunk that came late.
#[derive(Debug, Default)]
pub struct Disorder {
    /// The rows.
    pub rejects: Vec<Reject>,
    /// The most by which one was behind the greatest time before it.
    pub greatest: Duration,
}

impl Parsed {
    /// A chunk to be filled, with these empty columns.
    pub fn new(columns: Columns) -> Self {
        Self {
            columns,
            key_of_row: Vec::new(),
            keys: TextColumn::default(),
            key_numbers: HashTable::new(),
            hasher: RandomState::default(),
            late: Vec::new(),
        }
    }

    /// Makes room for so many rows.
    pub fn reserve(&mut self, rows: usize) {
        self.key_of_row.reserve(rows);
        self.columns.rows.reserve(rows);
        self.columns.times.reserve(rows);
        for column in &mut self.columns.numbers {
            column.values.reserve(rows);
            column.decimals.reserve(rows);
        }
    }

    /// The number of a key within this chunk.
    #[inline]
    pub fn intern(&mut self, key: &str) -> u32 {
        let hash = self.hasher.hash_one(key);
        if let Some(&number) = self.key_numbers.find(hash, |&number| self.keys.get(number as usize) == key) {
            return number;
        }
        let number = self.key_numbers.len() as u32;
        self.keys.push(key);
        self.key_numbers.insert_unique(hash, number, |&number| self.hasher.hash_one(self.keys.get(number as usize)));
        number
    }

    /// The key of the row at `index`.
    pub fn key(&self, index: usize) -> &str {
        self.keys.get(self.key_of_row[index] as usize)
    }

    /// Numbers the rows on from those of earlier chunks. Without a time column, row n is at n ns.
    pub fn number_from(&mut self, rows_before: u64, timed: bool) {
        self.columns.rows.iter_mut().for_each(|row| *row += rows_before);
        if !timed {
            self.columns.times =
                self.columns.rows.iter().map(|&row| Timestamp::from_nanos(row.cast_signed())).collect();
        }
    }

    /// Leaves out each row that is further than `lateness` behind the `greatest` time before it, and moves that on.
    pub fn drop_late(&mut self, greatest: &mut Timestamp, lateness: Duration) -> Disorder {
        let mut disorder = Disorder::default();
        for (index, &time) in self.columns.times.iter().enumerate() {
            if time >= *greatest {
                *greatest = time;
            } else if time < *greatest - lateness {
                self.late.resize(self.columns.times.len(), false);
                self.late[index] = true;
                disorder.rejects.push(Reject { row: self.columns.rows[index], reason: LATE.to_owned() });
                disorder.greatest = disorder.greatest.max(greatest.since(time));
            }
        }
        disorder
    }

    /// Whether [`drop_late`](Self::drop_late) left out the row at `index`.
    #[inline]
    pub fn is_late(&self, index: usize) -> bool {
        self.late.get(index) == Some(&true)
    }

    /// One batch for each worker: its rows `by_key` and then in input order, or else by time.
    pub fn into_batches(self, workers: usize, by_key: bool) -> Vec<Batch> {
        let mut batches = vec![Batch::default(); workers];
        // Each key's worker, and its number there.
        let homes: Vec<(usize, u32)> = (self.keys.iter())
            .map(|key| {
                let worker = key_worker(key, workers);
                batches[worker].keys.push(key);
                (worker, batches[worker].keys.iter().len() as u32 - 1)
            })
            .collect();
        let picks =
            if by_key { self.pick_by_key(&homes, &mut batches) } else { self.pick_by_time(&homes, &mut batches) };
        for (batch, picks) in batches.iter_mut().zip(picks) {
            batch.columns = self.columns.select(&picks);
        }
        batches
    }

    /// A counting sort.
    fn pick_by_key(&self, homes: &[(usize, u32)], batches: &mut [Batch]) -> Vec<Vec<u32>> {
        let mut next = vec![0_u32; homes.len()];
        self.key_of_row.iter().for_each(|&key| next[key as usize] += 1);
        for (next, &(worker, _)) in next.iter_mut().zip(homes) {
            let ends = &mut batches[worker].index;
            let start = ends.last().copied().unwrap_or(0);
            ends.push(start + std::mem::replace(next, start));
        }
        let rows = |batch: &Batch| batch.index.last().map_or(0, |&end| end as usize);
        let mut picks: Vec<Vec<u32>> = batches.iter().map(|batch| vec![0; rows(batch)]).collect();
        for (index, &key) in (0..).zip(&self.key_of_row) {
            let next = &mut next[key as usize];
            picks[homes[key as usize].0][*next as usize] = index;
            *next += 1;
        }
        picks
    }

    fn pick_by_time(&self, homes: &[(usize, u32)], batches: &mut [Batch]) -> Vec<Vec<u32>> {
        let mut picks = vec![Vec::new(); batches.len()];
        for (index, &key) in (0_u32..).zip(&self.key_of_row).filter(|&(index, _)| !self.is_late(index as usize)) {
            picks[homes[key as usize].0].push(index);
        }
        for (picks, batch) in picks.iter_mut().zip(batches) {
            picks.sort_by_key(|&index| self.columns.times[index as usize]);
            batch.index = picks.iter().map(|&index| homes[self.key_of_row[index as usize] as usize].1).collect();
        }
        picks
    }
}

/// The rows of one chunk that belong to one worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// The distinct keys.
    pub keys: TextColumn,
    /// In a batch sorted by key, where each key's rows end. In one sorted by time, each row's key.
    pub index: Vec<u32>,
    /// The rows.
    pub columns: Columns,
}
