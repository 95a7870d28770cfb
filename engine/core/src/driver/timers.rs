//! One key's timers.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// Distinct times, in order. Timers are mostly set after all others and fire from the front, both in constant time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timers(VecDeque<Timestamp>);

impl Timers {
    pub fn insert(&mut self, time: Timestamp) {
        if self.0.back().is_none_or(|&last| last < time) {
            self.0.push_back(time);
        } else if let Err(place) = self.0.binary_search(&time) {
            self.0.insert(place, time);
        }
    }

    pub fn remove(&mut self, time: Timestamp) {
        if let Ok(place) = self.0.binary_search(&time) {
            self.0.remove(place);
        }
    }

    #[inline]
    pub fn first(&self) -> Option<Timestamp> {
        self.0.front().copied()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
