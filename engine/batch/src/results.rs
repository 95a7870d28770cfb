//! Builds the columns of a step's results, a value at a time.

use std::sync::Arc;

use arrow_array::builder::{
    BinaryBuilder, BooleanBuilder, Float64Builder, Int64Builder, StringBuilder, TimestampNanosecondBuilder,
};
use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use desilt_core::{Error, Result, TimeStyle};
use desilt_expressions::{Value, ValueType};

use crate::spell::spell_computed_number;
use crate::{ColumnType, Field};

/// The values of one column so far.
enum Values {
    /// The cells of an untyped column, each written as in JSON.
    Cells(BinaryBuilder),
    Numbers(Float64Builder),
    Integers(Int64Builder),
    Truths(BooleanBuilder),
    Times(TimestampNanosecondBuilder),
    /// Text, or values of a rarer type, which Arrow reads from their text.
    Texts(StringBuilder),
}

/// Builds the array of one column of results.
pub struct ColumnBuilder<'a> {
    field: &'a Field,
    /// How a time is written in a column that is not one of times.
    time_style: TimeStyle,
    values: Values,
    scratch: Vec<u8>,
}

impl<'a> ColumnBuilder<'a> {
    /// A builder with room for so many rows.
    #[doc(hidden)]
    pub fn new(field: &'a Field, time_style: TimeStyle, rows: usize) -> Self {
        let values = match (&field.column_type, field.column_type.array_type()) {
            (ColumnType::Untyped, _) => Values::Cells(BinaryBuilder::with_capacity(rows, rows)),
            (ColumnType::Time(_), _) => Values::Times(TimestampNanosecondBuilder::with_capacity(rows)),
            (_, DataType::Float64) => Values::Numbers(Float64Builder::with_capacity(rows)),
            (_, DataType::Int64) => Values::Integers(Int64Builder::with_capacity(rows)),
            (_, DataType::Boolean) => Values::Truths(BooleanBuilder::with_capacity(rows)),
            _ => Values::Texts(StringBuilder::with_capacity(rows, rows)),
        };
        Self {
            field,
            time_style,
            values,
            scratch: Vec::new(),
        }
    }

    /// Appends a value. It fails if the column's type cannot hold it.
    #[inline]
    pub fn push(&mut self, value: Value<'_>) -> Result<()> {
        match (&mut self.values, value) {
            (Values::Cells(cells), _) => {
                self.scratch.clear();
                serde_json::to_writer(&mut self.scratch, &value.for_output(self.time_style))
                    .expect("memory takes any value");
                cells.append_value(&self.scratch);
            }
            (_, Value::Missing) => self.push_absent(),
            (Values::Numbers(numbers), Value::Number(_) | Value::Long(_) | Value::Time(_)) => {
                numbers.append_option(value.as_f64());
            }
            (Values::Truths(truths), Value::Truth(truth)) => truths.append_value(truth),
            (Values::Times(times), Value::Time(time)) => times.append_value(time.as_nanos()),
            (Values::Integers(integers), Value::Number(number)) if number as i64 as f64 == number => {
                integers.append_value(number as i64);
            }
            (Values::Texts(texts), Value::Text(text)) => texts.append_value(text),
            _ => return self.push_text(&spelled(value, self.time_style)),
        }
        Ok(())
    }

    /// Appends a value of another kind than the column's, by reading its text.
    #[cold]
    fn push_text(&mut self, text: &str) -> Result<()> {
        let time_style = if let ColumnType::Time(style) = self.field.column_type {
            style
        } else {
            self.time_style
        };
        let appended = match &mut self.values {
            Values::Cells(_) => return self.push(Value::Text(text)),
            Values::Numbers(numbers) => text.parse().ok().map(|number| numbers.append_value(number)),
            Values::Integers(integers) => text.parse().ok().map(|integer| integers.append_value(integer)),
            Values::Truths(truths) => text.parse().ok().map(|truth| truths.append_value(truth)),
            Values::Times(times) => {
                // An expression gives a number for a time beyond the years that a time can have.
                times.append_option(time_style.parse(text).map(|time| time.as_nanos()));
                Some(())
            }
            Values::Texts(texts) => {
                texts.append_value(text);
                Some(())
            }
        };
        appended.ok_or_else(|| self.misfit(format_args!("{text:?}")))
    }

    /// Appends a JSON array or object: as it is to an untyped column, and as text to any other.
    pub fn push_json(&mut self, json: &str) -> Result<()> {
        match &mut self.values {
            Values::Cells(cells) => cells.append_value(json),
            _ => self.push_text(json)?,
        }
        Ok(())
    }

