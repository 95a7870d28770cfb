//! Notices when a resumed live job has replayed its journals, after which the numbers of its records jump ahead.
//!
//! A replayed record must keep its id, so that a receiver knows it for a repeat. A later record must get an id that no
//! run has used. Counting on is not enough for that: if the checkpoint was restored from a backup, a receiver has seen
//! the next numbers already, and would drop new rows.

use std::time::{SystemTime, UNIX_EPOCH};

use desilt_io::Destination;

use super::Source;
use super::lookup::is_lookup_file;
use super::source_reader::SourceReader;
use crate::plan::Plan;

/// The point in a job's inputs at which its replay ends.
pub(super) struct ReplayEnd {
    /// For each source, how many batches its journal had when the job started.
    batches: Vec<u64>,
    /// Whether the numbers of the job's records have yet to jump.
    pub awaits_jump: bool,
}

impl ReplayEnd {
    /// Finds the end of the replay. A job that `is_new` has ids that no other run had, and needs no jump.
    pub fn new(plan: &Plan, sources: &[Source], is_new: bool) -> Self {
        // No journal says how far a file had been read, so the end of its replay is not known.
        let is_replayed_exactly =
            |(index, source): (usize, &Source)| source.is_live() || is_lookup_file(plan, index, source);
        Self {
            batches: sources.iter().map(Source::journalled_batches).collect(),
            awaits_jump: !is_new
                && plan.outputs.iter().any(Destination::takes_messages)
                && sources.iter().enumerate().all(is_replayed_exactly),
        }
    }

    /// Returns whether the readers have given all the batches of their journals.
    pub fn is_reached(&self, readers: &[SourceReader]) -> bool {
        let mut ends = readers.iter().zip(&self.batches);
        ends.all(|(reader, &end)| reader.offset.batches >= end)
    }
}

/// Returns a number that no earlier run has reached: the nanoseconds since 1970, of which a record takes more than one.
pub(super) fn unused_record_number() -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    now.as_nanos() as u64
}
