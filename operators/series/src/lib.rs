//! Cleaning methods for sensor series.

mod adaptive;
mod autoregression;
mod baselines;
mod clean;
mod extremes;
mod series;
mod setting;
pub mod variance;

pub use adaptive::{Adaptive, AdaptiveBuilder, AdaptiveState};
pub use baselines::{Baseline, BaselineState};
pub use clean::{Clean, CleanState, Column, Gaps};
pub use series::{Pause, Reason, Repair, SeriesMethod};
pub use setting::InvalidSetting;
pub use variance::{Order, Variance, VarianceBuilder};
