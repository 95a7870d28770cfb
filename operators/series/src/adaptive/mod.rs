//! The default method, which needs no training and no units: an error leaves and comes back, and a real change stays.
//!
//! It has three stages. *Explain* keeps a few accounts of the newest values and settles each value by the likeliest.
//! *Spare* lets pass whatever the series could have done by itself. *Learn* updates the model and the scales from the
//! values that go out.

mod explain;
mod labels;
mod learn;
mod model;
mod resolution;
mod spare;
mod state;

pub use self::state::AdaptiveState;
use crate::{InvalidSetting, Pause, Repair, SeriesMethod};

/// More errors in a row than this are a real change.
const LONGEST_RUN: usize = 10;
/// How many later values one waits for: the longest run, and enough beyond it to see the series come back.
const LOOK_AHEAD: usize = LONGEST_RUN + 2;
/// Differences below this share of a value are rounding, not signal.
const RELATIVE_PRECISION: f64 = 1e-12;
/// Far beyond the point where every suspect run is repaired.
const MAX_SENSITIVITY: f64 = 1000.0;

/// Repairs spikes and short bursts of errors, and leaves real changes alone.
///
/// ```
/// use desilt_series::{Adaptive, Pause, Reason, SeriesMethod};
///
/// // A spike, and then a gear shift.
/// let rpm = [1500., 1503., 1498., 1501., 1499., 4000., 1502., 1500., 1497., 1900., 1903., 1899., 1901.];
///
/// let (method, mut repairs) = (Adaptive::default(), Vec::new());
/// let mut state = method.start("tractor", 0);
/// method.push(&mut state, &rpm, &mut repairs);
/// method.pause(&mut state, Pause::End, &mut repairs);
/// assert_eq!(repairs.len(), 1);
/// assert_eq!((repairs[0].index, repairs[0].value, repairs[0].reason), (5, 1500.5, Reason::Spike));
/// ```
#[derive(Clone, Debug)]
pub struct Adaptive {
    sensitivity: f64,
    max_run: usize,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self { sensitivity: 1.0, max_run: LONGEST_RUN }
    }
}

impl Adaptive {
    /// Starts from the default settings.
    pub fn builder() -> AdaptiveBuilder {
        AdaptiveBuilder::default()
    }
}

/// Collects the settings of an [`Adaptive`].
///
/// ```
/// let lone_spikes_only = desilt_series::Adaptive::builder().sensitivity(0.8).max_run(1).build()?;
/// # Ok::<(), desilt_series::InvalidSetting>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AdaptiveBuilder(Adaptive);

impl AdaptiveBuilder {
    /// Higher values repair more errors and change more good values: above 0, and at most 1,000. Default: 1.
    pub fn sensitivity(self, sensitivity: f64) -> Self {
        Self(Adaptive { sensitivity, ..self.0 })
    }

    /// The longest run of errors to repair, from 1 to 10. Default: 10.
    pub fn max_run(self, max_run: usize) -> Self {
        Self(Adaptive { max_run, ..self.0 })
    }

    /// The method, or the first setting that is not allowed.
    pub fn build(self) -> Result<Adaptive, InvalidSetting> {
        let Adaptive { sensitivity, max_run } = self.0;
        if !(sensitivity > 0.0 && sensitivity <= MAX_SENSITIVITY) {
            return Err(InvalidSetting::new(
                "sensitivity",
                format!("above 0 and at most {MAX_SENSITIVITY}"),
                sensitivity,
            ));
        }
        if !(1..=LONGEST_RUN).contains(&max_run) {
            return Err(InvalidSetting::new("max-run", format!("from 1 to {LONGEST_RUN}"), max_run));
        }
        Ok(self.0)
    }
}

impl SeriesMethod for Adaptive {
    type State = AdaptiveState;

    fn start(&self, _key: &str, _column: usize) -> AdaptiveState {
        AdaptiveState::new()
    }

    fn push(&self, state: &mut AdaptiveState, values: &[f64], repairs: &mut Vec<Repair>) {
        state.push(self, values, repairs);
    }

    fn pause(&self, state: &mut AdaptiveState, pause: Pause, repairs: &mut Vec<Repair>) {
        match pause {
            Pause::Silence => state.release(self, repairs),
            Pause::Gap | Pause::End => state.end_stretch(self, repairs),
        }
    }

    fn undecided(&self, state: &AdaptiveState) -> usize {
        state.undecided()
    }
}
