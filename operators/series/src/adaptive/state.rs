//! Takes one series through the stages: each value is explained as it comes, and settled 12 values later.

use serde::{Deserialize, Serialize};

use super::explain::{Beam, Evidence};
use super::labels::{Label, Labels};
use super::learn::{Dynamics, Habits, flush};
use super::model::Steps;
use super::resolution::Resolution;
use super::spare::stands_out;
use super::{Adaptive, LONGEST_RUN, LOOK_AHEAD};
use crate::{Reason, Repair};

/// How many raw values are kept: the waiting ones and the last settled one, rounded up to a power of two.
const RING: usize = (LOOK_AHEAD + 2).next_power_of_two();
/// A stretch is first explained when it has this many values, so that the first decision has a resolution to go by.
const HEAD: u64 = LOOK_AHEAD as u64 + 2;
/// The model and the resolution are brought up to date once in this many values.
const REFRESH_PERIOD: u64 = 16;
/// Until it has this many steps to learn from, the model forecasts no change.
const FEWEST_STEPS_TO_FIT: u64 = 32;
/// A series of fewer values gives no ground for a repair.
const FEWEST_VALUES_TO_REPAIR: u64 = 5;

/// What [`Adaptive`] remembers of one series.
///
/// A stretch is the values between two time gaps. Indices count values from the start of the series.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdaptiveState {
    raw: [f64; RING],
    /// The index of the next value.
    next: u64,
    /// The index of the first value of the stretch.
    first: u64,
    /// The index of the oldest value that is not settled. The one before it went out raw.
    waiting: u64,
    /// Values below this index were given out during a silence, and get no further repair.
    released: u64,
    beam: Beam,
    resolution: Resolution,
    dynamics: Dynamics,
    habits: Habits,
}

impl AdaptiveState {
    pub(super) fn new() -> Self {
        Self {
            raw: [0.0; RING],
            next: 0,
            first: 0,
            waiting: 1,
            released: 0,
            beam: Beam::default(),
            resolution: Resolution::default(),
            dynamics: Dynamics::default(),
            habits: Habits::new(0.0),
        }
    }

    pub(super) fn undecided(&self) -> usize {
        self.next.saturating_sub(self.waiting.max(self.released)) as usize
    }

    pub(super) fn push(&mut self, settings: &Adaptive, values: &[f64], repairs: &mut Vec<Repair>) {
        for &value in values {
            let index = self.next;
            self.raw[index as usize % RING] = value;
            self.next += 1;
            let position = index - self.first;
            if position >= 3 {
                self.resolution.sample([self.raw(index - 3), self.raw(index - 2), self.raw(index - 1), value]);
            }
            if position >= HEAD {
                if position.is_multiple_of(REFRESH_PERIOD) || self.resolution.is_unsteady() {
                    self.resolution.refresh(self.raw(self.waiting - 1));
                }
                self.explain(index);
            } else if position == HEAD - 1 {
                self.explain_head();
            }
            if self.next > self.waiting + LOOK_AHEAD as u64 {
                self.settle(settings, repairs);
            }
        }
    }

    /// Settles every waiting value. What the series has learnt carries over to the next stretch.
    pub(super) fn end_stretch(&mut self, settings: &Adaptive, repairs: &mut Vec<Repair>) {
        if (2..HEAD).contains(&(self.next - self.first)) {
            self.explain_head();
        }
        while self.waiting < self.next {
            self.settle(settings, repairs);
        }
        (self.first, self.waiting) = (self.next, self.next + 1);
    }

    /// Gives out the waiting values as if the stretch ended here. Only a copy is hurried: the series itself will still
    /// judge them with a full look-ahead, so a silence changes nothing for the values that follow it.
    pub(super) fn release(&mut self, settings: &Adaptive, repairs: &mut Vec<Repair>) {
        if self.undecided() > 0 {
            self.clone().end_stretch(settings, repairs);
            self.released = self.next;
        }
    }

    #[inline(always)]
    fn raw(&self, index: u64) -> f64 {
        self.raw[index as usize % RING]
    }

    /// How many values came after the one at `index`.
    #[inline(always)]
    fn age(&self, index: u64) -> usize {
        (self.next - 1 - index) as usize
    }

    #[cold]
    fn explain_head(&mut self) {
        self.resolution.refresh(self.raw(self.first));
        if self.habits.moves == 0 {
            let scale = if self.resolution.is_measured() { self.resolution.get() } else { 0.0 };
            (self.dynamics, self.habits) = (Dynamics::new(scale), Habits::new(scale));
        }
        self.dynamics.steps = Steps::default();
        self.beam.restart(self.raw(self.first), self.dynamics.slow);
        for index in self.first + 1..self.next {
            self.explain(index);
        }
    }

    #[inline(always)]
    fn explain(&mut self, index: u64) {
        self.beam.explain(&Evidence {
            value: self.raw(index),
            previous: self.raw(index - 1),
            model: &self.dynamics.model,
            slow: self.dynamics.slow,
            floor: self.dynamics.floor(self.resolution.get(), self.beam.level()),
            error_proneness: self.habits.error_proneness(),
        });
    }

