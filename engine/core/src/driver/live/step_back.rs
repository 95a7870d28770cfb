//! Tells a clock that has been set back from rows that are only late.
//!
//! Both give rows from before a feed's greatest time. But late rows come one at a time or in a burst, while those of a
//! clock that was set back keep coming, and their times keep pace with the wall clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// Rows must keep pace with the wall clock for this long to confirm a step back.
const CONFIRMING_TIME: Duration = Duration::from_secs(3);

/// Rows that keep pace may be off by this much, because the wall clock moves in ticks and links have delays.
const JITTER: Duration = Duration::from_millis(1500);

/// They may also be off by one part in this many of the time that has passed.
const DRIFT_DIVISOR: u32 = 4;

/// A run of a feed's rows that are all before its greatest time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StepBack {
    /// The time of the row since which the rows have kept pace.
    first_time: Timestamp,
    /// The wall clock at that row.
    first_heard: Duration,
    /// Whether the rows have shown that the clock was set back.
    pub is_confirmed: bool,
    /// Whether a warning has named the feed.
    pub is_reported: bool,
}

impl StepBack {
    pub fn new(time: Timestamp, now: Duration) -> Self {
        Self {
            first_time: time,
            first_heard: now,
            is_confirmed: false,
            is_reported: false,
        }
    }

    /// Takes in the time of the next row of the run.
    pub fn follow(&mut self, time: Timestamp, now: Duration) {
        // A backlog may put the rows ahead of the wall clock, but a row from before the run is no part of it.
        if self.is_confirmed && time >= self.first_time {
            return;
        }
        let waited = now.saturating_sub(self.first_heard);
        let tolerance = JITTER + waited / DRIFT_DIVISOR;
        let keeps_pace = time >= self.first_time && time.since(self.first_time).abs_diff(waited) <= tolerance;
        if keeps_pace {
            self.is_confirmed = waited >= CONFIRMING_TIME;
        } else {
            *self = Self::new(time, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the index of the row that confirms a step back. Each row is its time and the wall clock, in seconds.
    fn confirming_row(rows: impl IntoIterator<Item = (i64, u64)>) -> Option<usize> {
        let mut step_back = None;
        rows.into_iter().position(|(time, now)| {
            let time = Timestamp::from_secs(time);
            let now = Duration::from_secs(now);
            let step_back = step_back.get_or_insert_with(|| StepBack::new(time, now));
            step_back.follow(time, now);
            step_back.is_confirmed
        })
    }

    #[test]
    fn rows_at_the_pace_of_the_wall_clock_confirm() {
        assert_eq!(confirming_row((0..9).map(|row| (row, row as u64))), Some(3));
        assert_eq!(confirming_row([(0, 0), (600, 610)]), Some(1));
        let after_a_burst = (0..20).map(|row: i64| (row * 60, row.max(10) as u64 * 60));
        assert_eq!(confirming_row(after_a_burst), Some(11));
    }

    #[test]
    fn a_wrong_time_is_no_part_of_a_confirmed_step() {
        let mut step_back = StepBack::new(Timestamp::from_secs(9000), Duration::ZERO);
        for (time, now, is_confirmed) in [(9005, 5, true), (9060, 6, true), (0, 7, false)] {
            step_back.follow(Timestamp::from_secs(time), Duration::from_secs(now));
            assert_eq!(step_back.is_confirmed, is_confirmed);
        }
    }

    #[test]
    fn a_backlog_or_a_repeated_row_does_not_confirm() {
        assert_eq!(confirming_row((0..900).map(|row| (row, row as u64 / 10))), None);
        assert_eq!(confirming_row((0..900).map(|row| (7, row))), None);
        assert_eq!(confirming_row((0..900).map(|row| (-row, row as u64))), None);
    }
}
