//! A Parquet output.
//!
//! A Parquet file cannot be cut back to a checkpoint, and its types must be known before its first row. So the blocks go
//! to a *spool* beside the file if the job has checkpoints or an untyped column, and the file is written from that at
//! the end. Otherwise it is written as the blocks come.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use desilt_core::driver::TextColumn;
use desilt_core::{Error, Result};
use desilt_io::{
    BackgroundWriter, Destination, FileOutput, Output, OutputPosition, PersistTask, SinkConfig, partial_path,
    write_error,
};

use super::json_spool::JsonSpool;
use super::writer::ParquetFile;
use crate::arrays::arrow_error;
use crate::column_types::ColumnTypes;
use crate::{Arrays, ColumnType, OutputContent, TableSchema, version_1};

/// What is added to the file's name for a spool of arrays, and for one of JSON Lines.
const ARRAY_SPOOL: &str = "columns";
const JSON_SPOOL: &str = "rows";

/// So many lines of a spool of format version 1 are converted at once.
const MIGRATED_LINES: usize = 4096;

/// Fails if a Parquet file cannot be written there.
pub(crate) fn check_output(destination: &Destination, config: &SinkConfig) -> Result<()> {
    let reason = if destination.is_rolling() {
        return Ok(());
    } else if config.is_live {
        "a Parquet file cannot be appended to; write a live job's rows as CSV or JSON Lines, or in rolling files such \
         as 'archive/{time:%Y-%m-%d-%H}.parquet'"
    } else if destination.regular_file().is_none() {
        "Parquet needs a regular file"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("cannot write {destination}: {reason}")))
}

/// Opens a Parquet output from the start, or at the position that its spool had reached.
pub(crate) fn open_output(
    destination: &Destination,
    content: &OutputContent,
    config: &SinkConfig,
    position: Option<OutputPosition>,
) -> Result<Box<dyn Output>> {
    check_output(destination, config)?;
    let open_spool = |kind, position| FileOutput::open(&spool(destination, kind), position, config);
    let spool = match (content, position) {
        (OutputContent::Records(_), _) => open_spool(JSON_SPOOL, position)?,
        (OutputContent::Table(schema), None) if !config.is_checkpointed() && !has_untyped_columns(schema) => {
            return Ok(Box::new(DirectOutput::open(destination, schema)?));
        }
        // Only format version 1 stored no checksum, and it spooled a table as JSON Lines.
        (OutputContent::Table(schema), Some(OutputPosition { checksum: None, .. })) => {
            drop(open_spool(JSON_SPOOL, position)?);
            let mut arrays = open_spool(ARRAY_SPOOL, None)?;
            migrate_spool(destination, schema, &mut arrays)?;
            arrays
        }
        (OutputContent::Table(_), _) => open_spool(ARRAY_SPOOL, position)?,
    };
    Ok(Box::new(SpooledOutput {
        destination: destination.clone(),
        content: content.clone(),
        spool,
    }))
}

/// Writes the file from the spool of a run that ended before it could, if that spool is still there.
pub(crate) fn complete_output(
    destination: &Destination,
    content: &OutputContent,
    config: &SinkConfig,
    position: OutputPosition,
) -> Result<()> {
    let has_spool = [ARRAY_SPOOL, JSON_SPOOL]
        .iter()
        .any(|kind| spool_path(destination, kind).exists());
    if !has_spool && Path::new(destination.name()).exists() {
        return Ok(());
    }
    open_output(destination, content, config, Some(position))?.commit()
}

pub(super) fn has_untyped_columns(schema: &TableSchema) -> bool {
    schema
        .fields()
        .iter()
        .any(|field| field.column_type == ColumnType::Untyped)
}

/// The output that a spool is written as. It is never committed, so it stays a partial file.
fn spool(destination: &Destination, kind: &str) -> Destination {
    let file = destination.regular_file().unwrap_or_default();
    Destination::new(file.with_added_extension(kind).to_string_lossy())
}

fn spool_path(destination: &Destination, kind: &str) -> PathBuf {
    partial_path(Path::new(spool(destination, kind).name()))
}

fn read_spool(destination: &Destination, kind: &str) -> Result<BufReader<File>> {
    File::open(spool_path(destination, kind))
        .map(BufReader::new)
        .map_err(|cause| write_error(destination, &cause))
}

