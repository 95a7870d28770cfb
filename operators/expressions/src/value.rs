//! The values that expressions compute: how they are read from cells, compared and written to output.

use std::cmp::Ordering;

use desilt_core::driver::is_code;
use desilt_core::{TimeStyle, Timestamp};
use serde::{Serialize, Serializer};

/// The magnitude, 2⁵³, from which an `f64` can no longer represent every whole number.
const EXACT_INTEGER_LIMIT: f64 = 9_007_199_254_740_992.0;

/// The result of an expression. It borrows its text; [`Cell`](crate::Cell) is the owned form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value: an empty cell, or arithmetic that has no answer.
    Missing,
    /// The outcome of a condition.
    Truth(bool),
    /// A finite number.
    Number(f64),
    /// A whole number too long for an `f64`, such as a serial number. Two of them are compared exactly.
    Long(i128),
    /// A timestamp. Combined with a number, it counts as seconds. Two timestamps are compared and subtracted exactly.
    Time(Timestamp),
    /// Text, which is compared byte by byte.
    Text(&'a str),
    /// An id that reads as a number, such as `007` or `12E3`. It counts as that number in arithmetic and beside a
    /// number. Otherwise it stays as it is written.
    Code(&'a str),
}

impl<'a> Value<'a> {
    /// Returns the value of a table cell. `number` is NaN if the cell holds no number, and `text` is empty if the cell
    /// is missing.
    #[inline]
    pub fn from_cell(number: f64, text: &'a str) -> Self {
        if !number.is_nan() {
            Self::from_parsed_number(number, text)
        } else if text.is_empty() {
            Self::Missing
        } else {
            Self::Text(text)
        }
    }

    /// As [`from_cell`](Self::from_cell), but digits that would be written otherwise as a number are a code.
    #[inline]
    pub fn from_cell_keeping_codes(number: f64, text: &'a str) -> Self {
        let value = Self::from_cell(number, text);
        let may_be_code = match value {
            Self::Number(_) => !text.contains('.'),
            Self::Long(_) => text.starts_with(['0', '+']),
            _ => false,
        };
        if may_be_code && is_code(text) {
            Self::Code(text)
        } else {
            value
        }
    }

    /// Returns a wrapper that serialises the value as it appears in output, with timestamps in the given style.
    pub fn for_output(self, style: TimeStyle) -> impl Serialize + 'a {
        OutputValue {
            value: self,
            time_style: style,
        }
    }

    /// Returns `number` as a value, or `Missing` if it is not finite.
    #[inline]
    pub fn number(number: f64) -> Self {
        // Adding zero turns −0 into 0, so that equal numbers have equal bits.
        if number.is_finite() {
            Self::Number(number + 0.0)
        } else {
            Self::Missing
        }
    }

    /// Returns the value of a `number` that was parsed from `text`. A whole number that is too long for an `f64` is
    /// parsed again from the text, so that it keeps every digit.
    pub fn from_parsed_number(number: f64, text: &str) -> Self {
        if number.abs() >= EXACT_INTEGER_LIMIT
            && let Ok(long) = text.parse()
        {
            return Self::Long(long);
        }
        Self::number(number)
    }

    /// Returns the number that the value counts as in arithmetic, if there is one.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Long(long) => Some(long as f64),
            Self::Time(time) => Some(time.as_secs_f64()),
            Self::Code(code) => code.parse().ok(),
            Self::Missing | Self::Truth(_) | Self::Text(_) => None,
        }
    }

    /// Returns the truth that the value counts as in a condition: its own, or that of the text `true` or `false`.
    #[inline]
    pub fn as_truth(self) -> Option<bool> {
        match self {
            Self::Truth(truth) => Some(truth),
            Self::Text(text) => parse_truth(text),
            _ => None,
        }
    }

    /// Compares two values. Returns `None` if either is missing, or if their kinds cannot be compared, such as text
    /// and a number.
    #[inline]
    pub fn compare(self, other: Value<'_>) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(a), Value::Text(b) | Value::Code(b)) | (Self::Code(a), Value::Text(b)) => Some(a.cmp(b)),
            (Self::Code(a), Value::Code(b)) => Some(self.as_f64()?.total_cmp(&other.as_f64()?).then(a.cmp(b))),
            (Self::Time(a), Value::Time(b)) => Some(a.cmp(&b)),
            (Self::Long(a), Value::Long(b)) => Some(a.cmp(&b)),
            (Self::Truth(_), _) | (_, Value::Truth(_)) => Some(self.as_truth()?.cmp(&other.as_truth()?)),
            _ => self.as_f64()?.partial_cmp(&other.as_f64()?),
        }
    }
}

/// Reads `true` or `false` in any letter case.
fn parse_truth(text: &str) -> Option<bool> {
    if text.eq_ignore_ascii_case("true") {
        Some(true)
    } else if text.eq_ignore_ascii_case("false") {
        Some(false)
    } else {
        None
    }
}

/// A value that serialises as a plain scalar, in the form that output uses.
struct OutputValue<'a> {
    value: Value<'a>,
    time_style: TimeStyle,
}

impl Serialize for OutputValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Missing => serializer.serialize_none(),
            Value::Truth(truth) => serializer.serialize_bool(truth),
            // A whole number is written as `3`, not as `3.0`.
            Value::Number(number) if number.abs() < EXACT_INTEGER_LIMIT && number as i64 as f64 == number => {
                serializer.serialize_i64(number as i64)
            }
            Value::Number(number) => serializer.serialize_f64(number),
            Value::Long(long) => serializer.serialize_i128(long),
            Value::Time(time) => self.time_style.show(time).serialize(serializer),
            Value::Text(text) | Value::Code(text) => serializer.serialize_str(text),
        }
    }
}
