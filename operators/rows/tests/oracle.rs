//! Checks each operator against a naive implementation of its definition.

use std::time::Duration;

use desilt_core::{Harness, KeyedOperator, Timestamp};
use desilt_expressions::{Cell, Expr, Value};
use desilt_rows::{Alert, Dedupe, Fill, Lag, Resample, Row, Trigger};
use desilt_windows::Multiples;
use jiff::tz::TimeZone;
use proptest::prelude::*;

/// A row of the input. Its payload is its index.
#[derive(Clone, Debug)]
struct Input {
    second: i64,
    numbers: [Option<f64>; 2],
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count as u64)
}

fn cell(number: Option<f64>) -> Cell {
    number.map_or(Value::Missing, Value::number).into()
}

/// Generates rows in time order, with equal times, long gaps and empty cells.
fn inputs() -> impl Strategy<Value = Vec<Input>> {
    let step = prop_oneof![9 => 0..4_i64, 1 => 0..20_i64];
    let number = || prop::option::weighted(0.7, (0..4).prop_map(f64::from));
    prop::collection::vec((step, [number(), number()]), 1..40).prop_map(|rows| {
        let mut second = -15;
        let to_input = |(step, numbers)| {
            second += step;
            Input { second, numbers }
        };
        rows.into_iter().map(to_input).collect()
    })
}

/// Runs an operator on one key, and restarts it from its stored state every few rows. Returns what it emits.
///
/// A harness does not show the times of the results, so the tests of whole jobs check those.
fn run<O>(operator: O, inputs: &[Input], values: impl Fn(&Input) -> Vec<Cell>) -> Vec<Row<usize>>
where
    O: KeyedOperator<In = Row<usize>, Out = Row<usize>>,
{
    let mut harness = Harness::new(operator);
    let mut outputs = Vec::new();
    for (payload, input) in inputs.iter().enumerate() {
        let time = Timestamp::from_secs(input.second);
        harness.advance(time).unwrap();
        let values = values(input);
        harness.push("key", time, Row { payload, values });
        if payload % 5 == 3 {
            outputs.append(&mut harness.outputs());
            harness.restart().unwrap();
        }
    }
    harness.finish().unwrap();
    outputs.extend(harness.outputs());
    outputs
}

fn numbers(input: &Input) -> Vec<Cell> {
    input.numbers.map(cell).into()
}

fn change(payload: usize, status: &str, since: i64) -> Row<usize> {
    let since = Value::Time(Timestamp::from_secs(since));
    let values = vec![Value::Text(status).into(), since.into()];
    Row { payload, values }
}

/// Returns the value of a column at a time, by searching all the rows for its neighbours.
fn value_at(inputs: &[Input], column: usize, second: i64, fill: Fill, limit: i64) -> Option<f64> {
    let points = || {
        inputs
            .iter()
            .filter_map(|input| Some((input.second, input.numbers[column]?)))
    };
    let (before, from) = points().rfind(|&(time, _)| time <= second)?;
    if before == second || fill == Fill::Previous {
        return (second - before <= limit).then_some(from);
    }
    let (after, _) = points().find(|&(time, _)| time > second)?;
    let (_, to) = points().rfind(|&(time, _)| time == after)?;
    let share = (second - before) as f64 / (after - before) as f64;
    (after - before <= limit).then_some(from + (to - from) * share)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

    #[test]
    fn lag(inputs in inputs(), offsets in [1..4_usize, 1..4_usize]) {
        let earlier = |index: usize, column: usize| inputs[index.checked_sub(offsets[column])?].numbers[column];
        let row = |payload| Row { payload, values: vec![cell(earlier(payload, 0)), cell(earlier(payload, 1))] };
        let expected: Vec<_> = (0..inputs.len()).map(row).collect();
        prop_assert_eq!(run(Lag::new(offsets.into()), &inputs, numbers), expected);
    }

    #[test]
    fn dedupe(inputs in inputs(), within in 0..30_i64) {
        let mut kept: Vec<usize> = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let is_repeated = |&other: &usize| inputs[other].numbers == input.numbers && input.second - inputs[other].second <= within;
            if !kept.iter().any(is_repeated) {
                kept.push(index);
            }
        }
        let found = run(Dedupe::new(seconds(within)), &inputs, numbers);
        prop_assert_eq!(found.iter().map(|row| row.payload).collect::<Vec<_>>(), kept);
    }

    #[test]
    fn resample(inputs in inputs(), every in 1..6_i64, limit in 0..12_i64, is_linear: bool) {
        let fill = if is_linear { Fill::Linear } else { Fill::Previous };
        let mut expected = Vec::new();
        for second in (inputs[0].second..=inputs[inputs.len() - 1].second).filter(|second| second % every == 0) {
            let before = inputs.iter().rposition(|input| input.second <= second).unwrap();
            if inputs[before].second == second || inputs[before + 1].second - inputs[before].second <= limit {
                let values = (0..2).map(|column| cell(value_at(&inputs, column, second, fill, limit)));
                expected.push(Row { payload: before, values: values.collect() });
            }
        }
        let times = Multiples::of(seconds(every).into(), &TimeZone::UTC).unwrap();
        prop_assert_eq!(run(Resample::new(times, fill, seconds(limit), |_| 0), &inputs, numbers), expected);
    }

    #[test]
    fn alerts_on_a_condition(inputs in inputs(), duration in 0..8_i64) {
        let holds = |input: &Input| input.numbers[0].is_some();
        let indexed: Vec<(usize, &Input)> = inputs.iter().enumerate().collect();
        let mut expected = Vec::new();
        for episode in indexed.chunk_by(|a, b| holds(a.1) == holds(b.1)).filter(|rows| holds(rows[0].1)) {
            let (first, &Input { second: since, .. }) = episode[0];
            let due = since + duration;
            let breaking = indexed.get(first + episode.len());
            let fires = match breaking {
                Some((_, input)) => duration == 0 || input.second > due,
                None => inputs[inputs.len() - 1].second >= due,
            };
            if fires {
                let latest = episode.iter().rfind(|(_, input)| input.second <= due).unwrap().0;
                expected.push(change(if duration == 0 { first } else { latest }, "firing", since));
                expected.extend(breaking.map(|(index, _)| change(*index, "resolved", since)));
            }
        }
        let only_test = Expr::parse("test").unwrap().map(|_, _| 0);
        let alert = Alert::new(Trigger::Condition(only_test), seconds(duration), |_| 0);
        prop_assert_eq!(run(alert, &inputs, |input| vec![Value::Truth(holds(input)).into()]), expected);
    }

    #[test]
    fn alerts_on_silence(inputs in inputs(), duration in 1..8_i64) {
        let mut expected = Vec::new();
        for (index, pair) in inputs.windows(2).enumerate() {
            let since = pair[0].second;
            if pair[1].second - since > duration {
                expected.push(change(index, "firing", since));
                expected.push(change(index + 1, "resolved", since));
            }
        }
        let alert = Alert::new(Trigger::Silence, seconds(duration), |_| 0);
        prop_assert_eq!(run(alert, &inputs, |_| Vec::new()), expected);
    }
}
