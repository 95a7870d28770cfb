//! Windows and joins in event time, as operators on desilt's public API.
//!
//! The engine gives a key its rows in time order, so no window is ever reopened and no two sessions merge.

mod aggregate;
mod columns;
mod join;
mod panes;
mod window;

pub use aggregate::{Aggregate, Aggregating, Windowed};
pub use columns::Computing;
pub use join::{AsOfJoin, IntervalJoin};
pub use window::Window;
