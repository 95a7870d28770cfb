//! The output that collects the fragments of rolling files, and has each file published once it is closed.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fs::{self, File};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use desilt_core::driver::{TextColumn, decode, encode};
use desilt_core::{Error, ErrorKind, Result, Timestamp};
use serde::{Deserialize, Serialize};

use super::closing::Activity;
use super::publisher::{ClosedFile, Publisher};
use super::spool::Label;
use super::staging::{Form, Staging};
use super::{Fragment, NameTemplate, RollingFormat, Spool};
use crate::durable::sync_directory;
use crate::{AfterCheckpoint, Destination, Output, OutputPosition, PersistTask, SinkConfig, write_error};

/// The memory that fragments may take before they go to their spools.
const BUFFER_BYTES: usize = 32 << 20;

/// The most files that are open at once. A job over files is refused beyond that, and a live job closes them all.
const MAX_OPEN_FILES: usize = 500_000;

/// How many names a live job remembers, so that it does not use one again after its file has been moved away.
const REMEMBERED_NAMES: usize = 20_000;

/// How often a live job looks for files to close.
const CLOSING_INTERVAL: Duration = Duration::from_secs(1);

/// What a checkpoint stores of a rolling output.
#[derive(Default, Serialize, Deserialize)]
struct State {
    next_id: u64,
    /// The open files, by name.
    open: BTreeMap<String, OpenFile>,
    /// The files that are closed, and may not have been published yet.
    closed: Vec<ClosedFile>,
    /// For each series that has open files, the event time of the rows that came last.
    series_times: BTreeMap<String, Timestamp>,
    /// The name and number of the files that a live job has closed last, oldest first.
    used_names: VecDeque<(String, u32)>,
}

/// A file that may still get rows.
#[derive(Serialize, Deserialize)]
struct OpenFile {
    id: u64,
    series: String,
    newest: Option<Timestamp>,
    /// The length of the file's spool.
    length: u64,
    /// The fragments that are not in the spool yet.
    #[serde(skip)]
    buffered: Vec<Vec<u8>>,
    #[serde(skip, default = "Instant::now")]
    first_row_at: Instant,
    #[serde(skip, default = "Instant::now")]
    last_row_at: Instant,
}

/// An output whose blocks are lists of [`Fragment`]s.
pub struct RollingOutput {
    publisher: Arc<Publisher>,
    state: State,
    head: Vec<u8>,
    lateness: Duration,
    /// Where publishing waits for its checkpoint, if the job takes checkpoints.
    after_checkpoint: Option<AfterCheckpoint>,
    buffered_bytes: usize,
    /// The ids of the spools that have changed since the last checkpoint.
    unsynced: BTreeSet<u64>,
    last_closing: Instant,
    is_committed: bool,
}

impl RollingOutput {
    /// Opens the output from the start, or with the [state](SinkConfig::saved_state) of an earlier run.
    pub fn open(
        destination: &Destination,
        template: NameTemplate,
        format: Box<dyn RollingFormat>,
        config: &SinkConfig,
    ) -> Result<Self> {
        let publisher = Publisher {
            staging: Staging::open(&template).map_err(|cause| write_error(destination, &cause))?,
            destination: destination.clone(),
            template,
            format,
            claimed_files: config.claimed_files.clone(),
            is_live: config.is_live,
            input_fingerprint: config.input_fingerprint,
            is_durable: config.is_checkpointed(),
        };
        let state = if config.saved_state.is_empty() {
            adopt_spools(&publisher).map_err(|cause| publisher.error(&cause))?
        } else {
            let state = decode(&config.saved_state)?;
            cut_back_spools(&publisher, &state)?;
            state
        };

        let open_ids = state.open.values().map(|file| file.id);
        let known_ids = open_ids.chain(state.closed.iter().map(|file| file.id)).collect();
        let removed = publisher.staging.remove_all_but(&known_ids);
        removed.map_err(|cause| publisher.error(&cause))?;
        publisher.publish(&state.closed)?;

        Ok(Self {
            publisher: Arc::new(publisher),
            state,
            head: Vec::new(),
            lateness: config.lateness,
            after_checkpoint: config.is_checkpointed().then(|| config.after_checkpoint.clone()),
            buffered_bytes: 0,
            unsynced: BTreeSet::new(),
            last_closing: Instant::now(),
            is_committed: false,
        })
    }

