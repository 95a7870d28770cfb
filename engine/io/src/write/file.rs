//! Writes an output to a file in such a way that the file never looks complete before it is.
//!
//! The data goes to a *partial file*, `OUT.partial`, which is renamed to `OUT` when the job succeeds. A checkpoint
//! records the file's length and checksum. A resumed run checks both, truncates the file and carries on.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crc32fast::Hasher;
use desilt_core::driver::TextColumn;
use desilt_core::{Error, ErrorKind, Result};

use super::cut_tail::CutTail;
use super::destination::partial_path;
use super::resume::{self, Extent};
use super::torn_line::{self, WholeBlocks};
use super::writer::BackgroundWriter;
use super::{Output, OutputPosition, PersistTask, SinkConfig};
use crate::{Compression, Destination, durable, terminal};

/// An output that writes `OUT.partial` and renames it to `OUT` at the end.
///
/// A live job's file, a device or a pipe is written directly instead.
pub struct FileOutput {
    destination: Destination,
    /// The regular file that is being written, with its path. It is `None` for a device or pipe, and after the commit.
    file: Option<(PathBuf, File)>,
    /// The path to which the file is renamed at the end. It is `None` if the output is written directly.
    final_path: Option<PathBuf>,
    writer: BackgroundWriter<Vec<u8>, io::Error>,
    /// The length of the output in bytes, including the blocks that are still queued.
    length: u64,
    /// The CRC-32 of those bytes, if a checkpoint may need it.
    checksum: Option<Hasher>,
    /// What a resumed live job has cut off the file, while it is writing the same bytes again.
    cut_tail: Option<CutTail>,
    /// Whether a failure must leave the file in place, because a checkpoint may rely on it or the job is live.
    keep_on_failure: bool,
    /// Whether the reader of a pipe has gone away.
    is_closed: bool,
}

impl FileOutput {
    /// Opens an output from the start, or after what an earlier run wrote up to `resumed`.
    pub fn open(destination: &Destination, resumed: Option<OutputPosition>, config: &SinkConfig) -> Result<Self> {
        let to_error = |cause| write_error(destination, &cause);
        let verified = match resumed {
            Some(position) => resume::verify(destination, position, config.is_live, Extent::AtLeast)?,
            None => None,
        };
        let mut output = Self::start(destination, resumed.map(|position| position.length), config).map_err(to_error)?;
        if config.is_checkpointed()
            && let Some((path, _)) = &output.file
        {
            // A live job that starts afresh may append to a file that is not empty.
            let existing = || resume::checksum(path, output.length);
            output.checksum = Some(verified.map_or_else(existing, Ok).map_err(to_error)?);
        }
        Ok(output)
    }

    /// Renames the partial file of a run that stopped after its last checkpoint but before its commit.
    ///
    /// Fails unless the output is exactly what the checkpoint recorded.
    pub(super) fn complete(destination: &Destination, position: OutputPosition) -> Result<()> {
        resume::verify(destination, position, false, Extent::Exactly)?;
        if let Some(path) = destination.regular_file()
            && partial_path(&path).exists()
        {
            fs::rename(partial_path(&path), path).map_err(|cause| write_error(destination, &cause))?;
        }
        Ok(())
    }

    /// Writes `bytes` as the entire content of an output, and commits it.
    pub fn write_all(destination: &Destination, bytes: Vec<u8>) -> Result<()> {
        let mut output = Self::open(destination, None, &SinkConfig::default())?;
        output.write(bytes, TextColumn::default())?;
        output.commit()
    }

    /// Opens the file, device or pipe, and starts the thread that writes to it.
    fn start(destination: &Destination, resumed_length: Option<u64>, config: &SinkConfig) -> io::Result<Self> {
        let is_live = config.is_live;
        let final_path = if is_live { None } else { destination.regular_file() };
        // A job that falls back to an earlier checkpoint may have renamed its output already.
        if let Some(final_path) = &final_path
            && resumed_length.is_some_and(|length| length > 0)
            && !partial_path(final_path).exists()
        {
            fs::rename(final_path, partial_path(final_path))?;
        }
        let path = match &final_path {
            Some(final_path) => Some(partial_path(final_path)),
            None => destination.regular_file(),
        };

        let mut length = resumed_length.unwrap_or(0);
        let mut file = None;
        let mut cut_tail = None;
        let mut out: Box<dyn Write + Send> = match path {
            Some(path) => {
                let mut opened = open_locked(&path)?;
                let found = opened.metadata()?.len();
                // A live job that starts afresh appends to whatever the file holds.
                let appends = is_live && resumed_length.is_none();
                if found > length && !appends {
                    if is_live && let Some(directory) = &config.checkpoint_directory {
                        cut_tail = Some(CutTail::keep(&path, length, directory)?);
                    }
                    opened.set_len(length)?;
                }
                length = opened.seek(io::SeekFrom::End(0))?;
                if let Some(final_path) = &final_path
                    && let Ok(replaced) = fs::metadata(final_path)
                {
                    opened.set_permissions(replaced.permissions())?;
                }
                let handle = opened.try_clone()?;
                file = Some((path, opened));
                Box::new(WholeBlocks(handle))
            }
            None if destination.is_in_memory() => return Err(io::Error::other("a name in angle brackets is no file")),
            None if destination.is_stdout() => terminal::guard(io::stdout()),
            None => terminal::guard(OpenOptions::new().append(true).open(destination.name())?),
        };

        let writer = BackgroundWriter::start(move |block: Vec<u8>| {
            out.write_all(&block)?;
            out.flush()
        });
        Ok(Self {
            destination: destination.clone(),
            file,
            final_path,
            writer,
            length,
            checksum: None,
            cut_tail,
            keep_on_failure: resumed_length.is_some() || is_live,
            is_closed: false,
        })
    }

