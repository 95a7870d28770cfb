//! The third stage: improves a candidate by forecasts from an autoregressive model of its window.

use serde::{Deserialize, Serialize};

use super::settings::{DEFAULT_ORDER, MAX_ORDER, check_order, check_tolerance};
use super::{Candidate, Moments};
use crate::InvalidSetting;
use crate::autoregression::{lagged_products, levinson};
use crate::extremes::confine;

/// Estimates usually settle in two to four rounds. This ends those that swing between the AR and the ARX forecast.
const MAX_ROUNDS: usize = 20;

/// The third stage: puts the estimate in the window, fits a model, and takes its forecast as the next estimate.
///
/// ```
/// use desilt_series::variance::{Candidate, Detection, IterativeRepair, Moments};
///
/// let before: Vec<f64> = [10.0, 12.0].into_iter().cycle().take(99).collect();
/// let anomaly = Detection::new(100, 1.2)?.judge(Moments::of(&before), 50.0).expect("50 is far from 11");
/// let repaired = IterativeRepair::new(1, 0.01)?.repair(&before, &[], &Candidate::new(anomaly));
/// assert_eq!(repaired.round(), 12.0);
/// # Ok::<(), desilt_series::InvalidSetting>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IterativeRepair {
    pub(super) order: usize,
    pub(super) tolerance: f64,
}

impl IterativeRepair {
    /// Fits models of the given order, until two estimates differ by less than `tolerance`.
    pub fn new(order: usize, tolerance: f64) -> Result<Self, InvalidSetting> {
        Ok(Self { order: check_order(order)?, tolerance: check_tolerance(tolerance)? })
    }

    /// The final estimate, which lies between the candidate's roots.
    ///
    /// `before` holds the repaired values that the bad one was judged against, oldest first. `corrections` tells what
    /// repair added to each of them, newest first; it may leave out the zeros at its end.
    pub fn repair(&self, before: &[f64], corrections: &[f64], candidate: &Candidate) -> f64 {
        // A literal order lets the compiler unroll the recursion and keep it in registers.
        match self.order.min(before.len()) {
            DEFAULT_ORDER => self.iterate::<DEFAULT_ORDER>(DEFAULT_ORDER, before, corrections, candidate),
            order @ ..DEFAULT_ORDER => self.iterate::<DEFAULT_ORDER>(order, before, corrections, candidate),
            order => self.iterate::<MAX_ORDER>(order, before, corrections, candidate),
        }
    }

    #[inline(always)]
    fn iterate<const N: usize>(&self, order: usize, before: &[f64], corrections: &[f64], candidate: &Candidate) -> f64 {
        let window = OpenWindow::<N>::new(before, candidate.anomaly.before, order);
        let mut estimate = candidate.value;
        for _ in 0..MAX_ROUNDS {
            let ar = window.forecast(estimate, order);
            // ARX supposes that this error is like the last ones. After an unrelated spike it is not, and lands far off.
            let arx = mean_correction(&ar.coefficients, corrections)
                .map(|correction| candidate.anomaly.value + correction)
                .filter(|arx| (arx - ar.value) * (arx - ar.value) <= ar.noise);
            let previous = estimate;
            estimate = confine(arx.unwrap_or(ar.value), candidate.low, candidate.high);
            if (estimate - previous).abs() < self.tolerance {
                break;
            }
        }
        estimate
    }
}

/// The mean correction of the repaired values that the model looks back on, weighted by how much it heeds each.
#[inline(always)]
fn mean_correction(coefficients: &[f64], corrections: &[f64]) -> Option<f64> {
    let (mut sum, mut weights) = (0.0, 0.0);
    for (coefficient, &correction) in coefficients.iter().zip(corrections) {
        let weight = if correction == 0.0 { 0.0 } else { coefficient.abs() };
        sum += weight * correction;
        weights += weight;
    }
    (weights > 0.0).then(|| sum / weights)
}

/// A window whose newest value is still open.
///
/// Its autocovariances are quadratics in z, that value's deviation from the mean of the others. So the values are read
/// once, however many estimates are tried. With w values, w times the autocovariance at lag k ≥ 1 is
/// `products + slopes·z − k·(z/w)²`.
struct OpenWindow<const N: usize> {
    others: Moments,
    /// 1/w.
    share: f64,
    /// Deviations of the newest of the others from their mean, newest first.
    recent: [f64; N],
    products: [f64; N],
    slopes: [f64; N],
}

struct Forecast<const N: usize> {
    value: f64,
    /// The variance of its error.
    noise: f64,
    coefficients: [f64; N],
}

impl<const N: usize> OpenWindow<N> {
    #[inline(always)]
    fn new(before: &[f64], others: Moments, order: usize) -> Self {
        let share = 1.0 / (before.len() + 1) as f64;
        let (mut recent, mut slopes) = ([0.0; N], [0.0; N]);
        // The new value moves the mean. That would cancel out, but for the values at both ends that a lag leaves unpaired.
        let mut unpaired = 0.0;
        for k in 0..order {
            recent[k] = before[before.len() - 1 - k] - others.mean;
            unpaired += before[k] - others.mean;
            slopes[k] = recent[k] + unpaired * share;
            unpaired += recent[k];
        }
        Self { others, share, recent, products: lagged_products(before, others.mean), slopes }
    }

    /// Fits the window with `newest` in it, and forecasts that value from the others.
    #[inline(always)]
    fn forecast(&self, newest: f64, order: usize) -> Forecast<N> {
        let z = newest - self.others.mean;
        let shift = z * self.share;
        let scatter = self.others.scatter + z * (z - shift);
        let lagged = std::array::from_fn(|k| self.products[k] + self.slopes[k] * z - (k + 1) as f64 * shift * shift);
        let fit = levinson::<N>(scatter, &lagged, order, |reflection| reflection);
        let value =
            (0..order).fold(self.others.mean + shift, |sum, k| sum + fit.coefficients[k] * (self.recent[k] - shift));
        Forecast { value, noise: fit.noise * self.share, coefficients: fit.coefficients }
    }
}