    fn add(&mut self, fragment: Fragment, now: Instant) {
        let state = &mut self.state;
        if let Some(time) = fragment.newest.filter(|_| self.publisher.is_live) {
            state.series_times.insert(fragment.series.clone(), time);
        }
        let file = state.open.entry(fragment.name).or_insert_with(|| {
            state.next_id += 1;
            OpenFile {
                id: state.next_id,
                series: fragment.series,
                newest: None,
                length: 0,
                buffered: Vec::new(),
                first_row_at: now,
                last_row_at: now,
            }
        });
        file.newest = file.newest.max(fragment.newest);
        file.last_row_at = now;
        self.buffered_bytes += fragment.bytes.capacity() + size_of::<Vec<u8>>();
        file.buffered.push(fragment.bytes);
    }

    /// Appends the buffered fragments to their spools.
    fn write_spools(&mut self) -> Result<()> {
        let publisher = &self.publisher;
        for (name, file) in &mut self.state.open {
            if file.buffered.is_empty() {
                continue;
            }
            let label = (file.length == 0).then(|| Label {
                name: name.clone(),
                head: self.head.clone().into(),
                is_live: publisher.is_live,
            });
            let block = publisher.format.join(mem::take(&mut file.buffered))?;
            let path = publisher.staging.path(file.id, Form::Spool);
            file.length += Spool::append(&path, label.as_ref(), &block).map_err(|cause| publisher.error(&cause))?;
            if publisher.is_durable {
                self.unsynced.insert(file.id);
            }
        }
        self.buffered_bytes = 0;
        Ok(())
    }

    /// Closes the files of a live job that are over, unless it has just looked for such files.
    fn close_finished_files(&mut self) -> Result<()> {
        if !self.publisher.is_live || self.last_closing.elapsed() < CLOSING_INTERVAL {
            return Ok(());
        }
        let mut names = Vec::new();
        for (name, file) in &self.state.open {
            let activity = Activity {
                newest: file.newest,
                series_time: self.state.series_times.get(&file.series).copied(),
                quiet_for: file.last_row_at.elapsed(),
                open_for: file.first_row_at.elapsed(),
            };
            if activity.is_over(&self.publisher.template, self.lateness) {
                names.push(name.clone());
            }
        }
        self.close(names)?;

        // Without a checkpoint, a row survives a kill only in its spool, and a file has nothing to wait for.
        if self.after_checkpoint.is_none() {
            self.write_spools()?;
            self.publish_closed_files()?;
        }
        self.last_closing = Instant::now();
        Ok(())
    }

    /// Closes the open files that have these names.
    fn close(&mut self, names: Vec<String>) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        self.write_spools()?;

        let state = &mut self.state;
        let used_numbers: HashMap<String, u32> = state.used_names.iter().cloned().collect();
        for name in names {
            let OpenFile { id, .. } = state.open.remove(&name).expect("the file is open");
            let mut number = 1;
            if self.publisher.is_live {
                let least = used_numbers.get(&name).map_or(1, |used| used + 1);
                number = self.publisher.first_unused_number(&name, least);
                state.used_names.push_back((name.clone(), number));
            }
            state.closed.push(ClosedFile { id, name, number });
        }

        let forgotten = state.used_names.len().saturating_sub(REMEMBERED_NAMES);
        state.used_names.drain(..forgotten);
        let open_series: BTreeSet<&String> = state.open.values().map(|file| &file.series).collect();
        state.series_times.retain(|series, _| open_series.contains(series));
        Ok(())
    }

    fn publish_closed_files(&mut self) -> Result<()> {
        if !self.state.closed.is_empty() {
            self.publisher.publish(&self.state.closed)?;
            self.state.closed.clear();
        }
        Ok(())
    }

    fn remove_staging(&self) -> io::Result<()> {
        fs::remove_dir_all(self.publisher.staging.directory())
    }
}

impl Output for RollingOutput {
    fn begin(&mut self, head: Vec<u8>) -> Result<()> {
        self.head = head;
        Ok(())
    }

    fn write(&mut self, block: Vec<u8>, _keys: TextColumn) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        let now = Instant::now();
        for fragment in decode::<Vec<Fragment>>(&block)? {
            self.add(fragment, now);
        }

