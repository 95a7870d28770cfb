//! The states and timers of the keys on one worker, and the calls into their operator.
//!
//! Each key occupies a numbered *slot*, so that it is hashed once and then addressed by index. A slot is reused after
//! its key has been removed.
//!
//! Idle keys expire by a time to live (TTL), which is counted in *TTL ticks*. The runtime decides when a tick happens.

mod snapshot;

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::deadline_heap::DeadlineHeap;
use super::operator_adapter::OperatorAdapter;
use super::{Effects, Frontier, Timers};
use crate::{Context, Key, Rows, Timestamp};

/// A key expires when it has had no row for more than this many TTL ticks.
pub const TTL_TICKS: u32 = 4;

/// How many allocations ahead a free slot is prefetched.
const FREE_SLOT_PREFETCH_DISTANCE: usize = 4;

/// Everything that is kept for one key.
#[derive(Default)]
struct Slot<S> {
    /// The key, or `None` while the slot is free.
    key: Option<Key>,
    state: S,
    timers: Timers,
    /// The number of the last row given to the operator. Records that timers emit are attributed to this row.
    last_row: u64,
    /// The size of the state, as the operator last reported it.
    bytes: usize,
    /// The number of TTL ticks since the key last had a row.
    idle_ticks: u32,
}

/// An operator, together with the state and timers of each of its keys on one worker.
pub(crate) struct KeyedState<A: OperatorAdapter> {
    pub adapter: A,
    pub effects: Effects<A::Out>,
    slots: Vec<Slot<A::State>>,
    free_slots: Vec<usize>,
    /// The hash and the slot of each key.
    slots_by_key: HashTable<(u64, usize)>,
    hasher: RandomState,
    /// The earliest timer of each slot.
    next_timers: DeadlineHeap<Timestamp>,
    /// The operator's last answer to `earliest_output` for each slot.
    earliest_outputs: DeadlineHeap<Timestamp>,
    /// The operator's last answer to `oldest_undecided` for each slot.
    oldest_undecided: DeadlineHeap<u64>,
    /// The total size of all states, as the operator reported them.
    pub bytes: usize,
}

/// The position in the input at which an operator is called.
#[derive(Clone, Copy)]
pub(crate) struct CallPosition {
    /// The time that the operator sees as the key's watermark.
    now: Timestamp,
    /// The number of the last row that the call passes, if it passes any.
    row: Option<u64>,
    /// Whether the watermark is global. Only a global watermark is a promise to downstream operators.
    is_global: bool,
}

impl CallPosition {
    /// Returns a position under the global watermark.
    #[inline]
    pub fn global(now: Timestamp, row: Option<u64>) -> Self {
        Self {
            now,
            row,
            is_global: true,
        }
    }

    /// Returns a position under a per-key watermark.
    #[inline]
    pub fn per_key(now: Timestamp, row: Option<u64>) -> Self {
        Self {
            now,
            row,
            is_global: false,
        }
    }
}

impl<A: OperatorAdapter> KeyedState<A> {
    pub fn new(adapter: A) -> Self {
        Self {
            adapter,
            effects: Effects::default(),
            slots: Vec::new(),
            free_slots: Vec::new(),
            slots_by_key: HashTable::new(),
            hasher: RandomState::default(),
            next_timers: DeadlineHeap::new(),
            earliest_outputs: DeadlineHeap::new(),
            oldest_undecided: DeadlineHeap::new(),
            bytes: 0,
        }
    }

    /// Returns the number of keys.
    pub fn len(&self) -> usize {
        self.slots_by_key.len()
    }

    /// Returns the slots that hold a key.
    pub fn used_slots(&self) -> Vec<usize> {
        (0..self.slots.len())
            .filter(|&slot| self.slots[slot].key.is_some())
            .collect()
    }

    /// Returns the slot of a key, allocating one if the key is new, and restarts the key's TTL.
    #[inline]
    pub fn slot_for(&mut self, key: &str) -> usize {
        self.slot_for_hashed(self.hash_of(key), key)
    }

    /// Returns the hash by which a key's slot is found.
    #[inline]
    pub fn hash_of(&self, key: &str) -> u64 {
        self.hasher.hash_one(key)
    }

