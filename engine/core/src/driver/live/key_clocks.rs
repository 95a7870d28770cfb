//! Puts each key's events in order by the key's own time, and gives them to an operator between its timers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use foldhash::HashMap;

use super::feed::Feed;
use super::key_clock::{ClockRules, FeedId, KeyClock};
use super::{CLOCKS_TAG, ClockSettings, Side, SideKind, Tick};
use crate::driver::keyed_state::KeyedState;
use crate::driver::operator_adapter::OperatorAdapter;
use crate::driver::timestamp_jump::MIN_JUMP;
use crate::driver::{FAR_FUTURE, LATE, decode, encode, key_group};
use crate::{Context, Key, Result, Timestamp};

/// The watermark of a key with more feeds than this is worked out only at ticks, since that looks at them all.
const MAX_FEEDS_BETWEEN_TICKS: usize = 64;

/// A worker keeps the clocks of at least this many keys that have no state, to tell which of their rows are late.
const KEPT_DORMANT_CLOCKS: usize = 20_000;

/// An estimate of the memory that a key's clock and its slot of the keyed state take.
const CLOCK_BYTES: usize = 1600;

/// A row or a record on its way to the operator.
#[derive(Debug)]
pub(crate) struct Event<T> {
    pub time: Timestamp,
    pub row: u64,
    /// See [`SortKey::branch`](crate::driver::SortKey::branch).
    pub branch: u32,
    pub value: T,
}

impl<T> Event<T> {
    fn position(&self) -> (Timestamp, u64, u32) {
        (self.time, self.row, self.branch)
    }
}

/// An event that is set aside.
pub(crate) struct Late<T> {
    pub event: Event<T>,
    pub reason: &'static str,
}

