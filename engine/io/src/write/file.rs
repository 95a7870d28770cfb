//! Writes an output so that it never looks whole before it is.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use desilt_core::{Error, ErrorKind, Result};

use super::destination::partial;
use crate::Destination;

/// So many blocks may wait for a slow disk or reader before the job does.
const QUEUED_BLOCKS: usize = 4;

/// See [`Sink::persist`].
pub type Persist = Box<dyn FnOnce() -> Result<()> + Send>;

/// The end of an output.
pub trait Sink {
    /// Appends a block of whole records.
    fn write(&mut self, block: Vec<u8>) -> Result<()>;

    /// Waits until all is written, and returns the length so far.
    fn flush(&mut self) -> Result<u64>;

    /// The slow step that makes what was flushed survive a power cut. A checkpoint takes it on another thread.
    fn persist(&mut self) -> Result<Persist>;

    /// Makes the output whole, once the job has succeeded.
    fn commit(&mut self) -> Result<()>;

    /// Whether its reader has gone, as `head` does. What is written then is dropped.
    fn is_closed(&self) -> bool;
}

/// Writes `OUT.partial` on a thread of its own, and renames it at the end. A device or a pipe is written directly.
pub struct FileSink {
    destination: Destination,
    /// The file that it will be, and the one in hand.
    file: Option<(PathBuf, File)>,
    writer: Option<Writer>,
    length: u64,
    /// Whether a checkpoint may count on the partial file, so that a failure must leave it.
    kept: bool,
    closed: bool,
}

struct Writer {
    orders: SyncSender<Order>,
    thread: JoinHandle<io::Result<()>>,
}

enum Order {
    Write(Vec<u8>),
    Answer(SyncSender<()>),
}

impl FileSink {
    /// Starts an output afresh.
    pub fn create(destination: &Destination) -> Result<Self> {
        Self::open(destination, None).map_err(|cause| unwritable(destination, &cause))
    }

    /// Goes on after the first `length` bytes of an earlier run's output.
    pub fn resume(destination: &Destination, length: u64) -> Result<Self> {
        Self::check(destination, length, false)?;
        Self::open(destination, Some(length)).map_err(|cause| unwritable(destination, &cause))
    }

    /// Fails unless an earlier run's output still has the `length` that its checkpoint counts on.
    pub fn check(destination: &Destination, length: u64, finished: bool) -> Result<()> {
        let Some(file) = destination.file() else { return Ok(()) };
        // A job that falls back to an earlier checkpoint may have renamed its output already.
        let found = partial(&file).metadata().or_else(|_| file.metadata()).map_or(0, |metadata| metadata.len());
        if found < length || finished && found != length {
            let message = format!(
                "the checkpoint counts on {length} bytes of {destination}, and {found} are there; to start again, remove \
                 the checkpoint directory"
            );
            return Err(Error::new(ErrorKind::Checkpoint, message));
        }
        Ok(())
    }

    /// Renames the output of a run that ended between its last checkpoint and doing so.
    pub fn complete(destination: &Destination) -> Result<()> {
        let unnamed = destination.file().filter(|file| partial(file).exists());
        unnamed.map_or(Ok(()), |file| fs::rename(partial(&file), file)).map_err(|cause| unwritable(destination, &cause))
    }

    /// Writes a whole output at once.
    pub fn write_whole(destination: &Destination, bytes: Vec<u8>) -> Result<()> {
        let mut sink = Self::create(destination)?;
        sink.write(bytes)?;
        sink.commit()
    }

    fn open(destination: &Destination, length: Option<u64>) -> io::Result<Self> {
        let file = destination.file().map(|path| open_partial(&path, length).map(|file| (path, file))).transpose()?;
        let mut out: Box<dyn Write + Send> = match &file {
            Some((_, file)) => Box::new(file.try_clone()?),
            None if destination.is_stdout() => Box::new(io::stdout()),
            None => Box::new(OpenOptions::new().append(true).open(destination.name())?),
        };
        let (orders, taken) = mpsc::sync_channel(QUEUED_BLOCKS);
        let thread = thread::Builder::new().name("writer".into()).spawn(move || {
            taken.into_iter().try_for_each(|order| match order {
                Order::Write(block) => out.write_all(&block).and_then(|()| out.flush()),
                Order::Answer(asker) => asker.send(()).or(Ok(())),
            })
        })?;
        let (destination, writer) = (destination.clone(), Some(Writer { orders, thread }));
        Ok(Self { destination, file, writer, length: length.unwrap_or(0), kept: length.is_some(), closed: false })
    }

    /// Ends the thread, and tells why it had stopped, if it had.
    fn join(&mut self) -> Result<()> {
        let Some(Writer { orders, thread }) = self.writer.take() else { return Ok(()) };
        drop(orders);
        match thread.join().unwrap_or_else(|_| Err(io::Error::other("its thread panicked"))) {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => self.closed = true,
            result => result.map_err(|cause| unwritable(&self.destination, &cause))?,
        }
        Ok(())
    }

    fn send(&self, order: Order) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.orders.send(order).is_ok())
    }
}

impl Sink for FileSink {
    fn write(&mut self, block: Vec<u8>) -> Result<()> {
        self.length += block.len() as u64;
        if block.is_empty() || self.send(Order::Write(block)) { Ok(()) } else { self.join() }
    }

    fn flush(&mut self) -> Result<u64> {
        let (asker, answer) = mpsc::sync_channel(1);
        if !self.send(Order::Answer(asker)) || answer.recv().is_err() {
            self.join()?;
        }
        Ok(self.length)
    }

    fn persist(&mut self) -> Result<Persist> {
        let Some((path, file)) = &self.file else { return Ok(Box::new(|| Ok(()))) };
        let (path, destination) = (path.clone(), self.destination.clone());
        let file = file.try_clone().map_err(|cause| unwritable(&destination, &cause))?;
        self.kept = true;
        Ok(Box::new(move || {
            let synced = file.sync_data().and_then(|()| path.parent().map_or(Ok(()), sync_directory));
            synced.map_err(|cause| unwritable(&destination, &cause))
        }))
    }

    fn commit(&mut self) -> Result<()> {
        self.join()?;
        if let Some((path, _)) = &self.file {
            fs::rename(partial(path), path).map_err(|cause| unwritable(&self.destination, &cause))?;
        }
        self.file = None;
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.closed
    }
}

impl Drop for FileSink {
    fn drop(&mut self) {
        if let Some((path, _)) = self.file.take() {
            // The job has failed already, and that is the error to report.
            let _ = self.join();
            if !self.kept {
                let _ = fs::remove_file(partial(&path));
            }
        }
    }
}

fn open_partial(path: &Path, length: Option<u64>) -> io::Result<File> {
    if length.is_some_and(|length| length > 0) && !partial(path).exists() {
        fs::rename(path, partial(path))?;
    }
    let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(partial(path))?;
    if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        return Err(io::Error::other("another run is writing it"));
    }
    if file.metadata()?.len() != length.unwrap_or(0) {
        file.set_len(length.unwrap_or(0))?;
    }
    file.seek(io::SeekFrom::End(0))?;
    if let Ok(replaced) = path.metadata() {
        file.set_permissions(replaced.permissions())?;
    }
    Ok(file)
}

/// Makes the names in a directory survive a power cut.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(directory)?.sync_all() } else { Ok(()) }
}

fn unwritable(destination: &Destination, cause: &io::Error) -> Error {
    let cause = if cause.kind() == io::ErrorKind::StorageFull { "the disk is full".into() } else { cause.to_string() };
    Error::new(ErrorKind::Output, format!("cannot write {destination}: {cause}"))
}
