//! The output for an address that has a [`TableSink`]. It runs the sink on a thread of its own.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use desilt_core::driver::{TextColumn, decode, encode};
use desilt_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::kinds::Kinds;
use super::{ColumnKind, RowBlock, SinkColumn, SinkContext, SinkSchema, TableSink};
use crate::{Address, BackgroundWriter, Output, OutputPosition, PersistTask, SAMPLE_ROWS, SinkConfig};

/// A live job that never runs out of rows flushes its sink this often.
const FLUSH_PERIOD: Duration = Duration::from_secs(1);

/// The bytes of a [`RowBlock`], and the keys of its rows.
type EncodedBlock = (ByteBuf, TextColumn);

enum Task {
    Write(EncodedBlock),
    /// No further row follows in this run.
    End,
    Save(Sender<Vec<u8>>),
    Finish,
}

/// An output that sends its rows to a connector's table sink.
pub(crate) struct TableOutput {
    writer: BackgroundWriter<Task, Error>,
    /// How many blocks wait for the sink's thread.
    queued_blocks: Arc<AtomicUsize>,
    is_live: bool,
    rows: u64,
}

impl TableOutput {
    /// Opens the sink for `address`, from the start or where an earlier run saved it at `position`.
    pub fn open(
        address: Address,
        schema: SinkSchema,
        config: &SinkConfig,
        position: Option<OutputPosition>,
    ) -> Result<Self> {
        let (state, sink_state) = match position {
            Some(_) => {
                let (state, sink_state): (State, ByteBuf) = decode(&config.saved_state)?;
                (state, Some(sink_state.into_vec()))
            }
            None => (State::default(), None),
        };
        let context = SinkContext {
            schema,
            output_id: config.output_id,
            is_live: config.is_live,
            is_checkpointed: config.is_checkpointed(),
            state: sink_state,
        };
        let open_sink = config.connectors.find_table_sink(&address)?;
        let queued_blocks = Arc::default();
        let mut feeder = Feeder {
            sink: open_sink(&address, &context).map_err(|error| error.at(&address))?,
            columns: context.schema.columns,
            is_live: config.is_live,
            state,
            queued_blocks: Arc::clone(&queued_blocks),
            last_flush: Instant::now(),
        };

        let writer = BackgroundWriter::start(move |task| {
            // A sink may be the user's own code, so its panic is reported as an error of the output.
            let result = match catch_unwind(AssertUnwindSafe(|| feeder.run(task))) {
                Ok(result) => result,
                Err(_) => Err(Error::new(ErrorKind::Output, "its sink has crashed")),
            };
            address.endpoint.record_progress();
            result.map_err(|error| error.at(&address))
        });
        Ok(Self {
            writer,
            queued_blocks,
            is_live: config.is_live,
            rows: position.unwrap_or_default().length,
        })
    }

    fn wait(&mut self) -> Result<OutputPosition> {
        self.writer.flush()?;
        Ok(OutputPosition {
            length: self.rows,
            checksum: None,
        })
    }
}

impl Output for TableOutput {
    fn begin(&mut self, _head: Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, block: Vec<u8>, keys: TextColumn) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        self.rows += keys.iter().len() as u64;
        self.queued_blocks.fetch_add(1, Ordering::Relaxed);
        self.writer.write(Task::Write((block.into(), keys)))
    }

    fn flush(&mut self) -> Result<OutputPosition> {
        // A job over files flushes only after its last row.
        if !self.is_live {
            self.writer.write(Task::End)?;
        }
        self.wait()
    }

    fn save(&mut self) -> Result<(OutputPosition, Vec<u8>)> {
        let (sender, state) = mpsc::channel();
        self.writer.write(Task::Save(sender))?;
        let position = self.wait()?;
        let state = state
            .recv()
            .map_err(|_| Error::new(ErrorKind::Output, "an output has failed"))?;
        Ok((position, state))
    }

    fn persist(&mut self) -> Result<PersistTask> {
        Ok(Box::new(|| Ok(())))
    }

    fn commit(&mut self) -> Result<()> {
        self.flush()?;
        self.writer.write(Task::Finish)?;
        self.writer.finish()
    }
}

/// What a checkpoint stores of a [`Feeder`].
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The first blocks, while they have too few rows to tell the kinds of the columns.
    sample: Vec<EncodedBlock>,
    has_sampled: bool,
    kinds: Kinds,
}

/// The part of a [`TableOutput`] that runs on the sink's thread.
struct Feeder {
    sink: Box<dyn TableSink>,
    columns: Vec<SinkColumn>,
    is_live: bool,
    state: State,
    queued_blocks: Arc<AtomicUsize>,
    last_flush: Instant,
}

impl Feeder {
    fn run(&mut self, task: Task) -> Result<()> {
        match task {
            Task::Write(block) => {
                self.write(block)?;
                let is_idle = self.queued_blocks.fetch_sub(1, Ordering::Relaxed) == 1;
                if self.is_live && (is_idle || self.last_flush.elapsed() >= FLUSH_PERIOD) {
                    self.sink.flush()?;
                    self.last_flush = Instant::now();
                }
                Ok(())
            }
            Task::End => self.end(),
            Task::Save(reply) => {
                let sink_state = ByteBuf::from(self.sink.save()?);
                // Sending fails only if nobody waits for the state any more.
                let _ = reply.send(encode(&(&self.state, sink_state))?);
                Ok(())
            }
            Task::Finish => self.sink.finish(),
        }
    }

    fn write(&mut self, block: EncodedBlock) -> Result<()> {
        if self.state.has_sampled {
            let block = self.decode(block)?;
            return self.pass_on(block);
        }
        self.state.sample.push(block);
        let rows: usize = self.state.sample.iter().map(|(_, keys)| keys.iter().len()).sum();
        // The next row of a live job may be hours away.
        if self.is_live || rows >= SAMPLE_ROWS {
            self.end_sample()?;
        }
        Ok(())
    }

    fn end_sample(&mut self) -> Result<()> {
        let sample = mem::take(&mut self.state.sample).into_iter();
        let blocks = sample.map(|block| self.decode(block)).collect::<Result<Vec<_>>>()?;
        self.state.kinds.learn_from_sample(&blocks);
        self.state.has_sampled = true;
        for block in blocks {
            self.pass_on(block)?;
        }
        Ok(())
    }

    /// Passes on a short input, and then tells the sink of the columns that never had a value.
    fn end(&mut self) -> Result<()> {
        self.end_sample()?;
        let mut block = self.decode(EncodedBlock::default())?;
        self.state.kinds.apply(&mut block);
        for column in &mut block.columns {
            column.kind.get_or_insert(ColumnKind::Text);
        }
        self.sink.write(&block)
    }

    fn decode(&self, (bytes, keys): EncodedBlock) -> Result<RowBlock> {
        RowBlock::decode(&bytes, keys, &self.columns)
    }

    fn pass_on(&mut self, mut block: RowBlock) -> Result<()> {
        self.state.kinds.apply(&mut block);
        self.sink.write(&block)
    }
}