/// The function that passes an event to the operator.
type OnEvent<A, T> = fn(&A, &mut <A as OperatorAdapter>::State, T, &mut Context<'_, <A as OperatorAdapter>::Out>);

/// A key's clock, with its events that wait, in order.
struct Entry<T> {
    clock: KeyClock,
    waiting: VecDeque<Event<T>>,
    /// Whether the key is among those that have had events in this round.
    is_touched: bool,
    /// The count of events that had arrived at the key's last one.
    last_arrival: u64,
}

/// The clocks of one worker's keys.
pub(crate) struct KeyClocks<A: OperatorAdapter, T> {
    rules: ClockRules,
    on_event: OnEvent<A, T>,
    /// The wall clock.
    pub now: Duration,
    entries: HashMap<Key, Entry<T>>,
    /// The clocks of silent keys that have neither state nor events. A tick does not look at them.
    dormant: HashMap<Key, KeyClock>,
    touched: Vec<Key>,
    arrivals: u64,
    waiting_count: usize,
    /// The numbers of the rows that wait, if the operator may edit them and their batches are therefore held.
    held_rows: Option<BTreeSet<u64>>,
    /// The watermark of the sides that are not live, as of the last round.
    shared_watermark: Timestamp,
    /// The events that have been set aside, for the driver to take.
    pub late: Vec<Late<T>>,
}

impl<A: OperatorAdapter, T> KeyClocks<A, T> {
    pub fn new(settings: &ClockSettings, sides: Vec<Side>, holds_rows: bool, on_event: OnEvent<A, T>) -> Self {
        Self {
            rules: ClockRules::new(settings, sides),
            on_event,
            now: Duration::ZERO,
            entries: HashMap::default(),
            dormant: HashMap::default(),
            touched: Vec::new(),
            arrivals: 0,
            waiting_count: 0,
            held_rows: holds_rows.then(BTreeSet::new),
            shared_watermark: Timestamp::MIN,
            late: Vec::new(),
        }
    }

    /// Takes a key's entry out, so that it can be worked on beside the rest of the clocks.
    fn take_entry(&mut self, key: &Key) -> Entry<T> {
        self.entries.remove(key).unwrap_or_else(|| Entry {
            clock: self.dormant.remove(key).unwrap_or_else(|| KeyClock::new(self.now)),
            waiting: VecDeque::new(),
            is_touched: false,
            last_arrival: 0,
        })
    }

    /// Adds events of one key in the order of their arrival, each with the key that it had before if that was another.
    pub fn push(
        &mut self,
        key: Key,
        events: impl IntoIterator<Item = (Option<Key>, Event<T>)>,
        keys: &mut KeyedState<A>,
    ) {
        let mut entry = self.take_entry(&key);
        for (origin, event) in events {
            self.arrivals += 1;
            let side = self.rules.side_of(event.branch);
            if self.rules.sides[side].kind.is_live() {
                self.push_live(&key, &mut entry, (side, origin), event, keys);
            } else {
                self.enqueue(&mut entry, event);
            }
        }
        entry.last_arrival = self.arrivals;
        if !mem::replace(&mut entry.is_touched, true) {
            self.touched.push(key.clone());
        }
        self.entries.insert(key, entry);
    }

    /// Adds an event of a live feed. If its key has passed its time, it is late only if there is no other place for it.
    fn push_live(
        &mut self,
        key: &Key,
        entry: &mut Entry<T>,
        id: FeedId,
        mut event: Event<T>,
        keys: &mut KeyedState<A>,
    ) {
        let is_passed = event.time < entry.clock.open_from;
        let open_slot = if is_passed && !self.rules.feeds[id.0].is_lateness_given {
            Self::slot_open_at(key, event.time, keys)
        } else {
            None
        };
        self.observe(key, entry, &id, event.time, open_slot.is_none(), keys);

        if event.time >= entry.clock.open_from {
            self.enqueue(entry, event);
        } else if let Some(slot) = open_slot {
            keys.process_events(slot, [(event.time, event.row, event.value)], self.on_event);
        } else if let Some(feed) = entry.clock.feeds.get_mut(&id)
            && let Some(held_time) = feed.held_time()
        {
            if feed.take_unreported_step_back() {
                let device = id.1.as_ref().unwrap_or(key);
                keys.effects
                    .warnings
                    .push(step_back_warning(device, held_time.since(event.time)));
            }
            event.time = feed.next_held_time(entry.clock.open_from);
            self.enqueue(entry, event);
        } else {
            self.late.push(Late { event, reason: LATE });
        }
    }

    /// Returns the slot of a key, if its state can still take an event of this time out of order.
    fn slot_open_at(key: &Key, time: Timestamp, keys: &KeyedState<A>) -> Option<usize> {
        let slot = keys.find_slot(key.as_str())?;
        keys.adapter.is_open_at(keys.state_in(slot), time).then_some(slot)
    }

    /// Moves the time of a feed by that of its next event. If it `may_start_afresh`, a key whose clock has been set far
    /// back does so.
    fn observe(
        &mut self,
        key: &Key,
        entry: &mut Entry<T>,
        id: &FeedId,
        time: Timestamp,
        may_start_afresh: bool,
        keys: &mut KeyedState<A>,
    ) {
        let now = self.now;
        let rules = self.rules.feeds[id.0];
        let feed = entry.clock.feeds.entry(id.clone()).or_insert_with(|| Feed::new(now));
        let is_set_back = feed.is_set_back_to(time, now, rules) && may_start_afresh;
        if is_set_back {
            feed.restart();
        }
        let wrong_time = feed.observe(time, now, rules);

        // A row that stays in the buffer until its far-off time would hold up all the rows after it.
        if self.held_rows.is_some()
            && let Some(event) = entry.waiting.pop_back_if(|event| Some(event.time) == wrong_time)
        {
            self.forget_waiting(&event);
            self.late.push(Late {
                event,
                reason: FAR_FUTURE,
            });
        }

        // The rows of a file on the other side cannot be read again.
        let may_restart = is_set_back && time < entry.clock.open_from && !self.rules.has_side(SideKind::Shared);
        if may_restart && entry.clock.sending(now, &self.rules).all(|(other, _)| other == id) {
            self.deliver(key, entry, Timestamp::MAX, None, keys);
            if !self.rules.has_side(SideKind::Lookup) {
                keys.end_key(key, entry.clock.open_from);
            }
            entry.clock.feeds.retain(|other, _| other == id);
            entry.clock.open_from = Timestamp::MIN;
        }
    }

    fn enqueue(&mut self, entry: &mut Entry<T>, event: Event<T>) {
        self.waiting_count += 1;
        if let Some(rows) = &mut self.held_rows {
            rows.insert(event.row);
        }
        match entry.waiting.back() {
            Some(last) if last.position() > event.position() => {
                let index = entry
                    .waiting
                    .partition_point(|other| other.position() <= event.position());
                entry.waiting.insert(index, event);
            }
            _ => entry.waiting.push_back(event),
        }
    }

    fn forget_waiting(&mut self, event: &Event<T>) {
        self.waiting_count -= 1;
        if let Some(rows) = &mut self.held_rows {
            rows.remove(&event.row);
        }
    }

    /// Gives the operator a key's events up to and including `watermark`, and then fires its timers before `timer_limit`.
    fn deliver(
        &mut self,
        key: &Key,
        entry: &mut Entry<T>,
        watermark: Timestamp,
        timer_limit: Option<Timestamp>,
        keys: &mut KeyedState<A>,
    ) {
        let ready = entry.waiting.partition_point(|event| event.time <= watermark);
        if ready > 0 {
            entry.clock.open_from = entry.clock.open_from.max(entry.waiting[ready - 1].time);
            let on_event = self.on_event;
            let events = entry.waiting.drain(..ready).map(|event| {
                self.forget_waiting(&event);
                (event.time, event.row, event.value)
            });
            let slot = keys.slot_for(key.as_str());
            keys.process_events(slot, events, on_event);
        }
        if let Some(last_fired) = timer_limit.and_then(|limit| keys.fire_timers_of(key, limit)) {
            entry.clock.open_from = entry.clock.open_from.max(last_fired + Duration::from_nanos(1));
        }
    }

    /// Processes what a key's time allows, where that is taken to be at least `floor`.
    fn release(&mut self, key: &Key, entry: &mut Entry<T>, floor: Timestamp, keys: &mut KeyedState<A>) {
        // A side that is not live may still have records at its own watermark.
        if self.shared_watermark == Timestamp::MIN {
            return;
        }
        let own = entry.clock.watermark(self.now, &self.rules).max(floor);
        let watermark = own.min(self.shared_watermark - Duration::from_nanos(1));
        self.deliver(key, entry, watermark, Some(watermark), keys);
    }

    /// Calls `visit` for the entry of each key.
    fn for_each_entry(&mut self, mut visit: impl FnMut(&mut Self, &Key, &mut Entry<T>)) {
        let mut entries = mem::take(&mut self.entries);
        for (key, entry) in &mut entries {
            visit(self, key, entry);
        }
        self.entries = entries;
    }

    /// Processes what the events of this round allow. The sides that are not live have come to `shared_watermark`.
    pub fn advance(&mut self, shared_watermark: Timestamp, keys: &mut KeyedState<A>) {
        let has_moved = mem::replace(&mut self.shared_watermark, shared_watermark) != shared_watermark;
        let mut entries = mem::take(&mut self.entries);
        for key in mem::take(&mut self.touched) {
            let Some(entry) = entries.get_mut(&key) else { continue };
            entry.is_touched = false;
            if entry.clock.feeds.len() <= MAX_FEEDS_BETWEEN_TICKS {
                self.release(&key, entry, Timestamp::MIN, keys);
            }
        }
        self.entries = entries;
        if has_moved && shared_watermark == Timestamp::MAX {
            self.for_each_entry(|clocks, key, entry| clocks.release(key, entry, Timestamp::MIN, keys));
        }
    }

    /// Handles a tick of the wall clock: takes in the marks, and moves the time of the keys that have been quiet.
    pub fn tick(&mut self, tick: &Tick, keys: &mut KeyedState<A>) {
        let floor = if tick.is_short_of_memory {
            self.recent_time() - MIN_JUMP
        } else {
            Timestamp::MIN
        };
        let accepts_jumps = !self.rules.has_side(SideKind::Shared);
        self.for_each_entry(|clocks, key, entry| {
            let Self { now, rules, .. } = clocks;
            take_in_marks(key, &mut entry.clock, tick, *now, rules);
            for ((side, _), feed) in &mut entry.clock.feeds {
                feed.accept_unopposed_time(*now, rules.feeds[*side], accepts_jumps);
            }
            keys.effects
                .warnings
                .append(&mut entry.clock.report_far_clocks(*now, rules));
            entry.clock.forget_silent_feeds(*now, rules);
            clocks.release(key, entry, floor, keys);
        });
        self.set_aside_dormant_clocks(tick.is_short_of_memory, keys);
    }

    /// Returns the median time of the quarter of the keys that have sent most recently.
    fn recent_time(&self) -> Timestamp {
        let present = |entry: &Entry<T>| entry.clock.feeds.values().map(|feed| feed.present_time(self.now)).max();
        let mut recent: Vec<(u64, Timestamp)> = self
            .entries
            .values()
            .filter_map(|entry| Some((entry.last_arrival, present(entry)?)))
            .collect();
        recent.sort_unstable_by(|a, b| b.cmp(a));
        recent.truncate(recent.len().div_ceil(4));
        recent.sort_unstable_by_key(|&(_, time)| time);
        recent.get(recent.len() / 2).map_or(Timestamp::MIN, |&(_, time)| time)
    }

    fn set_aside_dormant_clocks(&mut self, includes_sending: bool, keys: &KeyedState<A>) {
        let is_dormant = |key: &Key, entry: &mut Entry<T>| {
            let is_quiet = includes_sending || entry.clock.sending(self.now, &self.rules).next().is_none();
            entry.waiting.is_empty() && is_quiet && keys.find_slot(key.as_str()).is_none()
        };
        self.dormant.extend(
            self.entries
                .extract_if(is_dormant)
                .map(|(key, entry)| (key, entry.clock)),
        );
        if self.dormant.len() > 2 * KEPT_DORMANT_CLOCKS {
            let quiet_for = |clock: &KeyClock| clock.feeds.values().map(|feed| feed.quiet_for(self.now)).min();
            let mut clocks: Vec<(Key, KeyClock)> = self.dormant.drain().collect();
            clocks.sort_by_cached_key(|(key, clock)| (quiet_for(clock), key.clone()));
            clocks.truncate(KEPT_DORMANT_CLOCKS);
            self.dormant.extend(clocks);
        }
    }

    /// Returns, for each key that is not silent, the time from which the operator's further results will be.
    pub fn marks(&self, keys: &KeyedState<A>) -> Vec<(Key, Timestamp)> {
        let sending = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.clock.sending(self.now, &self.rules).next().is_some());
        let mark = |(key, entry): (&Key, &Entry<T>)| {
            let watermark = entry.clock.watermark(self.now, &self.rules).min(self.shared_watermark);
            (
                key.clone(),
                keys.earliest_output_of(key)
                    .map_or(watermark, |earliest| earliest.min(watermark)),
            )
        };
        sending.map(mark).collect()
    }

    /// Drops the waiting events that have no event time.
    pub fn drop_timeless_events(&mut self) {
        self.for_each_entry(|clocks, _, entry| {
            while let Some(event) = entry.waiting.pop_front_if(|event| event.time == Timestamp::MIN) {
                clocks.forget_waiting(&event);
            }
        });
    }

    /// Gives the operator all the events that wait, because the input has ended.
    pub fn flush(&mut self, keys: &mut KeyedState<A>) {
        self.for_each_entry(|clocks, key, entry| clocks.deliver(key, entry, Timestamp::MAX, None, keys));
    }

    /// Gives each key that has a state or events but no feed one that has come to `time`. Such keys are from a
    /// checkpoint that was stored under one watermark for all.
    pub fn adopt_keys(&mut self, time: Timestamp, keys: &KeyedState<A>) {
        for slot in keys.used_slots() {
            let entry = self.take_entry(keys.key(slot));
            self.entries.insert(keys.key(slot).clone(), entry);
        }
        let side = self
            .rules
            .sides
            .iter()
            .position(|side| side.kind.is_live())
            .unwrap_or(0);
        for entry in self
            .entries
            .values_mut()
            .filter(|entry| entry.last_arrival == 0 && entry.clock.feeds.is_empty())
        {
            let mut feed = Feed::new(self.now);
            feed.observe_trusted(time, self.now);
            entry.clock.feeds.insert((side, None), feed);
        }
    }

    /// Returns the lowest number among the rows whose batches are held for them, or `limit` if that is lower.
    pub fn oldest_held_row(&self, limit: u64) -> u64 {
        self.held_rows
            .as_ref()
            .and_then(BTreeSet::first)
            .map_or(limit, |&row| row.min(limit))
    }

    /// Returns the events that wait, each key's in order.
    pub fn waiting(&self) -> impl Iterator<Item = (&Key, &Event<T>)> {
        self.entries
            .iter()
            .flat_map(|(key, entry)| entry.waiting.iter().map(move |event| (key, event)))
    }

    pub fn waiting_mut(&mut self) -> impl Iterator<Item = &mut Event<T>> {
        self.entries.values_mut().flat_map(|entry| &mut entry.waiting)
    }

    /// Returns an estimate of the memory that the clocks take, with events that each own so many further bytes.
    pub fn bytes(&self, event_bytes: usize) -> usize {
        self.entries.len() * CLOCK_BYTES + self.waiting_count * (size_of::<Event<T>>() + event_bytes)
    }

    /// Serialises the clocks by key group. The driver stores the events that wait.
    pub fn save(&self) -> Result<Vec<(usize, Vec<u8>)>> {
        let mut groups: BTreeMap<usize, Vec<(&Key, &KeyClock)>> = BTreeMap::new();
        for (key, clock) in self
            .entries
            .iter()
            .map(|(key, entry)| (key, &entry.clock))
            .chain(&self.dormant)
        {
            groups.entry(key_group(key.as_str())).or_default().push((key, clock));
        }
        groups
            .into_iter()
            .map(|(group, clocks)| Ok((group, encode(&(CLOCKS_TAG, clocks))?)))
            .collect()
    }

    /// Restores one key group that [`save`](Self::save) wrote.
    pub fn restore(&mut self, group: &[u8]) -> Result<()> {
        let (_, clocks): (u32, Vec<(Key, KeyClock)>) = decode(group)?;
        for (key, clock) in clocks {
            let entry = Entry {
                clock,
                last_arrival: 1,
                ..self.take_entry(&key)
            };
            self.entries.insert(key, entry);
        }
        Ok(())
    }

    /// Restores an event that was waiting. It moves no clock, since it has done so before.
    pub fn restore_event(&mut self, key: Key, event: Event<T>) {
        let mut entry = self.take_entry(&key);
        self.enqueue(&mut entry, event);
        self.entries.insert(key, entry);
    }

    /// Forgets all keys and events.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.dormant.clear();
        self.touched.clear();
        self.waiting_count = 0;
        if let Some(rows) = &mut self.held_rows {
            rows.clear();
        }
    }
}

