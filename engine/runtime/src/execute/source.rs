//! Opens a job's inputs, and cuts each into batches, one for each round.
//!
//! Files are resumed by seeking. A live input cannot be read again, so with `--checkpoint` its batches are written to
//! a [`Journal`] and replayed from there.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use desilt_batch::{ColumnId, Demand, Split, Splits, Survey, TableDescription, TableInput};
use desilt_core::Result;
use desilt_io::{Address, CheckpointListeners, Destination, LiveInput, Monitor, ReadOptions, ResumeState, Timeouts};

use super::ticker::Ticker;
use crate::checkpoint::{Journal, Replay, SourceBatch, SourceOffset, Store};
use crate::stages::IndexedSplit;
use crate::{Options, random_identity};

/// How long a live source that emits no timer ticks waits for rows before it asks again.
const WAIT_WITHOUT_TIMER: Duration = Duration::from_secs(60);

/// An open input of a job.
pub(crate) enum Source {
    /// Files, or standard input when it is not live.
    Files(Box<TableInput>),
    /// A live input, with its journal if the job stores checkpoints.
    Live(Box<LiveInput>, Box<TableDescription>, Option<Journal>),
}

/// A function that waits for a source's next batch.
pub(super) type NextBatch = Box<dyn FnMut() -> Result<SourceBatch> + Send>;

/// What a live source needs to know about its job.
pub(super) struct LiveConfig {
    pub timeouts: Timeouts,
    pub ticker: Ticker,
    /// How many of the source's batches are covered by every retained checkpoint, and may leave the journal.
    pub discardable_batches: Arc<AtomicU64>,
}

impl Source {
    /// Opens a job's `number`th input, counted from 1, and waits for its first rows.
    ///
    /// `names` are its files or addresses, which were found under the `given` names.
    pub fn open(
        number: usize,
        names: &[String],
        given: &[String],
        read: &ReadOptions,
        options: &Options,
        monitor: &Monitor,
        store: &mut Option<Store>,
    ) -> Result<Self> {
        if !options.any_is_live(names) {
            let input = options.open_table(names, given, read, survey(options))?;
            return Ok(Self::Files(Box::new(input)));
        }

        let display_names: Vec<String> = names.iter().map(|name| display_name(name)).collect::<Result<_>>()?;
        let identity = random_identity();
        let (mut journal, resumption) = match Store::open_once(store, options)? {
            Some(store) => {
                let directory = store.directory().join(format!("input-{number}"));
                let (journal, resumption) = Journal::open(directory, &display_names, identity)?;
                (Some(journal), resumption)
            }
            None => {
                let resumption = ResumeState {
                    identity,
                    ..ResumeState::default()
                };
                (None, resumption)
            }
        };

        let live = LiveInput::open(
            names,
            read,
            &options.all_connectors(),
            monitor,
            resumption,
            options.stop.flag(),
        )?;
        if let Some(journal) = &mut journal {
            journal.set_first_rows(live.first_rows())?;
        }
        let description = TableDescription::of_text(live.description())?;
        Ok(Self::Live(Box::new(live), Box::new(description), journal))
    }

    /// Checks that each address among `names` has a source, without opening it. Returns the names for a message.
    pub fn check_names(names: &[String], options: &Options) -> Result<String> {
        for name in names {
            if let Some(address) = Address::parse(name)? {
                options.all_connectors().find_source(&address)?;
            }
        }
        let display_names: Vec<String> = names.iter().map(|name| display_name(name)).collect::<Result<_>>()?;
        Ok(display_names.join(", "))
    }

    pub fn description(&self) -> &TableDescription {
        match self {
            Self::Files(input) => input.description(),
            Self::Live(_, description, _) => description,
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live(..))
    }

    pub(super) fn is_pipe(&self) -> bool {
        matches!(self, Self::Files(input) if input.is_pipe())
    }

    /// Returns the handle through which a live source learns of stored checkpoints.
    pub(super) fn checkpoint_listeners(&self) -> CheckpointListeners {
        match self {
            Self::Files(_) => CheckpointListeners::default(),
            Self::Live(live, ..) => live.checkpoint_listeners(),
        }
    }

    /// Returns the size of the source in bytes, if it can be read more than once.
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Files(input) => input.size(),
            Self::Live(..) => None,
        }
    }

    /// Returns how many batches the source's journal had when the job started. A replay ends with the last of them.
    pub(super) fn journalled_batches(&self) -> u64 {
        match self {
            Self::Live(_, _, Some(journal)) => journal.earlier_batches,
            _ => 0,
        }
    }

    /// Turns the source into its batches after `offset`, each with about one split for each worker.
    ///
    /// `live_config` is called only for a live source.
    pub(super) fn into_batches(
        self,
        demand: &Demand,
        offset: SourceOffset,
        workers: usize,
        live_config: impl FnOnce() -> LiveConfig,
    ) -> Result<NextBatch> {
        match self {
            Self::Files(mut input) => file_batches(input.splits(demand)?, offset, workers),
            Self::Live(mut live, _, journal) => {
                live.note_origins_if(|column| demand.includes(ColumnId::Virtual(column)));
                let mut batches = LiveBatches::new(*live, journal, offset, workers, live_config())?;
                Ok(Box::new(move || batches.next()))
            }
        }
    }
}

