//! The usual step of a series: the unit of the thresholds that the publications leave to a domain expert.

use serde::{Deserialize, Serialize};

/// Steps seen before the estimate is used. Until then values pass.
const WARM_UP: u32 = 10;
/// The estimate follows about this many recent steps.
const MEMORY: u32 = 500;
/// A step counts as at most this many usual ones, so that one absurd stretch does not blind a method for good.
const CLIP: f64 = 30.0;

/// The root mean square of recent steps, in which a lone spike has no part.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct UsualStep {
    /// The last three values, oldest first, of which the newest `known` belong to this stretch.
    recent: [f64; 3],
    known: u8,
    steps: u32,
    mean_square: f64,
}

impl UsualStep {
    pub fn learn(&mut self, d: f64) {
        let [a, b, c] = self.recent;
        self.recent = [b, c, d];
        if self.known < 3 {
            self.known += 1;
            return;
        }
        // The step from b to c counts only as far as it is still there without b, and without c.
        let lasting = (c - b).abs().min((c - a).abs()).min((d - b).abs());
        let most = self.get().map_or(f64::INFINITY, |usual| CLIP * usual);
        self.steps = (self.steps + 1).min(MEMORY);
        self.mean_square += (lasting.min(most).powi(2) - self.mean_square) / f64::from(self.steps);
    }

    /// The next value does not continue from the last.
    pub fn interrupt(&mut self) {
        self.known = 0;
    }

    /// `None` while too little is known, and for a series that has never moved.
    pub fn get(&self) -> Option<f64> {
        (self.steps >= WARM_UP && self.mean_square > 0.0).then(|| self.mean_square.sqrt())
    }
}
