//! The operator that cleans a table: it hands each key's columns to a method, and turns repairs into patches.

mod gaps;
mod holes;
mod rounding;
mod series;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use desilt_core::{BatchOperator, Break, Context, Needs, Rows};
pub use gaps::Gaps;
use serde::{Deserialize, Serialize};

use self::gaps::Steps;
use self::series::{Series, Work};
use crate::{Pause, SeriesMethod};

/// A column to clean.
#[derive(Clone, Debug)]
pub struct Column {
    index: usize,
    range: RangeInclusive<f64>,
}

impl Column {
    /// The table's column at `index`.
    pub fn new(index: usize) -> Self {
        Self { index, range: f64::NEG_INFINITY..=f64::INFINITY }
    }

    /// Hides other values from the method. They are filled in from their neighbours, or else emptied.
    ///
    /// # Panics
    /// If the range is empty.
    #[must_use]
    pub fn range(self, range: RangeInclusive<f64>) -> Self {
        assert!(!range.is_empty(), "the range {range:?} holds no value");
        Self { range, ..self }
    }
}

/// Repairs number columns, each as a series of its own for each key.
///
/// ```
/// use desilt_core::{BatchHarness, Patch, Timestamp};
/// use desilt_series::{Adaptive, Clean, Column};
///
/// let mut harness = BatchHarness::new(Clean::new(Adaptive::default(), [Column::new(0)]));
/// for second in 0..40 {
///     let depth = if second == 20 { 90.0 } else { f64::from(second) };
///     harness.push("plough", Timestamp::from_secs(second.into()), &[depth], &[]);
/// }
/// harness.finish()?;
/// assert_eq!(harness.patches(), [Patch::number(21, 0, 20.0, 0, "spike")]);
/// # Ok::<(), desilt_core::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Clean<M> {
    method: M,
    columns: Vec<Column>,
    fill: usize,
    gaps: Gaps,
}

impl<M: SeriesMethod> Clean<M> {
    /// Cleans these columns with this method.
    pub fn new(method: M, columns: impl IntoIterator<Item = Column>) -> Self {
        Self { method, columns: columns.into_iter().collect(), fill: 0, gaps: Gaps::Auto }
    }

    /// Fills a hole of up to so many missing cells with a straight line. The default is 0.
    pub fn fill(self, fill: usize) -> Self {
        Self { fill, ..self }
    }

    /// Says which steps in time end a stretch.
    pub fn gaps(self, gaps: Gaps) -> Self {
        Self { gaps, ..self }
    }

    fn each_series(
        &self,
        state: &mut CleanState<M::State>,
        cx: &mut Context<'_, ()>,
        mut act: impl FnMut(&mut Series<M::State>, &mut Work<'_, '_, M>),
    ) {
        let mut work = Work { clean: self, column: 0, repairs: Vec::new(), cx };
        for (column, series) in state.series.iter_mut().enumerate() {
            work.column = column;
            act(series, &mut work);
        }
    }
}

/// What [`Clean`] remembers of one key.
#[derive(Debug, Serialize, Deserialize)]
pub struct CleanState<S> {
    steps: Steps,
    /// Empty until the key's first row.
    series: Vec<Series<S>>,
}

impl<S> Default for CleanState<S> {
    fn default() -> Self {
        Self { steps: Steps::default(), series: Vec::new() }
    }
}

impl<M: SeriesMethod> BatchOperator for Clean<M> {
    type Out = ();
    type State = CleanState<M::State>;

    fn needs(&self) -> Needs {
        self.columns.iter().fold(Needs::new().clock_per_key(), |needs, column| needs.number(column.index))
    }

    fn on_rows(&self, state: &mut Self::State, mut rows: Rows<'_>, cx: &mut Context<'_, ()>) {
        if state.series.is_empty() {
            let start = |column| Series::new(self.method.start(cx.key().as_str(), column));
            state.series = (0..self.columns.len()).map(start).collect();
        }
        while !rows.is_empty() {
            let unbroken = state.steps.pass(rows.times(), self.gaps);
            self.each_series(state, cx, |series, work| {
                series.take(rows.slice(0..unbroken), work);
                if unbroken < rows.len() {
                    series.pause(Pause::Gap, work);
                }
            });
            rows = rows.slice(unbroken..rows.len());
        }
    }

    fn on_break(&self, state: &mut Self::State, cause: Break, cx: &mut Context<'_, ()>) {
        let pause = if cause == Break::ClockStep { Pause::Gap } else { Pause::Silence };
        if pause == Pause::Gap {
            state.steps.restart();
        }
        self.each_series(state, cx, |series, work| series.pause(pause, work));
    }

    fn on_end(&self, state: &mut Self::State, cx: &mut Context<'_, ()>) {
        self.each_series(state, cx, |series, work| series.pause(Pause::End, work));
    }

    fn oldest_undecided(&self, state: &Self::State) -> Option<u64> {
        state.series.iter().filter_map(|series| series.oldest_undecided(self.fill)).min()
    }
}
