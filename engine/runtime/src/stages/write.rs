//! The last stage of every output, which writes its blocks in order.
//!
//! An output is written by the first worker alone, unless it is a directory. Each worker then writes a file of its own,
//! which is called a *part*.

use std::collections::BTreeMap;
use std::{fs, io, mem};

use desilt_batch::{Encoded, Encoder, OutputContent};
use desilt_core::driver::{TextColumn, decode};
use desilt_core::{Error, ErrorKind, Result};
use desilt_io::{Compression, Destination, Endpoint, Output, OutputPosition, SinkConfig};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::TablePort;
use crate::plan::Plan;
use crate::stage::{FIRST_WORKER, RecentList, RestoreTarget, RoundInfo, Snapshot, Stage, StageContext, WorkerInfo};
use crate::summary::{ROWS_BY_OUTPUT, ROWS_OUT};
use crate::wiring::{Exchange, Port, Receiver};

/// A run of records that is ready to be written.
#[derive(Serialize, Deserialize)]
pub(crate) struct Block {
    /// The number by which the blocks of a round are put in order.
    pub index: u64,
    pub rows: u64,
    /// The uncompressed header that a file must begin with, if it was not known when the plan was built.
    pub header: Option<Vec<u8>>,
    /// The text of the records, compressed if the output is.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The key of each record, if the output takes messages.
    pub keys: TextColumn,
}

/// Returns the worker that writes the rows of `sender`: itself for an output in parts, and otherwise the first worker.
pub(super) fn writing_worker(sender: WorkerInfo, is_parts: bool) -> usize {
    if is_parts { sender.worker } else { FIRST_WORKER }
}

/// What the rows of an output are to its job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// They are results, and count among the rows that the job has written.
    Results,
    /// They are a list that accompanies the results, such as that of the repairs.
    List,
}

/// Counts the rows of one output.
#[derive(Clone)]
pub(crate) struct RowCounter {
    /// The name of the output's own count. A list is not counted.
    own_count: Option<String>,
}

impl RowCounter {
    pub fn new(destination: &Destination, role: Role) -> Self {
        Self {
            own_count: (role == Role::Results).then(|| format!("{ROWS_BY_OUTPUT}.{destination}")),
        }
    }

    /// Counts some rows, and shows the last lines of their `text` on the dashboard.
    pub fn add(&self, context: &mut StageContext, rows: u64, text: &[u8]) {
        if let Some(own_count) = &self.own_count {
            context.report.counts.add(ROWS_OUT, rows);
            context.report.counts.add(own_count, rows);
            context.show_lines(RecentList::Outputs, text);
        }
    }
}

/// Adds the stage that encodes and compresses the batches of a table.
pub(crate) fn add_encode_table(
    plan: &mut Plan,
    table: TablePort,
    encoder: Encoder,
    is_parts: bool,
    counter: RowCounter,
) -> Port<Exchange<Block>> {
    let mut node = plan.node("encode");
    let input = node.input(table);
    let (output, blocks) = node.output();
    node.build_stateless(move |context| {
        let writer = writing_worker(context.worker_info, is_parts);
        for batch in context.receive_local(input).batches {
            let index = batch.index;
            let Encoded { bytes, keys, rows } = encoder.encode(batch)?;
            counter.add(context, rows, if encoder.makes_text() { &bytes } else { &[] });
            if !bytes.is_empty() {
                let block = Block {
                    index,
                    rows,
                    header: None,
                    bytes: encoder.compression().encode(bytes)?,
                    keys,
                };
                context.send(output, writer, block)?;
            }
        }
        Ok(())
    });
    blocks
}

/// The description of an output in the plan, from which each worker makes its [`Write`] stage.
#[derive(Clone)]
pub(crate) struct OutputSpec {
    pub destination: Destination,
    /// The file extension of the output's parts, if it has any.
    pub extension: &'static str,
    /// The header that a file begins with, unless its first block brings one.
    pub header: Vec<u8>,
    pub compression: Compression,
    pub content: OutputContent,
    /// The settings for opening the output. Their identity is the index of the output in the job; the identity of the
    /// job is added to that when the output is opened.
    pub sink_config: SinkConfig,
}

impl OutputSpec {
    /// Returns the destination of one part, or of the whole output if it is not written in parts.
    fn destination_of(&self, part: usize) -> Destination {
        if self.destination.is_part_directory() {
            self.destination.part(part, self.extension)
        } else {
            self.destination.clone()
        }
    }
}

/// Returns the name of the node that writes the output with this index.
pub(crate) fn node_name(output: usize) -> String {
    format!("output {}", output + 1)
}

/// Registers an output, and adds the stage that writes blocks to it.
pub(crate) fn add(plan: &mut Plan, blocks: Port<Exchange<Block>>, spec: OutputSpec) {
    let name = node_name(plan.outputs.len());
    plan.outputs.push(spec.destination.clone());
    let mut node = plan.node(&name).labelled(&spec.destination.to_string());
    let input = node.input(blocks);
    let monitor = &spec.sink_config.monitor;
    let endpoint = monitor.endpoint(desilt_io::Role::Output, &spec.destination.to_string());
    node.build(move |worker_info, _| {
        Ok(Write {
            endpoint: endpoint.clone(),
            input,
            spec: spec.clone(),
            worker_info,
            restored_positions: BTreeMap::new(),
            restored_state: Vec::new(),
            outputs: BTreeMap::new(),
            has_begun: false,
        })
    });
}

