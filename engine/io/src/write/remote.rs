//! The output for an address. It runs a connector's [`Sink`](crate::Sink) on its own thread, and numbers the records.

use std::sync::Arc;

use desilt_core::driver::TextColumn;
use desilt_core::{Error, Result};

use super::outbox::{Outbox, call_sink};
use super::writer::BackgroundWriter;
use super::{Destination, Output, OutputPosition, PersistTask, SinkConfig};
use crate::{Address, RecordId, Records};

/// An output that sends its records to a connector's sink.
pub(super) struct RemoteOutput {
    route: Route,
    /// Everything before the first record. The sink receives it with every block.
    head: Arc<[u8]>,
    /// The id that the next record will have.
    next_id: RecordId,
}

/// The way by which records reach a sink.
enum Route {
    AtOnce(BackgroundWriter<Records, Error>),
    AfterCheckpoint(Box<Outbox>),
}

impl RemoteOutput {
    /// Opens the sink for `address`. Numbering continues after the `records_sent` of earlier runs.
    pub fn open(destination: &Destination, address: Address, config: &SinkConfig, records_sent: u64) -> Result<Self> {
        let open_sink = config.connectors.find_sink(&address)?;
        let mut sink = open_sink(&address).map_err(|error| error.at(&address))?;

        let route = match &config.outboxes {
            Some(outboxes) if sink.is_exactly_once() => {
                let outbox = Outbox::open(outboxes, &config.after_checkpoint, destination, address, sink);
                Route::AfterCheckpoint(Box::new(outbox))
            }
            _ => Route::AtOnce(BackgroundWriter::start(move |records: Records| {
                call_sink(&address, || sink.send(&records))
            })),
        };
        Ok(Self {
            route,
            head: Arc::default(),
            next_id: RecordId {
                output: config.output_id,
                number: records_sent,
            },
        })
    }
}

impl Output for RemoteOutput {
    fn begin(&mut self, head: Vec<u8>) -> Result<()> {
        self.head = head.into();
        // An empty block passes the head to the sink even if no record follows.
        self.write(Vec::new(), TextColumn::default())
    }

    fn write(&mut self, text: Vec<u8>, keys: TextColumn) -> Result<()> {
        let first = self.next_id;
        self.next_id.number += keys.iter().len() as u64;
        let records = Records {
            header: Arc::clone(&self.head),
            text,
            keys,
            first_id: first,
        };
        match &mut self.route {
            Route::AtOnce(writer) => writer.write(records),
            Route::AfterCheckpoint(outbox) => outbox.write(&records),
        }
    }

    fn skip_to_record(&mut self, number: u64) {
        self.next_id.number = self.next_id.number.max(number);
    }

    fn flush(&mut self) -> Result<OutputPosition> {
        match &mut self.route {
            Route::AtOnce(writer) => writer.flush()?,
            Route::AfterCheckpoint(outbox) => outbox.flush()?,
        }
        Ok(OutputPosition {
            length: self.next_id.number,
            checksum: None,
        })
    }

    fn persist(&mut self) -> Result<PersistTask> {
        Ok(match &mut self.route {
            Route::AtOnce(_) => Box::new(|| Ok(())),
            Route::AfterCheckpoint(outbox) => outbox.persist(),
        })
    }

    fn commit(&mut self) -> Result<()> {
        match &mut self.route {
            Route::AtOnce(writer) => writer.finish(),
            Route::AfterCheckpoint(outbox) => outbox.finish(),
        }
    }
}
