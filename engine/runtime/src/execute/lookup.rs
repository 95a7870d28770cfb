//! Reads the lookup files of a live job, and reads them again when they change.
//!
//! A *version* is the whole content of a lookup at one moment. It travels in a round of its own, which ends in a
//! checkpoint, and no other round starts until that is stored. So every row after a checkpoint was joined with the
//! version that the checkpoint holds. A newer version waits until the journals have been replayed, and a replay
//! therefore joins each row as it was joined before the crash.

use std::fs;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, Thread};
use std::time::{Duration, SystemTime};

use desilt_batch::{Demand, Split, TableDescription};
use desilt_core::{Error, Result};

use super::Source;
use super::panics::catch_panic;
use super::source::{make_batch, survey};
use super::source_reader::SourceReader;
use crate::Options;
use crate::checkpoint::{SourceBatch, SourceOffset};
use crate::logs::warn;
use crate::plan::{InputFiles, Plan};

/// The time between two looks at a lookup's files. They are read once they have stayed the same for that long.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How the position of a lookup begins if its join holds a version. The checksum of that version follows.
const POSITION_PREFIX: &[u8] = b"version ";

/// Returns whether the source at `index` is a lookup that the job reads again when it changes.
pub(super) fn is_lookup_file(plan: &Plan, index: usize, source: &Source) -> bool {
    plan.sink_config.is_live && source.size().is_some() && plan.lookups.values().any(|&lookup| lookup == index)
}

/// The lookup files of a job.
pub(super) struct Lookups {
    all: Vec<Lookup>,
    /// The sources whose versions were taken for the round that is about to begin.
    pub reloaded: Vec<usize>,
}

struct Lookup {
    source: usize,
    /// The newest version, until it is dispatched or found to be the one that the join holds.
    pending: Option<Version>,
    versions: Receiver<Version>,
    /// The watcher, until its thread is started.
    watcher: Option<Watcher>,
    /// Dropping this ends the watcher's thread.
    _keeps_watching: Sender<()>,
}

struct Version {
    splits: Vec<Split>,
    /// The position of the source once the join has this version.
    position: Vec<u8>,
}

impl Lookups {
    /// Reads the first version of each lookup file among the sources.
    pub fn open(plan: &Plan, sources: &[Source], options: &Options) -> Result<Self> {
        let mut all = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            if !is_lookup_file(plan, index, source) {
                continue;
            }
            let (sender, versions) = mpsc::channel();
            let (keeps_watching, stop) = mpsc::channel();
            let files = plan.input_files[index].clone();
            let watcher = Watcher {
                read_stamps: stamps(&files),
                files,
                options: options.clone(),
                description: source.description().clone(),
                demand: plan.logical.chain_of_source(index)[0].later.clone(),
                versions: sender,
                stop,
            };
            all.push(Lookup {
                source: index,
                pending: Some(watcher.read()?),
                versions,
                watcher: Some(watcher),
                _keeps_watching: keeps_watching,
            });
        }
        Ok(Self {
            all,
            reloaded: Vec::new(),
        })
    }

    pub fn contains(&self, source: usize) -> bool {
        self.all.iter().any(|lookup| lookup.source == source)
    }

    /// Starts a thread for each lookup, which unparks the calling thread whenever it has a new version.
    pub fn start_watching(&mut self) -> Result<()> {
        for watcher in self.all.iter_mut().filter_map(|lookup| lookup.watcher.take()) {
            let consumer = thread::current();
            thread::Builder::new()
                .name("lookup".into())
                .spawn(desilt_io::with_callers_logs(move || watcher.watch(&consumer)))
                .map_err(|cause| Error::input(format!("cannot start a thread to watch a lookup file: {cause}")))?;
        }
        Ok(())
    }

    /// Returns whether a join holds no version of its lookup, so that no row may come before one.
    pub fn any_is_unread(&self, readers: &[SourceReader]) -> bool {
        let is_unread = |lookup: &Lookup| !readers[lookup.source].offset.position.starts_with(POSITION_PREFIX);
        self.all.iter().any(is_unread)
    }

    /// Returns whether a lookup has a version that its join lacks.
    pub fn any_is_due(&mut self, readers: &[SourceReader]) -> bool {
        for lookup in &mut self.all {
            if let Some(newest) = lookup.versions.try_iter().last() {
                lookup.pending = Some(newest);
            }
            let held = &readers[lookup.source].offset.position;
            lookup.pending.take_if(|version| *held == version.position);
        }
        self.all.iter().any(|lookup| lookup.pending.is_some())
    }

    /// Returns the batches of a round that has the pending versions, and nothing else.
    pub fn take_batches(&mut self, readers: &mut [SourceReader]) -> Vec<SourceBatch> {
        let mut batches: Vec<SourceBatch> = readers.iter().map(|_| SourceBatch::default()).collect();
        for Lookup { source, pending, .. } in &mut self.all {
            if let Some(Version { splits, position }) = pending.take() {
                batches[*source] = make_batch(&mut readers[*source].offset, splits, position);
                self.reloaded.push(*source);
            }
        }
        batches
    }

    /// Marks the lookups as unread in the offsets of a checkpoint whose joins have ended, and so hold nothing.
    pub fn mark_unread(&self, offsets: &mut [SourceOffset]) {
        for lookup in &self.all {
            offsets[lookup.source].position.clear();
        }
    }
}