/// The stage that writes the blocks of one output.
struct Write {
    /// The output as the job's health knows it. It counts as stalled if a call of this stage blocks for long.
    endpoint: Endpoint,
    input: Receiver<Exchange<Block>>,
    spec: OutputSpec,
    worker_info: WorkerInfo,
    /// The position in the checkpoint of each part that this worker has restored and not yet opened.
    restored_positions: BTreeMap<usize, OutputPosition>,
    /// The further state that the output has in the checkpoint. An output in parts has none.
    restored_state: Vec<u8>,
    /// The open outputs, by part: this worker's own, and those of workers that a resumed job no longer has.
    outputs: BTreeMap<usize, Box<dyn Output>>,
    /// Whether this worker's own output has been given its header.
    has_begun: bool,
}

impl Write {
    /// Opens this worker's own part, and every part that it has restored.
    fn open_outputs(&mut self, job_identity: u64) -> Result<()> {
        let destination = &self.spec.destination;
        if destination.is_part_directory() {
            fs::create_dir_all(destination.name()).map_err(|cause| directory_error(destination, &cause))?;
        }

        let mut sink_config = self.spec.sink_config.clone();
        sink_config.output_id = job_identity.wrapping_add(sink_config.output_id);
        sink_config.saved_state = mem::take(&mut self.restored_state);

        // The worker's own part starts afresh, unless it is among the restored ones.
        let mut positions = BTreeMap::from([(self.worker_info.worker, None)]);
        for (part, position) in mem::take(&mut self.restored_positions) {
            positions.insert(part, Some(position));
        }
        for (part, position) in positions {
            let output = self
                .spec
                .content
                .open(&self.spec.destination_of(part), &sink_config, position)?;
            self.outputs.insert(part, output);
        }
        Ok(())
    }
}

impl Stage for Write {
    fn step(&mut self, context: &mut StageContext) -> Result<()> {
        let _write = self.endpoint.begin_write();
        let worker = self.worker_info.worker;
        let is_writer = worker == FIRST_WORKER || self.spec.destination.is_part_directory();
        if is_writer && self.outputs.is_empty() {
            self.open_outputs(context.round.identity)?;
        }
        let Some(output) = self.outputs.get_mut(&worker) else {
            return Ok(());
        };

        let mut blocks = context.receive(self.input)?;
        blocks.sort_by_key(|block| block.index);

        if !self.has_begun && (!blocks.is_empty() || context.round.is_last()) {
            let block_header = blocks.first_mut().and_then(|block| block.header.take());
            let header = block_header.unwrap_or_else(|| self.spec.header.clone());
            output.begin(self.spec.compression.encode(header)?)?;
            self.has_begun = true;
        }

        if let Some(metrics) = context.dashboard_metrics() {
            metrics.rows = blocks.iter().map(|block| block.rows).sum();
        }
        for block in blocks {
            output.write(block.bytes, block.keys)?;
        }
        if let Some(number) = context.round.next_record_number {
            output.skip_to_record(number);
        }

        if context.round.is_last() {
            output.end()?;
        }

        // Flushing brings write errors to light. A full disk must be noticed before any output is renamed, and a live
        // job must notice a failed output even while its input is silent.
        if context.round.is_last() || context.round.tick.flush {
            output.flush()?;
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.outputs.values().any(|output| output.is_closed())
    }

    fn save(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let _write = self.endpoint.begin_write();
        for (&part, output) in &mut self.outputs {
            let (position, state) = output.save()?;
            let piece = (part, position, ByteBuf::from(state));
            snapshot.add(RestoreTarget::Worker(part as u64), &piece)?;
            snapshot.persists.push(output.persist()?);
        }
        Ok(())
    }

    fn restore(&mut self, piece: &[u8]) -> Result<()> {
        let (part, position, state): (usize, OutputPosition, ByteBuf) = decode(piece)?;
        self.restored_state = state.into_vec();
        self.restored_positions.insert(part, position);
        Ok(())
    }

    fn commit(&mut self, round: &RoundInfo) -> Result<()> {
        let _write = self.endpoint.begin_write();
        let spec = &self.spec;

        // Restored parts are still unopened only if the job had already finished before this run.
        let sink_config = SinkConfig {
            saved_state: mem::take(&mut self.restored_state),
            ..spec.sink_config.clone()
        };
        for (&part, &position) in &self.restored_positions {
            spec.content
                .complete(&spec.destination_of(part), &sink_config, position)?;
        }
        for output in self.outputs.values_mut() {
            output.commit()?;
        }

        let is_first_in_process = self.worker_info.worker.is_multiple_of(self.worker_info.threads);
        if spec.destination.is_part_directory() && !spec.sink_config.is_live && is_first_in_process {
            remove_stale_parts(&spec.destination, round.parts)?;
        }
        Ok(())
    }
}

/// Removes the parts that an earlier run left beyond this job's `part_count`, since they would be read as this job's.
fn remove_stale_parts(directory: &Destination, part_count: usize) -> Result<()> {
    for (part, path) in directory.existing_parts() {
        if part < part_count {
            continue;
        }
        // Another process that shares the directory may have removed the file already.
        if let Err(cause) = fs::remove_file(path)
            && cause.kind() != io::ErrorKind::NotFound
        {
            return Err(directory_error(directory, &cause));
        }
    }
    Ok(())
}

fn directory_error(directory: &Destination, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Output, format!("cannot write in {directory}: {cause}"))
}
