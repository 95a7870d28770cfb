//! Notices when a resumed live job has replayed its journals, and gives the job a new identity from there on.
//!
//! The ids of a job's records are made from its identity. A replayed record must keep its id, so that a receiver knows
//! it for a repeat. A later record must get an id that no run has used. Counting on is not enough for that: if the
//! checkpoint was restored from a backup, a receiver has seen the next numbers already, and would drop new rows.

use desilt_io::Destination;

use super::Source;
use super::lookup::is_lookup_file;
use super::source_reader::SourceReader;
use crate::plan::Plan;
use crate::random_identity;

/// The point in a job's inputs at which its replay ends.
pub(super) struct ReplayEnd {
    /// For each source, how many batches its journal had when the job started.
    batches: Vec<u64>,
    identity: IdentityChange,
}

/// How far the change of a job's identity has come.
enum IdentityChange {
    /// It is due at the end of the replay.
    Due,
    /// The round in flight is the last under the old identity, and its checkpoint must store this one.
    Chosen(u64),
    /// It has been made, or none is needed.
    Done,
}

impl ReplayEnd {
    /// Finds the end of the replay. A job that `is_new` has a new identity already.
    pub fn new(plan: &Plan, sources: &[Source], is_new: bool) -> Self {
        // No journal says how far a file had been read, so the end of its replay is not known.
        let is_replayed_exactly =
            |(index, source): (usize, &Source)| source.is_live() || is_lookup_file(plan, index, source);
        let is_due = !is_new
            && plan.outputs.iter().any(Destination::takes_messages)
            && sources.iter().enumerate().all(is_replayed_exactly);
        Self {
            batches: sources.iter().map(Source::journalled_batches).collect(),
            identity: if is_due {
                IdentityChange::Due
            } else {
                IdentityChange::Done
            },
        }
    }

    /// Returns whether the readers have given all the batches of their journals.
    pub fn is_reached(&self, readers: &[SourceReader]) -> bool {
        let mut ends = readers.iter().zip(&self.batches);
        ends.all(|(reader, &end)| reader.offset.batches >= end)
    }

    pub fn needs_new_identity(&self) -> bool {
        matches!(self.identity, IdentityChange::Due)
    }

    pub fn choose_new_identity(&mut self) {
        self.identity = IdentityChange::Chosen(random_identity());
    }

    /// Returns the identity that has been chosen, once.
    pub fn take_new_identity(&mut self) -> Option<u64> {
        let IdentityChange::Chosen(identity) = self.identity else {
            return None;
        };
        self.identity = IdentityChange::Done;
        Some(identity)
    }
}
