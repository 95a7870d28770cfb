//! The open windows of one key, which are the state of both window operators.
//!
//! A *pane* is a span of time in which no window begins or ends, with one accumulator for its records. Each record is
//! added to exactly one pane. A tumbling, session or count window is a single pane. A sliding window is the merge of
//! several, and shares them with the windows that overlap it.
//!
//! The finished panes of sliding windows wait in a queue that is built from two stacks. With it, each pane is merged a
//! fixed number of times however many windows overlap, and nothing is ever subtracted from an accumulator. An
//! accumulator that grows with its records, as that of a median does, would then be copied once for each pane. Such panes
//! all stay on the first stack, and are merged anew for each window.
//!
//! Times are nanoseconds in an `i128`. The end of a time window is exclusive, so its timer is set to `end - 1`.

use desilt_core::{Context, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Windowed;
use crate::calendar::saturating_timestamp;
use crate::schedule::Schedule;

/// What [`Panes`] needs from a window operator: the window definition, and the parts of the aggregate that do not
/// depend on the type of the records.
pub(crate) trait PaneAggregate {
    /// The accumulator of one pane. Its default value stands for no records.
    type State: Default + Clone;
    /// The result of one window.
    type Output;

    fn schedule(&self) -> &Schedule;

    /// Returns whether an accumulator takes more memory with each record.
    fn grows_with_records(&self) -> bool {
        false
    }

    /// Merges the accumulator of `later` panes into `state`.
    fn merge(&self, state: &mut Self::State, later: &Self::State);

    /// Computes the result of a window from the merged accumulator of its panes.
    fn finish(&self, state: &Self::State) -> Self::Output;
}

/// The context of a window operator with the aggregate `A`.
type WindowContext<'a, A> = Context<'a, Windowed<<A as PaneAggregate>::Output>>;

/// The state of a window operator for one key. `S` is the accumulator of a pane.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Panes<S> {
    /// The pane to which records are being added.
    open: Option<Pane<S>>,
    /// The number of records in the open pane. It is kept for count windows only.
    records: u64,
    /// The finished panes that a window still needs. Only overlapping sliding windows have a queue.
    queue: Option<Box<PaneQueue<S>>>,
}

/// A span of time, with the accumulator of its records.
#[derive(Debug, Serialize, Deserialize)]
struct Pane<S> {
    start: i128,
    end: i128,
    state: S,
}

/// A queue of finished panes on two stacks, which gives the merge of all its panes in a single step.
///
/// Panes are pushed on `newer` and popped from `older`. Each entry is the start of a pane and an accumulator.
#[derive(Debug, Default, Serialize, Deserialize)]
struct PaneQueue<S> {
    /// The end of the next window to close.
    next_end: i128,
    /// The newer panes, with the newest last.
    newer: Vec<(i128, S)>,
    /// The merge of all panes in `newer`.
    all_newer: S,
    /// The older panes, with the oldest last. Each entry holds the merge of its own pane and of all later panes on this
    /// stack.
    older: Vec<(i128, S)>,
}

impl<S: Default + Clone> Panes<S> {
    /// Handles a record whose time is the watermark. `add` adds the record to the accumulator of its pane.
    #[inline]
    pub(crate) fn add_record<A: PaneAggregate<State = S>>(
        &mut self,
        aggregate: &A,
        cx: &mut WindowContext<'_, A>,
        add: impl FnOnce(&mut S),
    ) {
        let time = i128::from(cx.watermark().as_nanos());
        let schedule = aggregate.schedule();

        // The pane of a session or count window grows with its records, so only a sliding window can pass its end.
        let pane = match &mut self.open {
            Some(pane) if time < pane.end || !matches!(schedule, Schedule::Sliding(_)) => pane,
            _ => self.open_pane(aggregate, time, cx),
        };
        add(&mut pane.state);

        match *schedule {
            Schedule::Sliding(_) => {}
            Schedule::Session { gap } => pane.end = time + gap,
            Schedule::Count(size) => {
                pane.end = time;
                self.records += 1;
                if self.records == size {
                    self.close_next_window(aggregate, cx);
                    cx.clear();
                }
            }
        }
    }

