//! The running state of the aggregates that need more than a value, a count and a sum of squares.

use desilt_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::Aggregate;

/// A resultant shorter than this, for each angle, is rounding noise: the angles cancel out and have no mean.
const MIN_RESULTANT: f64 = 1e-12;

/// A mean of angles is rounded to so many parts of a degree, so that the mean of 350° and 10° is 0° and not 359.999…°.
const PARTS_OF_A_DEGREE: f64 = 1e9;

/// A counter that falls by no more than this share of its value has not restarted. Its last digit has wavered.
const COUNTER_JITTER: f64 = 0.001;

/// A number that is stored as its bits, so that `Eq` and `Ord` can be derived. That order is not the numbers' own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Bits(u64);

impl Bits {
    fn of(number: f64) -> Self {
        Self(number.to_bits())
    }

    fn get(self) -> f64 {
        f64::from_bits(self.0)
    }

    fn add(&mut self, number: f64) {
        *self = Self::of(self.get() + number);
    }
}

/// A number at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Point {
    time: Timestamp,
    number: Bits,
}

/// What an aggregate keeps of one or more numbers. Checkpoints store the index of the variant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Summary {
    /// All the numbers, for a quantile.
    Numbers(Vec<Bits>),
    /// The two ends of a series, and a sum over its pairs of neighbours. That is the area under the series or, for a
    /// counter, what it has lost in resets.
    Series { first: Point, last: Point, sum: Bits },
    /// The sum of a unit vector for each angle.
    Angles { sines: Bits, cosines: Bits, count: u64 },
}

impl Summary {
    /// Returns the summary of a single number.
    pub fn of(function: Aggregate, time: Timestamp, number: f64) -> Self {
        match function {
            Aggregate::Quantile(_) => Self::Numbers(vec![Bits::of(number)]),
            Aggregate::CircularAvg => Self::Angles {
                sines: Bits::of(number.to_radians().sin()),
                cosines: Bits::of(number.to_radians().cos()),
                count: 1,
            },
            _ => {
                // An increase does not depend on the times, and without them more runs of a pattern are equal.
                let time = if function.needs_time() {
                    time
                } else {
                    Timestamp::default()
                };
                let point = Point {
                    time,
                    number: Bits::of(number),
                };
                Self::Series {
                    first: point,
                    last: point,
                    sum: Bits::of(0.0),
                }
            }
        }
    }

    /// Adds the next number.
    pub fn add(&mut self, function: Aggregate, time: Timestamp, number: f64) {
        match self {
            Self::Numbers(numbers) => numbers.push(Bits::of(number)),
            _ => self.merge(function, &Self::of(function, time, number)),
        }
    }

    /// Adds the summary of later numbers, which the same function has made.
    pub fn merge(&mut self, function: Aggregate, later: &Self) {
        match (self, later) {
            (Self::Numbers(numbers), Self::Numbers(more)) => numbers.extend(more),
            (
                Self::Series { last, sum, .. },
                Self::Series {
                    first: next,
                    last: new_last,
                    sum: later_sum,
                },
            ) => {
                let before = last.number.get();
                let after = next.number.get();
                if function != Aggregate::Increase {
                    sum.add((before + after) / 2.0 * next.time.since(last.time).as_secs_f64());
                } else if before - after > before.abs() * COUNTER_JITTER {
                    sum.add(before);
                }
                sum.add(later_sum.get());
                *last = *new_last;
            }
            (
                Self::Angles { sines, cosines, count },
                Self::Angles {
                    sines: later_sines,
                    cosines: later_cosines,
                    count: later_count,
                },
            ) => {
                sines.add(later_sines.get());
                cosines.add(later_cosines.get());
                *count += later_count;
            }
            _ => {}
        }
    }

    /// Returns the function's result, or NaN if it has none.
    pub fn result(&self, function: Aggregate) -> f64 {
        match (self, function) {
            (Self::Numbers(numbers), Aggregate::Quantile(fraction)) => quantile(numbers, fraction.get()),
            (Self::Series { sum, .. }, Aggregate::Integral) => sum.get(),
            (Self::Series { first, last, sum }, Aggregate::Increase) => {
                (last.number.get() - first.number.get() + sum.get()).max(0.0)
            }
            (Self::Series { first, last, .. }, _) if first.time == last.time => last.number.get(),
            (Self::Series { first, last, sum }, _) => sum.get() / last.time.since(first.time).as_secs_f64(),
            (Self::Angles { sines, cosines, count }, _)
                if sines.get().hypot(cosines.get()) > MIN_RESULTANT * *count as f64 =>
            {
                let degrees = sines.get().atan2(cosines.get()).to_degrees();
                (degrees * PARTS_OF_A_DEGREE)
                    .round()
                    .rem_euclid(360.0 * PARTS_OF_A_DEGREE)
                    / PARTS_OF_A_DEGREE
            }
            _ => f64::NAN,
        }
    }

    /// Returns the memory that the summary takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Numbers(numbers) => size_of::<Self>() + numbers.capacity() * size_of::<Bits>(),
            _ => size_of::<Self>(),
        }
    }
}

/// Returns a quantile of one or more numbers, on the line between the two that are nearest to it in rank.
fn quantile(numbers: &[Bits], fraction: f64) -> f64 {
    let mut numbers: Vec<f64> = numbers.iter().map(|number| number.get()).collect();
    let rank = fraction * (numbers.len() - 1) as f64;
    let (_, &mut lower, greater) = numbers.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let upper = greater.iter().copied().reduce(f64::min).unwrap_or(lower);
    lower + (upper - lower) * rank.fract()
}
