//! The rows of a live table that wait for the time of their own key.

use std::rc::Rc;

use super::keyed_state::KeyedState;
use super::live::{Event, KeyClocks, Late};
use super::operator_adapter::BatchAdapter;
use super::{Batch, ClockSettings, Columns, KEY_GROUPS, Reject, Side, SideKind, Tick, key_group};
use crate::{BatchOperator, Context, Key, Rows, Timestamp};

/// At every so many ticks, the rows that wait are copied out of their batches, which can then be freed.
const TICKS_TO_COMPACT: u32 = 16;

/// An estimate of the memory that a row takes once it has been copied out.
const ROW_BYTES: usize = 200;

type Keys<O> = KeyedState<BatchAdapter<O>>;

/// A row, as its index in the columns that it arrived in.
#[derive(Clone)]
pub(super) struct SharedRow {
    columns: Rc<Columns>,
    index: usize,
}

impl SharedRow {
    fn get(&self) -> Rows<'_> {
        self.columns.slice(self.index..self.index + 1)
    }

    /// Returns the row with the time of its event, which is another while its key's clock is set back.
    fn at(&self, time: Timestamp) -> Self {
        if self.columns.times[self.index] == time {
            return self.clone();
        }
        let mut columns = self.columns.select(&[self.index as u32]);
        columns.times[0] = time;
        Self {
            columns: columns.into(),
            index: 0,
        }
    }

    fn event(columns: &Rc<Columns>, index: usize) -> Event<Self> {
        let value = Self {
            columns: Rc::clone(columns),
            index,
        };
        Event {
            time: columns.times[index],
            row: columns.row_numbers[index],
            branch: 0,
            value,
        }
    }
}

/// The clocks of a batch operator's keys, with the rows that wait for them.
pub(super) struct RowsByKeyClock<O: BatchOperator> {
    pub clocks: KeyClocks<BatchAdapter<O>, SharedRow>,
    /// How many text columns follow the operator's own. They hold the key that a row had before it was regrouped.
    origin_columns: usize,
    ticks: u32,
}

impl<O: BatchOperator> RowsByKeyClock<O> {
    pub fn new(settings: &ClockSettings, kind: SideKind, origin_columns: usize, holds_rows: bool) -> Self {
        let on_event =
            |adapter: &BatchAdapter<O>, state: &mut O::State, row: SharedRow, cx: &mut Context<'_, O::Out>| {
                adapter.0.on_rows(state, row.at(cx.watermark()).get(), cx);
            };
        Self {
            clocks: KeyClocks::new(settings, vec![Side::sole(kind)], holds_rows, on_event),
            origin_columns,
            ticks: 0,
        }
    }

    /// Adds rows that are in the order of the input within each key, and rejects those that are late.
    pub fn push(&mut self, mut batch: Batch, keys: &mut Keys<O>) {
        let own_texts = batch.columns.texts.len() - self.origin_columns;
        let origins = batch.columns.texts.split_off(own_texts);
        let origin =
            |index| (!origins.is_empty()).then(|| Key::from_parts(origins.iter().map(|texts| texts.get(index))));
        let columns = Rc::new(batch.columns);
        let mut start = 0;
        for (key, &end) in batch.keys.iter().zip(&batch.key_ends) {
            let events = (start..end as usize).map(|index| (origin(index), SharedRow::event(&columns, index)));
            self.clocks.push(key.into(), events, keys);
            start = end as usize;
        }
        for Late { event, reason } in self.clocks.late.drain(..) {
            keys.effects.rejects.push(Reject {
                row: event.row,
                reason: reason.to_owned(),
            });
        }
    }

    pub fn tick(&mut self, tick: &Tick, keys: &mut Keys<O>) {
        self.clocks.tick(tick, keys);
        self.ticks += 1;
        if self.ticks.is_multiple_of(TICKS_TO_COMPACT) {
            for Event { value, .. } in self
                .clocks
                .waiting_mut()
                .filter(|event| event.value.columns.times.len() > 1)
            {
                *value = SharedRow {
                    columns: value.columns.select(&[value.index as u32]).into(),
                    index: 0,
                };
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.clocks.bytes(ROW_BYTES)
    }

    /// Copies the rows that wait into one batch for each key group that has any.
    pub fn rows_by_key_group(&self) -> Vec<Option<Batch>> {
        let mut groups: Vec<Option<Batch>> = vec![None; KEY_GROUPS];
        for (key, event) in self.clocks.waiting() {
            let group = groups[key_group(key.as_str())].get_or_insert_default();
            group.keys.push(key.as_str());
            group.columns.extend(event.value.at(event.time).get());
            group.key_ends.push(group.columns.row_numbers.len() as u32);
        }
        groups
    }

    /// Restores the rows of one key group.
    pub fn restore_rows(&mut self, batch: Batch) {
        let columns = Rc::new(batch.columns);
        let mut start = 0;
        for (key, &end) in batch.keys.iter().zip(&batch.key_ends) {
            for index in start..end as usize {
                self.clocks.restore_event(key.into(), SharedRow::event(&columns, index));
            }
            start = end as usize;
        }
    }
}
