//! One column of one key: what the method is shown of it, and which cell each of its repairs belongs to.

use desilt_core::{Context, Error, Patch, Rows};
use serde::{Deserialize, Serialize};

use super::Clean;
use super::holes::{Cell, Filling, Holes};
use super::rounding::round;
use crate::{Pause, Reason, Repair, SeriesMethod};

/// A sensor that has died must not hold the output while its key goes on. Its last values are decided once it has
/// missed so many of its key's rows, over so many of the input's.
const DEAD_CELLS: u32 = 100;
const DEAD_ROWS: u64 = 100_000;

/// What a series needs while one of its key's calls lasts.
pub(super) struct Work<'a, 'c, M> {
    pub clean: &'a Clean<M>,
    pub column: usize,
    pub repairs: Vec<Repair>,
    pub cx: &'a mut Context<'c, ()>,
}

impl<M: SeriesMethod> Work<'_, '_, M> {
    fn replace(&mut self, row: u64, raw: Option<f64>, value: f64, decimals: u8, reason: Reason) {
        let (rounded, range) = (round(value, decimals), &self.clean.columns[self.column].range);
        let value = rounded.clamp(*range.start(), *range.end());
        if raw != Some(value) {
            // An end of the range may have more decimals than the series.
            let decimals = if value == rounded { decimals } else { u8::MAX };
            self.cx.patch(Patch::number(row, self.column, value, decimals, reason.name()));
        }
    }

    fn fill(&mut self, Filling { row, value, decimals, reason }: Filling) {
        match value {
            Some(value) => self.replace(row, None, value, decimals, reason),
            None => self.cx.patch(Patch::empty(row, self.column, reason.name())),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Series<S> {
    method: S,
    /// How many values the method has had.
    given: u64,
    /// The row of each that it may still repair, and the series' decimals as of that row.
    waiting: Vec<(u64, u8)>,
    decimals: u8,
    holes: Holes,
    /// How many cells have had no value since the last that had.
    missed: u32,
}

impl<S> Series<S> {
    pub fn new(method: S) -> Self {
        Self { method, given: 0, waiting: Vec::new(), decimals: 0, holes: Holes::default(), missed: 0 }
    }

    #[inline]
    pub fn take<M: SeriesMethod<State = S>>(&mut self, rows: Rows<'_>, work: &mut Work<'_, '_, M>) {
        let (numbers, values, decimals) = (rows.row_numbers(), rows.numbers(work.column), rows.decimals(work.column));
        let (low, high) = work.clean.columns[work.column].range.clone().into_inner();
        let is_shown = |value: f64| (low <= value) & (value <= high);
        let mut start = 0;
        while let Some(&value) = values.get(start) {
            if !is_shown(value) {
                self.miss(Cell { row: numbers[start], out_of_range: !value.is_nan() }, work);
                start += 1;
                continue;
            }
            // Without a branch for each value, the usual case is a few vector instructions.
            let whole = start == 0 && values.iter().fold(true, |all, &value| all & is_shown(value));
            let length =
                if whole { values.len() } else { values[start..].iter().take_while(|&&value| is_shown(value)).count() };
            let run = start..start + length;
            self.holes.close(&values[run.clone()], self.given, self.decimals.max(decimals[start]), work.clean.fill);
            work.clean.method.push(&mut self.method, &values[run.clone()], &mut work.repairs);
            self.settle(&numbers[run.clone()], &decimals[run], work);
            (start, self.missed) = (start + length, 0);
        }
    }

    fn miss<M: SeriesMethod<State = S>>(&mut self, cell: Cell, work: &mut Work<'_, '_, M>) {
        self.holes.widen(cell, work.clean.fill, &mut |filling| work.fill(filling));
        self.missed = self.missed.saturating_add(1);
        if self.missed >= DEAD_CELLS && self.waiting.last().is_some_and(|&(row, _)| row.abs_diff(cell.row) > DEAD_ROWS)
        {
            work.clean.method.pause(&mut self.method, Pause::Silence, &mut work.repairs);
            self.settle(&[], &[], work);
        }
    }

    pub fn pause<M: SeriesMethod<State = S>>(&mut self, pause: Pause, work: &mut Work<'_, '_, M>) {
        work.clean.method.pause(&mut self.method, pause, &mut work.repairs);
        self.settle(&[], &[], work);
        if pause != Pause::Silence || self.holes.is_open() {
            self.holes.abandon(&mut |filling| work.fill(filling));
        }
    }

    /// Turns the repairs in hand into patches, after the method has had the values of these rows.
    #[inline]
    fn settle<M: SeriesMethod<State = S>>(&mut self, rows: &[u64], decimals: &[u8], work: &mut Work<'_, '_, M>) {
        let (held, oldest) = (self.waiting.len(), self.given - self.waiting.len() as u64);
        self.given += rows.len() as u64;
        let (before, most) = (self.decimals, decimals.iter().fold(self.decimals, |most, &cell| most.max(cell)));
        // The decimals as of a row are `most` from this one on.
        let settled = if most == before { 0 } else { decimals.iter().take_while(|&&cell| cell < most).count() };
        let new = |place: usize| {
            let so_far = if place >= settled {
                most
            } else {
                decimals[..=place].iter().fold(before, |most, &cell| most.max(cell))
            };
            (rows[place], so_far)
        };
        for repair in 0..work.repairs.len() {
            let repair = work.repairs[repair];
            if !(oldest..self.given).contains(&repair.index) || !repair.value.is_finite() {
                return work
                    .cx
                    .fail(Error::operator(format!("its method gave {repair:?}, which is not waiting or not finite")));
            }
            let place = (repair.index - oldest) as usize;
            let (row, decimals) = if place < held { self.waiting[place] } else { new(place - held) };
            work.replace(row, Some(repair.raw), repair.value, decimals, repair.reason);
            self.holes.repair(&repair, self.given);
        }
        work.repairs.clear();
        let undecided = work.clean.method.undecided(&self.method).min(held + rows.len());
        let decided = held + rows.len() - undecided;
        self.waiting.drain(..decided.min(held));
        self.waiting.extend((decided.saturating_sub(held)..rows.len()).map(new));
        self.decimals = most;
        self.holes.fill(self.given - undecided as u64, work.clean.fill, &mut |filling| work.fill(filling));
    }

    pub fn oldest_undecided(&self, fill: usize) -> Option<u64> {
        self.waiting.iter().map(|&(row, _)| row).chain(self.holes.rows(fill)).min()
    }
}
