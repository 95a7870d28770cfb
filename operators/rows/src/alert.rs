//! The operator that tells when a condition or a silence has lasted long enough, and when it is over.

use std::mem;
use std::time::Duration;

use desilt_core::{Context, KeyedOperator, Timestamp};
use desilt_expressions::{Expr, Value};
use serde::{Deserialize, Serialize};

use crate::{Payload, PayloadBytes, Row};

/// What makes an [`Alert`] fire.
#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    /// The formula of a [`SplitCondition`](desilt_expressions::SplitCondition) holds. A row's values are the outcomes
    /// of its tests. A test that is missing keeps its last outcome, and is false before its first.
    Condition(Expr<usize>),
    /// The key has no rows.
    Silence,
}

/// An operator that emits a key's latest row when an alert fires, and again when it is resolved.
///
/// An emitted row has two values: its status, which is `firing` or `resolved`, and the time since which the condition
/// has held or the key has been silent.
#[derive(Debug)]
pub struct Alert<P> {
    trigger: Trigger,
    duration: Duration,
    payload_bytes: PayloadBytes<P>,
}

/// The alert of one key.
#[derive(Debug, Serialize, Deserialize)]
pub struct AlertState<P> {
    status: Status<P>,
    /// Whether each test of the condition held in the last row that could tell.
    outcomes: Vec<bool>,
}

impl<P> Default for AlertState<P> {
    fn default() -> Self {
        Self {
            status: Status::Inactive,
            outcomes: Vec::new(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
enum Status<P> {
    /// The condition does not hold, or the key has had no row yet.
    Inactive,
    /// The condition or the silence has begun, and a timer is set.
    Pending { since: Timestamp, latest: P },
    /// The alert has fired, and has not been resolved.
    Firing { since: Timestamp },
}

impl<P: Payload> Alert<P> {
    /// Creates the operator, which fires once its trigger has lasted for `duration`.
    pub fn new(trigger: Trigger, duration: Duration, payload_bytes: PayloadBytes<P>) -> Self {
        Self {
            trigger,
            duration,
            payload_bytes,
        }
    }

    fn on_tests(&self, state: &mut AlertState<P>, row: Row<P>, formula: &Expr<usize>, cx: &mut Context<'_, Row<P>>) {
        // A row that rules the condition out says nothing for later rows. In `sensor = 'temp' AND value > 80`, its
        // value may be that of another sensor.
        let is_ruled_out = formula.eval(&|&test| row.values[test].value()).value() == Value::Truth(false);
        state.outcomes.resize(row.values.len(), false);
        let mut is_news = false;
        for (outcome, value) in state.outcomes.iter_mut().zip(&row.values) {
            if let Some(holds) = value.value().as_truth() {
                *outcome = holds && !is_ruled_out;
                is_news = true;
            }
        }

        if !formula.holds(&|&test| Value::Truth(state.outcomes[test])) {
            self.on_broken_condition(state, row.payload, cx);
        } else if is_news {
            self.on_met_condition(&mut state.status, row.payload, cx);
        }
    }

    fn on_broken_condition(&self, state: &mut AlertState<P>, payload: P, cx: &mut Context<'_, Row<P>>) {
        match mem::replace(&mut state.status, Status::Inactive) {
            Status::Inactive => {}
            Status::Pending { since, .. } => cx.cancel_timer(since + self.duration),
            Status::Firing { since } => cx.emit(change(payload, "resolved", since)),
        }
        if !state.outcomes.contains(&true) {
            cx.clear();
        }
    }

    fn on_met_condition(&self, status: &mut Status<P>, payload: P, cx: &mut Context<'_, Row<P>>) {
        let now = cx.watermark();
        match status {
            Status::Inactive if self.duration.is_zero() => {
                cx.emit(change(payload, "firing", now));
                *status = Status::Firing { since: now };
            }
            Status::Inactive => {
                cx.set_timer(now + self.duration);
                *status = Status::Pending {
                    since: now,
                    latest: payload,
                };
            }
            Status::Pending { latest, .. } => *latest = payload,
            Status::Firing { .. } => {}
        }
    }

    fn on_sign_of_life(&self, status: &mut Status<P>, payload: P, cx: &mut Context<'_, Row<P>>) {
        if let Status::Firing { since } = *status {
            cx.emit(change(payload.clone(), "resolved", since));
        }
        // A timer that is pending stays, and is put off when it fires. That is cheaper than moving it for every row.
        if !matches!(status, Status::Pending { .. }) {
            cx.set_timer(cx.watermark() + self.duration);
        }
        *status = Status::Pending {
            since: cx.watermark(),
            latest: payload,
        };
    }
}

fn change<P>(payload: P, status: &str, since: Timestamp) -> Row<P> {
    let values = vec![Value::Text(status).into(), Value::Time(since).into()];
    Row { payload, values }
}

impl<P: Payload> KeyedOperator for Alert<P> {
    type In = Row<P>;
    type Out = Row<P>;
    type State = AlertState<P>;

    fn on_event(&self, state: &mut AlertState<P>, row: Row<P>, cx: &mut Context<'_, Row<P>>) {
        match &self.trigger {
            Trigger::Condition(formula) => self.on_tests(state, row, formula, cx),
            Trigger::Silence => self.on_sign_of_life(&mut state.status, row.payload, cx),
        }
    }

    fn on_timer(&self, state: &mut AlertState<P>, now: Timestamp, cx: &mut Context<'_, Row<P>>) {
        let Status::Pending { since, ref latest } = state.status else {
            return;
        };
        let due = since + self.duration;
        if now < due {
            cx.set_timer(due);
            return;
        }
        cx.emit(change(latest.clone(), "firing", since));
        state.status = Status::Firing { since };
    }

    fn memory(&self, state: &AlertState<P>) -> usize {
        match &state.status {
            Status::Pending { latest, .. } => (self.payload_bytes)(latest),
            Status::Inactive | Status::Firing { .. } => 0,
        }
    }
}
