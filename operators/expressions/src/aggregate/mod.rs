//! Aggregate functions such as `sum` and `avg`, which are computed incrementally in an [`Accumulator`].

mod stored;
mod summary;

use std::cmp::Ordering;

use desilt_core::Timestamp;

use self::summary::Summary;
use crate::{Cell, Value};

/// An aggregate function. Every function skips missing values, and the arithmetic ones also skip text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    /// The number of values.
    Count,
    /// The sum of the values.
    Sum,
    /// The mean of the values.
    Avg,
    /// The sample variance, which needs at least two values.
    Variance,
    /// The least number, or the least text if there is no number.
    Min,
    /// The greatest number, or the greatest text if there is no number.
    Max,
    /// The first value.
    First,
    /// The last value.
    Last,
    /// The sample standard deviation, which needs at least two values.
    Stddev,
    /// The number of values that are true.
    CountIf,
    /// A quantile, on the line between the two values that are nearest to it in rank.
    Quantile(Fraction),
    /// The area in value times seconds under the straight lines between the values.
    Integral,
    /// The integral over the time from the first value to the last. If that is no time, it is the last value.
    TimeWeightedAvg,
    /// The mean direction of angles in degrees, from 0 up to 360.
    CircularAvg,
    /// The growth of a counter. A value clearly below the one before it has been counted up from 0.
    Increase,
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fraction(u64);

impl Fraction {
    const HALF: Self = Self(0.5_f64.to_bits());

    /// Returns the fraction, or `None` if the number is out of range.
    pub fn new(number: f64) -> Option<Self> {
        (0.0..=1.0).contains(&number).then(|| Self(number.to_bits()))
    }

    fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl Aggregate {
    /// The functions, by the names under which expressions call them.
    pub(crate) const BY_NAME: [(&str, Self); 16] = [
        ("count", Self::Count),
        ("sum", Self::Sum),
        ("avg", Self::Avg),
        ("variance", Self::Variance),
        ("min", Self::Min),
        ("max", Self::Max),
        ("first", Self::First),
        ("last", Self::Last),
        ("stddev", Self::Stddev),
        ("count_if", Self::CountIf),
        ("median", Self::Quantile(Fraction::HALF)),
        // The parser puts in the fraction of the call.
        ("quantile", Self::Quantile(Fraction::HALF)),
        ("integral", Self::Integral),
        ("time_weighted_avg", Self::TimeWeightedAvg),
        ("circular_avg", Self::CircularAvg),
        ("increase", Self::Increase),
    ];

    /// Returns whether the function accepts numbers only.
    pub fn is_arithmetic(self) -> bool {
        !self.picks_value() && !self.counts()
    }

    /// Returns whether the function's result is one of its values.
    pub fn picks_value(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::First | Self::Last)
    }

    /// Returns whether the function's result is a count.
    pub fn counts(self) -> bool {
        matches!(self, Self::Count | Self::CountIf)
    }

    /// Returns whether the function's result depends on the times of its values.
    pub fn needs_time(self) -> bool {
        matches!(self, Self::Integral | Self::TimeWeightedAvg)
    }

    /// Returns whether the function's result depends on the order of its values.
    pub fn depends_on_order(self) -> bool {
        self.needs_time() || matches!(self, Self::First | Self::Last | Self::Increase)
    }

    /// Returns whether the function's accumulator holds every value.
    pub fn keeps_values(self) -> bool {
        matches!(self, Self::Quantile(_))
    }

    /// Adds the next value to `accumulator`. `time` is the event time of its row.
    #[inline(always)]
    pub fn add(self, accumulator: &mut Accumulator, time: Timestamp, value: Value<'_>) {
        // The common case is a number after a number, which changes the accumulator in place.
        if let (Value::Number(number), Some(current)) = (value, accumulator.cell.number_mut()) {
            match self {
                Self::Sum | Self::Avg if (*current + number).is_finite() => {
                    *current += number;
                    accumulator.count += u64::from(matches!(self, Self::Avg));
                }
                Self::Min => *current = current.min(number),
                Self::Max => *current = current.max(number),
                Self::Last => *current = number,
                _ => self.add_any(accumulator, time, value),
            }
        } else {
            self.add_any(accumulator, time, value);
        }
    }

    #[inline]
    fn add_any(self, accumulator: &mut Accumulator, time: Timestamp, value: Value<'_>) {
        match self {
            Self::Count => accumulator.count += u64::from(!matches!(value, Value::Missing)),
            Self::CountIf => accumulator.count += u64::from(value.as_truth() == Some(true)),
            Self::Min | Self::Max | Self::First | Self::Last => self.pick(accumulator, value),
            Self::Sum | Self::Avg | Self::Variance | Self::Stddev => {
                if let Some(number) = value.as_f64() {
                    self.add_numbers(accumulator, 1, number, 0.0);
                }
            }
            Self::Quantile(_) | Self::Integral | Self::TimeWeightedAvg | Self::CircularAvg | Self::Increase => {
                if let Some(number) = value.as_f64() {
                    self.add_to_summary(accumulator, time, number);
                }
            }
        }
    }

    fn add_to_summary(self, accumulator: &mut Accumulator, time: Timestamp, number: f64) {
        match &mut accumulator.summary {
            Some(summary) => summary.add(self, time, number),
            None => accumulator.summary = Some(Summary::of(self, time, number).into()),
        }
    }

