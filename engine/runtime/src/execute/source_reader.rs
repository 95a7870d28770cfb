//! Reads each source on a thread of its own, and chooses the batches that go into the next round.

use std::sync::mpsc::{self, Receiver};

use desilt_core::{Result, Timestamp};
use desilt_io::read_on_thread;

use super::panics::catch_panic;
use super::source::NextBatch;
use crate::checkpoint::{SourceBatch, SourceOffset};

/// The coordinator's handle on the thread that reads one source.
pub(super) struct SourceReader {
    batches: Receiver<Result<SourceBatch>>,
    pub is_live: bool,
    /// The source's offset after the last batch that was taken.
    pub offset: SourceOffset,
    pub bytes_read: u64,
    pub ended: bool,
    /// The greatest event time that the source's rows are known to have reached.
    pub max_event_time: Timestamp,
}

impl SourceReader {
    /// Starts the reading thread, which unparks the calling thread whenever it has a batch.
    pub fn start(mut next_batch: NextBatch, offset: SourceOffset, is_live: bool) -> Result<Self> {
        let read = move || catch_panic(&mut next_batch);
        let batches = read_on_thread("reader", read, |batch| batch.ended)?;
        Ok(Self {
            batches,
            is_live,
            offset,
            bytes_read: 0,
            ended: false,
            max_event_time: Timestamp::MIN,
        })
    }

    /// Returns the reader of a lookup file. It gives no batches, since the coordinator dispatches that file whole.
    pub fn of_lookup(offset: SourceOffset) -> Self {
        let (_, batches) = mpsc::sync_channel(0);
        Self {
            batches,
            is_live: false,
            offset,
            bytes_read: 0,
            ended: true,
            max_event_time: Timestamp::MIN,
        }
    }

    /// Takes the source's next batch, if one is ready.
    pub fn try_take(&mut self) -> Result<Option<SourceBatch>> {
        let Ok(batch) = self.batches.try_recv() else {
            return Ok(None);
        };
        let batch = batch?;
        self.offset = batch.offset.clone();
        self.bytes_read = batch.bytes_read;
        self.ended = batch.ended;
        Ok(Some(batch))
    }
}

/// Takes one batch for each source, an empty one where none is ready. Returns `None` if no source has one ready.
///
/// A file that is ahead of another in event time is made to wait, since a join would only have to buffer its rows.
pub(super) fn take_ready_batches(readers: &mut [SourceReader]) -> Result<Option<Vec<SourceBatch>>> {
    let slowest_file_time = readers
        .iter()
        .filter(|reader| !reader.is_live && !reader.ended)
        .map(|reader| reader.max_event_time)
        .min()
        .unwrap_or(Timestamp::MAX);

    let mut batches = Vec::new();
    for reader in readers {
        let may_advance = reader.is_live || reader.max_event_time <= slowest_file_time;
        batches.push(if may_advance { reader.try_take()? } else { None });
    }

    if batches.iter().all(Option::is_none) {
        return Ok(None);
    }
    Ok(Some(batches.into_iter().map(Option::unwrap_or_default).collect()))
}
