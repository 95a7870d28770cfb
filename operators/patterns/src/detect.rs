//! The operator that matches rows as they are.

use std::sync::Arc;

use desilt_core::{BatchOperator, Context, Needs, Rows, Timestamp};
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::matcher::{Found, Matcher};
use crate::{Match, Patterns};

/// Matches each key's rows against some queries. It counts `matches` and `pending`.
#[derive(Debug)]
pub struct Detect(pub Arc<Patterns>);

/// What [`Detect`] remembers of one key.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DetectState {
    matcher: Matcher,
    alarm: Alarm,
}

/// A key's one timer. It is moved only to an earlier time, so most events cost no more than a comparison.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Alarm(Option<Timestamp>);

impl Alarm {
    #[inline]
    pub fn ring_by<Out>(&mut self, time: Option<Timestamp>, cx: &mut Context<'_, Out>) {
        if let Some(time) = time.filter(|&time| self.0.is_none_or(|set| time < set)) {
            self.0.replace(time).into_iter().for_each(|set| cx.cancel_timer(set));
            cx.set_timer(time);
        }
    }
}

pub(crate) fn emit(patterns: &Arc<Patterns>, found: Found, cx: &mut Context<'_, Match>) {
    let found = Match { patterns: Arc::clone(patterns), key: cx.key().clone(), found, news: None };
    count(&found, cx);
    cx.emit_ranked(found.end(), found.automaton().rank, found);
}

pub(crate) fn count(found: &Match, cx: &mut Context<'_, Match>) {
    cx.count("matches", 1);
    cx.count(&found.automaton().count, 1);
}

impl Detect {
    #[inline]
    fn conclude(&self, state: &mut DetectState, found: Vec<Found>, cx: &mut Context<'_, Match>) {
        if !found.is_empty() {
            found.into_iter().for_each(|found| emit(&self.0, found, cx));
        }
        if state.matcher.is_empty() {
            cx.clear();
        } else if state.alarm.0.is_none() || self.0.automata.len() > 1 || self.0.automata[0].trailing != 0 {
            // Otherwise an event can only put the time off.
            state.alarm.ring_by(state.matcher.next_wake(&self.0), cx);
        }
    }
}

impl BatchOperator for Detect {
    type Out = Match;
    type State = DetectState;

    fn needs(&self) -> Needs {
        self.0.columns.needs()
    }

    fn on_rows(&self, state: &mut DetectState, rows: Rows<'_>, cx: &mut Context<'_, Match>) {
        let (time, label, mut found) = (rows.times()[0], rows.text(0, 0), Vec::new());
        let kind = self.0.types.get(label);
        let cells = if kind.is_some() { self.0.columns.cells(rows) } else { Box::default() };
        let event = Event { time, last: time, reads: 1, label: label.into(), cells, ..Event::default() };
        kind.into_iter().for_each(|kind| self.0.count(kind, &event, cx));
        if let Err(error) = state.matcher.take(&self.0, kind, &event, cx.key(), &mut found) {
            return cx.fail(error);
        }
        self.conclude(state, found, cx);
    }

    fn on_timer(&self, state: &mut DetectState, time: Timestamp, cx: &mut Context<'_, Match>) {
        let mut found = Vec::new();
        state.alarm = Alarm::default();
        state.matcher.pass(&self.0, time, &mut found);
        self.conclude(state, found, cx);
    }

    fn on_end(&self, state: &mut DetectState, cx: &mut Context<'_, Match>) {
        cx.count("pending", std::mem::take(&mut state.matcher).pending(&self.0) as u64);
    }

    fn memory(&self, state: &DetectState) -> usize {
        state.matcher.bytes()
    }
}
