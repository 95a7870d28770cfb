//! Reads ahead in a pipe, so that the order of its rows can be measured before the job starts, as that of a file is.
//!
//! A pipe may carry a file, which soon ends, or a feed, which never does. So reading ahead has [`Limits`]. The chunks
//! that have been read are kept in a temporary file, from which the job takes them before it goes on with the pipe.

use std::env;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use desilt_core::driver::{decode, encode};
use desilt_core::{Error, Result};
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::chunk::{Chunk, ChunkReader};
use crate::read_on_thread;

/// A copy of up to this size stays in memory, so a small pipe needs no temporary directory.
const BYTES_IN_MEMORY: usize = 8 << 20;

/// The limits at which reading ahead ends, although the pipe has not.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The most bytes that are kept.
    bytes: u64,
    /// The longest wait for one chunk. It does not apply to the first, without which the job could not begin either.
    pause: Duration,
    /// The longest time for all the chunks after the first.
    time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            bytes: 1 << 30,
            pause: Duration::from_secs(2),
            time: Duration::from_secs(30),
        }
    }
}

/// One answer of a chunk reader, with the state that the reader had after it.
#[derive(Default, Serialize, Deserialize)]
struct Reading {
    /// The chunk, or `None` at the end of the input.
    chunk: Option<Chunk>,
    position: Vec<u8>,
    stored_bytes: u64,
}

impl Reading {
    fn take_from(reader: &mut dyn ChunkReader) -> Result<Self> {
        Ok(Self {
            chunk: reader.next()?,
            position: reader.position()?,
            stored_bytes: reader.stored_bytes(),
        })
    }
}

/// The readings that have been kept. Clones share the file, and each has its own place in it.
#[derive(Clone)]
struct KeptReadings {
    file: Arc<Mutex<SpooledTempFile>>,
    /// The bytes of each reading that has not been taken yet.
    extents: std::vec::IntoIter<Range<u64>>,
}

impl KeptReadings {
    fn next(&mut self) -> Result<Option<Reading>> {
        let Some(extent) = self.extents.next() else {
            return Ok(None);
        };
        let mut bytes = vec![0; (extent.end - extent.start) as usize];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(extent.start))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(|cause| Error::input(format!("cannot read the temporary copy of a pipe: {cause}")))?;
        decode(&bytes).map(Some)
    }
}

/// A chunk reader for a pipe of which the first part has been read ahead.
pub(super) struct ReadAhead {
    /// The readings that were read ahead. They are dropped once all are taken, which frees the disk.
    kept: Option<KeptReadings>,
    /// The reading that follows the kept ones, if there was no room for it.
    unkept: Option<Reading>,
    /// The rest of the pipe. It is `None` if the pipe has ended, and in a [preview](Self::preview).
    rest: Option<Receiver<Result<Reading>>>,
    /// The reading that was taken last, without its chunk.
    last: Reading,
}

impl ReadAhead {
    /// Reads from `pipe` until it ends or a limit is reached.
    pub fn read(mut pipe: Box<dyn ChunkReader>, limits: Limits) -> Result<Self> {
        // A read cannot be given up after some time, so another thread makes it.
        let read = move || Reading::take_from(&mut *pipe);
        let readings = read_on_thread("pipe", read, |reading| reading.chunk.is_none())?;
        let mut file = SpooledTempFile::new(BYTES_IN_MEMORY);
        let mut extents = Vec::new();
        let mut length = 0;
        let mut unkept = None;
        let mut has_ended = false;

        let mut reading = readings.recv().map_err(|_| reader_crashed())??;
        let started_at = Instant::now();
        loop {
            let bytes = encode(&reading)?;
            if let Err(cause) = file.write_all(&bytes) {
                warn_of_no_room(&cause);
                unkept = Some(reading);
                break;
            }
            let start = length;
            length += bytes.len() as u64;
            extents.push(start..length);

            has_ended = reading.chunk.is_none();
            if has_ended || length >= limits.bytes || started_at.elapsed() >= limits.time {
                break;
            }
            reading = match readings.recv_timeout(limits.pause) {
                Ok(reading) => reading?,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return Err(reader_crashed()),
            };
        }

        let kept = KeptReadings {
            file: Arc::new(Mutex::new(file)),
            extents: extents.into_iter(),
        };
        Ok(Self {
            kept: Some(kept),
            unkept,
            rest: (!has_ended).then_some(readings),
            last: Reading::default(),
        })
    }

    /// Returns whether the whole pipe has been read.
    pub fn has_ended(&self) -> bool {
        self.rest.is_none()
    }

    /// Returns a reader of just the chunks that have been read ahead. They stay in this reader too.
    pub fn preview(&self) -> Self {
        Self {
            kept: self.kept.clone(),
            unkept: None,
            rest: None,
            last: Reading::default(),
        }
    }

