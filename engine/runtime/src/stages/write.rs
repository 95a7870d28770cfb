//! The end of every output: blocks in order into a sink, on worker 0 or as a part from each worker.

use std::collections::BTreeMap;
use std::fs;

use desilt_core::driver::decode;
use desilt_core::{Error, ErrorKind, Result};
use desilt_io::{Destination, FileSink, Packing, Sink};
use serde::{Deserialize, Serialize};

use super::Numbered;
use crate::stage::{Home, Place, Snapshot, Stage, Tick, Turn};
use crate::summary::ROWS_OUT;

/// Packed records.
#[derive(Serialize, Deserialize)]
pub(crate) struct Block {
    /// Its place among the round's blocks.
    pub index: u64,
    /// What a file must begin with, where the plan could not know. Not packed.
    pub head: Option<Vec<u8>>,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// In: chunks, on any number of ports (local). Out: blocks (exchange).
pub(crate) fn pack(turn: &mut Turn, packing: Packing, parts: bool) -> Result<()> {
    for port in 0..turn.inputs.len() {
        for Numbered { index, chunk, rows } in turn.take::<Vec<Numbered>>(port) {
            turn.report.counts.add(ROWS_OUT, rows);
            if !chunk.text.is_empty() {
                let block = Block { index, head: None, bytes: packing.pack(chunk.text)? };
                turn.send(0, if parts { turn.place.worker } else { 0 }, block)?;
            }
        }
    }
    Ok(())
}

/// An output, as the plan knows it.
#[derive(Clone)]
pub(crate) struct Target {
    pub destination: Destination,
    /// The extension of its parts, if it has any.
    pub extension: &'static str,
    pub head: Vec<u8>,
    pub packing: Packing,
}

/// In: blocks (exchange).
pub(crate) struct Write {
    target: Target,
    place: Place,
    /// The length of each file that a checkpoint has left to this worker, by part.
    restored: BTreeMap<usize, u64>,
    /// This worker's own file, and those of workers that a resumed job no longer has.
    sinks: BTreeMap<usize, Box<dyn Sink>>,
    /// Whether its own file has its head.
    begun: bool,
}

impl Write {
    pub fn new(target: Target, place: Place) -> Self {
        Self { target, place, restored: BTreeMap::new(), sinks: BTreeMap::new(), begun: false }
    }

    fn file(&self, part: usize) -> Destination {
        let Target { destination, extension, .. } = &self.target;
        if destination.is_parts() { destination.part(part, extension) } else { destination.clone() }
    }

    fn open(&mut self) -> Result<()> {
        let destination = &self.target.destination;
        if destination.is_parts() {
            fs::create_dir_all(destination.name()).map_err(|cause| unusable(destination, &cause))?;
        }
        self.begun = self.restored.get(&self.place.worker).is_some_and(|&length| length > 0);
        for (part, length) in std::mem::take(&mut self.restored) {
            self.sinks.insert(part, Box::new(FileSink::resume(&self.file(part), length)?));
        }
        if !self.sinks.contains_key(&self.place.worker) {
            self.sinks.insert(self.place.worker, Box::new(FileSink::create(&self.file(self.place.worker))?));
        }
        Ok(())
    }
}

impl Stage for Write {
    fn step(&mut self, turn: &mut Turn) -> Result<()> {
        if self.sinks.is_empty() && (self.place.worker == 0 || self.target.destination.is_parts()) {
            self.open()?;
        }
        let Some(sink) = self.sinks.get_mut(&self.place.worker) else { return Ok(()) };
        let mut blocks = turn.gather::<Block>(0)?;
        blocks.sort_by_key(|block| block.index);
        if !self.begun && (!blocks.is_empty() || turn.tick.is_last()) {
            let head = blocks.first_mut().and_then(|block| block.head.take());
            sink.write(self.target.packing.pack(head.unwrap_or_else(|| self.target.head.clone()))?)?;
            self.begun = true;
        }
        blocks.into_iter().try_for_each(|block| sink.write(block.bytes))?;
        if turn.tick.is_last() {
            // A full disk must show before any output is renamed.
            sink.flush()?;
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.sinks.values().any(|sink| sink.is_closed())
    }

    fn save(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        for (&part, sink) in &mut self.sinks {
            snapshot.add(Home::Share(part as u64), &(part, sink.flush()?))?;
            snapshot.persists.push(sink.persist()?);
        }
        Ok(())
    }

    fn restore(&mut self, piece: &[u8]) -> Result<()> {
        decode(piece).map(|(part, length)| _ = self.restored.insert(part, length))
    }

    fn commit(&mut self, tick: &Tick) -> Result<()> {
        // These are left only if the job had finished before this run.
        for (&part, &length) in &self.restored {
            FileSink::check(&self.file(part), length, true)?;
            FileSink::complete(&self.file(part))?;
        }
        self.sinks.values_mut().try_for_each(|sink| sink.commit())?;
        let destination = &self.target.destination;
        if destination.is_parts() && self.place.worker.is_multiple_of(self.place.threads) {
            // An earlier run's further parts would be read as this one's.
            for (_, stale) in destination.parts().into_iter().filter(|&(part, _)| part >= tick.parts) {
                let removed = fs::remove_file(stale)
                    .or_else(|cause| if cause.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(cause) });
                removed.map_err(|cause| unusable(destination, &cause))?;
            }
        }
        Ok(())
    }
}

fn unusable(destination: &Destination, cause: &std::io::Error) -> Error {
    Error::new(ErrorKind::Output, format!("cannot write in {destination}: {cause}"))
}
