//! Event time on a live feed, where each key has its own.
//!
//! Devices differ in their clocks, their links and their periods, so no one watermark fits them all. Here a row is
//! judged only against its own key. The terms are these:
//!
//! - The *wall clock* is the time for which the job has run with no backlog. It moves in ticks that are in the journal,
//!   so that a replay decides the same.
//! - A *feed* is one sequence of rows that a key gets. A key of a join has one from each side, and a key that regroups
//!   rows has one from each key that they had before. Any other has a single feed.
//! - A feed is *silent* once it has sent nothing for well beyond its usual period. Its time then goes on by the wall
//!   clock, and the key's other feeds do not wait for it.
//! - A *mark* tells a later operator how far a key's time has come, and that the key is not silent. An operator may hold
//!   a key's rows for long, and without marks the next one would take that for silence.
//!
//! Nothing here reads a real clock, so all of it is tested in virtual time.

mod feed;
mod key_clock;
mod key_clocks;
mod pace;
mod series_clocks;
mod step_back;

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(super) use self::key_clocks::{Event, KeyClocks, Late};
pub(super) use self::series_clocks::{SeriesClock, SeriesClocks};
use crate::{Key, Timestamp};

/// Returns whether a piece of a checkpoint holds clocks.
pub(super) fn holds_clocks(mut piece: &[u8]) -> bool {
    super::codec::decode_next::<u32>(&mut piece).is_ok_and(|tag| tag == CLOCKS_TAG)
}

/// How far apart a key's rows may be by default. It is also the least time by which a link may be slower than usual.
pub const DEFAULT_LATENESS: Duration = Duration::from_secs(5);

/// A piece of a checkpoint that holds clocks begins with this, where any other has the version of an operator's state.
pub(super) const CLOCKS_TAG: u32 = u32::MAX;

/// The options of a job that decide how its keys keep time.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockSettings {
    /// The value of `--lateness`, if it is given.
    pub lateness: Option<Duration>,
    /// The value of `--idle`, which takes the place of each feed's own patience.
    pub idle: Option<Duration>,
    /// The real date. If half of a key's feeds disagree with the others about the time, the half nearer to it is believed.
    pub today: Timestamp,
}

/// One of the streams that have been merged into the input of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// The side's records are those whose [branch](super::SortKey::branch) has these bits under the mask.
    pub branch_mask: u32,
    /// See `branch_mask`.
    pub branch_bits: u32,
    /// Where the side's records come from.
    pub kind: SideKind,
}

/// Where the records of a [`Side`] come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideKind {
    /// A live input, whose rows may be a little out of order.
    LiveRows,
    /// An operator on a live input, which emits each key's results in order.
    LiveResults,
    /// A file, or anything else with one watermark for all its keys.
    Shared,
    /// A table to look up in, whose records have no time.
    Lookup,
}

impl SideKind {
    /// Returns whether each key of such a side has its own time.
    pub fn is_live(self) -> bool {
        matches!(self, Self::LiveRows | Self::LiveResults)
    }
}

impl Side {
    /// Returns whether a record with this branch is from the side.
    #[inline]
    pub fn has(self, branch: u32) -> bool {
        branch & self.branch_mask == self.branch_bits
    }

    /// Returns the side of a stream that has no others.
    pub fn sole(kind: SideKind) -> Self {
        Self {
            branch_mask: 0,
            branch_bits: 0,
            kind,
        }
    }
}

/// How far an earlier operator has come with one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// The time from which the key's further rows will be.
    pub time: Timestamp,
    /// Whether that is the time of a row that is held, which may be as wrong as any row's.
    pub is_of_row: bool,
}

/// What an operator learns at a tick of the wall clock.
#[derive(Debug, Default)]
pub struct Tick {
    /// For each side, the marks of its keys.
    pub marks: Vec<HashMap<Key, Mark>>,
    /// Whether the operator on this worker takes so much memory that it must stop waiting for silent keys.
    pub is_short_of_memory: bool,
}