    /// Converts a result of the writer to that of the output. A broken pipe closes the output, and is not an error.
    fn handle_result(&mut self, result: io::Result<()>) -> Result<()> {
        let Err(cause) = result else {
            return Ok(());
        };
        if cause.kind() == io::ErrorKind::BrokenPipe {
            self.is_closed = true;
        }
        if self.is_closed {
            return Ok(());
        }
        Err(write_error(&self.destination, &cause))
    }

    /// Returns the bytes that the file at `path` needs before a live job can append rows to it.
    ///
    /// Fails unless the file starts with `head`, or with as much of it as the file is long.
    fn bytes_before_append(&self, path: &Path, head: &[u8]) -> Result<Vec<u8>> {
        let mut found = Vec::new();
        File::open(path)
            .and_then(|file| file.take(head.len() as u64).read_to_end(&mut found))
            .map_err(|cause| write_error(&self.destination, &cause))?;
        if !head.starts_with(&found) {
            let message = format!(
                "a live job appends to {}, and that has another header; name another file",
                self.destination
            );
            return Err(Error::new(ErrorKind::Output, message));
        }
        if found.len() < head.len() {
            return Ok(head[found.len()..].to_vec());
        }

        let destination = &self.destination;
        let ending = torn_line::missing_ending(path, destination).map_err(|cause| write_error(destination, &cause))?;
        if ending.is_empty() {
            return Ok(ending);
        }
        tracing::warn!("the last line of {destination} has no end and may be cut short; new rows begin below it");
        Compression::new(destination).encode(ending)
    }
}

impl Output for FileOutput {
    fn begin(&mut self, head: Vec<u8>) -> Result<()> {
        if self.length == 0 {
            return self.write(head, TextColumn::default());
        }
        match &self.file {
            Some((path, _)) if self.final_path.is_none() => {
                let bytes = self.bytes_before_append(path, &head)?;
                self.write(bytes, TextColumn::default())
            }
            _ => Ok(()),
        }
    }

    fn write(&mut self, block: Vec<u8>, _: TextColumn) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        self.length += block.len() as u64;
        if let Some(checksum) = &mut self.checksum {
            checksum.update(&block);
        }
        if let Some(tail) = &mut self.cut_tail
            && !tail.follow(&block)
        {
            // Dropping the copy removes it, or warns that it differs.
            self.cut_tail = None;
        }
        let result = self.writer.write(block);
        self.handle_result(result)
    }

    fn flush(&mut self) -> Result<OutputPosition> {
        let result = self.writer.flush();
        self.handle_result(result)?;
        Ok(OutputPosition {
            length: self.length,
            checksum: self.checksum.clone().map(Hasher::finalize),
        })
    }

    fn persist(&mut self) -> Result<PersistTask> {
        let Some((path, file)) = &self.file else {
            return Ok(Box::new(|| Ok(())));
        };
        let path = path.clone();
        let destination = self.destination.clone();
        let file = file.try_clone().map_err(|cause| write_error(&destination, &cause))?;

        self.keep_on_failure = true;
        Ok(Box::new(move || {
            sync_file_and_directory(&file, &path).map_err(|cause| write_error(&destination, &cause))
        }))
    }

    fn commit(&mut self) -> Result<()> {
        let result = self.writer.finish();
        self.handle_result(result)?;
        if let Some((path, _)) = &self.file
            && let Some(final_path) = &self.final_path
        {
            fs::rename(path, final_path).map_err(|cause| write_error(&self.destination, &cause))?;
        }
        self.file = None;
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

impl Drop for FileOutput {
    /// Removes the file of an output that was never committed, unless it must be kept.
    fn drop(&mut self) {
        if let Some((path, _)) = self.file.take() {
            // The job has failed already, and that is the error to report.
            let _ = self.writer.finish();
            if !self.keep_on_failure {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// Opens or creates a file and locks it against other runs.
fn open_locked(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
    if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        return Err(io::Error::other("another run is writing it"));
    }
    Ok(file)
}

/// Makes both the data of a file and its directory entry durable.
fn sync_file_and_directory(file: &File, path: &Path) -> io::Result<()> {
    file.sync_data()?;
    match path.parent() {
        Some(directory) => durable::sync_directory(directory),
        None => Ok(()),
    }
}

/// Returns the error that tells the user why a destination could not be written.
pub fn write_error(destination: &Destination, cause: &io::Error) -> Error {
    let cause = if cause.kind() == io::ErrorKind::StorageFull {
        "the disk is full".into()
    } else {
        cause.to_string()
    };
    Error::new(ErrorKind::Output, format!("cannot write {destination}: {cause}"))
}