    /// Opens the pane for a record at `time`, and sets the timer of its first window unless one is already pending.
    fn open_pane<A: PaneAggregate<State = S>>(
        &mut self,
        aggregate: &A,
        time: i128,
        cx: &mut WindowContext<'_, A>,
    ) -> &mut Pane<S> {
        let (start, end) = match aggregate.schedule() {
            Schedule::Count(_) => (time, time),
            Schedule::Session { gap } => {
                cx.set_timer(last_instant_before(time + gap));
                (time, time + gap)
            }
            Schedule::Sliding(slides) => {
                self.enqueue_open_pane(aggregate);
                if self.queue.is_none() {
                    let next_end = slides.first_window_at(time).end;
                    if slides.overlap() {
                        self.queue = Some(Box::new(PaneQueue {
                            next_end,
                            ..PaneQueue::default()
                        }));
                    }
                    cx.set_timer(last_instant_before(next_end));
                }

                let pane = slides.pane_at(time);
                (pane.start, pane.end)
            }
        };
        self.open.insert(Pane {
            start,
            end,
            state: S::default(),
        })
    }

    /// Moves the open pane to the queue. Does nothing if there is no queue or no open pane.
    fn enqueue_open_pane<A: PaneAggregate<State = S>>(&mut self, aggregate: &A) {
        if let Some(queue) = &mut self.queue
            && let Some(Pane { start, state, .. }) = self.open.take()
        {
            if !aggregate.grows_with_records() {
                aggregate.merge(&mut queue.all_newer, &state);
            }
            queue.newer.push((start, state));
        }
    }

    /// Returns the end of the next window to close, or `None` if no window is open.
    fn next_window_end(&self) -> Option<i128> {
        match &self.queue {
            Some(queue) => Some(queue.next_end),
            None => self.open.as_ref().map(|pane| pane.end),
        }
    }

    /// Closes the next window if it has ended. Then sets the next timer, or clears the state if no window is left.
    pub(crate) fn on_timer<A: PaneAggregate<State = S>>(&mut self, aggregate: &A, cx: &mut WindowContext<'_, A>) {
        // A session may have grown since its timer was set, in which case it has not ended yet.
        if let Some(end) = self.next_window_end()
            && last_instant_before(end) <= cx.watermark()
        {
            self.close_next_window(aggregate, cx);
        }

        match self.next_window_end() {
            Some(end) => cx.set_timer(last_instant_before(end)),
            None => cx.clear(),
        }
    }

    /// Returns whether a window is open that starts at or before `time`.
    fn has_window_by(&self, time: Timestamp, schedule: &Schedule) -> bool {
        self.next_window_end().is_some_and(|end| match schedule {
            Schedule::Sliding(slides) if schedule.keeps_empty() => {
                slides.start_of_window_ending_at(end) <= time.as_nanos().into()
            }
            // Any other window is open only because it has a record.
            _ => true,
        })
    }

    /// Closes all remaining windows at the end of the input.
    pub(crate) fn on_end<A: PaneAggregate<State = S>>(&mut self, aggregate: &A, cx: &mut WindowContext<'_, A>) {
        while self.has_window_by(cx.watermark(), aggregate.schedule()) {
            self.close_next_window(aggregate, cx);
        }
    }

    /// Emits the result of the next window, and drops the panes that no later window needs.
    fn close_next_window<A: PaneAggregate<State = S>>(&mut self, aggregate: &A, cx: &mut WindowContext<'_, A>) {
        let Some(Pane { start, end, state }) = self.take_next_window(aggregate) else {
            return;
        };
        let result = Windowed {
            key: cx.key().clone(),
            start: saturating_timestamp(start),
            end: saturating_timestamp(end),
            value: aggregate.finish(&state),
        };
        cx.emit_at(last_instant_before(end).max(cx.watermark()), result);
    }

