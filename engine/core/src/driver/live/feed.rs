//! The time of one feed of a key.
//!
//! A time that is further ahead than the wall clock explains is a *jump*. It moves nothing until a later row confirms
//! it, so one wrong time makes no other row late.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pace::Pace;
use super::step_back::StepBack;
use super::{ClockSettings, DEFAULT_LATENESS};
use crate::Timestamp;
use crate::driver::timestamp_jump::{MIN_JUMP, is_false_jump};

const ONE_NANOSECOND: Duration = Duration::from_nanos(1);

/// A clock that is set to another time moves by at least this much, and by this many of its usual steps.
const MIN_RESET: Duration = Duration::from_secs(10 * 60);
const MIN_RESET_STEPS: u32 = 30;

/// The rules that the feeds of one side follow.
#[derive(Clone, Copy, Debug)]
pub(super) struct FeedRules {
    /// How far behind the feed's greatest time its watermark is.
    lateness: Duration,
    /// A step forward of up to this much more than expected needs no confirmation.
    tolerance: Duration,
    idle: Option<Duration>,
    /// Whether `--lateness` is given. It then decides alone which rows are late.
    pub is_lateness_given: bool,
}

impl FeedRules {
    pub fn new(settings: &ClockSettings, is_in_order: bool) -> Self {
        let (lateness, tolerance) = match settings.lateness {
            Some(given) => (given, given + MIN_JUMP),
            None => (DEFAULT_LATENESS, DEFAULT_LATENESS),
        };
        Self {
            lateness: if is_in_order { Duration::ZERO } else { lateness },
            tolerance,
            idle: settings.idle,
            is_lateness_given: settings.lateness.is_some(),
        }
    }
}

/// One sequence of rows that a key gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Feed {
    /// The greatest time that is believed, or `Timestamp::MIN` before there is any.
    max_time: Timestamp,
    /// The time of a jump that waits to be confirmed. A feed's first time is one too.
    jump: Option<Timestamp>,
    /// The time since which the feed's clock has run with no jump.
    run_start: Timestamp,
    /// Whether the last row was from before that, so that the clock may have been set back.
    was_set_back: bool,
    /// The run of the latest rows, if they are before `max_time`.
    step_back: Option<StepBack>,
    pace: Pace,
    /// Whether the feed has been named for a clock that is far from the rest.
    pub is_reported: bool,
}

impl Feed {
    pub fn new(now: Duration) -> Self {
        Self {
            max_time: Timestamp::MIN,
            jump: None,
            run_start: Timestamp::MIN,
            was_set_back: false,
            step_back: None,
            pace: Pace::new(now),
            is_reported: false,
        }
    }

    /// Takes in the time of a row. Returns the time of an earlier row, if this one shows it to be far in the future.
    #[inline]
    pub fn observe(&mut self, time: Timestamp, now: Duration, rules: FeedRules) -> Option<Timestamp> {
        let gap = self.pace.hear(now);
        let mut wrong_time = None;
        match self.jump {
            Some(jump) if time == jump => return None,
            Some(jump) if time > jump => self.accept_jump(jump),
            Some(jump) if self.is_contradicted(jump, time) => {
                self.jump = None;
                wrong_time = Some(jump).filter(|jump| jump.since(time) > MIN_JUMP);
            }
            Some(jump) => {
                // The two rows agree that time has come at least as far as the earlier of them.
                self.accept_jump(time);
                self.advance_or_wait(jump, gap, rules);
                return None;
            }
            None => {}
        }
        self.advance_or_wait(time, gap, rules);
        wrong_time
    }

    /// Takes in a time that an earlier operator vouches for.
    pub fn observe_trusted(&mut self, time: Timestamp, now: Duration) {
        self.pace.hear(now);
        self.jump.take_if(|jump| *jump <= time);
        self.max_time = self.max_time.max(time);
    }

    fn is_contradicted(&self, jump: Timestamp, next: Timestamp) -> bool {
        if self.max_time == Timestamp::MIN {
            return jump.since(next) > MIN_JUMP;
        }
        next <= self.max_time || is_false_jump(self.max_time, jump, next, Duration::ZERO)
    }

    #[inline]
    fn advance_or_wait(&mut self, time: Timestamp, gap: Duration, rules: FeedRules) {
        let is_plausible = self.max_time > Timestamp::MIN && {
            let step = time.since(self.max_time);
            step <= rules.tolerance || step <= rules.tolerance + gap.max(self.pace.usual_step())
        };
        if is_plausible {
            self.pace.step(time.since(self.max_time));
            self.max_time = self.max_time.max(time);
        } else {
            self.jump = Some(time);
        }
    }

    fn accept_jump(&mut self, time: Timestamp) {
        self.jump = None;
        let step = time.since(self.max_time);
        if self.max_time == Timestamp::MIN || step > self.least_reset() {
            self.run_start = time;
        }
        if self.max_time > Timestamp::MIN {
            self.pace.step(step);
        }
        self.max_time = self.max_time.max(time);
    }

