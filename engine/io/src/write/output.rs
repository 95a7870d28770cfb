//! The interface that every kind of output implements, and the choice of the right kind for a destination.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, mem};

use desilt_core::Result;
use desilt_core::driver::TextColumn;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::remote::RemoteOutput;
use super::{ClaimedFiles, FileOutput, Outboxes};
use crate::table_sink::TableOutput;
use crate::{Address, Connectors, Destination, Monitor, Role, SinkSchema};

/// A deferred task that makes an output's flushed data durable. [`Output::persist`] returns one.
pub type PersistTask = Box<dyn FnOnce() -> Result<()> + Send>;

/// The tasks that wait until the checkpoint that is being stored is on disk. Clones refer to the same tasks.
#[derive(Clone, Default)]
pub struct AfterCheckpoint(Arc<Mutex<Vec<PersistTask>>>);

impl AfterCheckpoint {
    /// Adds a task. Only a [`PersistTask`] may call this, since only that knows which checkpoint is next.
    pub fn add(&self, task: PersistTask) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(task);
    }

    /// Runs the tasks, once their checkpoint has been stored.
    pub fn run(&self) -> Result<()> {
        let tasks = mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        tasks.into_iter().try_for_each(|task| task())
    }
}

impl fmt::Debug for AfterCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AfterCheckpoint").finish_non_exhaustive()
    }
}

/// How far an output has been written. A checkpoint stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputPosition {
    /// The count of a file's bytes, or the number of a sink's next message.
    pub length: u64,
    /// The CRC-32 of those bytes. Only a regular file has one, and none in a checkpoint of format version 1.
    pub checksum: Option<u32>,
}

/// An open output, such as a file, standard output or a connector's sink.
pub trait Output {
    /// Passes the output its head, which is everything before the first record. It is called once in each run.
    fn begin(&mut self, head: Vec<u8>) -> Result<()>;

    /// Appends a block of whole records. For an output of messages, `keys` holds the key of each line.
    fn write(&mut self, block: Vec<u8>, keys: TextColumn) -> Result<()>;

    /// Gives the next record at least this number in its id. An output whose records have no ids ignores it.
    fn skip_to_record(&mut self, _number: u64) {}

    /// Tells the output that this run has written its last block. The run's last checkpoint is still to come.
    fn end(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits until everything is written, and returns how far the output has come.
    fn flush(&mut self) -> Result<OutputPosition>;

    /// Flushes the output for a checkpoint. Returns its position, and any further state that it needs to resume.
    fn save(&mut self) -> Result<(OutputPosition, Vec<u8>)> {
        Ok((self.flush()?, Vec::new()))
    }

    /// Returns the slow task that makes the flushed data survive a power cut. A checkpoint runs it on another thread.
    fn persist(&mut self) -> Result<PersistTask>;

    /// Completes the output, once the job has succeeded.
    fn commit(&mut self) -> Result<()>;

    /// Returns whether the output's reader has gone away, as `head` does. Anything written after that is dropped.
    fn is_closed(&self) -> bool {
        false
    }
}

/// The settings that are needed to open an output, besides its [`Destination`].
#[derive(Clone, Debug, Default)]
pub struct SinkConfig {
    /// The connectors that provide the sink for an address.
    pub connectors: Connectors,
    /// The id of the output, which is the first part of the id of each of its records.
    pub output_id: u64,
    /// The job's `--lateness`, for which a rolling file stays open after its period.
    pub lateness: Duration,
    /// The zone that the job's input names, in which the rolling files of records are named.
    pub time_zone: Option<TimeZone>,
    /// The files that no rolling file may replace.
    pub claimed_files: ClaimedFiles,
    /// What tells the job's main input from any other, so that rolling files replace only those of the same input.
    pub input_fingerprint: u32,
    /// Where an output leaves what it may only do once a checkpoint is stored.
    pub after_checkpoint: AfterCheckpoint,
    /// Whether the job is live, in which case a file is appended to in place.
    pub is_live: bool,
    /// The directory of the job's checkpoints, if it takes any. A file's checksum is then kept.
    pub checkpoint_directory: Option<PathBuf>,
    /// The state that [`Output::save`] returned along with the position at which the output is opened.
    pub saved_state: Vec<u8>,
    /// The monitor to which the job's inputs and outputs report their health.
    pub monitor: Monitor,
    /// Where records wait for their checkpoint, if the job takes checkpoints.
    pub outboxes: Option<Outboxes>,
}

impl SinkConfig {
    /// Returns whether the job takes checkpoints.
    pub fn is_checkpointed(&self) -> bool {
        self.checkpoint_directory.is_some()
    }

    /// Opens an output of text from the start, or at the `position` that [`Output::flush`] returned in an earlier run.
    pub fn open(&self, destination: &Destination, position: Option<OutputPosition>) -> Result<Box<dyn Output>> {
        match destination.address()? {
            Some(address) => Ok(Box::new(RemoteOutput::open(
                destination,
                self.monitor.watch(Role::Output, address),
                self,
                position.unwrap_or_default().length,
            )?)),
            None => Ok(Box::new(FileOutput::open(destination, position, self)?)),
        }
    }

    /// Opens the table sink at an address, from the start or at the `position` of an earlier run.
    pub fn open_table(
        &self,
        address: Address,
        schema: SinkSchema,
        position: Option<OutputPosition>,
    ) -> Result<Box<dyn Output>> {
        let address = self.monitor.watch(Role::Output, address);
        Ok(Box::new(TableOutput::open(address, schema, self, position)?))
    }

    /// Checks an output that an earlier run wrote to its end at `position`, and commits it if that run could not.
    pub fn complete(&self, destination: &Destination, position: OutputPosition) -> Result<()> {
        match destination.address()? {
            Some(_) => Ok(()),
            None => FileOutput::complete(destination, position),
        }
    }

    /// Fails if a destination is an address that no connector can write to.
    pub fn check(&self, destination: &Destination) -> Result<()> {
        if let Some(address) = destination.address()? {
            self.connectors.find_any_sink(&address)?;
        }
        Ok(())
    }
}