    /// Appends a field of a record that has been serialised. An object becomes text, since it has no columns here.
    #[doc(hidden)]
    pub fn push_member(&mut self, member: &serde_json::Value) -> Result<()> {
        use serde_json::Value as Json;

        match (member, member.as_number().and_then(serde_json::Number::as_i128)) {
            (Json::Null, _) => self.push(Value::Missing),
            (Json::Bool(truth), _) => self.push(Value::Truth(*truth)),
            (_, Some(integer)) => self.push(Value::Long(integer)),
            (Json::Number(number), None) => self.push(number.as_f64().map_or(Value::Missing, Value::Number)),
            (Json::String(text), _) => self.push(Value::Text(text)),
            (Json::Array(_), _) => self.push_json(&member.to_string()),
            (Json::Object(_), _) => self.push(Value::Text(&member.to_string())),
        }
    }

    /// Appends one part of a key, which is empty where a typed column had no value.
    #[doc(hidden)]
    pub fn push_key(&mut self, part: &str) -> Result<()> {
        let is_missing = part.is_empty() && self.field.column_type != ColumnType::Untyped;
        self.push(if is_missing { Value::Missing } else { Value::Text(part) })
    }

    /// Appends a null. A nested JSON output leaves such a member out, where it writes `null` for a missing value.
    pub fn push_absent(&mut self) {
        match &mut self.values {
            Values::Cells(values) => values.append_null(),
            Values::Numbers(values) => values.append_null(),
            Values::Integers(values) => values.append_null(),
            Values::Truths(values) => values.append_null(),
            Values::Times(values) => values.append_null(),
            Values::Texts(values) => values.append_null(),
        }
    }

    /// The array of all the values. It fails unless there is one for each of so many rows.
    #[doc(hidden)]
    pub fn finish(mut self, rows: usize) -> Result<ArrayRef> {
        let array: ArrayRef = match &mut self.values {
            Values::Cells(values) => Arc::new(values.finish()),
            Values::Numbers(values) => Arc::new(values.finish()),
            Values::Integers(values) => Arc::new(values.finish()),
            Values::Truths(values) => Arc::new(values.finish()),
            Values::Times(values) => Arc::new(values.finish().with_timezone("UTC")),
            Values::Texts(values) => {
                let texts = values.finish();
                from_texts(&texts, &self.field.column_type.array_type()).map_err(|cause| self.misfit(cause))?
            }
        };
        if array.len() != rows {
            let message = format!(
                "column {:?} was given {} values for {rows} rows",
                self.field.name,
                array.len()
            );
            return Err(Error::operator(message));
        }
        Ok(array)
    }

    fn misfit(&self, what: impl std::fmt::Display) -> Error {
        let data_type = self.field.column_type.array_type();
        Error::operator(format!(
            "column {:?} holds {data_type}, and a value is none: {what}",
            self.field.name
        ))
    }
}

/// Reads texts as values of a type. It fails where a cast would leave a null in a value's place.
pub(crate) fn from_texts(texts: &dyn Array, to: &DataType) -> Result<ArrayRef, arrow_schema::ArrowError> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    match to {
        DataType::Null => Ok(arrow_array::new_null_array(to, texts.len())),
        _ => cast_with_options(texts, to, &strict),
    }
}

fn spelled(value: Value<'_>, time_style: TimeStyle) -> String {
    match value {
        Value::Missing => String::new(),
        Value::Truth(truth) => truth.to_string(),
        Value::Number(number) => {
            let mut text = String::new();
            spell_computed_number(number, &mut text);
            text
        }
        Value::Long(long) => long.to_string(),
        Value::Time(time) => time_style.show(time).to_string(),
        Value::Text(text) | Value::Code(text) => text.to_owned(),
    }
}

impl Field {
    /// A column of results that holds a part of their key, which was read from this column.
    #[must_use]
    pub fn as_key(&self, kind: ValueType) -> Self {
        match self.column_type {
            ColumnType::Untyped => Self {
                kind: Some(kind),
                ..Self::new(&self.name, ColumnType::Untyped)
            },
            ColumnType::Time(_) => Self::new(&self.name, self.column_type.clone()),
            ColumnType::Number | ColumnType::Arrow(_) => self.picked(&self.name, kind),
        }
    }

    /// A column of results whose values are picked from this column, as `last` picks them.
    ///
    /// It has the same type, if a value of that survives the way through an expression. Otherwise it is text.
    #[must_use]
    pub fn picked(&self, name: &str, kind: ValueType) -> Self {
        use DataType::*;

        let column_type = match (&self.column_type, self.column_type.value_type()) {
            (ColumnType::Untyped, _) if kind == ValueType::Time => ColumnType::Time(TimeStyle::Calendar),
            (ColumnType::Time(style), _) if *style != TimeStyle::Calendar => ColumnType::Number,
            (ColumnType::Arrow(_), plain @ (Boolean | Timestamp(..) | Date32 | Date64 | Time32(_) | Time64(_))) => {
                ColumnType::of(plain)
            }
            (ColumnType::Arrow(_), plain) if plain.is_numeric() => ColumnType::of(plain),
            (ColumnType::Arrow(_), _) => ColumnType::of(Utf8),
            (other, _) => other.clone(),
        };
        Self {
            kind: Some(kind),
            ..Self::new(name, column_type)
        }
    }
}
