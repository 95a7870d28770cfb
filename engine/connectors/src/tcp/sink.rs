//! Writes records to a TCP connection, and reconnects when the connection is lost.

use std::io::{self, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use desilt_core::Result;
use desilt_io::{Address, Records, Sink};

use super::{connect, single_host};
use crate::retry::Backoff;

/// How long the reset from a receiver that has closed its connection may take to arrive.
const RESET_TIMEOUT: Duration = Duration::from_secs(2);
const RESET_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A sink that writes records in the table's own format. Each connection begins with the table's header.
pub(crate) struct TcpSink {
    host: String,
    backoff: Backoff,
    connection: Option<Connection>,
}

impl TcpSink {
    /// Connects to `address`.
    pub fn open(address: &Address) -> Result<Self> {
        let host = single_host(address)?.to_owned();
        let mut backoff = Backoff::new(address).with_further_loss(", and any rows that it had not read yet");
        let connection = backoff.retry(|| Ok(Connection::open(&host)?))?;
        Ok(Self {
            host,
            backoff,
            connection: Some(connection),
        })
    }
}

impl Sink for TcpSink {
    fn send(&mut self, records: &Records) -> Result<()> {
        self.backoff.retry(|| {
            // The connection is put back only after a success, so a failed attempt is followed by a new connection.
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => Connection::open(&self.host)?,
            };
            connection.write(records)?;
            self.connection = Some(connection);
            Ok(())
        })
    }
}

struct Connection {
    stream: TcpStream,
    has_sent_header: bool,
    /// Whether the receiver has closed only its own direction, and is known to read on.
    is_half_closed: bool,
}

impl Connection {
    fn open(host: &str) -> io::Result<Self> {
        Ok(Self {
            stream: connect(host)?,
            has_sent_header: false,
            is_half_closed: false,
        })
    }

    fn write(&mut self, records: &Records) -> io::Result<()> {
        let (header, text) = records.header_and_text();
        let may_be_gone = !self.is_half_closed && self.has_receiver_closed()?;
        if !self.has_sent_header {
            self.stream.write_all(header)?;
            self.has_sent_header = true;
        }
        self.stream.write_all(text)?;

        // A receiver that has gone answers a write with a reset. Failing here has the rows sent again instead of lost.
        if may_be_gone && !text.is_empty() {
            self.wait_for_reset()?;
            self.is_half_closed = true;
        }
        self.check_for_reset()
    }

    /// Returns whether the receiver has closed the connection, or its own direction of it. Drops what it has sent.
    fn has_receiver_closed(&mut self) -> io::Result<bool> {
        self.stream.set_nonblocking(true)?;
        let drained = io::copy(&mut self.stream, &mut io::sink());
        self.stream.set_nonblocking(false)?;
        match drained {
            Ok(_) => Ok(true),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(cause) => Err(cause),
        }
    }

    /// Fails if a reset arrives within [`RESET_TIMEOUT`].
    fn wait_for_reset(&self) -> io::Result<()> {
        let started_at = Instant::now();
        while started_at.elapsed() < RESET_TIMEOUT {
            self.check_for_reset()?;
            thread::sleep(RESET_POLL_INTERVAL);
        }
        Ok(())
    }

    fn check_for_reset(&self) -> io::Result<()> {
        match self.stream.take_error()? {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}