fn step_back_warning(key: &Key, step: Duration) -> String {
    format!(
        "the clock of key {:?} has been set back by about {} s; until it has caught up, its rows count as being from \
         the moment before that",
        key.to_string(),
        step.as_secs()
    )
}

/// Moves the feeds of a key by the marks of a tick.
fn take_in_marks(key: &Key, clock: &mut KeyClock, tick: &Tick, now: Duration, rules: &ClockRules) {
    for (side, marks) in tick.marks.iter().enumerate().filter(|(_, marks)| !marks.is_empty()) {
        // A step with no key gets the rows of all keys, so it also waits for those that have had no result yet.
        if key.as_str().is_empty() {
            for origin in marks.keys().filter(|origin| !origin.as_str().is_empty()) {
                clock
                    .feeds
                    .entry((side, Some(origin.clone())))
                    .or_insert_with(|| Feed::new(now));
            }
        } else if marks.contains_key(key) {
            clock.feeds.entry((side, None)).or_insert_with(|| Feed::new(now));
        }
        for ((_, origin), feed) in clock.feeds.iter_mut().filter(|((own, _), _)| *own == side) {
            match marks.get(origin.as_ref().unwrap_or(key)) {
                Some(mark) if mark.is_of_row => {
                    feed.observe(mark.time, now, rules.feeds[side]);
                }
                Some(mark) => feed.observe_trusted(mark.time, now),
                None => {}
            }
        }
    }
}
