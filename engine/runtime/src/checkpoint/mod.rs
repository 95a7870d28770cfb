//! A snapshot of a whole job between two rounds.

mod store;

use std::collections::BTreeMap;

use desilt_core::driver::Lateness;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
pub(crate) use store::Store;

use crate::plan::Settings;
use crate::stage::Home;

/// Changing this, or anything that a stage stores, takes a new [`store::FORMAT_VERSION`] and a migration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub settings: Settings,
    /// Whether every input had ended, so that only renaming the outputs may be left.
    pub finished: bool,
    /// The most workers that the job has had.
    pub parts: usize,
    pub lateness: Vec<Lateness>,
    pub sources: Vec<Bookmark>,
    pub totals: Totals,
    /// What each stage stored, under the name of its node.
    pub pieces: Vec<(String, Home, ByteBuf)>,
}

/// How far a source has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub position: ByteBuf,
    pub next_chunk: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub counts: BTreeMap<String, u64>,
    /// The first row that was set aside, in words.
    pub first_reject: Option<String>,
}

impl Totals {
    pub fn get(&self, name: &str) -> u64 {
        self.counts.get(name).copied().unwrap_or(0)
    }
}
