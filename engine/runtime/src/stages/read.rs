//! Reads a table in two steps. Workers parse their chunks side by side and tell each other what they found; then each
//! knows the number of every row, and the watermark at it.

use std::sync::Arc;

use desilt_core::driver::{Mark, Stamp, Stamped, decode};
use desilt_core::{Key, Result, Timestamp};
use desilt_io::{Chunk, HeldChunk, Layout, ParsedChunk, Parser, RowReader, Splicer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ledger::SetAside;
use super::operate::Advance;
use super::splice::Waiting;
use super::{Flow, Numbered, Progress};
use crate::stage::{Home, Snapshot, Stage, Turn};
use crate::summary::ROWS_IN;

/// What the other workers need to know of a chunk.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Tally {
    index: u64,
    rows: u64,
    greatest: Timestamp,
}

struct Read<T> {
    index: u64,
    chunk: Chunk,
    found: ParsedChunk,
    /// A record for each row that could be read, if the reader makes records.
    records: Vec<T>,
}

type Convert<T> = fn(&mut Parser, &mut RowReader, &Chunk) -> Result<(ParsedChunk, Vec<T>)>;

/// In: chunks. Out: what it read (local), tallies (exchange).
pub(crate) struct Parse<T> {
    parser: Parser,
    rows: RowReader,
    convert: Convert<T>,
}

impl Parse<()> {
    pub fn columns(parser: Parser, layout: &Layout) -> Result<Self> {
        Ok(Self {
            parser,
            rows: RowReader::new(layout)?,
            convert: |parser, _, chunk| Ok((parser.parse(chunk)?, Vec::new())),
        })
    }
}

impl<T: DeserializeOwned> Parse<T> {
    pub fn records(parser: Parser, layout: &Layout) -> Result<Self> {
        let convert: Convert<T> = |parser, rows, chunk| {
            let mut records = Vec::new();
            let found = parser.parse_with(chunk, |cells| Ok(rows.read(cells)?.map(|record| records.push(record))))?;
            Ok((found, records))
        };
        Ok(Self { parser, rows: RowReader::new(layout)?, convert })
    }
}

impl<T: Send + 'static> Stage for Parse<T> {
    fn step(&mut self, turn: &mut Turn) -> Result<()> {
        let (mut read, mut tallies) = (Vec::new(), Vec::new());
        for Numbered { index, chunk, .. } in turn.take::<Vec<Numbered>>(0) {
            let (found, records) = (self.convert)(&mut self.parser, &mut self.rows, &chunk)?;
            let greatest = found.parsed.columns.times.iter().copied().max().unwrap_or(Timestamp::MIN);
            tallies.push(Tally { index, rows: found.starts.len() as u64, greatest });
            read.push(Read { index, chunk, found, records });
        }
        turn.give(0, read);
        (0..turn.place.workers).filter(|_| !tallies.is_empty()).try_for_each(|to| turn.send(1, to, tallies.clone()))
    }
}

/// What a reader is, to the stages that make it up.
#[derive(Clone)]
pub(crate) struct Reading {
    pub source: usize,
    /// Its number in the plan.
    pub reader: usize,
    pub layout: Arc<Layout>,
    /// Whether it is the first to read its source, and so counts the rows.
    pub first: bool,
    pub clock_per_key: bool,
}

/// How far the table has been read. Every worker has the same.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Count {
    rows: u64,
    greatest: Timestamp,
}

/// A chunk whose rows have their numbers. Its `malformed` ones include those that are late for the shared clock.
struct Settled<T> {
    read: Read<T>,
    rows_before: u64,
}

struct Counter {
    reading: Reading,
    count: Count,
}

impl Counter {
    fn new(reading: Reading) -> Self {
        Self { reading, count: Count { rows: 0, greatest: Timestamp::MIN } }
    }

