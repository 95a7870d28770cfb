//! Fits autoregressive (AR) models by the Yule–Walker equations: in matrix form, and by Levinson's faster recursion.
//!
//! Throughout, `covariances[k]` belongs to lag `k`, and `coefficients[k]` to lag `k + 1`.

use nalgebra::{DMatrix, DVector};
use wide::f64x2;

/// The autocovariances of `values` at lags 0 to `last_lag`. Each is divided by the number of values, which keeps the
/// Yule–Walker matrix positive definite.
pub(crate) fn autocovariances(values: &[f64], mean: f64, last_lag: usize) -> Vec<f64> {
    let at_lag = |lag| values.iter().skip(lag).zip(values).map(|(a, b)| (a - mean) * (b - mean)).sum::<f64>();
    (0..=last_lag).map(|lag| at_lag(lag) / values.len() as f64).collect()
}

/// The sums of products of deviations from `mean`, at lags 1 to `LAGS` (at least 2), in one pass.
#[inline(always)]
pub(crate) fn lagged_products<const LAGS: usize>(values: &[f64], mean: f64) -> [f64; LAGS] {
    let (odd, pairs) = values.as_rchunks::<2>();
    let mut previous = f64x2::from_array([0.0, odd.first().map_or(0.0, |first| first - mean)]);
    let mut lagged = [f64x2::ZERO; LAGS];
    lagged[0] = straddle(f64x2::ZERO, previous);
    let mut sums = [f64x2::ZERO; LAGS];
    for &pair in pairs {
        let pair = f64x2::from_array(pair) - f64x2::splat(mean);
        lagged = std::array::from_fn(|k| match k {
            0 => straddle(previous, pair),
            1 => previous,
            _ => lagged[k - 2],
        });
        sums = std::array::from_fn(|k| sums[k] + pair * lagged[k]);
        previous = pair;
    }
    sums.map(|sum| sum.to_array()[0] + sum.to_array()[1])
}

/// The middle two of four consecutive values.
#[inline(always)]
fn straddle(earlier: f64x2, later: f64x2) -> f64x2 {
    f64x2::from_array([earlier.to_array()[1], later.to_array()[0]])
}

/// The coefficients of the model of the given order, or `None` if the series has too little variation to fix them.
pub(crate) fn solve_yule_walker(covariances: &[f64], order: usize) -> Option<DVector<f64>> {
    if covariances[0] <= 0.0 {
        return None;
    }
    let correlation = |lag: usize| covariances[lag] / covariances[0];
    let toeplitz = DMatrix::from_fn(order, order, |row, column| correlation(row.abs_diff(column)));
    Some(toeplitz.cholesky()?.solve(&DVector::from_fn(order, |row, _| correlation(row + 1))))
}

/// The last lag, from 1 to `highest`, before the partial autocorrelation of `values` falls within ±2/√n: the band that
/// holds 95% of the estimates when the true one is 0.
pub(crate) fn select_order(values: &[f64], mean: f64, highest: usize) -> usize {
    let covariances = autocovariances(values, mean, highest);
    let band = 2.0 / (values.len() as f64).sqrt();
    let matters = |&lag: &usize| solve_yule_walker(&covariances, lag).is_some_and(|model| model[lag - 1].abs() > band);
    (2..=highest).take_while(matters).last().unwrap_or(1)
}

/// A fitted model of order `N` or lower.
pub(crate) struct Fit<const N: usize> {
    /// Zero beyond the order.
    pub coefficients: [f64; N],
    /// The variance of the error of a forecast one value ahead, in the unit of the covariances.
    pub noise: f64,
}

/// Solves the Yule–Walker equations in O(order²), given the covariance at lag 0 and those from lag 1 on. Each reflection
/// coefficient goes through `restrain`. The recursion stops at a lower order that leaves no noise.
#[inline(always)]
pub(crate) fn levinson<const N: usize>(
    variance: f64,
    lagged: &[f64; N],
    order: usize,
    restrain: impl Fn(f64) -> f64,
) -> Fit<N> {
    let mut fit = Fit { coefficients: [0.0; N], noise: variance };
    for known in 0..order.min(N) {
        if fit.noise <= 0.0 {
            break;
        }
        let lower = fit.coefficients;
        let unexplained = (0..known).fold(lagged[known], |rest, k| rest - lower[k] * lagged[known - 1 - k]);
        let reflection = restrain(unexplained / fit.noise);
        for k in 0..known {
            fit.coefficients[k] -= reflection * lower[known - 1 - k];
        }
        fit.coefficients[known] = reflection;
        fit.noise *= 1.0 - reflection * reflection;
    }
    fit
}
