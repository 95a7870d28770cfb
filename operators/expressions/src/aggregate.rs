//! Functions of many values, computed a value at a time.

use serde::{Deserialize, Serialize};

use crate::{Cell, Value};

/// A function of many values. All pass over missing values; `Sum` and `Avg` pass over text too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    /// How many there are.
    Count,
    /// Their sum.
    Sum,
    /// Their mean.
    Avg,
    /// The least number, or the least text if there is no number.
    Min,
    /// The greatest number, or the greatest text if there is no number.
    Max,
    /// The first.
    First,
    /// The last.
    Last,
}

impl Aggregate {
    pub(crate) const NAMED: [(&str, Self); 7] = [
        ("count", Self::Count),
        ("sum", Self::Sum),
        ("avg", Self::Avg),
        ("min", Self::Min),
        ("max", Self::Max),
        ("first", Self::First),
        ("last", Self::Last),
    ];

    /// Takes in the next value.
    pub fn add(self, so_far: &mut Accumulator, value: Value<'_>) {
        let kept = so_far.cell.value();
        let replaces = match (self, value) {
            (_, Value::Missing) => false,
            (Self::Count, _) => {
                so_far.count += 1;
                false
            }
            (Self::Sum | Self::Avg, _) => {
                if let Some(number) = value.as_f64() {
                    // A sum that has overflowed is missing, and stays so.
                    let sum = if so_far.count == 0 { 0.0 } else { kept.as_f64().unwrap_or(f64::NAN) };
                    so_far.cell = Value::number(sum + number).into();
                    so_far.count = if self == Self::Avg { so_far.count + 1 } else { 1 };
                }
                false
            }
            (Self::Min | Self::Max, _) => match value.compare(kept) {
                Some(order) => order.is_ne() && order.is_lt() == (self == Self::Min),
                None => kept.as_f64().is_none(),
            },
            (Self::First, _) => kept == Value::Missing,
            (Self::Last, _) => true,
        };
        if replaces {
            so_far.cell = value.into();
        }
    }

    /// The function of the values taken in. Of none, `Count` is 0 and the others are missing.
    pub fn value(self, so_far: &Accumulator) -> Value<'_> {
        match (self, so_far.cell.value()) {
            (Self::Count, _) => Value::Number(so_far.count as f64),
            (Self::Avg, Value::Number(sum)) => Value::number(sum / so_far.count as f64),
            (_, kept) => kept,
        }
    }
}

/// What an [`Aggregate`] remembers. It holds only what the result depends on, so equal ones have equal futures.
///
/// ```
/// use desilt_expressions::{Accumulator, Aggregate, Value};
///
/// let mut so_far = Accumulator::default();
/// for value in [Value::Number(1.0), Value::Missing, Value::Number(4.0)] {
///     Aggregate::Avg.add(&mut so_far, value);
/// }
/// assert_eq!(Aggregate::Avg.value(&so_far), Value::Number(2.5));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Accumulator {
    cell: Cell,
    count: u64,
}
