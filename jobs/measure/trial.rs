//! One method, run over a sample with known errors.

use std::ops::Range;
use std::time::Instant;

use desilt_core::Result;
use desilt_tuning::{Injection, Score};
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::sample::{Sample, Series};
use crate::clean::method::Cleaner;

#[derive(Clone, Debug)]
pub(super) struct Outcome {
    /// Over all columns, in the sample's unit.
    pub total: Score,
    /// For each column, in its own.
    pub by_column: Vec<Score>,
    /// The processor time that cleaning the sample once takes.
    pub seconds: f64,
}

impl Outcome {
    pub fn to_json(&self) -> Value {
        let mut json = figures(&self.total);
        json["seconds"] = self.seconds.into();
        json
    }
}

pub(super) fn figures(score: &Score) -> Value {
    json!({
        "precision": score.precision(),
        "recall": score.recall(),
        "f1": score.f1(),
        "rmse": score.rmse(),
        "rmse_all": score.rmse_all(),
        "changed": score.harm(),
        "error_left": score.error_left(),
        "errors": score.errors(),
    })
}

/// Cleans the sample once for each seed. The bar moves by one for each value.
pub(super) fn run(
    sample: &Sample,
    cleaner: &dyn Cleaner,
    injection: &Injection,
    seeds: Range<u64>,
    bar: &ProgressBar,
) -> Result<Outcome> {
    let tasks: Vec<_> =
        seeds.clone().flat_map(|seed| sample.series.iter().zip(0..).map(move |task| (seed, task))).collect();
    let score = |&(seed, (series, place)): &(u64, (&Series, u64))| {
        let inject =
            || injection.apply(&series.truth, series.step, seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ place).values;
        let dirty = series.dirty.clone().unwrap_or_else(inject);
        let mut present: Vec<f64> = dirty.iter().copied().filter(|value| !value.is_nan()).collect();
        let start = Instant::now();
        cleaner.clean(series.key.as_str(), series.column, &mut present)?;
        let (seconds, mut score) = (start.elapsed().as_secs_f64(), Score::default());
        for ((&truth, &dirty), cleaned) in series.truth.iter().zip(&dirty).zip(filled(&dirty, &present)) {
            score.count(truth, dirty, cleaned);
        }
        bar.inc(dirty.len() as u64);
        Ok((series.column, score, seconds))
    };
    let (mut by_column, mut seconds) = (vec![Score::default(); sample.names.len()], 0.0);
    for (column, score, taken) in tasks.par_iter().map(score).collect::<Result<Vec<_>>>()? {
        by_column[column] += score;
        seconds += taken / seeds.clone().count() as f64;
    }
    let total = sample.columns().map(|column| by_column[column].in_units_of(sample.unit(column))).sum();
    Ok(Outcome { total, by_column, seconds })
}

/// The cleaned values in their places, with a straight line across each hole, as `clean --fill` draws it.
fn filled(dirty: &[f64], cleaned: &[f64]) -> Vec<f64> {
    let (mut all, mut next) = (Vec::with_capacity(dirty.len()), 0);
    for run in dirty.chunk_by(|a, b| a.is_nan() == b.is_nan()) {
        if run[0].is_nan() {
            let (before, after) = (cleaned[next.max(1) - 1], cleaned[next.min(cleaned.len() - 1)]);
            all.extend((1..=run.len()).map(|place| before + (after - before) * place as f64 / (run.len() + 1) as f64));
        } else {
            all.extend(&cleaned[next..next + run.len()]);
            next += run.len();
        }
    }
    all
}

/// So many seeds, which no other `round` of the same `seed` has.
pub(super) fn seeds(seed: u64, round: usize, count: usize) -> Range<u64> {
    let first = (seed.wrapping_mul(1 << 20) >> 1) + (round * count) as u64;
    first..first + count as u64
}

#[cfg(test)]
mod tests {
    #[test]
    fn holes_are_bridged_and_ends_are_held() {
        let none = f64::NAN;
        assert_eq!(super::filled(&[none, 9.0, none, none, 9.0, none], &[1.0, 4.0]), [1.0, 1.0, 2.0, 3.0, 4.0, 4.0]);
    }
}
