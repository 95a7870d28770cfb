//! Reports as one offline HTML file, with no script and nothing to fetch.
//!
//! While a job runs, an [`Envelope`] or a [`Histogram`] keeps what a plot needs of any number of values in a fixed
//! space. Afterwards a [`Report`] sets [`Plot`]s, [`Table`]s and [`Graph`]s on a page. All text is escaped.
//!
//! ```
//! use desilt_report::{Axis, Envelope, Ink, Plot, Report};
//!
//! let mut depth = Envelope::new(500);
//! (0..1_000_000).for_each(|row| depth.add(row, if row == 777_777 { 90.0 } else { 25.0 }));
//!
//! let plot = Plot::new("Plough", Axis::whole("row"), Axis::new("depth (cm)"));
//! let mut report = Report::new("Ploughing", "field.csv");
//! report.heading("Depth").plots([plot.line("raw", Ink::Blue, depth.line(|row| row as f64))]);
//! assert!(report.into_html().len() < 30_000);
//! ```

mod axis;
mod contours;
mod envelope;
mod graph;
mod histogram;
mod ink;
mod page;
mod plot;
mod table;
mod text;

pub use axis::Axis;
pub use envelope::Envelope;
pub use graph::Graph;
pub use histogram::Histogram;
pub use ink::Ink;
pub use page::Report;
pub use plot::Plot;
pub use table::{Cell, Table};
pub use text::{count, duration, number, percent};