    /// Does the same as [`slot_for`](Self::slot_for), for a key whose hash is known.
    #[inline]
    pub fn slot_for_hashed(&mut self, hash: u64, key: &str) -> usize {
        if let Some(slot) = self.find_hashed(hash, key) {
            self.slots[slot].idle_ticks = 0;
            return slot;
        }

        if let Some(&upcoming) = self.free_slots.iter().rev().nth(FREE_SLOT_PREFETCH_DISTANCE) {
            self.prefetch(upcoming);
        }
        let slot = match self.free_slots.pop() {
            Some(slot) => slot,
            None => {
                self.slots.push(Slot::default());
                self.slots.len() - 1
            }
        };
        self.slots[slot].key = Some(key.into());
        self.slots[slot].idle_ticks = 0;
        self.slots_by_key.insert_unique(hash, (hash, slot), |&(hash, _)| hash);
        slot
    }

    /// Returns the slot of a key, if it has one.
    #[inline]
    pub fn find_slot(&self, key: &str) -> Option<usize> {
        self.find_hashed(self.hasher.hash_one(key), key)
    }

    #[inline(always)]
    fn find_hashed(&self, hash: u64, key: &str) -> Option<usize> {
        let holds_key = |&(other, slot): &(u64, usize)| other == hash && self.key(slot).as_str() == key;
        self.slots_by_key.find(hash, holds_key).map(|&(_, slot)| slot)
    }

    /// Returns the key in a slot, which must be in use.
    #[inline]
    pub fn key(&self, slot: usize) -> &Key {
        self.slots[slot].key.as_ref().expect("only slots in use are handed out")
    }

    /// Returns each key with its state.
    pub fn states(&self) -> impl Iterator<Item = (&Key, &A::State)> {
        self.slots
            .iter()
            .filter_map(|slot| Some((slot.key.as_ref()?, &slot.state)))
    }

    /// Starts loading a slot into the cache.
    #[inline]
    pub fn prefetch(&self, slot: usize) {
        super::prefetch(&self.slots[slot]);
    }

    /// Starts loading the deadlines of a slot into the cache.
    #[inline]
    pub fn prefetch_deadlines(&self, slot: usize) {
        self.next_timers.prefetch(slot);
        self.earliest_outputs.prefetch(slot);
    }

    /// Returns the state in a slot.
    #[inline]
    pub fn state_in(&self, slot: usize) -> &A::State {
        &self.slots[slot].state
    }

    /// Starts loading the slot that most likely holds the key with this hash. Only hashes are compared, since the key is
    /// in the slot.
    #[inline]
    pub fn prefetch_hashed(&self, hash: u64) {
        if let Some(&(_, slot)) = self.slots_by_key.find(hash, |&(other, _)| other == hash) {
            self.prefetch(slot);
        }
    }

    /// Frees a slot whose state and timers have been cleared.
    fn free_slot(&mut self, slot: usize) {
        self.free_hashed(self.hash_of(self.key(slot).as_str()), slot);
    }

    /// Frees a slot whose state and timers have been cleared, and whose key has this hash.
    #[inline]
    pub fn free_hashed(&mut self, hash: u64, slot: usize) {
        if let Ok(entry) = self.slots_by_key.find_entry(hash, |&(_, other)| other == slot) {
            entry.remove();
        }
        self.slots[slot].key = None;
        self.free_slots.push(slot);
    }

    /// Counts one TTL tick, and returns the slots that have expired. A key with a pending timer does not expire.
    pub fn tick_ttl(&mut self) -> Vec<usize> {
        let mut expired = Vec::new();
        for slot in self.used_slots() {
            let Slot { idle_ticks, timers, .. } = &mut self.slots[slot];
            *idle_ticks = idle_ticks.saturating_add(1);
            if *idle_ticks > TTL_TICKS && timers.first().is_none() {
                expired.push(slot);
            }
        }
        expired
    }

    /// Clears an expired key, counts it, and frees its slot.
    pub fn remove_expired(&mut self, slot: usize) {
        let position = CallPosition::per_key(Timestamp::MIN, None);
        self.call(slot, position, |_, _, cx| cx.clear());
        self.effects.counts.add("keys_expired", 1);
        self.free_slot(slot);
    }

    /// Counts one TTL tick under the global watermark. Each key that expires gets a call of `on_end` and is removed.
    pub fn expire_keys(&mut self, now: Timestamp) {
        for slot in self.tick_ttl() {
            self.call(slot, CallPosition::global(now, None), A::on_end);
            self.remove_expired(slot);
        }
    }