/// The size and the time of the last change of each file, or `None` for one that is missing.
type Stamps = Vec<Option<(u64, SystemTime)>>;

fn stamps(files: &InputFiles) -> Stamps {
    let stamp = |path: &String| {
        let file = fs::metadata(path).ok()?;
        Some((file.len(), file.modified().ok()?))
    };
    files.paths.iter().map(stamp).collect()
}

/// Reads one lookup whenever its files have changed.
struct Watcher {
    files: InputFiles,
    options: Options,
    /// How the lookup was written when the plan was made for it.
    description: TableDescription,
    demand: Demand,
    /// The files as they were when they were last read.
    read_stamps: Stamps,
    versions: Sender<Version>,
    stop: Receiver<()>,
}

impl Watcher {
    fn watch(mut self, consumer: &Thread) {
        let mut last_stamps = self.read_stamps.clone();
        while self.stop.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let stamps_now = stamps(&self.files);
            // Files that have changed since the last look may still be half written.
            let has_settled = stamps_now == last_stamps;
            last_stamps = stamps_now;
            if !has_settled || last_stamps == self.read_stamps {
                continue;
            }

            let outcome = catch_panic(|| self.read());
            if stamps(&self.files) != last_stamps {
                continue;
            }
            self.read_stamps.clone_from(&last_stamps);
            match outcome {
                Ok(version) => {
                    // Sending fails only if the job is over, which ends this loop too.
                    let _ = self.versions.send(version);
                    consumer.unpark();
                }
                Err(error) => warn(format_args!("{error}; the join keeps the rows that it has")),
            }
        }
    }

    fn read(&self) -> Result<Version> {
        let InputFiles { paths, given, options } = &self.files;
        let mut checksum = crc32fast::Hasher::new();
        let is_in_memory = self.options.table_of_host(paths).is_some();
        for path in paths.iter().filter(|_| !is_in_memory) {
            checksum.update(&fs::read(path).map_err(|cause| Error::input(format!("cannot read {path}: {cause}")))?);
        }

        let mut input = self.options.open_table(paths, given, options, survey(&self.options))?;
        if !is_written_alike(input.description(), &self.description) {
            return Err(Error::input(format!(
                "{} now has other columns or another format, which only a restart takes up",
                given.join(", ")
            )));
        }
        let mut reader = input.splits(&self.demand)?;
        let mut splits = Vec::new();
        while let Some(split) = reader.next()? {
            splits.push(split);
        }
        if is_in_memory {
            checksum.update(&desilt_core::driver::encode(&splits)?);
        }
        let position = [POSITION_PREFIX, &checksum.finalize().to_le_bytes()].concat();
        Ok(Version { splits, position })
    }
}

/// Returns whether the decoder of one input can read the other.
fn is_written_alike(one: &TableDescription, other: &TableDescription) -> bool {
    let types = |description: &TableDescription| {
        let schema = description.schema();
        let fields = schema.fields().iter();
        fields.map(|field| field.column_type.array_type()).collect::<Vec<_>>()
    };
    one.layout().settings() == other.layout().settings() && types(one) == types(other)
}
