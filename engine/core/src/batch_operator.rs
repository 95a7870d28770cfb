//! The trait for operators that process a key's rows as borrowed columns.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, Needs, Result, Rows, StoredState, Timestamp};

/// An operator that keeps a state for each key, and receives that key's rows as borrowed columns.
///
/// Rows arrive in time order, and rows with equal times in input order. Nothing is allocated for a row on its way to
/// the operator. The key and the time of a row come from the table's key and time columns.
///
/// A batch operator can also [patch](Context::patch) cells, so that the job writes its input back with nothing else
/// changed.
///
/// ```
/// use desilt_core::{BatchHarness, BatchOperator, Context, Needs, Patch, Rows, Timestamp};
///
/// /// Replaces a missing value with the one before it.
/// struct CarryForward {
///     column: usize,
/// }
///
/// impl BatchOperator for CarryForward {
///     type Out = ();
///     type State = Option<(f64, u8)>;
///
///     fn needs(&self) -> Needs {
///         Needs::new().number(self.column).clock_per_key()
///     }
///
///     fn on_rows(&self, last: &mut Self::State, rows: Rows<'_>, cx: &mut Context<'_, ()>) {
///         for (index, &value) in rows.numbers(0).iter().enumerate() {
///             if !value.is_nan() {
///                 *last = Some((value, rows.decimals(0)[index]));
///             } else if let Some((value, decimals)) = *last {
///                 cx.patch(Patch::number(rows.row_numbers()[index], 0, value, decimals, "carried"));
///             }
///         }
///     }
/// }
///
/// let mut harness = BatchHarness::new(CarryForward { column: 2 });
/// harness.push("pump", Timestamp::from_secs(1), &[2.5], &[]);
/// harness.push("pump", Timestamp::from_secs(2), &[f64::NAN], &[]);
/// harness.finish()?;
/// assert_eq!(harness.patches(), [Patch::number(2, 0, 2.5, 1, "carried")]);
/// # Ok::<(), desilt_core::Error>(())
/// ```
pub trait BatchOperator: Send + Sync + 'static {
    /// The type of the records that the operator emits.
    type Out: 'static;
    /// The state that is kept for each key, as for a [`KeyedOperator`](crate::KeyedOperator).
    type State: Default + Serialize + DeserializeOwned + 'static;

    /// The version of the stored state. Raise it when [`State`](Self::State) changes shape, and read the old shape in
    /// [`migrate`](Self::migrate).
    const STATE_VERSION: u32 = 1;

    /// Returns the columns that the operator reads, and the kind of watermark that it runs under.
    fn needs(&self) -> Needs;

    /// Processes the key's next rows.
    ///
    /// Under the global watermark each call has one row, because any row may set a timer. Under [per-key
    /// watermarks](Needs::clock_per_key) a call has as many rows as are ready, and the result must not depend on how
    /// many that is.
    fn on_rows(&self, state: &mut Self::State, rows: Rows<'_>, cx: &mut Context<'_, Self::Out>);

    /// Processes the first of the key's next rows under the global watermark, and any number of further ones in the same
    /// call. Returns how many it has processed. The others are offered again.
    ///
    /// The context is at the first row, and must be [moved](Context::move_to_row) to the last one that is processed. The
    /// result must be that of passing the rows to [`on_rows`](Self::on_rows) one at a time, with the timers between them.
    #[doc(hidden)]
    #[inline]
    fn on_leading_rows(&self, state: &mut Self::State, rows: Rows<'_>, cx: &mut Context<'_, Self::Out>) -> usize {
        self.on_rows(state, rows.slice(0..1), cx);
        1
    }

    /// Starts loading what a state points to into the cache, shortly before the key gets rows under the global watermark.
    #[doc(hidden)]
    #[inline]
    fn prefetch(&self, _state: &Self::State) {}

    /// Returns whether a row of this past time would still give the result that it would have given in its turn. On a
    /// live feed, the operator then gets such a row out of order, where it would otherwise be late.
    #[doc(hidden)]
    fn is_open_at(&self, _state: &Self::State, _time: Timestamp) -> bool {
        false
    }

    /// Called when event time passes a timer, after the key's rows of that very time.
    fn on_timer(&self, _state: &mut Self::State, _time: Timestamp, _cx: &mut Context<'_, Self::Out>) {}

    /// Called under per-key watermarks when the operator must decide every row that it still holds for the key.
    fn on_break(&self, _state: &mut Self::State, _cause: Break, _cx: &mut Context<'_, Self::Out>) {}

    /// Called for each key that has state when a finite input ends, and for a key that expires. At the end of the
    /// input, timers up to its greatest time have fired, and later ones never will.
    fn on_end(&self, _state: &mut Self::State, _cx: &mut Context<'_, Self::Out>) {}

    /// Called for each key when a live job stops and leaves its state to the next run. It may emit to a report. What
    /// it counts or sums is in the summary of this run alone.
    #[doc(hidden)]
    fn on_suspend(&self, _state: &Self::State, _cx: &mut Context<'_, Self::Out>) {}

    /// Returns the faults that the key is in at present, for the live page: each as the index of a number column and the
    /// name of the fault.
    #[doc(hidden)]
    fn open_faults(&self, _state: &Self::State) -> Vec<(usize, &'static str)> {
        Vec::new()
    }

    /// Returns the lowest number among the rows already received that this key may still patch, reject or [emit
    /// for](Context::emit_for). The output is held back to that row.
    fn oldest_undecided(&self, _state: &Self::State) -> Option<u64> {
        None
    }

    /// Returns the earliest past time that this key may still pass to [`Context::emit_at`]. The output is held back to
    /// that time.
    fn earliest_output(&self, _state: &Self::State) -> Option<Timestamp> {
        None
    }

    /// Returns roughly how many bytes a state owns beyond its own size. They count against `--memory`. This method is
    /// called after every other call, so it must be fast.
    fn memory(&self, _state: &Self::State) -> usize {
        0
    }

    /// Called for each state that is read from a checkpoint, to fit it to settings that have changed since.
    fn on_restore(&self, _state: &mut Self::State) {}

    /// Converts a state that was checkpointed under another [`STATE_VERSION`](Self::STATE_VERSION) to the current type.
    fn migrate(&self, stored: StoredState<'_>) -> Result<Self::State> {
        Err(stored.unknown_version())
    }
}

/// The reason why an operator must decide a key's rows from the input that it has seen so far.
///
/// A *segment* is a sequence of a key's rows that the operator receives in time order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Break {
    /// The key's clock stepped back and ran on from there. The next row begins a new segment.
    ClockStep,
    /// The output cannot wait for the key any longer. Its next row, if one comes, continues the segment.
    Silence,
}
