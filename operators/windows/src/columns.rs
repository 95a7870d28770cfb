//! Window aggregation over the columns of a table, where each result is an expression such as `max(a) - min(a)`.

use desilt_core::{BatchOperator, Context, Needs, Rows, Timestamp};
use desilt_expressions::{Accumulator, AggregateCall, Argument, Binder, Cell, Expr, Value};
use jiff::tz::TimeZone;

use crate::panes::{PaneAggregate, Panes};
use crate::schedule::Schedule;
use crate::{Window, Windowed};

/// The operator that evaluates aggregate expressions for each window of a table.
#[derive(Debug)]
pub struct WindowAggregate {
    schedule: Schedule,
    /// The columns that the aggregate calls read.
    needs: Needs,
    calls: Vec<AggregateCall>,
    /// Whether any of the calls holds every value, as a median does.
    keeps_values: bool,
    /// One expression for each result column. Its references are indices into `calls`.
    results: Vec<Expr<usize>>,
}

impl WindowAggregate {
    /// Creates the operator. `results` must be expressions that `binder` has bound. Days, weeks and months are
    /// those of `zone`.
    pub fn new(window: Window, zone: &TimeZone, results: Vec<Expr<usize>>, binder: Binder<'_>) -> Self {
        let (needs, calls) = binder.finish();
        Self {
            schedule: Schedule::new(window, zone),
            keeps_values: calls.iter().any(|call| call.function.keeps_values()),
            needs,
            calls,
            results,
        }
    }

    /// Returns whether the event time of a result is the start of its window, and not the end.
    pub fn is_timed_by_start(&self) -> bool {
        matches!(self.schedule, Schedule::Sliding(_))
    }

    /// Returns the function from the time at which a result is emitted to its event time. It never decreases.
    pub fn result_times(&self) -> impl Fn(Timestamp) -> Timestamp + Send + Sync + use<> {
        let schedule = self.schedule.clone();
        move |emitted| schedule.time_of_result(emitted)
    }
}

impl PaneAggregate for WindowAggregate {
    /// One accumulator for each aggregate call. The list is empty before the first row.
    type State = Vec<Accumulator>;
    type Output = Vec<Cell>;

    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn grows_with_records(&self) -> bool {
        self.keeps_values
    }

    fn merge(&self, state: &mut Vec<Accumulator>, later: &Vec<Accumulator>) {
        state.resize(self.calls.len(), Accumulator::default());
        for ((call, accumulator), later) in self.calls.iter().zip(state).zip(later) {
            call.function.merge(accumulator, later);
        }
    }

    fn finish(&self, state: &Vec<Accumulator>) -> Vec<Cell> {
        let no_rows = Accumulator::default();
        let value_of = |&index: &usize| self.calls[index].function.value(state.get(index).unwrap_or(&no_rows));
        self.results.iter().map(|result| result.eval(&value_of)).collect()
    }
}

impl BatchOperator for WindowAggregate {
    type Out = Windowed<Vec<Cell>>;
    type State = Panes<Vec<Accumulator>>;

    fn needs(&self) -> Needs {
        let needs = self.needs.clone().read_only();
        match self.schedule.output_interval() {
            Some(slide) if self.schedule.keeps_empty() => needs.emits_endlessly(slide),
            Some(slide) => needs.emits_every(slide),
            None => needs,
        }
    }

    #[inline]
    fn on_rows(&self, panes: &mut Self::State, row: Rows<'_>, cx: &mut Context<'_, Self::Out>) {
        let time = cx.watermark();
        panes.add_record(self, cx, |state| {
            if state.is_empty() {
                *state = vec![Accumulator::default(); self.calls.len()];
            }
            for (call, accumulator) in self.calls.iter().zip(state) {
                let value = match &call.argument {
                    Argument::Column(slot) => slot.value(row, 0),
                    // Any value that is not missing makes `count()` count the row.
                    Argument::Row => Value::Truth(true),
                    Argument::Computed(expr) => {
                        call.function.add(accumulator, time, expr.value_in(row, 0).value());
                        continue;
                    }
                };
                call.function.add(accumulator, time, value);
            }
        });
    }

    fn is_open_at(&self, panes: &Self::State, time: Timestamp) -> bool {
        let depends_on_order = self.calls.iter().any(|call| call.function.depends_on_order());
        !depends_on_order && panes.is_open_at(time, &self.schedule)
    }

    fn on_timer(&self, panes: &mut Self::State, _: Timestamp, cx: &mut Context<'_, Self::Out>) {
        panes.on_timer(self, cx);
    }

    fn on_end(&self, panes: &mut Self::State, cx: &mut Context<'_, Self::Out>) {
        panes.on_end(self, cx);
    }

    fn memory(&self, panes: &Self::State) -> usize {
        let state_bytes = if self.keeps_values {
            // All the panes count as large as the newest, so that this takes constant time.
            let bytes_of = |state: &Vec<Accumulator>| state.iter().map(Accumulator::bytes).sum();
            panes.newest_states().map(bytes_of).max().unwrap_or(0)
        } else {
            self.calls.len() * size_of::<Accumulator>()
        };
        panes.pane_count() * (size_of::<(i128, Vec<Accumulator>)>() + state_bytes)
    }
}
