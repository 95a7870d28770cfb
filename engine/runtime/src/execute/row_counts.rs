//! Fails a job that has set aside so many of its rows that its results would mislead.

use desilt_core::{Error, ErrorKind, Result};

use crate::checkpoint::Totals;
use crate::summary::{ROWS_IN, ROWS_LATE, ROWS_REJECTED};

/// A pipe has been given too small a lateness once more than this many of its rows are late, and more than one in
/// [`ROWS_FOR_EACH_LATE_ROW`].
const TOLERATED_LATE_ROWS: u64 = 1000;
const ROWS_FOR_EACH_LATE_ROW: u64 = 100;

/// Fails if so many rows of a pipe are late that the job's results would be wrong.
pub(super) fn check_few_rows_are_late(totals: &Totals) -> Result<()> {
    let late = totals.get(ROWS_LATE);
    let read = totals.get(ROWS_IN);
    if late <= TOLERATED_LATE_ROWS.max(read / ROWS_FOR_EACH_LATE_ROW) {
        return Ok(());
    }
    let message = format!(
        "the pipe is too long or too slow to be sorted, and {late} of its first {read} rows are out of time order; \
         save it as a file, or say with --lateness how long to wait for a row"
    );
    Err(Error::new(ErrorKind::Limit, message))
}

/// Fails if the input had rows and every one of them was rejected.
pub(super) fn check_any_row_was_read(totals: &Totals) -> Result<()> {
    if let Some(first) = &totals.first_reject
        && totals.get(ROWS_REJECTED) == totals.get(ROWS_IN)
    {
        return Err(Error::input(format!("no row could be read; the first is {first}")));
    }
    Ok(())
}