    /// Keeps `value` if a function that picks one of its values prefers it to the one so far.
    #[inline]
    fn pick(self, accumulator: &mut Accumulator, value: Value<'_>) {
        let current = accumulator.cell.value();
        let replaces_current = match (self, value) {
            (_, Value::Missing) => false,
            (Self::Min | Self::Max, _) => match value.compare(current) {
                Some(Ordering::Less) => matches!(self, Self::Min),
                Some(Ordering::Greater) => matches!(self, Self::Max),
                Some(Ordering::Equal) => false,
                // Either this is the first value, or the kinds differ. A number is never replaced by text.
                None => current.as_f64().is_none(),
            },
            (Self::First, _) => current == Value::Missing,
            _ => true,
        };
        if replaces_current {
            accumulator.cell = value.into();
        }
    }

    /// Merges `later`, whose values come after those in `accumulator`, into `accumulator`.
    pub fn merge(self, accumulator: &mut Accumulator, later: &Accumulator) {
        match self {
            Self::Count | Self::CountIf => accumulator.count += later.count,
            Self::Min | Self::Max | Self::First | Self::Last => self.pick(accumulator, later.cell.value()),
            Self::Quantile(_) | Self::Integral | Self::TimeWeightedAvg | Self::CircularAvg | Self::Increase => {
                match (&mut accumulator.summary, &later.summary) {
                    (Some(summary), Some(later)) => summary.merge(self, later),
                    (None, later) => accumulator.summary.clone_from(later),
                    (_, None) => {}
                }
            }
            Self::Sum | Self::Avg | Self::Variance | Self::Stddev => {
                if later.count > 0 {
                    self.add_numbers(
                        accumulator,
                        later.count,
                        later.sum_or_mean(),
                        later.squared_deviations(),
                    );
                }
            }
        }
    }

    /// Adds `count` numbers. For a variance, `sum_or_mean` is their mean, and `squared_deviations` is the sum
    /// of their squared deviations from it. For the other functions, `sum_or_mean` is their sum.
    #[inline]
    fn add_numbers(self, accumulator: &mut Accumulator, count: u64, sum_or_mean: f64, squared_deviations: f64) {
        let current = accumulator.sum_or_mean();
        let updated = if matches!(self, Self::Variance | Self::Stddev) {
            // This is Chan's update, which loses no precision when the mean is large.
            let weight = count as f64 / (accumulator.count + count) as f64;
            let delta = sum_or_mean - current;
            let between_groups = delta.powi(2) * accumulator.count as f64 * weight;
            accumulator.squares = (accumulator.squared_deviations() + squared_deviations + between_groups).to_bits();
            current + delta * weight
        } else {
            current + sum_or_mean
        };
        accumulator.cell = Value::number(updated).into();

        // A sum only records that it is not empty, so that accumulators with equal sums are equal.
        accumulator.count = if matches!(self, Self::Sum) {
            1
        } else {
            accumulator.count + count
        };
    }

    /// Returns the result for the values added so far. With no values, a count is 0 and the others are missing.
    pub fn value(self, accumulator: &Accumulator) -> Value<'_> {
        if let Some(summary) = &accumulator.summary {
            return Value::number(summary.result(self));
        }
        match (self, accumulator.cell.value()) {
            (Self::Count | Self::CountIf, _) => Value::Number(accumulator.count as f64),
            (Self::Avg, Value::Number(sum)) => Value::number(sum / accumulator.count as f64),
            (Self::Variance, _) => Value::number(accumulator.variance()),
            (Self::Stddev, _) => Value::number(accumulator.variance().sqrt()),
            (_, current) => current,
        }
    }
}

/// The running state of an [`Aggregate`].
///
/// An accumulator holds only what the result depends on, so equal ones give equal results for any further values.
///
/// ```
/// use desilt_core::Timestamp;
/// use desilt_expressions::{Accumulator, Aggregate, Value};
///
/// let mut accumulator = Accumulator::default();
/// for value in [Value::Number(1.0), Value::Missing, Value::Number(4.0)] {
///     Aggregate::Avg.add(&mut accumulator, Timestamp::default(), value);
/// }
/// assert_eq!(Aggregate::Avg.value(&accumulator), Value::Number(2.5));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Accumulator {
    /// The value selected so far, or the running sum, or for a variance the running mean.
    cell: Cell,
    /// The number of values added, for the functions that need it. For a sum it is 0 or 1.
    count: u64,
    /// The sum of squared deviations, for a variance. It is stored as bits so that `Eq` and `Ord` can be derived.
    squares: u64,
    /// The state of a function for which the fields above are not enough, once it has had a number.
    summary: Option<Box<Summary>>,
}

impl Accumulator {
    /// Returns the memory that the accumulator takes, in bytes.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.summary.as_deref().map_or(0, Summary::bytes)
    }

    fn variance(&self) -> f64 {
        let degrees_of_freedom = self.count.saturating_sub(1);
        self.squared_deviations() / degrees_of_freedom as f64
    }

    /// Returns the running sum, or for a variance the running mean. After an overflow it is NaN, so that the result
    /// stays missing.
    #[inline]
    fn sum_or_mean(&self) -> f64 {
        if self.count == 0 {
            0.0
        } else {
            self.cell.value().as_f64().unwrap_or(f64::NAN)
        }
    }

    #[inline]
    fn squared_deviations(&self) -> f64 {
        f64::from_bits(self.squares)
    }
}
