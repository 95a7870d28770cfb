//! The records that a [`Sink`](super::Sink) is given, and the ids by which a receiver can drop duplicates.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use desilt_core::driver::TextColumn;
use desilt_core::{Error, Result};

/// A batch of consecutive records of one output.
#[derive(Clone, Debug)]
pub struct Records {
    /// The header of the table.
    pub(crate) header: Arc<[u8]>,
    /// The records, one on each line.
    pub(crate) text: Vec<u8>,
    /// The key of each record.
    pub(crate) keys: TextColumn,
    /// The id of the first record. The others are numbered consecutively from it.
    pub(crate) first_id: RecordId,
}

impl Records {
    /// Returns the records in order.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let lines = self.text.split(|&byte| byte == b'\n');
        let numbers = self.first_id.number..;
        lines
            .zip(self.keys.iter())
            .zip(numbers)
            .map(|((json, key), number)| Record {
                id: RecordId {
                    number,
                    ..self.first_id
                },
                key,
                json,
            })
    }

    /// Returns the header and the records as text, for a sink that writes a stream of bytes.
    ///
    /// The header is everything that precedes the output's first record, and may be empty. Every batch has it, so that
    /// the sink can begin each new connection with it. The text has the records in the output's own format.
    pub fn header_and_text(&self) -> (&[u8], &[u8]) {
        (&self.header, &self.text)
    }
}

/// One record of an output.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The record's id, which is the same each time that the record is sent.
    pub id: RecordId,
    /// The record's key, which is empty if it has none.
    pub key: &'a str,
    /// The record as a JSON object. A row that `clean` could not read is passed on as it came.
    pub json: &'a [u8],
}

/// The id of a record, written as in `9f3a51c2d07be844-1200`.
///
/// The first part identifies the output and stays the same across restarts. The second is the record's sequence number
/// in that output. It always rises, and jumps ahead for the new records of a live job after each restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RecordId {
    pub(crate) output: u64,
    pub(crate) number: u64,
}

impl RecordId {
    /// Returns the number that identifies the record's output.
    pub fn output(self) -> u64 {
        self.output
    }

    /// Returns the record's sequence number in its output.
    pub fn number(self) -> u64 {
        self.number
    }

    fn parse(text: &str) -> Option<Self> {
        let (output, number) = text.split_once('-')?;
        Some(Self {
            output: u64::from_str_radix(output, 16).ok()?,
            number: number.parse().ok()?,
        })
    }
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.output, self.number)
    }
}

impl FromStr for RecordId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| Error::input(format!("{text:?} is not the id of a record")))
    }
}
