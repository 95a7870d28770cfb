//! Turns a stream into text. Each worker serializes its own records, and the one that writes puts them in order.

use desilt_core::driver::{Merge, Order, Stamped, decode};
use desilt_core::{Error, ErrorKind, Result};
use desilt_io::{Flattener, Packing};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::write::Block;
use super::{Flow, Progress};
use crate::stage::{Home, Snapshot, Stage, Turn};
use crate::summary::ROWS_OUT;

/// In: records (local). Out: their JSON (exchange), for worker 0 unless each worker writes a part.
pub(crate) fn encode<T: Serialize + 'static>(turn: &mut Turn, parts: bool) -> Result<()> {
    let Flow::<T> { records, progress } = turn.take(0);
    turn.report.counts.add(ROWS_OUT, records.len() as u64);
    let mut json = Vec::new();
    let as_json = |Stamped { stamp, value }| match serde_json::to_writer::<_, T>(&mut json, &value) {
        Ok(()) => Ok(Stamped { stamp, value: ByteBuf::from(json.drain(..).as_slice()) }),
        Err(cause) => Err(Error::new(ErrorKind::Output, format!("cannot write a record as JSON: {cause}"))),
    };
    let records = records.into_iter().map(as_json).collect::<Result<_>>()?;
    turn.send(0, if parts { turn.place.worker } else { 0 }, Flow { records, progress })
}

#[derive(Serialize, Deserialize)]
enum Stored {
    Records(Vec<Stamped<ByteBuf>>),
    Columns(Vec<String>),
}

/// In: JSON (exchange). Out: blocks (exchange, to the same worker).
pub(crate) struct Gather {
    worker: usize,
    waiting: Merge<ByteBuf>,
    /// The delimiter and columns, if it writes CSV.
    csv: Option<(u8, Flattener)>,
    packing: Packing,
}

impl Gather {
    pub fn new(worker: usize, order: Order, csv: Option<(u8, Vec<String>)>, packing: Packing) -> Self {
        let csv = csv.map(|(delimiter, columns)| (delimiter, Flattener::new(delimiter, columns)));
        Self { worker, waiting: Merge::new(order), csv, packing }
    }
}

impl Stage for Gather {
    fn step(&mut self, turn: &mut Turn) -> Result<()> {
        let flows = turn.gather::<Flow<ByteBuf>>(0)?;
        let progress = Progress::of_all(flows.iter().map(|flow| flow.progress));
        flows.into_iter().for_each(|flow| self.waiting.push(flow.records));
        let (mut head, mut text) = (Vec::new(), Vec::new());
        for Stamped { value: json, .. } in self.waiting.release(progress.limit()) {
            match &mut self.csv {
                Some((_, flattener)) => flattener.write(&json, &mut text)?,
                None => [&json[..], b"\n"].into_iter().for_each(|part| text.extend_from_slice(part)),
            }
        }
        if text.is_empty() && !progress.ended {
            return Ok(());
        }
        self.csv.iter().for_each(|(_, flattener)| flattener.write_header(&mut head));
        let bytes = if text.is_empty() { text } else { self.packing.pack(text)? };
        turn.send(0, self.worker, Block { index: 0, head: Some(head), bytes })
    }

    fn save(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        if let Some((_, flattener)) = self.csv.as_ref().filter(|(_, flattener)| !flattener.columns().is_empty()) {
            snapshot.add(Home::Share(self.worker as u64), &Stored::Columns(flattener.columns().to_vec()))?;
        }
        snapshot.add(Home::Share(self.worker as u64), &Stored::Records(self.waiting.iter().cloned().collect()))
    }

    fn restore(&mut self, piece: &[u8]) -> Result<()> {
        match (decode(piece)?, &mut self.csv) {
            (Stored::Records(records), _) => self.waiting.push(records),
            (Stored::Columns(columns), Some((delimiter, flattener))) => {
                *flattener = Flattener::new(*delimiter, columns)
            }
            (Stored::Columns(_), None) => {}
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.waiting.bytes()
    }
}
