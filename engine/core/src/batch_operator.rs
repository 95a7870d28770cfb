//! The operator that borrows columns.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, Needs, Result, Rows, StoredState, Timestamp};

/// An operator with a state for each key, which borrows that key's rows as columns, in time order and equal times in
/// input order. Nothing is allocated for a row on its way here. The key and the time are the table's.
///
/// It can also [patch](Context::patch) cells, to give the input back with nothing else changed.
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
    /// The records that go out.
    type Out: 'static;
    /// What is remembered of one key, as for a [`KeyedOperator`](crate::KeyedOperator).
    type State: Default + Serialize + DeserializeOwned + 'static;

    /// Raise this when [`State`](Self::State) changes shape, and read the old shape in [`migrate`](Self::migrate).
    const STATE_VERSION: u32 = 1;

    /// The columns to parse, and the clock to run on.
    fn needs(&self) -> Needs;

    /// Takes the key's next rows. On the shared clock that is one row, since any row may set a timer. On a
    /// [clock for each key](Needs::clock_per_key) it is as many as are ready, and the result must not depend on how
    /// many.
    fn on_rows(&self, state: &mut Self::State, rows: Rows<'_>, cx: &mut Context<'_, Self::Out>);

    /// Called when event time passes a timer, after the key's rows of that very time.
    fn on_timer(&self, _state: &mut Self::State, _time: Timestamp, _cx: &mut Context<'_, Self::Out>) {}

    /// Called, on a clock for each key, when the operator must settle every row that it holds.
    fn on_break(&self, _state: &mut Self::State, _cause: Break, _cx: &mut Context<'_, Self::Out>) {}

    /// Called for each key that has state when a finite input ends. Timers up to the input's greatest time have fired;
    /// later ones never will.
    fn on_end(&self, _state: &mut Self::State, _cx: &mut Context<'_, Self::Out>) {}

    /// The lowest number among the rows already given that the key may still patch, reject or
    /// [emit for](Context::emit_for). Output waits for it.
    fn oldest_undecided(&self, _state: &Self::State) -> Option<u64> {
        None
    }

    /// The earliest time in the past that the key may still give to [`Context::emit_at`]. Output waits for it.
    fn earliest_output(&self, _state: &Self::State) -> Option<Timestamp> {
        None
    }

    /// About how many bytes a state takes beyond its own size. They count against `--memory`. It is asked after every
    /// call, so it must be quick.
    fn memory(&self, _state: &Self::State) -> usize {
        0
    }

    /// Turns a state that was checkpointed under another [`STATE_VERSION`](Self::STATE_VERSION) into today's.
    fn migrate(&self, stored: StoredState<'_>) -> Result<Self::State> {
        Err(stored.unknown_version())
    }
}

/// Why a key's rows must be settled on what has come so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Break {
    /// The key's clock stepped back and ran on from there: the next row begins a new stretch.
    ClockStep,
    /// The output cannot wait for the key any longer. Its next row, if one comes, continues the stretch.
    Silence,
}