    /// Settles the oldest waiting value. If it is an error, its whole run and the value after go with it.
    #[inline(always)]
    fn settle(&mut self, settings: &Adaptive, repairs: &mut Vec<Repair>) {
        let labels = self.beam.labels();
        let (before, value) = (self.raw(self.waiting - 1), self.raw(self.waiting));
        match labels.at(self.age(self.waiting)) {
            Label::Good => self.accept(before, value, Lesson::Observed),
            Label::Shift => self.accept(before, value, Lesson::Jump),
            Label::Free | Label::Same => self.settle_run(labels, settings, repairs),
        }
        self.beam.settle(self.age(self.waiting - 1));
    }

    fn settle_run(&mut self, labels: Labels, settings: &Adaptive, repairs: &mut Vec<Repair>) {
        let start = self.waiting;
        let end = (start..self.next).find(|&index| !labels.at(self.age(index)).is_error()).unwrap_or(self.next);
        let mut run = [0.0; LONGEST_RUN];
        let run = &mut run[..(end - start) as usize];
        run.iter_mut().zip(start..).for_each(|(value, index)| *value = self.raw(index));

        let (mut before, after) = (self.raw(start - 1), self.raw(end));
        let has_ended = end < self.next;
        let known = self.habits.moves + 1 + (self.next - start);
        let repair =
            has_ended && known >= FEWEST_VALUES_TO_REPAIR && stands_out(settings, &self.habits, before, run, after);
        if repair {
            self.estimate(labels, run);
            let reason = if run.len() == 1 { Reason::Spike } else { Reason::Run };
            for (&value, index) in run.iter().zip(start..) {
                if index >= self.released && value != self.raw(index) {
                    repairs.push(Repair::new(index, self.raw(index), value, reason));
                }
            }
            self.habits.count_repaired_run();
        }
        for &value in run.iter() {
            self.accept(before, value, if repair { Lesson::Estimated } else { Lesson::Spared });
            before = value;
        }
        if has_ended {
            let lesson = match (labels.at(self.age(end)), repair) {
                (Label::Shift, true) => Lesson::Jump,
                (Label::Shift, false) => Lesson::JumpFromSpared,
                (_, true) => Lesson::Estimated,
                (_, false) => Lesson::ReturnFromSpared,
            };
            self.accept(before, after, lesson);
        }
    }

    /// Overwrites `run`, the oldest waiting values, with what they should have been. A value must follow them.
    fn estimate(&self, labels: Labels, run: &mut [f64]) {
        let (model, end) = (&self.dynamics.model, self.waiting + run.len() as u64);
        let (mut level, mut steps) = (self.raw(self.waiting - 1), self.dynamics.steps);
        for (value, index) in run.iter_mut().zip(self.waiting..) {
            let step = match labels.at(self.age(index)) {
                Label::Same => self.raw(index) - self.raw(index - 1),
                _ => model.forecast(steps),
            };
            (level, steps) = (level + step, steps.followed_by(step));
            *value = level;
        }
        // A value after a real jump says nothing of those before it.
        if labels.at(self.age(end)) == Label::Good {
            let miss = self.raw(end) - level - model.forecast(steps);
            let bridge = model.bridge(run.len(), labels.at(self.age(end - 1)));
            run.iter_mut().enumerate().for_each(|(position, value)| *value += bridge.share(position) * miss);
        }
    }

    /// The oldest waiting value goes out as `value`, after `before`, and the series learns from it.
    #[inline(always)]
    fn accept(&mut self, before: f64, value: f64, lesson: Lesson) {
        use Lesson::*;
        let (moved, resolution) = (value - before, self.resolution.get());
        let step = if matches!(lesson, Jump | JumpFromSpared) { self.dynamics.forecast() } else { moved };
        let residual = self.dynamics.learn_step(step, self.dynamics.floor(resolution, value));
        if matches!(lesson, Observed | Spared) {
            self.dynamics.learn_scale(residual);
        }
        self.habits.learn_move(moved, matches!(lesson, Spared | ReturnFromSpared | JumpFromSpared), resolution);
        self.waiting += 1;
        if self.habits.moves.is_multiple_of(REFRESH_PERIOD) && self.habits.moves >= FEWEST_STEPS_TO_FIT {
            self.refit();
        }
    }

    #[inline(never)]
    fn refit(&mut self) {
        self.dynamics.refit();
        self.habits.flush();
        self.beam.flush(flush);
    }
}

/// What the move to a settled value was, which decides what can be learnt from it.
#[derive(Clone, Copy)]
enum Lesson {
    /// An ordinary step between good values.
    Observed,
    /// A step to or from a repaired value. It is smoother than a real one, so it must not shrink the scales.
    Estimated,
    /// A real jump, which the model is not meant to forecast.
    Jump,
    /// A step to a value that looked like an error but goes out raw.
    Spared,
    /// The step from such a value back to a good one.
    ReturnFromSpared,
    /// A real jump from such a value.
    JumpFromSpared,
}
