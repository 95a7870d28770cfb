//! The sliding window of repaired values, with its mean and scatter kept up in constant time a value.

use serde::{Deserialize, Serialize};
use wide::f64x4;

use crate::extremes::larger;

/// Running sums lose about 10⁻¹⁶ of the largest size they have had. They are summed afresh when the scatter falls below
/// this share of that size, so it always keeps about ten digits.
const LEAST_SHARE_OF_PEAK: f64 = 1e-6;

/// The mean and the spread of the values that come before the one being judged.
///
/// ```
/// let moments = desilt_series::variance::Moments::of(&[1.0, 2.0, 6.0]);
/// assert_eq!((moments.mean, moments.scatter), (3.0, 14.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moments {
    /// Their mean.
    pub mean: f64,
    /// The sum of their squared deviations from the mean.
    pub scatter: f64,
}

impl Moments {
    /// The moments of `values`; both are 0 if there is none.
    pub fn of(values: &[f64]) -> Self {
        Sums::of(values).moments(1.0 / values.len().max(1) as f64)
    }
}

/// Sums of deviations from a recent value, which keep the digits that sums about zero would cancel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Sums {
    anchor: f64,
    sum: f64,
    squares: f64,
    /// The most that `squares` has been.
    peak: f64,
    /// How many values have entered since the sums were fresh.
    age: usize,
}

impl Sums {
    fn of(values: &[f64]) -> Self {
        let anchor = values.last().copied().unwrap_or(0.0);
        let (fours, rest) = values.as_chunks::<4>();
        let (sums, squares) = fours.iter().fold((f64x4::ZERO, f64x4::ZERO), |(sums, squares), &four| {
            let deviations = f64x4::from_array(four) - f64x4::splat(anchor);
            (sums + deviations, squares + deviations * deviations)
        });
        // The lanes are added in a fixed order, which `reduce_add` does not promise across CPUs.
        let rest = rest.iter().map(|value| value - anchor);
        let sum = sums.to_array().into_iter().chain(rest.clone()).sum();
        let squares = squares.to_array().into_iter().chain(rest.map(|deviation| deviation * deviation)).sum();
        Self { anchor, sum, squares, peak: squares, age: 0 }
    }

    /// `share` is one over the number of values.
    #[inline(always)]
    fn moments(&self, share: f64) -> Moments {
        let offset = self.sum * share;
        Moments { mean: self.anchor + offset, scatter: larger(self.squares - self.sum * offset, 0.0) }
    }

    #[inline(always)]
    fn exchange(&mut self, leaving: f64, entering: f64) {
        let (leaving, entering) = (leaving - self.anchor, entering - self.anchor);
        self.sum += entering - leaving;
        self.squares += entering * entering - leaving * leaving;
        self.peak = larger(self.squares, self.peak);
        self.age += 1;
    }
}

/// The newest `len` values of a series.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Window {
    /// Ends with the window. Values that have left it are dropped in batches, so that it is always one slice.
    values: Vec<f64>,
    len: usize,
    sums: Sums,
}

impl Window {
    /// A window over the last `len` of `values`.
    pub fn new(mut values: Vec<f64>, len: usize) -> Self {
        // With this much spare room a value is moved twice before it leaves.
        values.reserve_exact((len + len / 2).saturating_sub(values.len()));
        let sums = Sums::of(&values[values.len() - len..]);
        Self { values, len, sums }
    }

    /// Oldest first.
    pub fn values(&self) -> &[f64] {
        &self.values[self.values.len() - self.len..]
    }

    /// Takes in `values` until `object` has something to say about one, and returns how many it took and what was said.
    #[inline(always)]
    pub fn slide_until<T>(&mut self, values: &[f64], object: impl Fn(Moments, f64) -> Option<T>) -> (usize, Option<T>) {
        let share = 1.0 / self.len as f64;
        // A copy stays in registers.
        let mut sums = self.sums;
        let mut moments = sums.moments(share);
        for (taken, &value) in values.iter().enumerate() {
            if let Some(objection) = object(moments, value) {
                self.sums = sums;
                return (taken, Some(objection));
            }
            sums.exchange(self.values()[0], value);
            if self.values.len() >= self.len + self.len / 2 {
                self.drop_past();
            }
            self.values.push(value);
            moments = sums.moments(share);
            if sums.age > self.len || moments.scatter < LEAST_SHARE_OF_PEAK * sums.peak {
                sums = Sums::of(self.values());
                moments = sums.moments(share);
            }
        }
        self.sums = sums;
        (values.len(), None)
    }

    #[inline(always)]
    pub fn slide(&mut self, value: f64) {
        self.slide_until(&[value], |_, _| None::<()>);
    }

    /// Overwrites the newest values with `newest_first`, as far as the window reaches.
    pub fn rewrite(&mut self, newest_first: impl Iterator<Item = f64>) {
        for (slot, value) in self.values.iter_mut().rev().zip(newest_first) {
            *slot = value;
        }
        self.sums = Sums::of(self.values());
    }

    #[cold]
    fn drop_past(&mut self) {
        self.values.drain(..self.values.len() - self.len);
    }
}