    /// Calls the operator for every key, outside event time, and removes the keys that it clears.
    pub fn call_each(&mut self, callback: impl Fn(&A, &mut A::State, &mut Context<'_, A::Out>)) {
        for slot in self.used_slots() {
            if self.call(slot, CallPosition::per_key(Timestamp::MIN, None), &callback) {
                self.free_slot(slot);
            }
        }
    }

    /// Calls the operator for one key, and updates the key's deadlines. Returns whether the operator cleared the key.
    #[inline]
    pub fn call(
        &mut self,
        slot: usize,
        position: CallPosition,
        callback: impl FnOnce(&A, &mut A::State, &mut Context<'_, A::Out>),
    ) -> bool {
        let cleared = self.call_without_update(slot, position, callback);
        self.update_deadlines(slot);
        cleared
    }

    /// Does the same as [`call`](Self::call), but leaves it to the caller to update the key's deadlines.
    #[inline]
    fn call_without_update(
        &mut self,
        slot: usize,
        position: CallPosition,
        callback: impl FnOnce(&A, &mut A::State, &mut Context<'_, A::Out>),
    ) -> bool {
        let Slot {
            key,
            state,
            timers,
            last_row,
            ..
        } = &mut self.slots[slot];
        let now = position.now;
        *last_row = position.row.unwrap_or(*last_row);
        let min_output_time = if position.is_global {
            self.adapter
                .earliest_output(state)
                .map_or(now, |earliest| earliest.min(now))
        } else {
            Timestamp::MIN
        };

        let mut cx = Context {
            key: key.as_ref().expect("only slots in use are handed out"),
            now,
            row: *last_row,
            min_output_time,
            timers,
            effects: &mut self.effects,
            cleared: false,
        };
        callback(&self.adapter, state, &mut cx);

        let cleared = cx.cleared;
        *last_row = cx.row;
        if cleared {
            *state = A::State::default();
            timers.clear();
        }
        cleared
    }

    /// Records a slot's size, its next timer, and how far it holds back the output.
    #[inline]
    fn update_deadlines(&mut self, slot: usize) {
        let Slot {
            state, timers, bytes, ..
        } = &mut self.slots[slot];
        self.bytes -= *bytes;
        *bytes = self.adapter.memory(state);
        self.bytes += *bytes;

        self.next_timers.set(slot, timers.first());
        self.earliest_outputs.set(slot, self.adapter.earliest_output(state));
        self.oldest_undecided.set(slot, self.adapter.oldest_undecided(state));
    }

    /// Passes one key's records or rows to the operator under the global watermark, and fires the key's timers that
    /// fall between them. Each event comes with its time and its row number, and the events are in time order.
    #[inline]
    pub fn process_events<E>(
        &mut self,
        slot: usize,
        events: impl IntoIterator<Item = (Timestamp, u64, E)>,
        on_event: impl Fn(&A, &mut A::State, E, &mut Context<'_, A::Out>),
    ) {
        let mut cleared = false;
        for (time, row, event) in events {
            // The slot is kept even if a timer clears the key, because the event is about to use it.
            while self.slots[slot].timers.first().is_some_and(|due| due < time) && self.effects.failure.is_none() {
                self.fire_first_timer(slot);
            }
            // After a failure, such as running out of memory, the operator must not be given more to do.
            if self.effects.failure.is_some() {
                return;
            }
            let position = CallPosition::global(time, Some(row));
            cleared =
                self.call_without_update(slot, position, |adapter, state, cx| on_event(adapter, state, event, cx));
        }

        self.update_deadlines(slot);
        if cleared {
            self.free_slot(slot);
        }
    }

    /// Does for consecutive slices of one key's rows what [`process_events`](Self::process_events) does for events.
    ///
    /// `on_rows` is offered the rest of a slice, and returns how many of its rows it has taken. Returns whether the
    /// operator has cleared the key. The caller must then [free](Self::free_hashed) its slot.
    #[inline]
    pub fn process_rows<'a>(
        &mut self,
        slot: usize,
        slices: impl IntoIterator<Item = Rows<'a>>,
        on_rows: impl Fn(&A, &mut A::State, Rows<'a>, &mut Context<'_, A::Out>) -> usize,
    ) -> bool {
        let mut cleared = false;
        for mut rows in slices {
            while let Some(&time) = rows.times().first() {
                while self.slots[slot].timers.first().is_some_and(|due| due < time) && self.effects.failure.is_none() {
                    self.fire_first_timer(slot);
                }
                if self.effects.failure.is_some() {
                    return false;
                }
                let position = CallPosition::global(time, Some(rows.row_numbers()[0]));
                cleared = self.call_without_update(slot, position, |adapter, state, cx| {
                    let taken = on_rows(adapter, state, rows, cx);
                    rows = rows.slice(taken..rows.len());
                });
            }
        }

        self.update_deadlines(slot);
        cleared
    }

    /// Fires a key's earliest timer, if it has one. Returns whether the operator cleared the key.
    fn fire_first_timer(&mut self, slot: usize) -> bool {
        let Some(now) = self.slots[slot].timers.first() else {
            return false;
        };
        self.slots[slot].timers.remove(now);
        let position = CallPosition::global(now, None);
        self.call(slot, position, |adapter, state, cx| adapter.on_timer(state, now, cx))
    }

    /// Fires the timers of all keys that are earlier than `limit`, in time order. Stops if the operator fails.
    #[inline]
    pub fn fire_timers_before(&mut self, limit: Timestamp) {
        self.fire_timers_within_quota(limit, usize::MAX);
    }

    /// Fires timers as [`fire_timers_before`](Self::fire_timers_before) does, but only until `quota` records have been
    /// emitted. Returns the time of the first timer that is left for that reason.
    #[inline]
    pub fn fire_timers_within_quota(&mut self, limit: Timestamp, quota: usize) -> Option<Timestamp> {
        while self.effects.failure.is_none()
            && let Some((time, slot)) = self.next_timers.first_before(limit)
        {
            if self.effects.emitted() >= quota {
                return Some(time);
            }
            let cleared = self.fire_first_timer(slot);
            if cleared {
                self.free_slot(slot);
            }
        }
        None
    }

    /// Fires one key's timers that are earlier than `limit`, and returns the time of the last.
    pub fn fire_timers_of(&mut self, key: &Key, limit: Timestamp) -> Option<Timestamp> {
        let slot = self.find_slot(key.as_str())?;
        let mut last_fired = None;
        while self.effects.failure.is_none()
            && let Some(due) = self.slots[slot].timers.first().filter(|&due| due < limit)
        {
            last_fired = Some(due);
            if self.fire_first_timer(slot) {
                self.free_slot(slot);
                break;
            }
        }
        last_fired
    }

    /// Calls `on_end` for one key, whose time has come to `now`, and removes it.
    pub fn end_key(&mut self, key: &Key, now: Timestamp) {
        if let Some(slot) = self.find_slot(key.as_str()) {
            self.call(slot, CallPosition::global(now, None), |adapter, state, cx| {
                adapter.on_end(state, cx);
                cx.clear();
            });
            self.free_slot(slot);
        }
    }

    /// Returns the operator's last answer to `earliest_output` for a key.
    pub fn earliest_output_of(&self, key: &Key) -> Option<Timestamp> {
        self.earliest_outputs.get(self.find_slot(key.as_str())?)
    }

    /// Returns the time of the earliest timer, if that is before `limit`.
    pub fn first_timer_before(&mut self, limit: Timestamp) -> Option<Timestamp> {
        self.next_timers.first_before(limit).map(|(time, _)| time)
    }

    /// Returns whether any key has a pending timer.
    pub fn has_timers(&mut self) -> bool {
        self.next_timers.first_before(Timestamp::MAX).is_some()
    }

    /// Returns the slot with the oldest undecided row, if that row is before `row`.
    pub fn slot_undecided_before(&mut self, row: u64) -> Option<usize> {
        self.oldest_undecided.first_before(row).map(|(_, slot)| slot)
    }

    /// Returns the first row of a key that the operator may still patch, reject or emit for.
    #[inline]
    pub fn oldest_undecided_of(&self, slot: usize) -> Option<u64> {
        self.oldest_undecided.get(slot)
    }

    /// Returns the frontier of the output: that of the input, held back by whatever the keys may still produce.
    pub fn output_frontier(&mut self, input: Frontier) -> Frontier {
        Frontier {
            time: self.earliest_outputs.earliest_or(input.time),
            row: self.oldest_undecided.earliest_or(input.row),
        }
    }

    /// Ends the input under the global watermark. Fires the timers up to and including `max_time`, then calls `on_end`
    /// for every key.
    pub fn finish(&mut self, max_time: Timestamp) {
        let just_after = Timestamp::from_nanos(max_time.as_nanos().saturating_add(1));
        self.fire_timers_before(just_after);
        for slot in self.used_slots() {
            self.call(slot, CallPosition::global(max_time, None), A::on_end);
        }
    }
}
