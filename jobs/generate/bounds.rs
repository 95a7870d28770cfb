//! Parsers for numeric flags, which name the allowed range when they refuse a value.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use clap::builder::TypedValueParser;

/// Accepts a whole number in `range`.
pub(super) fn count<T>(range: RangeInclusive<T>) -> impl TypedValueParser<Value = T>
where
    T: FromStr + PartialOrd + Display + Clone + Send + Sync + 'static,
{
    move |text: &str| parse(text, "a whole number", &range)
}

/// Accepts a number in `range`.
pub(super) fn number(range: RangeInclusive<f64>) -> impl TypedValueParser<Value = f64> {
    move |text: &str| parse(text, "a number", &range)
}

/// Accepts a share, from 0 to `most`.
pub(super) fn share(most: f64) -> impl TypedValueParser<Value = f64> {
    move |text: &str| parse(text, "a share", &(0.0..=most)).map_err(|expected| expected + ", such as 0.05 for 5%")
}

fn parse<T: FromStr + PartialOrd + Display>(text: &str, kind: &str, range: &RangeInclusive<T>) -> Result<T, String> {
    let value = text.parse().ok().filter(|value| range.contains(value));
    value.ok_or_else(|| format!("expected {kind} from {} to {}", range.start(), range.end()))
}
