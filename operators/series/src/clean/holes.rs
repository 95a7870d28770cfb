//! Runs of cells that are missing or out of range, held until both their neighbours are cleaned.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{Reason, Repair};

/// Values out of range are filled in a hole of up to so many cells, whatever the limit for missing ones.
const RANGE_FILL: usize = 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Cell {
    pub row: u64,
    pub out_of_range: bool,
}

/// A hole's cell gets this value, or is emptied.
pub(super) struct Filling {
    pub row: u64,
    pub value: Option<f64>,
    pub decimals: u8,
    pub reason: Reason,
}

#[derive(Debug, Serialize, Deserialize)]
struct Closed {
    cells: Vec<Cell>,
    /// The index of the value after it.
    index: u64,
    before: f64,
    after: f64,
    decimals: u8,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Holes {
    /// The last value, as cleaned so far. None where a hole could not be filled from it.
    last: Option<f64>,
    open: Vec<Cell>,
    closed: VecDeque<Closed>,
}

impl Holes {
    /// Takes a cell that the method does not see.
    pub fn widen(&mut self, cell: Cell, fill: usize, out: &mut impl FnMut(Filling)) {
        self.open.push(cell);
        if self.last.is_none() || self.open.len() > fill.max(RANGE_FILL) {
            self.abandon(out);
        }
    }

    /// Gives up the open hole, and what more cells may join it.
    pub fn abandon(&mut self, out: &mut impl FnMut(Filling)) {
        self.last = None;
        let emptied = self.open.drain(..).filter(|cell| cell.out_of_range);
        emptied.for_each(|cell| out(Filling { row: cell.row, value: None, decimals: 0, reason: Reason::Range }));
    }

    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Takes a run of values, of which the first has this index and brings the series to these decimals.
    #[inline]
    pub fn close(&mut self, values: &[f64], index: u64, decimals: u8, fill: usize) {
        if let Some(before) = self.last.filter(|_| self.is_open()) {
            if self.open.len() <= fill || self.open.iter().any(|cell| cell.out_of_range) {
                self.closed.push_back(Closed { cells: self.open.clone(), index, before, after: values[0], decimals });
            }
            self.open.clear();
        }
        self.last = values.last().copied();
    }

    /// Takes a repair of one of the `given` values.
    pub fn repair(&mut self, &Repair { index, value, .. }: &Repair, given: u64) {
        self.last = self.last.map(|last| if index + 1 == given { value } else { last });
        let first = self.closed.partition_point(|hole| hole.index < index);
        for hole in self.closed.range_mut(first..).take_while(|hole| hole.index <= index + 1) {
            *(if hole.index == index { &mut hole.after } else { &mut hole.before }) = value;
        }
    }

    /// Fills the holes that lie among the first `decided` values.
    #[inline]
    pub fn fill(&mut self, decided: u64, fill: usize, out: &mut impl FnMut(Filling)) {
        while let Some(Closed { cells, before, after, decimals, .. }) =
            self.closed.pop_front_if(|hole| hole.index < decided)
        {
            for (place, cell) in (1..).zip(&cells).filter(|(_, cell)| cell.out_of_range || cells.len() <= fill) {
                let value = before + (after - before) * f64::from(place) / (cells.len() + 1) as f64;
                let reason = if cell.out_of_range { Reason::Range } else { Reason::Missing };
                out(Filling { row: cell.row, value: Some(value), decimals, reason });
            }
        }
    }

    /// The rows that may still be filled or emptied.
    pub fn rows(&self, fill: usize) -> impl Iterator<Item = u64> {
        let open = self.open.iter().filter(move |cell| cell.out_of_range || self.open.len() <= fill);
        self.closed.iter().flat_map(|hole| &hole.cells).chain(open).map(|cell| cell.row)
    }
}
