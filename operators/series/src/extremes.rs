//! The larger and the smaller of two numbers, each in one instruction.
//!
//! `f64::max` and `f64::min` take five on x86, to treat NaN alike in both arguments. These return `b` if either is NaN.

#[inline(always)]
pub(crate) fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(crate) fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// The number from `low` to `high` that is nearest to `value`; `low` for NaN.
#[inline(always)]
pub(crate) fn confine(value: f64, low: f64, high: f64) -> f64 {
    smaller(larger(value, low), high)
}
