//! The resolution or noise of a series: the median size of its last raw steps.
//!
//! Sizes are kept as 16-bit floats, within 0.8% of the truth. That is plenty for a floor under the scale, takes a
//! quarter of the room, and lets the median be found by vector comparisons, with no branch.

use serde::{Deserialize, Serialize};

use super::RELATIVE_PRECISION;
use crate::extremes::{confine, larger, smaller};

/// How many sizes are kept.
const SAMPLE: usize = 64;
/// The median of fewer sizes than this is taken anew with each one.
const FEW: u64 = 16;

/// A size is coded by 6 bits of its mantissa and 10 of its exponent, which span 10^±153.
const DROPPED_BITS: u32 = 52 - 6;
const SMALLEST: f64 = f64::from_bits(512 << 52);
const LARGEST: f64 = 1e153;
/// Above the code of any size.
const VACANT: u16 = u16::MAX;

fn encode(size: f64) -> u16 {
    ((confine(size, SMALLEST, LARGEST).to_bits() - SMALLEST.to_bits()) >> DROPPED_BITS) as u16
}

/// The middle of the sizes that have this code.
fn decode(code: u16) -> f64 {
    f64::from_bits(SMALLEST.to_bits() + (u64::from(code) << DROPPED_BITS) + (1 << (DROPPED_BITS - 1)))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Resolution {
    /// A ring, in two halves because serde knows arrays of up to 32.
    codes: [[u16; SAMPLE / 2]; 2],
    sampled: u64,
    /// What `sampled` was when `median` was taken.
    summarised: u64,
    median: f64,
}

impl Default for Resolution {
    fn default() -> Self {
        Self { codes: [[VACANT; SAMPLE / 2]; 2], sampled: 0, summarised: 0, median: 0.0 }
    }
}

impl Resolution {
    /// As of the last [`refresh`](Self::refresh).
    #[inline(always)]
    pub fn get(&self) -> f64 {
        self.median
    }

    /// Whether the series has taken a step to measure.
    pub fn is_measured(&self) -> bool {
        self.sampled > 0
    }

    /// Whether one more size could move the median far.
    #[inline(always)]
    pub fn is_unsteady(&self) -> bool {
        self.sampled < FEW
    }

    /// Samples the middle step of four consecutive values.
    #[inline(always)]
    pub fn sample(&mut self, [a, b, c, d]: [f64; 4]) {
        let zero = RELATIVE_PRECISION * c.abs();
        let (step, bend) = ((c - b).abs(), ((d - c) - (c - b)).abs());
        // The way into or out of a lone departure from a constant may well be an error, and says nothing of the noise.
        let counts = (step > zero) & !((a == d) & ((b == a) | (c == a)));
        // On a smooth slope the change of step is the better measure.
        let code = encode(smaller(step, if bend > zero { bend } else { step }));
        let slot = &mut self.codes.as_flattened_mut()[self.sampled as usize % SAMPLE];
        // On coarse series a branch on `counts` would be a coin toss.
        *slot = std::hint::select_unpredictable(counts, code, *slot);
        self.sampled += u64::from(counts);
    }

    /// Takes the median anew. A series that has only been constant at `level` gets a wide guess, so that its first
    /// small moves pass.
    pub fn refresh(&mut self, level: f64) {
        if self.sampled == 0 {
            self.median = larger(level.abs() / 10.0, 1.0);
        } else if self.sampled != self.summarised {
            self.summarised = self.sampled;
            self.median = decode(self.code_of_rank((self.sampled.min(SAMPLE as u64) as u16 - 1) / 2));
        }
    }

    /// The highest code with at most `rank` codes below it, found bit by bit.
    fn code_of_rank(&self, rank: u16) -> u16 {
        (0..u16::BITS).rev().fold(0, |known, bit| {
            let trial = known | 1 << bit;
            let below: u16 = self.codes.as_flattened().iter().map(|&code| u16::from(code < trial)).sum();
            std::hint::select_unpredictable(below <= rank, trial, known)
        })
    }
}
