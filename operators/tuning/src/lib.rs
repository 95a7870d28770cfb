//! Measures a cleaning method on data that has no ground truth, and finds its best parameters.
//!
//! To measure, an [`Injection`] writes known errors into a series and a [`Score`] counts what the method made of them.
//! To tune, [`box_behnken`] lays out trials over some [`Factor`]s, [`Fit`] puts a [`Quadratic`] through their results
//! and tests each of its terms, and [`minimise`] searches that surface. Nothing here reads a file or runs a method.

mod design;
mod fit;
mod genetic;
mod inject;
mod quadratic;
mod score;

pub use design::{Factor, box_behnken};
pub use fit::{Effect, Fit, FitError, SIGNIFICANCE, Variation};
pub use genetic::{Generation, Search, minimise};
pub use inject::{Corrupted, ErrorKind, Injection, rms_step};
pub use quadratic::{Quadratic, Term};
pub use score::Score;