        if self.state.open.len() > MAX_OPEN_FILES {
            if !self.publisher.is_live {
                let message = format!(
                    "{} makes more than {MAX_OPEN_FILES} files; name fewer columns or a coarser time",
                    self.publisher.destination
                );
                return Err(Error::new(ErrorKind::Limit, message));
            }
            self.end()?;
        }
        if self.buffered_bytes >= BUFFER_BYTES {
            self.write_spools()?;
        }
        self.close_finished_files()
    }

    fn end(&mut self) -> Result<()> {
        self.close(self.state.open.keys().cloned().collect())
    }

    fn flush(&mut self) -> Result<OutputPosition> {
        self.close_finished_files()?;
        Ok(OutputPosition::default())
    }

    fn save(&mut self) -> Result<(OutputPosition, Vec<u8>)> {
        self.write_spools()?;
        let staging = &self.publisher.staging;
        let is_published = |file: &ClosedFile| matches!(staging.find_spool(file.id), Ok(None));
        self.state.closed.retain(|file| !is_published(file));
        Ok((OutputPosition::default(), encode(&self.state)?))
    }

    fn persist(&mut self) -> Result<PersistTask> {
        let publisher = Arc::clone(&self.publisher);
        let unsynced = mem::take(&mut self.unsynced);
        let closed = self.state.closed.clone();
        // A job over files publishes when it commits, together with its other outputs.
        let must_publish = publisher.is_live && !closed.is_empty();
        let after_checkpoint = self.after_checkpoint.clone().filter(|_| must_publish);

        Ok(Box::new(move || {
            sync_spools(&publisher, &unsynced).map_err(|cause| publisher.error(&cause))?;
            if let Some(after_checkpoint) = after_checkpoint {
                after_checkpoint.add(Box::new(move || publisher.publish(&closed)));
            }
            Ok(())
        }))
    }

    fn commit(&mut self) -> Result<()> {
        self.end()?;
        self.publish_closed_files()?;
        self.is_committed = true;
        self.remove_staging().map_err(|cause| self.publisher.error(&cause))
    }
}

impl Drop for RollingOutput {
    /// Cleans up after a job that has failed without a checkpoint. A live one keeps its rows, as it does in a plain file.
    fn drop(&mut self) {
        if self.is_committed || self.after_checkpoint.is_some() {
            return;
        }
        // The job has failed already, and has no use for another error.
        if self.publisher.is_live {
            let _ = self.commit();
        } else {
            let _ = self.remove_staging();
        }
    }
}

/// Returns the state of an output that starts afresh. The spools that a killed live job has left are its closed files.
fn adopt_spools(publisher: &Publisher) -> io::Result<State> {
    let staging = &publisher.staging;
    let mut state = State::default();
    for id in staging.ids()? {
        let Some(path) = staging.find_spool(id)? else {
            continue;
        };
        if !Spool::cut_torn_block(&path)? {
            continue;
        }
        let spool = Spool::open(&path)?;
        if !spool.label.is_live {
            continue;
        }
        if !publisher.is_live || !publisher.format.can_write(&spool) {
            return Err(io::Error::other(format!(
                "another live job has left rows in {}; run that job again, or remove the directory to give them up",
                staging.directory().display()
            )));
        }

        let name = spool.label.name;
        let number = publisher.first_unused_number(&name, 1);
        state.next_id = id;
        state.used_names.push_back((name.clone(), number));
        state.closed.push(ClosedFile { id, name, number });
    }
    Ok(state)
}

/// Cuts the spool of each open file back to the length that a checkpoint has for it.
fn cut_back_spools(publisher: &Publisher, state: &State) -> Result<()> {
    for (name, file) in &state.open {
        let path = publisher.staging.path(file.id, Form::Spool);
        if path.metadata().map_or(0, |metadata| metadata.len()) < file.length {
            let message = format!(
                "the checkpoint counts on rows for {name} in {}, and they are not there; to start again, remove the \
                 checkpoint directory",
                path.display()
            );
            return Err(Error::new(ErrorKind::Checkpoint, message));
        }
        let cut = File::options()
            .write(true)
            .open(&path)
            .and_then(|spool| spool.set_len(file.length));
        cut.map_err(|cause| publisher.error(&cause))?;
    }
    Ok(())
}

/// Makes the spools with these ids survive a power cut.
fn sync_spools(publisher: &Publisher, ids: &BTreeSet<u64>) -> io::Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    for &id in ids {
        let path = publisher.staging.path(id, Form::Spool);
        File::options().append(true).open(path)?.sync_data()?;
    }
    sync_directory(publisher.staging.directory())?;
    sync_directory(publisher.template.folder())
}
