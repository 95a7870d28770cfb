//! The log of one partition, with Kafka's rules for idempotence and transactions.

use std::collections::BTreeMap;
use std::ops::Range;

use super::requests::error;
use super::wire::{Request, Response};

/// Where the fields of a record batch begin.
const CHECKSUM: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;

/// The bits of a batch's attributes.
const CODEC: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;

/// A record batch. Its records stay as they came, compressed or not.
pub struct Batch {
    pub offsets: Range<i64>,
    pub bytes: Vec<u8>,
}

impl Batch {
    /// Returns the number of the batch's compression, which is 0 for none.
    pub fn codec(&self) -> u8 {
        self.bytes[ATTRIBUTES + 1] & CODEC
    }

    /// Overwrites the first byte of `text` in an uncompressed batch, to make what no client here would write.
    pub fn overwrite(&mut self, text: &[u8], byte: u8) {
        let start = self.bytes.windows(text.len()).position(|window| window == text);
        self.bytes[start.unwrap()] = byte;
        set_checksum(&mut self.bytes);
    }
}

#[derive(Default)]
pub struct Log {
    pub batches: Vec<Batch>,
    pub start: i64,
    pub end: i64,
    /// The producer and the offsets of each aborted transaction, with its marker.
    pub aborted: Vec<(i64, Range<i64>)>,
    /// The first offset of each producer's open transaction.
    open: BTreeMap<i64, i64>,
    /// The next sequence number for each producer and epoch.
    sequences: BTreeMap<(i64, i16), i32>,
}

impl Log {
    /// Ends the last batch with an offset that has no record, as if compaction had removed it.
    pub fn add_compacted_offset(&mut self) {
        let batch = self.batches.last_mut().unwrap();
        let delta = record_count(&batch.bytes);
        batch.bytes[LAST_OFFSET_DELTA..][..4].copy_from_slice(&delta.to_be_bytes());
        set_checksum(&mut batch.bytes);
        batch.offsets.end += 1;
        self.end += 1;
    }

    /// Returns where the log ends for a reader, which is before any open transaction if it reads committed records.
    pub fn visible_end(&self, reads_committed: bool) -> i64 {
        let first_open = self.open.values().copied().min();
        first_open.filter(|_| reads_committed).unwrap_or(self.end)
    }

    /// Stores a producer's batch unless it is a repeat, and returns its first offset or an error code.
    pub fn append(&mut self, batch: &[u8], append_time: Option<i64>) -> Result<i64, i16> {
        let (producer, epoch, sequence) = producer_of(batch);
        if producer >= 0 {
            let expected = self.sequences.entry((producer, epoch)).or_default();
            if sequence < *expected {
                return Ok(-1);
            }
            if sequence > *expected {
                return Err(error::OUT_OF_ORDER_SEQUENCE_NUMBER);
            }
            *expected += record_count(batch);
        }

        let mut batch = batch.to_vec();
        if batch[ATTRIBUTES + 1] & TRANSACTIONAL != 0 {
            self.open.entry(producer).or_insert(self.end);
        }
        if let Some(millis) = append_time {
            batch[ATTRIBUTES + 1] |= LOG_APPEND_TIME;
            batch[MAX_TIMESTAMP..][..8].copy_from_slice(&millis.to_be_bytes());
            set_checksum(&mut batch);
        }
        Ok(self.push(batch))
    }

    /// Writes the marker that ends a producer's transaction.
    pub fn end_transaction(&mut self, producer: i64, epoch: i16, is_committed: bool) {
        // The record has a key of a version and the outcome, and a value of a version and the coordinator's epoch.
        let record = [32, 0, 0, 0, 8, 0, 0, 0, u8::from(is_committed), 12, 0, 0, 0, 0, 0, 0, 0];
        let mut batch = Response::default();
        // The offset, the length, the leader's epoch, the format and the checksum.
        batch.i64(0).count(49 + record.len()).i32(0).i8(2).i32(0);
        // The attributes, the last offset's delta and two timestamps.
        batch.raw(&[0, TRANSACTIONAL | CONTROL]).i32(0).i64(0).i64(0);
        batch.i64(producer).i16(epoch).i32(-1).count(1).raw(&record);
        set_checksum(&mut batch.0);
        self.push(batch.0);

        if let Some(first) = self.open.remove(&producer)
            && !is_committed
        {
            self.aborted.push((producer, first..self.end));
        }
    }

    /// Returns the offset of the first batch that has a record from this time on.
    pub fn offset_at(&self, millis: i64) -> Option<i64> {
        let is_late_enough = |batch: &&Batch| Request(&batch.bytes[MAX_TIMESTAMP..]).i64() >= millis;
        Some(self.batches.iter().find(is_late_enough)?.offsets.start)
    }

    /// Returns the batches that have any of these offsets, up to the one that reaches `max_bytes`.
    pub fn read(&self, offsets: Range<i64>, max_bytes: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        for batch in &self.batches {
            if batch.offsets.end > offsets.start && batch.offsets.start < offsets.end && bytes.len() < max_bytes {
                bytes.extend_from_slice(&batch.bytes);
            }
        }
        bytes
    }

    /// Removes the batches before `offset`, as retention does.
    pub fn expire(&mut self, offset: i64) {
        self.batches.retain(|batch| batch.offsets.end > offset);
        self.start = offset;
    }

    fn push(&mut self, mut bytes: Vec<u8>) -> i64 {
        let first = self.end;
        self.end += i64::from(record_count(&bytes));
        bytes[..8].copy_from_slice(&first.to_be_bytes());
        let offsets = first..self.end;
        self.batches.push(Batch { offsets, bytes });
        first
    }
}

/// Returns the producer's id, its epoch and the first sequence number of a batch.
pub fn producer_of(batch: &[u8]) -> (i64, i16, i32) {
    let mut fields = Request(&batch[PRODUCER_ID..]);
    (fields.i64(), fields.i16(), fields.i32())
}

fn record_count(batch: &[u8]) -> i32 {
    Request(&batch[LAST_OFFSET_DELTA..]).i32() + 1
}

/// Stores a batch's CRC-32C in it.
fn set_checksum(batch: &mut [u8]) {
    let mut checksum = u32::MAX;
    for &byte in &batch[ATTRIBUTES..] {
        checksum ^= u32::from(byte);
        for _ in 0..8 {
            checksum = (checksum >> 1) ^ ((checksum & 1) * 0x82f6_3b78);
        }
    }
    batch[CHECKSUM..ATTRIBUTES].copy_from_slice(&(!checksum).to_be_bytes());
}