    /// Removes the next window, and returns it as a single pane.
    fn take_next_window<A: PaneAggregate<State = S>>(&mut self, aggregate: &A) -> Option<Pane<S>> {
        self.enqueue_open_pane(aggregate);
        let Schedule::Sliding(slides) = aggregate.schedule() else {
            return self.open.take();
        };
        let keeps_empty = aggregate.schedule().keeps_empty();
        if let Some(pane) = self.open.take() {
            // There is no queue, so the open pane is the whole window.
            if keeps_empty {
                let next = slides.window_after(pane.end);
                self.open = Some(Pane {
                    start: next.start,
                    end: next.end,
                    state: S::default(),
                });
            }
            return Some(pane);
        }

        let queue = self.queue.as_mut()?;
        let end = queue.next_end;
        let state = queue.merge_all(aggregate);

        let next = slides.window_after(end);
        queue.next_end = next.end;
        queue.evict_before(next.start, aggregate);
        if queue.is_empty() && !keeps_empty {
            self.queue = None;
        }
        Some(Pane {
            start: slides.start_of_window_ending_at(end),
            end,
            state,
        })
    }

    /// Returns the accumulators of the open pane and of the one that was finished last.
    pub(crate) fn newest_states(&self) -> impl Iterator<Item = &S> {
        let open = self.open.as_ref().map(|pane| &pane.state);
        let finished = self.queue.as_ref().and_then(|queue| queue.newer.last());
        open.into_iter().chain(finished.map(|(_, state)| state))
    }

    /// Returns whether a record of this time belongs to the open pane of a tumbling or sliding window.
    pub(crate) fn is_open_at(&self, time: Timestamp, schedule: &Schedule) -> bool {
        let has_time = |pane: &Pane<S>| (pane.start..pane.end).contains(&time.as_nanos().into());
        matches!(schedule, Schedule::Sliding(_)) && self.open.as_ref().is_some_and(has_time)
    }

    /// Returns the number of panes in the state, including the open one.
    pub(crate) fn pane_count(&self) -> usize {
        let queued = self
            .queue
            .as_ref()
            .map_or(0, |queue| queue.newer.len() + queue.older.len());
        usize::from(self.open.is_some()) + queued
    }
}

impl<S: Default + Clone> PaneQueue<S> {
    fn is_empty(&self) -> bool {
        self.older.is_empty() && self.newer.is_empty()
    }

    /// Returns the merge of all panes in the queue.
    fn merge_all<A: PaneAggregate<State = S>>(&self, aggregate: &A) -> S {
        let mut state = match self.older.last() {
            Some((_, all_older)) => all_older.clone(),
            None => S::default(),
        };
        if aggregate.grows_with_records() {
            for (_, later) in &self.newer {
                aggregate.merge(&mut state, later);
            }
        } else {
            aggregate.merge(&mut state, &self.all_newer);
        }
        state
    }

    /// Drops the panes that start before `limit`.
    fn evict_before<A: PaneAggregate<State = S>>(&mut self, limit: i128, aggregate: &A) {
        if aggregate.grows_with_records() {
            self.newer.retain(|(start, _)| *start >= limit);
            return;
        }
        loop {
            if self.older.is_empty() {
                self.move_newer_to_older(aggregate);
            }
            if self.older.pop_if(|(start, _)| *start < limit).is_none() {
                return;
            }
        }
    }

    /// Moves all panes to the empty `older` stack, newest first, and merges the later ones into each.
    fn move_newer_to_older<A: PaneAggregate<State = S>>(&mut self, aggregate: &A) {
        self.all_newer = S::default();
        for (start, mut state) in self.newer.drain(..).rev() {
            if let Some((_, later)) = self.older.last() {
                aggregate.merge(&mut state, later);
            }
            self.older.push((start, state));
        }
    }
}

/// Returns the last timestamp inside a window that ends at `end`.
#[inline]
fn last_instant_before(end: i128) -> Timestamp {
    saturating_timestamp(end - 1)
}