    fn settle<T: 'static>(&mut self, turn: &mut Turn) -> Result<(Vec<Settled<T>>, Advance)> {
        let mut own = turn.take::<Vec<Read<T>>>(0).into_iter().peekable();
        let mut tallies = turn.gather::<Vec<Tally>>(1)?.concat();
        tallies.sort_unstable_by_key(|tally| tally.index);
        let (lateness, timed) = (turn.tick.lateness[self.reading.reader].allowed, !self.reading.layout.time.is_empty());
        let (mut settled, mut spans) = (Vec::new(), Vec::new());
        for tally in tallies {
            let Count { rows: rows_before, mut greatest } = self.count;
            if let Some(mut read) = own.next_if(|read| read.index == tally.index) {
                let ParsedChunk { parsed, malformed, .. } = &mut read.found;
                parsed.number_from(rows_before, timed);
                malformed.iter_mut().for_each(|reject| reject.row += rows_before);
                if !self.reading.clock_per_key {
                    malformed.append(&mut parsed.drop_late(&mut greatest, lateness).rejects);
                    malformed.sort_by_key(|reject| reject.row);
                }
                turn.report.counts.add(ROWS_IN, if self.reading.first { tally.rows } else { 0 });
                settled.push(Settled { read, rows_before });
            }
            let rows = rows_before + tally.rows;
            let greatest = if timed { greatest.max(tally.greatest) } else { Timestamp::from_nanos(rows.cast_signed()) };
            self.count = Count { rows, greatest };
            spans.push((rows, tally.index));
        }
        let ended = turn.tick.ended[self.reading.source];
        let time = if ended { self.count.greatest } else { self.count.greatest - lateness };
        Ok((settled, Advance { spans, progress: Progress { mark: Mark { time, row: self.count.rows + 1 }, ended } }))
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.add(Home::Everyone, &self.count)
    }

    fn restore(&mut self, piece: &[u8]) -> Result<()> {
        decode(piece).map(|count| self.count = count)
    }
}

/// In: the outputs of [`Parse`]. Out: batches (exchange), the advance (local), the chunks to hold (local).
pub(crate) struct SettleColumns(Counter);

impl SettleColumns {
    pub fn new(reading: Reading) -> Self {
        Self(Counter::new(reading))
    }
}

impl Stage for SettleColumns {
    fn step(&mut self, turn: &mut Turn) -> Result<()> {
        let (settled, advance) = self.0.settle::<()>(turn)?;
        let mut waiting = Vec::new();
        for Settled { read: Read { index, chunk, found, .. }, rows_before } in settled {
            let batches = found.parsed.into_batches(turn.place.workers, self.0.reading.clock_per_key);
            for (to, batch) in batches.into_iter().enumerate().filter(|(_, batch)| !batch.index.is_empty()) {
                turn.send(0, to, (index, batch))?;
            }
            let held = HeldChunk { chunk, rows_before, starts: found.starts };
            waiting.push(Waiting { index, held, patches: Vec::new(), rejects: found.malformed });
        }
        turn.give(1, advance);
        turn.give(2, waiting);
        Ok(())
    }

    fn save(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        self.0.save(snapshot)
    }

    fn restore(&mut self, piece: &[u8]) -> Result<()> {
        self.0.restore(piece)
    }
}

/// In: the outputs of [`Parse`]. Out: records (local), rows set aside (exchange).
pub(crate) struct SettleRecords<T> {
    counter: Counter,
    splicer: Splicer,
    records: std::marker::PhantomData<T>,
}

impl<T> SettleRecords<T> {
    pub fn new(reading: Reading) -> Result<Self> {
        let splicer = Splicer::new(Arc::clone(&reading.layout), Vec::new(), false)?;
        Ok(Self { counter: Counter::new(reading), splicer, records: std::marker::PhantomData })
    }
}

impl<T: Send + 'static> Stage for SettleRecords<T> {
    fn step(&mut self, turn: &mut Turn) -> Result<()> {
        let (settled, Advance { progress, .. }) = self.counter.settle::<T>(turn)?;
        let (mut stamped, mut rejected) = (Vec::new(), Vec::new());
        for Settled { read: Read { chunk, found, records, .. }, rows_before } in settled {
            let ParsedChunk { parsed, starts, malformed } = found;
            let on_time = records.into_iter().enumerate().filter(|&(index, _)| !parsed.is_late(index));
            stamped.extend(on_time.map(|(index, value)| {
                let (time, row) = (parsed.columns.times[index], parsed.columns.rows[index]);
                Stamped { stamp: Stamp { time, row, key: Key::default(), branch: 0 }, value }
            }));
            rejected.append(&mut self.splicer.describe(&HeldChunk { chunk, rows_before, starts }, malformed));
        }
        turn.give(0, Flow { records: stamped, progress });
        turn.send(1, 0, SetAside { rejected, next_row: progress.limit().map_or(u64::MAX, |mark| mark.row) })
    }

    fn save(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        self.counter.save(snapshot)
    }

    fn restore(&mut self, piece: &[u8]) -> Result<()> {
        self.counter.restore(piece)
    }
}
