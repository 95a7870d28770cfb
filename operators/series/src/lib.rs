//! Cleaning methods for sensor series.

mod series;

pub use series::{Pause, Reason, Repair, SeriesMethod};
