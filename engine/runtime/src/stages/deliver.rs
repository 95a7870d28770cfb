//! The last stages of an output that is in the memory of the job's [`Host`].
//!
//! Arrays go to the first worker as they are, which puts them in order and hands them over.

use std::sync::Arc;

use desilt_batch::{Arrays, Encoder, MemoryOutput};
use desilt_core::{Error, Result};
use desilt_io::Destination;

use super::TablePort;
use super::write::{RowCounter, node_name};
use crate::host::{Delivery, Host};
use crate::plan::Plan;
use crate::stage::{FIRST_WORKER, RoundInfo, Stage, StageContext};
use crate::wiring::{Exchange, Receiver};

/// Adds the stages that give the host a table.
pub(crate) fn add_table(
    plan: &mut Plan,
    host: Arc<Host>,
    table: TablePort,
    encoder: Encoder,
    destination: Destination,
    counter: RowCounter,
) {
    let is_streamed = host.is_streaming && destination.name() == Host::DATA;
    if plan.sink_config.is_checkpointed() && !is_streamed {
        plan.record_error(Error::usage(
            "--checkpoint needs an output or a stream, since a result in memory would not survive a crash",
        ));
    }

    let schema = Arc::clone(encoder.schema());
    let mut node = plan.node("encode");
    let input = node.input(table);
    let (output, blocks) = node.output();
    node.build_stateless(move |context| {
        for batch in context.receive_local(input).batches {
            let arrays = encoder.written_arrays(&batch)?;
            counter.add(context, arrays.rows() as u64, &[]);
            if arrays.rows() > 0 {
                context.send(output, FIRST_WORKER, (batch.index, arrays))?;
            }
        }
        Ok(())
    });

    let first_step = plan.logical.steps.first();
    let input_schema = Arc::clone(first_step.map_or(&schema, |scan| &scan.schema));
    let name = node_name(plan.outputs.len());
    plan.outputs.push(destination.clone());
    let mut node = plan.node(&name).labelled(destination.name());
    let input = node.input(blocks);
    node.build(move |worker_info, _| {
        Ok(DeliverTable {
            input,
            host: Arc::clone(&host),
            destination: destination.clone(),
            is_first_worker: worker_info.worker == FIRST_WORKER,
            is_streamed,
            rows: MemoryOutput::new(&schema, &input_schema)?,
        })
    });
}

/// The stage that collects a table, and hands it over after each round or when the job has succeeded.
struct DeliverTable {
    /// Each block comes with the index of its batch.
    input: Receiver<Exchange<(u64, Arrays)>>,
    host: Arc<Host>,
    destination: Destination,
    is_first_worker: bool,
    is_streamed: bool,
    rows: MemoryOutput,
}

impl Stage for DeliverTable {
    fn step(&mut self, context: &mut StageContext) -> Result<()> {
        let mut blocks = context.receive(self.input)?;
        blocks.sort_by_key(|&(index, _)| index);
        for (_, arrays) in blocks {
            self.rows.push(arrays);
        }
        // The round's checkpoint comes after this, so it never covers a row that the host has not dealt with.
        if self.is_streamed && !self.rows.is_empty() {
            self.host
                .deliver(self.destination.name(), Delivery::Rows(self.rows.take()?))?;
        }
        Ok(())
    }

    fn commit(&mut self, _round: &RoundInfo) -> Result<()> {
        if !self.is_first_worker || self.is_streamed {
            return Ok(());
        }
        self.host
            .deliver(self.destination.name(), Delivery::Table(self.rows.take()?))
    }
}
