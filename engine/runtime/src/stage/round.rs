//! The information about a round that the coordinator gives to every stage.

use std::collections::BTreeSet;
use std::time::Duration;

use desilt_core::Timestamp;
use desilt_core::driver::Lateness;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The processing-time timers that fire in a round of a live job.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "(u64, bool)", into = "(u64, bool)")]
pub(crate) struct ProcessingTimeTick {
    /// Whether the stages look for rows that have waited too long, and for keys that have fallen silent.
    pub flush: bool,
    /// How far a flush tick moves the wall clock, in whole milliseconds. It is zero while the input has a backlog.
    pub elapsed: Duration,
    /// Whether a fraction of `--state-ttl` has passed, so that the state of idle keys may expire.
    pub expire_state: bool,
}

/// A journal stores a flush tick as one more than its milliseconds, and none as 0. Version 1 stored only 0 and 1.
impl From<ProcessingTimeTick> for (u64, bool) {
    fn from(tick: ProcessingTimeTick) -> Self {
        (
            u64::from(tick.flush) + tick.elapsed.as_millis() as u64,
            tick.expire_state,
        )
    }
}

impl From<(u64, bool)> for ProcessingTimeTick {
    fn from((flush, expire_state): (u64, bool)) -> Self {
        Self {
            flush: flush > 0,
            elapsed: Duration::from_millis(flush.saturating_sub(1)),
            expire_state,
        }
    }
}

impl ProcessingTimeTick {
    /// Returns whether any timer fires.
    pub fn fires(self) -> bool {
        self.flush || self.expire_state
    }
}

/// The information that every stage is given about a round.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RoundInfo {
    /// For each source, whether its last split is in this round or an earlier one.
    pub ended: Vec<bool>,
    /// The lookup files that this round brings whole, in place of their earlier rows, by the indices of their sources.
    pub reloaded: Vec<usize>,
    /// The index of the first node whose operator is not known to have emitted its last record.
    pub first_unfinished_node: usize,
    /// The nodes that should emit nothing, because an operator that their records reach has a backlog.
    pub paused_nodes: BTreeSet<usize>,
    /// The earliest time at which an operator that is not paused had a backlog, on any worker.
    pub earliest_backlog: Option<Timestamp>,
    /// The bytes of `--memory`.
    pub memory_limit: u64,
    /// For each reader of a table, how far its rows may be out of order.
    pub lateness: Vec<Lateness>,
    /// The timers that fire in this round.
    pub tick: ProcessingTimeTick,
    /// The time for which a live job has run with no backlog, over all its runs.
    pub wall_clock: Duration,
    /// Whether the job is suspended after this round: its state is stored, and nothing is closed.
    pub suspends: bool,
    /// The number from which the ids of the job's output records are made.
    pub identity: u64,
    /// The least number that an output gives its records after this round, if their numbers jump.
    pub next_record_number: Option<u64>,
    /// Whether the job has a dashboard, for which stages collect metrics.
    pub has_dashboard: bool,
    /// The index of the node that reports its rows for the dashboard's table of devices.
    pub device_node: Option<usize>,
    /// Whether a snapshot is taken after this round.
    pub checkpoint: bool,
    /// True for the final commit message, which says that the job has succeeded and carries no data.
    pub commit: bool,
    /// The greatest number of workers that the job has had, which is the number of parts in an output directory.
    pub parts: usize,
    /// In the first round of a resumed job, the pieces that this worker restores, each with the index of its node.
    pub pieces: Vec<(usize, ByteBuf)>,
}

impl RoundInfo {
    /// Returns whether no round with data follows this one, because the job ends or is suspended.
    pub fn is_last(&self) -> bool {
        self.suspends || (self.have_sources_ended() && self.first_unfinished_node == usize::MAX)
    }

    /// Returns whether every source has ended. Operators may still have records to emit in later rounds.
    pub fn have_sources_ended(&self) -> bool {
        self.ended.iter().all(|&ended| ended)
    }
}