/// Returns the name of an input as messages show it, which is also how its journal records it.
fn display_name(name: &str) -> Result<String> {
    Ok(match Address::parse(name)? {
        Some(address) => address.to_string(),
        None => name.to_owned(),
    })
}

/// Returns what must be found out about files before the job starts, for the sake of its output or its joins.
pub(super) fn survey(options: &Options) -> Survey {
    let mut survey = Survey::default();
    let main_output = options.writes_input_rows.then(|| options.output());
    let further_outputs = options.further_outputs_of_input_rows.iter().map(String::as_str);
    for output in further_outputs.chain(main_output) {
        let needed = Survey::for_output(&Destination::new(output));
        survey.members |= needed.members;
        survey.types |= needed.types;
    }
    let joins_rows = !options.further_inputs.is_empty();
    survey.members |= joins_rows || options.holds_whole_rows;
    survey
}

/// Numbers the splits of a new batch, and advances `offset` past them to `position`.
pub(super) fn make_batch(offset: &mut SourceOffset, splits: Vec<Split>, position: Vec<u8>) -> SourceBatch {
    let splits: Vec<IndexedSplit> = (offset.next_split..)
        .zip(splits)
        .map(|(index, split)| IndexedSplit { index, split })
        .collect();
    offset.position = position.into();
    offset.next_split += splits.len() as u64;
    offset.batches += 1;
    SourceBatch {
        splits,
        offset: offset.clone(),
        ..SourceBatch::default()
    }
}

/// Groups the splits of files after `offset` into batches, each with one split for each worker.
pub(super) fn file_batches(mut reader: Box<dyn Splits>, mut offset: SourceOffset, workers: usize) -> Result<NextBatch> {
    if offset.batches > 0 {
        reader.seek(&offset.position)?;
    }

    Ok(Box::new(move || {
        let mut splits = Vec::new();
        while splits.len() < workers
            && let Some(split) = reader.next()?
        {
            splits.push(split);
        }
        Ok(SourceBatch {
            ended: splits.len() < workers,
            bytes_read: reader.stored_bytes(),
            ..make_batch(&mut offset, splits, reader.position()?)
        })
    }))
}

/// The batches of a live source: first those that its journal holds, and then new ones.
struct LiveBatches {
    live: LiveInput,
    journal: Option<Journal>,
    /// The journalled batches that the resumed checkpoint does not cover, until all have been replayed.
    replay: Option<Replay>,
    offset: SourceOffset,
    workers: usize,
    config: LiveConfig,
    bytes_read: u64,
}

impl LiveBatches {
    fn new(
        live: LiveInput,
        journal: Option<Journal>,
        offset: SourceOffset,
        workers: usize,
        config: LiveConfig,
    ) -> Result<Self> {
        let replay = match &journal {
            Some(journal) => Some(journal.replay(offset.batches)?),
            None => None,
        };
        Ok(Self {
            live,
            journal,
            replay,
            offset,
            workers,
            config,
            bytes_read: 0,
        })
    }

    fn next(&mut self) -> Result<SourceBatch> {
        if let Some(replay) = &mut self.replay
            && let Some(batch) = replay.next_batch()?
        {
            self.offset = batch.offset.clone();
            return Ok(batch);
        }
        self.replay = None;

        loop {
            if let Some(batch) = self.poll()? {
                return Ok(batch);
            }
        }
    }

    /// Waits for rows or for the next timer tick. Returns `None` if nothing happened that is worth a round.
    fn poll(&mut self) -> Result<Option<SourceBatch>> {
        let next_tick = self.config.ticker.next_due();
        let deadline = next_tick.unwrap_or(Instant::now() + WAIT_WITHOUT_TIMER);
        let received = self.live.next_batch(self.workers, self.config.timeouts, deadline)?;

        let bytes: u64 = received.chunks.iter().map(|chunk| chunk.text.len() as u64).sum();
        let tick = self.config.ticker.poll(bytes > 0, received.has_backlog);
        let position = self.live.position()?;
        self.bytes_read += bytes;

        let has_messages = !received.chunks.is_empty() || !received.acknowledgements.is_empty();
        let has_tick = tick.flush || tick.expire_state;
        let has_moved = self.offset.position != position;
        if !(has_messages || has_tick || has_moved || received.ended) {
            return Ok(None);
        }

        let batch = SourceBatch {
            tick,
            duplicates: received.duplicates,
            backlog_bytes: received.backlog_bytes,
            ended: received.ended,
            bytes_read: self.bytes_read,
            ..make_batch(
                &mut self.offset,
                received.chunks.into_iter().map(Split::Text).collect(),
                position,
            )
        };

        // A sender may forget a message once it is acknowledged, so the batch must be in the journal first.
        if let Some(journal) = &mut self.journal {
            journal.append(&batch, self.config.discardable_batches.load(Ordering::Relaxed))?;
        }
        for acknowledge in received.acknowledgements {
            acknowledge();
        }
        Ok(Some(batch))
    }
}