    fn next_reading(&mut self) -> Result<Option<Reading>> {
        if let Some(kept) = &mut self.kept
            && let Some(reading) = kept.next()?
        {
            return Ok(Some(reading));
        }
        self.kept = None;
        if let Some(reading) = self.unkept.take() {
            return Ok(Some(reading));
        }
        match &self.rest {
            Some(rest) => rest.recv().map_err(|_| reader_crashed())?.map(Some),
            None => Ok(None),
        }
    }
}

impl ChunkReader for ReadAhead {
    fn next(&mut self) -> Result<Option<Chunk>> {
        if let Some(reading) = self.next_reading()? {
            self.last = reading;
        }
        if self.last.chunk.is_none() {
            self.rest = None;
        }
        Ok(self.last.chunk.take())
    }

    fn position(&self) -> Result<Vec<u8>> {
        Ok(self.last.position.clone())
    }

    /// A job that resumes has its lateness from the checkpoint, so it never reads ahead.
    fn seek(&mut self, _position: &[u8]) -> Result<()> {
        Err(Error::input("a pipe that has been read ahead cannot be resumed"))
    }

    fn stored_bytes(&self) -> u64 {
        self.last.stored_bytes
    }
}

fn warn_of_no_room(cause: &io::Error) {
    let directory = env::temp_dir();
    let directory = directory.display();
    tracing::warn!("cannot keep a copy of the pipe in {directory}, so only its start is checked for order: {cause}");
}

fn reader_crashed() -> Error {
    Error::input("the thread that reads the pipe has crashed")
}

#[cfg(test)]
mod tests {
    use std::iter;
    use std::sync::mpsc;

    use super::*;

    /// A pipe that gives a chunk for each line number that is sent to it.
    struct Pipe {
        lines: Receiver<u64>,
        chunks_read: u8,
    }

    impl ChunkReader for Pipe {
        fn next(&mut self) -> Result<Option<Chunk>> {
            let Ok(line) = self.lines.recv() else {
                return Ok(None);
            };
            self.chunks_read += 1;
            Ok(Some(Chunk {
                line,
                text: vec![b'x'; 1 << 20],
                ..Chunk::default()
            }))
        }

        fn position(&self) -> Result<Vec<u8>> {
            Ok(vec![self.chunks_read])
        }

        fn seek(&mut self, _: &[u8]) -> Result<()> {
            unreachable!()
        }

        fn stored_bytes(&self) -> u64 {
            self.chunks_read.into()
        }
    }

    const NO_LIMITS: Limits = Limits {
        bytes: u64::MAX,
        pause: Duration::from_secs(3600),
        time: Duration::MAX,
    };

    fn pipe_with(lines: Range<u64>) -> (mpsc::Sender<u64>, Box<Pipe>) {
        let (sender, receiver) = mpsc::channel();
        for line in lines {
            sender.send(line).unwrap();
        }
        let pipe = Pipe {
            lines: receiver,
            chunks_read: 0,
        };
        (sender, Box::new(pipe))
    }

    fn lines_of(mut reader: ReadAhead) -> Vec<u64> {
        let next_line = || {
            let line = reader.next().unwrap()?.line;
            assert_eq!(reader.position().unwrap(), [line as u8 + 1]);
            Some(line)
        };
        let lines = iter::from_fn(next_line).collect();
        assert!(reader.next().unwrap().is_none());
        lines
    }

    #[test]
    fn every_limit_leaves_all_chunks_to_the_job() {
        let of_size = Limits {
            bytes: 10 << 20,
            ..NO_LIMITS
        };
        let of_time = Limits {
            time: Duration::ZERO,
            ..NO_LIMITS
        };
        for (limits, chunks_ahead) in [(NO_LIMITS, 12), (of_size, 10), (of_time, 1)] {
            let (_, pipe) = pipe_with(0..12);
            let reader = ReadAhead::read(pipe, limits).unwrap();
            assert_eq!(reader.has_ended(), chunks_ahead == 12);
            for _ in 0..2 {
                assert_eq!(lines_of(reader.preview()), Vec::from_iter(0..chunks_ahead));
            }
            assert_eq!(lines_of(reader), Vec::from_iter(0..12));
        }
    }

    #[test]
    fn a_pipe_that_pauses_is_read_on_afterwards() {
        let (sender, pipe) = pipe_with(0..3);
        let limits = Limits {
            pause: Duration::from_millis(10),
            ..NO_LIMITS
        };
        let reader = ReadAhead::read(pipe, limits).unwrap();
        assert!(!reader.has_ended());
        sender.send(3).unwrap();
        drop(sender);
        assert_eq!(lines_of(reader), [0, 1, 2, 3]);
    }
}