fn migrate_spool(destination: &Destination, schema: &TableSchema, arrays: &mut FileOutput) -> Result<()> {
    let mut lines = read_spool(destination, JSON_SPOOL)?.split(b'\n').peekable();
    while lines.peek().is_some() {
        let some: io::Result<Vec<Vec<u8>>> = lines.by_ref().take(MIGRATED_LINES).collect();
        let some = some.map_err(|cause| write_error(destination, &cause))?;
        let objects: Vec<&[u8]> = some.iter().map(Vec::as_slice).collect();
        let block = version_1::arrays_from_json(schema.fields(), &objects)?
            .to_ipc()
            .map_err(arrow_error)?;
        arrays.write(block, TextColumn::default())?;
    }
    Ok(())
}

/// Writes a table whose blocks can be gone through twice: once to type its untyped columns, and once to write them.
fn write_table(
    destination: &Destination,
    schema: &Arc<TableSchema>,
    mut each_block: impl FnMut(&mut dyn FnMut(Arrays) -> Result<()>) -> Result<()>,
) -> Result<FileOutput> {
    let mut types = ColumnTypes::new(schema);
    if has_untyped_columns(schema) {
        each_block(&mut |arrays| {
            types.add(&arrays);
            Ok(())
        })?;
    }
    let mut file = ParquetFile::create(destination, types)?;
    each_block(&mut |arrays| file.write(arrays))?;
    file.finish()
}

/// An output that keeps its blocks in a spool, and writes the file when it is committed.
struct SpooledOutput {
    destination: Destination,
    content: OutputContent,
    spool: FileOutput,
}

impl SpooledOutput {
    fn write_file(&self) -> Result<FileOutput> {
        let destination = &self.destination;
        match &self.content {
            OutputContent::Table(schema) => write_table(destination, schema, |take| {
                let mut spool = read_spool(destination, ARRAY_SPOOL)?;
                while !spool
                    .fill_buf()
                    .map_err(|cause| write_error(destination, &cause))?
                    .is_empty()
                {
                    take(Arrays::from_ipc(&mut spool).map_err(arrow_error)?)?;
                }
                Ok(())
            }),
            OutputContent::Records(columns) => {
                let mut records = JsonSpool::open(&spool_path(destination, JSON_SPOOL), columns)?;
                write_table(destination, &Arc::clone(&records.schema), |take| {
                    records.each_block(take)
                })
            }
        }
    }
}

impl Output for SpooledOutput {
    fn begin(&mut self, _head: Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, block: Vec<u8>, keys: TextColumn) -> Result<()> {
        self.spool.write(block, keys)
    }

    fn flush(&mut self) -> Result<OutputPosition> {
        self.spool.flush()
    }

    fn persist(&mut self) -> Result<PersistTask> {
        self.spool.persist()
    }

    fn commit(&mut self) -> Result<()> {
        let is_checkpointed = self.spool.flush()?.checksum.is_some();
        let mut file = self.write_file()?;
        // The spool is about to go, and a checkpoint counts on its rows.
        if is_checkpointed {
            file.persist()?()?;
        }
        file.commit()?;

        for kind in [JSON_SPOOL, ARRAY_SPOOL] {
            match fs::remove_file(spool_path(&self.destination, kind)) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(write_error(&self.destination, &cause));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// An output that encodes its blocks as they come, on a thread of its own.
struct DirectOutput {
    /// It takes each block, and then none, which commits the file.
    writer: BackgroundWriter<Option<Vec<u8>>, Error>,
}

impl DirectOutput {
    fn open(destination: &Destination, schema: &Arc<TableSchema>) -> Result<Self> {
        let mut file = Some(ParquetFile::create(destination, ColumnTypes::new(schema))?);
        let writer = BackgroundWriter::start(move |block: Option<Vec<u8>>| match (block, &mut file) {
            (Some(block), Some(file)) => file.write(Arrays::from_ipc(&block[..]).map_err(arrow_error)?),
            _ => file.take().map_or(Ok(()), |file| file.finish()?.commit()),
        });
        Ok(Self { writer })
    }
}

impl Output for DirectOutput {
    fn begin(&mut self, _head: Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, block: Vec<u8>, _keys: TextColumn) -> Result<()> {
        if block.is_empty() {
            Ok(())
        } else {
            self.writer.write(Some(block))
        }
    }

    fn flush(&mut self) -> Result<OutputPosition> {
        self.writer.flush().map(|()| OutputPosition::default())
    }

    fn persist(&mut self) -> Result<PersistTask> {
        Ok(Box::new(|| Ok(())))
    }

    fn commit(&mut self) -> Result<()> {
        self.writer.write(None)?;
        self.writer.finish()
    }
}

impl Drop for DirectOutput {
    /// Waits for the thread, which removes the partial file of a job that has failed.
    fn drop(&mut self) {
        let _ = self.writer.finish();
    }
}
