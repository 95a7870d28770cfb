//! Stores the keyed state of a worker by key group, and restores it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{KeyedState, Slot};
use crate::driver::codec::{append, append_bytes, decode_next, encode};
use crate::driver::operator_adapter::OperatorAdapter;
use crate::driver::{KEY_GROUPS, Timers, key_group};
use crate::{Key, Result, StoredState};

/// A large state gets all its memory after this many slots, by their size, so that it is not copied while it grows.
const SAMPLED_SLOTS: usize = 1 << 15;

impl<A: OperatorAdapter> KeyedState<A> {
    /// Serialises the state, and returns the number and the bytes of each key group that holds anything.
    ///
    /// A group starts with the state version and its `group_header`. Then, for each key, come the key, its timers, its
    /// last row, the `key_extra` of its slot, and its state. Drivers store buffered input in the header or the extras.
    pub fn save<H: Serialize, T: Serialize>(
        &self,
        group_header: impl Fn(usize) -> Option<H>,
        key_extra: impl Fn(usize) -> T,
    ) -> Result<Vec<(usize, Vec<u8>)>> {
        let mut groups = Vec::with_capacity(KEY_GROUPS);
        let mut has_content = [false; KEY_GROUPS];
        for (group, has_header) in has_content.iter_mut().enumerate() {
            let header = group_header(group);
            *has_header = header.is_some();
            groups.push((group, encode(&(A::STATE_VERSION, header))?));
        }

        // The slots are read in order, and not group by group, since that would miss the cache for every key.
        let mut state_bytes = Vec::new();
        for (index, slot) in self.slots.iter().enumerate() {
            if index == SAMPLED_SLOTS {
                reserve_by_sample(&mut groups, self.slots.len());
            }
            let Some(key) = &slot.key else { continue };
            let group = key_group(key.as_str());
            has_content[group] = true;
            let (_, bytes) = &mut groups[group];
            append(&(key, &slot.timers, slot.last_row, key_extra(index)), bytes)?;
            // The state is prefixed with its length, so that one of another version can be passed to `migrate`.
            state_bytes.clear();
            append(&slot.state, &mut state_bytes)?;
            append_bytes(&state_bytes, bytes)?;
        }
        groups.retain(|&(group, _)| has_content[group]);
        Ok(groups)
    }

    /// Restores one key group that [`save`](Self::save) wrote, and returns its header. The slot and the extra value of
    /// each key are passed to `restore_extra`.
    pub fn restore<H: DeserializeOwned, T: DeserializeOwned>(
        &mut self,
        mut bytes: &[u8],
        mut restore_extra: impl FnMut(usize, T),
    ) -> Result<Option<H>> {
        let (version, header) = decode_next(&mut bytes)?;
        while !bytes.is_empty() {
            let (key, timers, last_row, extra): (Key, Timers, u64, T) = decode_next(&mut bytes)?;
            let stored = StoredState {
                version,
                bytes: decode_next(&mut bytes)?,
            };
            let mut state = if version == A::STATE_VERSION {
                stored.read()?
            } else {
                self.adapter.migrate(stored)?
            };
            self.adapter.on_restore(&mut state);

            let slot = self.slot_for(key.as_str());
            self.slots[slot] = Slot {
                key: Some(key),
                state,
                timers,
                last_row,
                bytes: 0,
                idle_ticks: 0,
            };
            self.update_deadlines(slot);
            restore_extra(slot, extra);
        }
        Ok(header)
    }
}

/// Makes room for all the `slots` in groups that hold the first [`SAMPLED_SLOTS`] of them.
fn reserve_by_sample(groups: &mut [(usize, Vec<u8>)], slots: usize) {
    for (_, bytes) in groups {
        // The groups of a sample differ by chance, so each gets a quarter more than it seems to need.
        let expected = bytes.len() * slots.div_ceil(SAMPLED_SLOTS);
        // The estimate may be far too high, and the state can still be stored without it.
        let _ = bytes.try_reserve(expected + expected / 4 - bytes.len());
    }
}