    /// Believes a time that no row has come to confirm or contradict. A first time waits only briefly, since a tag may
    /// be read just once. `accepts_jumps` says whether a later one is believed too, once the feed is silent.
    pub fn accept_unopposed_time(&mut self, now: Duration, rules: FeedRules, accepts_jumps: bool) {
        let Some(jump) = self.jump else { return };
        let is_due = match self.max_time {
            Timestamp::MIN => self.pace.quiet_for(now) >= rules.idle.unwrap_or(rules.lateness),
            _ => accepts_jumps && self.is_silent(now, rules),
        };
        if is_due {
            self.accept_jump(jump);
        }
    }

    /// Notes the time of a row, and returns whether it shows that the feed's clock has been set far back.
    #[inline]
    pub fn is_set_back_to(&mut self, time: Timestamp, now: Duration, rules: FeedRules) -> bool {
        let is_before_run = self.follow_rows_before_run(time);
        let is_running_behind = !rules.is_lateness_given && self.follow_step_back(time, now);
        is_before_run || (is_running_behind && self.max_time.since(time) > self.least_reset())
    }

    /// Returns whether a row is far before the present run, and either that run is a single time or the row before it
    /// was so too.
    #[inline]
    fn follow_rows_before_run(&mut self, time: Timestamp) -> bool {
        let is_before_run = time < self.run_start && self.run_start.since(time) > self.least_reset();
        let was_before_run = std::mem::replace(&mut self.was_set_back, is_before_run);
        is_before_run && (was_before_run || self.run_start == self.max_time)
    }

    /// Returns whether a row belongs to a confirmed [`StepBack`].
    #[inline]
    fn follow_step_back(&mut self, time: Timestamp, now: Duration) -> bool {
        if time >= self.max_time {
            self.step_back = None;
            return false;
        }
        let step_back = self.step_back.get_or_insert_with(|| StepBack::new(time, now));
        step_back.follow(time, now);
        step_back.is_confirmed
    }

    /// Moves the held time just past itself and `least`, and returns it. So no held row looks like a duplicate.
    pub fn next_held_time(&mut self, least: Timestamp) -> Timestamp {
        self.max_time = self.max_time.max(least) + ONE_NANOSECOND;
        self.max_time
    }

    /// Returns the time at which the feed stands still until its clock has caught up, if that has been set back.
    #[inline]
    pub fn held_time(&self) -> Option<Timestamp> {
        let step_back = self.step_back.as_ref()?;
        step_back.is_confirmed.then_some(self.max_time)
    }

    /// Returns whether the present step back is yet to be reported, and takes it as reported from now on.
    pub fn take_unreported_step_back(&mut self) -> bool {
        self.step_back
            .as_mut()
            .is_some_and(|step_back| !std::mem::replace(&mut step_back.is_reported, true))
    }

    /// Returns the least step that is taken for a change of the clock. A shorter one is a pause, or a backlog.
    fn least_reset(&self) -> Duration {
        MIN_RESET.max(MIN_RESET_STEPS * self.pace.usual_step())
    }

    /// Forgets the feed's time, and keeps its pace.
    pub fn restart(&mut self) {
        *self = Self {
            pace: self.pace.clone(),
            ..Self::new(Duration::ZERO)
        };
    }

    pub fn quiet_for(&self, now: Duration) -> Duration {
        self.pace.quiet_for(now)
    }

    pub fn patience(&self, rules: FeedRules) -> Duration {
        rules.idle.unwrap_or_else(|| self.pace.patience())
    }

    #[inline]
    pub fn is_silent(&self, now: Duration, rules: FeedRules) -> bool {
        let quiet_for = self.quiet_for(now);
        !quiet_for.is_zero() && quiet_for >= self.patience(rules)
    }

    pub fn usual_step(&self) -> Duration {
        self.pace.usual_step()
    }

    /// Returns the time that the feed's clock should show now, by its rows so far.
    pub fn present_time(&self, now: Duration) -> Timestamp {
        let last = self
            .jump
            .filter(|_| self.max_time == Timestamp::MIN)
            .unwrap_or(self.max_time);
        last + self.quiet_for(now)
    }

    /// Returns the time before which the feed is expected to send no more rows.
    ///
    /// Until the feed is silent, the wall clock takes that only just past its last row, so that the row need not wait for
    /// the next. If `others_wait` for the feed, it goes on to where the next row is due.
    #[inline]
    pub fn watermark(&self, now: Duration, rules: FeedRules, others_wait: bool) -> Timestamp {
        // A jump may be wrong, so it closes nothing new. The rows before it need not wait for it to be confirmed, though.
        let latest = self.jump.unwrap_or(self.max_time).max(self.max_time);
        let by_rows = self.held_time().unwrap_or((latest - rules.lateness).min(self.max_time));
        let quiet_for = self.quiet_for(now);
        if quiet_for.is_zero() || self.max_time == Timestamp::MIN {
            return by_rows;
        }
        let delay = rules
            .idle
            .map_or(rules.lateness.max(DEFAULT_LATENESS), |idle| idle + rules.lateness);
        let by_wall_clock = self.max_time + quiet_for - delay;
        let limit = match (self.is_silent(now, rules), others_wait) {
            (true, _) => Timestamp::MAX,
            (false, true) => self.max_time + self.usual_step().max(ONE_NANOSECOND),
            (false, false) => self.max_time + ONE_NANOSECOND,
        };
        by_rows.max(by_wall_clock.min(limit))
    }
}
