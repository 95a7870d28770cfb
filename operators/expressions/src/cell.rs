//! The owned form of a value, for storing in operator state and in checkpoints.

use std::cmp::Ordering;

use compact_str::CompactString;
use desilt_core::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Value;

/// A [`Value`] that owns its text.
///
/// Cells have a total order, by kind and then by value, so that they can be sorted and stored in sets. The language's
/// own order is [`Value::compare`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cell(OwnedValue);

/// The contents of a [`Cell`]. Checkpoints store the index of the variant, so the order must not change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
enum OwnedValue {
    #[default]
    Missing,
    Truth(bool),
    Number(f64),
    Long(i128),
    Time(Timestamp),
    Text(CompactString),
    Code(CompactString),
}

impl Cell {
    /// Returns the value that the cell holds.
    #[inline]
    pub fn value(&self) -> Value<'_> {
        match &self.0 {
            OwnedValue::Missing => Value::Missing,
            OwnedValue::Truth(truth) => Value::Truth(*truth),
            OwnedValue::Number(number) => Value::Number(*number),
            OwnedValue::Long(long) => Value::Long(*long),
            OwnedValue::Time(time) => Value::Time(*time),
            OwnedValue::Text(text) => Value::Text(text),
            OwnedValue::Code(code) => Value::Code(code),
        }
    }

    /// Returns the cell's number for a change in place, if it holds one. The number must stay finite.
    #[inline]
    pub(crate) fn number_mut(&mut self) -> Option<&mut f64> {
        match &mut self.0 {
            OwnedValue::Number(number) => Some(number),
            _ => None,
        }
    }

    /// Returns the memory that the cell occupies in bytes, including any text on the heap.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            OwnedValue::Text(text) | OwnedValue::Code(text) if text.is_heap_allocated() => {
                size_of::<Self>() + text.capacity()
            }
            _ => size_of::<Self>(),
        }
    }

    /// Returns the rank by which cells of different kinds are sorted.
    fn kind_rank(&self) -> u8 {
        match self.0 {
            OwnedValue::Missing => 0,
            OwnedValue::Truth(_) => 1,
            OwnedValue::Number(_) => 2,
            OwnedValue::Long(_) => 3,
            OwnedValue::Time(_) => 4,
            OwnedValue::Text(_) => 5,
            OwnedValue::Code(_) => 6,
        }
    }
}

impl From<Value<'_>> for Cell {
    #[inline]
    fn from(value: Value<'_>) -> Self {
        Self(match value {
            Value::Truth(truth) => OwnedValue::Truth(truth),
            Value::Number(number) if number.is_finite() => OwnedValue::Number(number),
            Value::Missing | Value::Number(_) => OwnedValue::Missing,
            Value::Long(long) => OwnedValue::Long(long),
            Value::Time(time) => OwnedValue::Time(time),
            Value::Text(text) => OwnedValue::Text(text.into()),
            Value::Code(code) => OwnedValue::Code(code.into()),
        })
    }
}

impl Ord for Cell {
    fn cmp(&self, other: &Self) -> Ordering {
        self.kind_rank()
            .cmp(&other.kind_rank())
            .then_with(|| self.value().compare(other.value()).unwrap_or(Ordering::Equal))
    }
}

impl PartialOrd for Cell {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cell {}
