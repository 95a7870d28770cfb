//! The second stage: spares a run of suspect values if the series could have made it by itself.

use super::Adaptive;
use super::learn::Habits;
use crate::extremes::{larger, smaller};

/// An error must be higher than this many of the series' usual moves.
const USUAL_MOVES: f64 = 3.0;
/// An error of several values must also be higher than this many of its largest recent move.
const TOP_MOVES: f64 = 1.4;

/// Whether to repair `run`, which is not empty and lies between the good values `before` and `after`.
pub(super) fn stands_out(settings: &Adaptive, habits: &Habits, before: f64, run: &[f64], after: f64) -> bool {
    // The more errors a series has had, the less benefit of the doubt it gets.
    let height = height(before, run, after) * settings.sensitivity * habits.error_proneness().sqrt().sqrt();
    run.len() <= settings.max_run
        && height > USUAL_MOVES * habits.mean_squared_move.sqrt()
        && (run.len() == 1 || height > TOP_MOVES * habits.top_squared_move.sqrt())
}

/// How far the run reaches beyond both its neighbours. An error comes or goes abruptly, so the height is at most the
/// larger of the steps in and out.
fn height(before: f64, run: &[f64], after: f64) -> f64 {
    let (low, high) = (smaller(before, after), larger(before, after));
    let reach = run.iter().fold(0.0, |reach, value| larger(reach, larger(low - value, value - high)));
    smaller(reach, larger((run[0] - before).abs(), (after - run[run.len() - 1]).abs()))
}
