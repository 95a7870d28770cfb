//! Finds from an input's first rows what the user did not say: its delimiter, header, decimal marks and time format.

mod header;
mod sample;
mod shape;
mod styles;

pub use sample::Sample;
pub(crate) use shape::Shape;
pub(crate) use styles::{TimeGuess, number_styles, time_format};

/// So many rows decide.
pub(crate) const SAMPLE_ROWS: usize = 1000;
