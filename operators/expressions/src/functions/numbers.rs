//! The functions of numbers. One that has no finite answer gives a missing value.

use super::Signature::{Fixed, LastOptional};
use super::{Arguments, Body, Definition, Parameter, Returns};
use crate::Value;

/// The mean radius of the Earth in metres, as the International Union of Geodesy and Geophysics defines it.
const EARTH_RADIUS: f64 = 6_371_008.8;

const TWO_NUMBERS: &[Parameter] = &[Parameter::Number; 2];

pub(super) const FUNCTIONS: &[Definition] = &[
    of_number("abs", f64::abs),
    of_number("sign", |x| if x == 0.0 { 0.0 } else { x.signum() }),
    Definition::new("round", LastOptional(TWO_NUMBERS), Returns::Number, round),
    of_number("floor", f64::floor),
    of_number("ceil", f64::ceil),
    of_number("trunc", f64::trunc),
    of_number("sqrt", f64::sqrt),
    of_number("exp", f64::exp),
    of_number("ln", f64::ln),
    of_number("log10", f64::log10),
    Definition::new("power", Fixed(TWO_NUMBERS), Returns::Number, |call| {
        Some(Value::number(call.number(0)?.powf(call.number(1)?)))
    }),
    of_number("sin", f64::sin),
    of_number("cos", f64::cos),
    of_number("tan", f64::tan),
    Definition::new("atan2", Fixed(TWO_NUMBERS), Returns::Number, |call| {
        Some(Value::number(call.number(0)?.atan2(call.number(1)?)))
    }),
    of_number("radians", f64::to_radians),
    of_number("degrees", f64::to_degrees),
    Definition::new("pi", Fixed(&[]), Returns::Number, |_| {
        Some(Value::Number(std::f64::consts::PI))
    }),
    Definition::new("distance", Fixed(&[Parameter::Number; 4]), Returns::Number, distance),
];

/// `CAST(x AS DOUBLE)`.
pub(crate) const TO_DOUBLE: Definition =
    Definition::new("to double", Fixed(&[Parameter::Any]), Returns::Number, |call| {
        to_number(call).map(Value::number)
    });

/// `CAST(x AS INTEGER)`.
pub(crate) const TO_INTEGER: Definition =
    Definition::new("to integer", Fixed(&[Parameter::Any]), Returns::Integer, to_integer);

const fn of_number(name: &'static str, compute: fn(f64) -> f64) -> Definition {
    Definition {
        name,
        signature: Fixed(&[Parameter::Number]),
        returns: Returns::Number,
        body: Body::OfNumber(compute),
    }
}

fn to_number(call: Arguments<'_, '_>) -> Option<f64> {
    let value = call.values[0];
    match (value.as_truth(), value) {
        (Some(truth), _) => Some(u8::from(truth).into()),
        (None, Value::Text(text)) => text.trim().parse().ok(),
        (None, _) => value.as_f64(),
    }
}

/// Converts to a whole number of 64 bits. One that is too long for an `f64` keeps all its digits.
fn to_integer<'a>(call: Arguments<'a, '_>) -> Option<Value<'a>> {
    let rounded = to_number(call)?.round_ties_even();
    let value = match call.values[0] {
        Value::Text(text) | Value::Code(text) => Value::from_parsed_number(rounded, text.trim()),
        Value::Long(long) => Value::Long(long),
        _ => Value::number(rounded),
    };
    let is_in_range = match value {
        Value::Long(long) => i64::try_from(long).is_ok(),
        _ => rounded.abs() < i64::MAX as f64,
    };
    is_in_range.then_some(value)
}

/// Rounds to so many decimals, and a half away from zero.
fn round<'a>(call: Arguments<'a, '_>) -> Option<Value<'a>> {
    let number = call.number(0)?;
    let decimals = if call.has(1) { call.integer(1)? } else { 0 };
    let scale = 10_f64.powf(decimals.abs() as f64);
    let (rounded, beyond_range) = if decimals < 0 {
        let scaled = number / scale;
        (round_scaled(scaled, (-scaled).mul_add(scale, number)) * scale, 0.0)
    } else {
        let scaled = number * scale;
        (round_scaled(scaled, number.mul_add(scale, -scaled)) / scale, number)
    };
    Some(Value::number(if rounded.is_finite() { rounded } else { beyond_range }))
}

/// Rounds a number that is itself the rounded result of scaling. `error` has the sign of what that has lost, which tells
/// a true half from a number just below one.
fn round_scaled(scaled: f64, error: f64) -> f64 {
    let is_below_half = scaled.fract().abs() == 0.5 && error * scaled < 0.0;
    if is_below_half { scaled.trunc() } else { scaled.round() }
}

/// Computes the great-circle distance in metres by the haversine formula, which stays accurate for near points.
fn distance<'a>(call: Arguments<'a, '_>) -> Option<Value<'a>> {
    let latitude = |index| call.number(index).filter(|degrees| degrees.abs() <= 90.0);
    let from_latitude = latitude(0)?.to_radians();
    let to_latitude = latitude(2)?.to_radians();
    let longitude_change = (call.number(3)? - call.number(1)?).to_radians();

    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let central =
        haversine(to_latitude - from_latitude) + from_latitude.cos() * to_latitude.cos() * haversine(longitude_change);
    Some(Value::number(
        2.0 * EARTH_RADIUS * central.clamp(0.0, 1.0).sqrt().asin(),
    ))
}
