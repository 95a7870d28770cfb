//! What a cell means: a number or a time, as people write them.

mod calendar;
mod digits;
mod minute;
mod number;
mod time;

pub(crate) use calendar::DateOrder;
pub(crate) use digits::{Digits, FixedPoint};
pub(crate) use number::{Missing, NumberStyle, Spelling};
pub(crate) use time::{TimeFormat, TimeReader};
