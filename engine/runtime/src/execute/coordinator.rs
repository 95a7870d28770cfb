//! The work that worker 0 does besides running stages: it dispatches each round, and adds up the stages' reports.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use desilt_core::driver::{Counts, Sums};
use desilt_core::{Error, ErrorKind, Result};
use desilt_io::{Destination, Timeouts};
use indicatif::ProgressBar;
use timely::worker::Worker;

use super::Source;
use super::checkpoint_coordinator::{CheckpointCoordinator, CheckpointWriter};
use super::dataflow::{Dataflow, WorkerInput};
use super::flow_control::{FlowControl, NextRound};
use super::lookup::Lookups;
use super::progress::progress_bar;
use super::replay::{ReplayEnd, unused_record_number};
use super::row_counts::{check_any_row_was_read, check_few_rows_are_late};
use super::source::{LiveConfig, NextBatch};
use super::source_reader::{SourceReader, take_ready_batches};
use super::start::{InitialState, Startup};
use super::ticker::Ticker;
use crate::checkpoint::{Checkpoint, SourceBatch, SourceOffset, StatePiece, Store, Totals};
use crate::cluster::{Cluster, FirstError};
use crate::plan::{Plan, Settings};
use crate::stage::{ProcessingTimeTick, RestoreTarget, RoundInfo, StageReport, memory_error};
use crate::summary::{MESSAGES_REPEATED, RESUMED_FROM_ROW, ROWS_IN};
use crate::ui::Dashboard;
use crate::{LogFormat, Options, StopHandle};

/// The most rounds that may be in flight at once.
///
/// Timely has no backpressure, so this limit is what bounds memory. A lower one leaves workers waiting for each other.
pub(super) const MAX_ROUNDS_IN_FLIGHT: usize = 4;

/// Drives a job from worker 0: it reads the sources, dispatches rounds, keeps the totals and triggers checkpoints.
pub(crate) struct Coordinator {
    /// The job as of the last completed round. Its pieces are the restored state that is yet to be sent to the workers.
    state: Checkpoint,
    /// The counts and sums of the keys that a suspension leaves open. They are in the summary, but in no checkpoint.
    interim_totals: Vec<(Counts, Sums)>,
    /// The sources, until [`run`](Self::run) starts a reader for each.
    unstarted_sources: Vec<UnstartedSource>,
    readers: Vec<SourceReader>,
    lookups: Lookups,
    replay_end: ReplayEnd,
    /// The number to which the next round makes the records of the outputs jump, if it does.
    next_record_number: Option<u64>,
    checkpoints: Option<CheckpointCoordinator>,
    /// True until a checkpoint is stored, if record ids, appended files or a new version of a lookup need one before
    /// the next row is taken.
    must_checkpoint_first: bool,
    /// The rounds in flight, oldest first.
    in_flight: VecDeque<InFlightRound>,
    flow_control: FlowControl,
    /// The bytes of `--memory`.
    memory_limit: u64,
    /// Whether the job reads a pipe with a lateness that it has chosen from as much of it as it could read ahead.
    has_guessed_lateness: bool,
    /// True once the reader of an output has gone, as when a pipe is closed.
    output_closed: bool,
    progress: ProgressBar,
    dashboard: Option<Arc<Dashboard>>,
    stop: StopHandle,
    /// Whether a stop suspends the job, and does not finish it.
    suspends_on_stop: bool,
    /// For each source, whether the stages have been told that it has ended.
    ended: Vec<bool>,
    /// The wall clock of the last round that was dispatched.
    wall_clock: Duration,
}

/// A source that is positioned at its offset, but has no reading thread yet.
struct UnstartedSource {
    /// A lookup file has no batches of its own.
    next_batch: Option<NextBatch>,
    offset: SourceOffset,
    is_live: bool,
}

/// What the coordinator remembers of a round until its reports are in.
struct InFlightRound {
    /// The offsets of the sources after the round, if it ends in a checkpoint.
    checkpoint_offsets: Option<Vec<SourceOffset>>,
    /// The number of duplicate messages that the sources dropped.
    duplicates: u64,
    wall_clock: Duration,
}

impl Coordinator {
    /// Resumes from a checkpoint, or prepares a new job. No output is touched yet, except to finish what the
    /// checkpoint has left to deliver.
    pub fn new(
        plan: &Plan,
        (mut sources, mut store): (Vec<Source>, Option<Store>),
        settings: Settings,
        options: &Options,
        cluster: &Cluster,
        dashboard: Option<Arc<Dashboard>>,
    ) -> Result<Self> {
        let total_bytes = sources.iter().map(Source::size).sum();
        let progress = progress_bar(total_bytes, options.quiet || options.log_format == LogFormat::Json);
        let startup = Startup {
            plan,
            options,
            cluster,
            progress: &progress,
        };
        let InitialState {
            checkpoint: mut state,
            is_new,
        } = startup.initial_state(&mut sources, Store::open_once(&mut store, options)?, settings)?;
        if let (Some(store), Some(rejects)) = (&store, &options.rejects) {
            store.make_private_if_inside(Path::new(rejects))?;
        }

        let outboxes = plan.sink_config.outboxes.clone();
        if let Some(outboxes) = &outboxes {
            outboxes.recover(&state.deliveries, &plan.outputs, &plan.sink_config)?;
        }

        let listeners = sources.iter().map(Source::checkpoint_listeners).collect();
        let discardable_batches: Vec<Arc<AtomicU64>> = sources.iter().map(|_| Arc::default()).collect();
        let mut ticker = Ticker::new(options, plan.operators.len());
        let lookups = Lookups::open(plan, &sources, options)?;
        let replay_end = ReplayEnd::new(plan, &sources, is_new);
        let has_guessed_lateness =
            options.lateness.is_none() && !plan.sink_config.is_live && sources.iter().any(Source::is_pipe);
        let mut unstarted_sources = Vec::new();
        for (index, source) in sources.into_iter().enumerate() {
            let is_live = source.is_live();
            let demand = &plan.logical.chain_of_source(index)[0].later;
            let offset = state.sources.get(index).cloned().unwrap_or_default();
            let live_config = || LiveConfig {
                timeouts: source_timeouts(plan, options, index),
                ticker: ticker.for_next_source(),
                discardable_batches: Arc::clone(&discardable_batches[index]),
            };
            let mut next_batch = None;
            if !lookups.contains(index) {
                next_batch = Some(source.into_batches(demand, offset.clone(), cluster.workers(), live_config)?);
            }
            unstarted_sources.push(UnstartedSource {
                next_batch,
                offset,
                is_live,
            });
        }

        let rows_already_read = state.totals.get(ROWS_IN);
        state
            .totals
            .counts
            .insert(RESUMED_FROM_ROW.to_owned(), rows_already_read);

        // The scan for `--lateness auto` may have used the progress bar.
        progress.set_message("");
        progress.reset();
        if let Some(dashboard) = &dashboard {
            dashboard.record_plan(plan);
        }

        let must_checkpoint_first = is_new
            && store.is_some()
            && (plan.sink_config.is_live || plan.outputs.iter().any(Destination::takes_messages));
        let interval = options.checkpoint_every();
        let checkpoints = store.zip(outboxes).map(|(store, outboxes)| {
            let writer = CheckpointWriter {
                store,
                outboxes,
                listeners,
                dashboard: dashboard.clone(),
            };
            CheckpointCoordinator::new(writer, interval, discardable_batches)
        });
        Ok(Self {
            suspends_on_stop: checkpoints.is_some() && !options.drain,
            ended: vec![false; unstarted_sources.len()],
            wall_clock: state.wall_clock,
            state,
            interim_totals: Vec::new(),
            unstarted_sources,
            readers: Vec::new(),
            lookups,
            replay_end,
            next_record_number: None,
            checkpoints,
            must_checkpoint_first,
            in_flight: VecDeque::new(),
            flow_control: FlowControl::new(),
            memory_limit: options.memory(),
            has_guessed_lateness,
            output_closed: false,
            progress,
            stop: options.stop.clone(),
            dashboard,
        })
    }

    /// Runs every round, dispatches the final commit message, and returns the job's totals.
    pub(super) fn run(
        mut self,
        plan: &Plan,
        dataflow: &mut Dataflow,
        worker: &mut Worker,
        first_error: &Arc<FirstError>,
    ) -> Result<Totals> {
        let workers = dataflow.worker_info.workers;
        // A job that resumes from its final checkpoint has only the commit left, and so writes no further parts.
        let mut all_dispatched = self.state.finished;
        if !all_dispatched {
            self.state.parts = self.state.parts.max(workers);
        }
        for source in self.unstarted_sources.drain(..) {
            self.readers.push(match source.next_batch {
                Some(next_batch) => SourceReader::start(next_batch, source.offset, source.is_live)?,
                None => SourceReader::of_lookup(source.offset),
            });
        }
        self.lookups.start_watching()?;

        loop {
            first_error.result()?;
            while let Some(reports) = dataflow.take_reports()? {
                self.complete_round(reports, plan, all_dispatched, first_error)?;
            }
            if all_dispatched && self.in_flight.is_empty() {
                break;
            }
            while !all_dispatched && let Some(batches) = self.next_batches()? {
                let round = self.begin_round(plan, &batches);
                all_dispatched = round.is_last();
                dataflow.dispatch(self.worker_inputs(plan, &round, batches, workers)?)?;
            }
            worker.step_or_park(None);
        }

        // The outputs are committed only after the last checkpoint is on disk.
        if let Some(checkpoints) = &mut self.checkpoints {
            checkpoints.wait_until_stored();
        }
        first_error.result()?;
        let commit = RoundInfo {
            commit: true,
            parts: self.state.parts,
            ..RoundInfo::default()
        };
        dataflow.dispatch(self.worker_inputs(plan, &commit, Vec::new(), workers)?)?;

        let mut totals = self.state.totals;
        for (counts, sums) in self.interim_totals {
            for (name, count) in counts.iter() {
                totals.add(name, count);
            }
            totals.sums.merge(sums);
        }
        Ok(totals)
    }

    /// Returns a batch of each source for the next round, or `None` if no round can start yet.
    fn next_batches(&mut self) -> Result<Option<Vec<SourceBatch>>> {
        if self.lookups.any_is_unread(&self.readers) {
            return Ok(self.lookup_batches());
        }
        if self.must_checkpoint_first {
            // This checkpoint is taken in an empty round, and no other round starts until it is stored.
            if !self.in_flight.is_empty() {
                return Ok(None);
            }
            return Ok(Some(self.empty_batches()));
        }
        if self.in_flight.len() >= MAX_ROUNDS_IN_FLIGHT {
            return Ok(None);
        }
        // Restored operators may have a backlog, which must not wait for a silent source.
        if !self.state.pieces.is_empty() {
            return Ok(Some(self.empty_batches()));
        }
        let is_replayed = self.replay_end.is_reached(&self.readers);
        match self.flow_control.next_round(self.in_flight.is_empty()) {
            // A source may have given its last batch before a stop, or in a round that had to wait.
            NextRound::WithInput if self.is_stopped() => Ok(Some(self.empty_batches())),
            NextRound::WithInput if is_replayed && self.replay_end.awaits_jump => Ok(self.jump_batches()),
            NextRound::WithInput if is_replayed && self.lookups.any_is_due(&self.readers) => Ok(self.lookup_batches()),
            NextRound::WithInput => take_ready_batches(&mut self.readers),
            NextRound::Empty => Ok(Some(self.empty_batches())),
            NextRound::Wait => Ok(None),
        }
    }

    /// Returns whether the job has been told to stop, and its live sources have given their last batches.
    fn is_stopped(&self) -> bool {
        self.stop.is_stopped() && self.readers.iter().all(|reader| reader.ended || !reader.is_live)
    }

    /// Returns the batches of a round with new versions of lookups, once all earlier rows have been processed.
    fn lookup_batches(&mut self) -> Option<Vec<SourceBatch>> {
        if !self.in_flight.is_empty() {
            return None;
        }
        self.must_checkpoint_first = true;
        Some(self.lookups.take_batches(&mut self.readers))
    }

    /// Returns the batches of the round after which record numbers jump, once all replayed rows have been processed.
    fn jump_batches(&mut self) -> Option<Vec<SourceBatch>> {
        if !self.in_flight.is_empty() {
            return None;
        }
        self.must_checkpoint_first = true;
        self.replay_end.awaits_jump = false;
        self.next_record_number = Some(unused_record_number());
        Some(self.empty_batches())
    }

    /// Returns the batches of a round without input.
    fn empty_batches(&self) -> Vec<SourceBatch> {
        self.readers.iter().map(|_| SourceBatch::default()).collect()
    }

    /// Records a new round as in flight, and returns what the stages are told about it.
    fn begin_round(&mut self, plan: &Plan, batches: &[SourceBatch]) -> RoundInfo {
        let bytes_read = self.readers.iter().map(|reader| reader.bytes_read).sum();
        self.progress.set_position(bytes_read);
        if let Some(dashboard) = &self.dashboard {
            dashboard.record_dispatch(batches);
        }

        // After a stop signal the live sources end by themselves, and files are then cut short.
        let is_stopped = self.is_stopped() && !self.must_checkpoint_first;
        let only_output_closed = self.output_closed && plan.outputs.len() == 1;
        let is_suspending = self.stop.is_stopped() && self.suspends_on_stop;
        let ends_early = (is_stopped && !is_suspending) || only_output_closed;
        for (ended, reader) in self.ended.iter_mut().zip(&self.readers) {
            *ended |= ends_early || (reader.ended && !(reader.is_live && is_suspending));
        }

        let mut round = RoundInfo {
            ended: self.ended.clone(),
            suspends: is_stopped && is_suspending && self.ended.contains(&false),
            reloaded: std::mem::take(&mut self.lookups.reloaded),
            lateness: self.state.lateness.clone(),
            tick: ProcessingTimeTick {
                flush: batches.iter().any(|batch| batch.tick.flush),
                elapsed: batches.iter().map(|batch| batch.tick.elapsed).sum(),
                expire_state: batches.iter().any(|batch| batch.tick.expire_state),
            },
            identity: self.state.identity,
            next_record_number: self.next_record_number.take(),
            memory_limit: self.memory_limit,
            has_dashboard: self.dashboard.is_some(),
            device_node: self
                .dashboard
                .as_ref()
                .and(plan.device_step.as_ref())
                .map(|step| step.node),
            ..RoundInfo::default()
        };
        self.flow_control.prepare(&mut round, plan, self.in_flight.is_empty());
        self.wall_clock += round.tick.elapsed;
        round.wall_clock = self.wall_clock;
        if only_output_closed {
            // Nothing would read the records that the operators have left.
            round.first_unfinished_node = usize::MAX;
        }
        if let Some(checkpoints) = &mut self.checkpoints {
            let end_is_final = !ends_early && !plan.sink_config.is_live;
            round.checkpoint = round.is_last()
                || self.must_checkpoint_first
                || (self.flow_control.allows_checkpoint(end_is_final) && checkpoints.trigger_if_due());
        }

        let current_offsets = || {
            let mut offsets: Vec<_> = self.readers.iter().map(|reader| reader.offset.clone()).collect();
            if round.have_sources_ended() {
                self.lookups.mark_unread(&mut offsets);
            }
            offsets
        };
        self.in_flight.push_back(InFlightRound {
            checkpoint_offsets: round.checkpoint.then(current_offsets),
            duplicates: batches.iter().map(|batch| batch.duplicates).sum(),
            wall_clock: self.wall_clock,
        });
        round
    }

    /// Divides a round among the workers. The first round of a resumed job also carries the restored state.
    fn worker_inputs(
        &mut self,
        plan: &Plan,
        round: &RoundInfo,
        batches: Vec<SourceBatch>,
        workers: usize,
    ) -> Result<Vec<WorkerInput>> {
        let mut inputs = WorkerInput::deal(round, batches, workers);
        let owner = |number: u64| (number % workers as u64) as usize;

        for piece in std::mem::take(&mut self.state.pieces) {
            let node = find_node(plan, &piece.node_name)?;
            match piece.owner {
                RestoreTarget::Worker(number) => inputs[owner(number)].round.pieces.push((node, piece.bytes)),
                RestoreTarget::AllWorkers => {
                    for input in &mut inputs {
                        input.round.pieces.push((node, piece.bytes.clone()));
                    }
                }
            }
        }
        Ok(inputs)
    }

    /// Adds up the reports of the oldest round in flight, and stores its checkpoint if it ends in one.
    fn complete_round(
        &mut self,
        mut reports: Vec<StageReport>,
        plan: &Plan,
        all_dispatched: bool,
        first_error: &Arc<FirstError>,
    ) -> Result<()> {
        let round = self.in_flight.pop_front().expect("a round was dealt");
        let is_last_round = all_dispatched && self.in_flight.is_empty();
        self.flow_control.record(&reports);

        let totals = &mut self.state.totals;
        if round.duplicates > 0 {
            totals.add(MESSAGES_REPEATED, round.duplicates);
        }
        for report in &reports {
            for (name, count) in report.counts.iter() {
                totals.add(name, count);
            }
        }
        if let Some(dashboard) = &self.dashboard {
            dashboard.record_round(plan, &mut reports, totals);
        }

        let mut pieces = Vec::new();
        let mut persists = Vec::new();
        let mut buffered_bytes = 0;
        for mut report in reports {
            totals.sums.merge(report.sums);
            self.interim_totals.extend(report.interim_totals);
            if totals.first_reject.is_none() {
                totals.first_reject = report.first_reject;
            }
            if let Some((source, time)) = report.newest {
                self.readers[source].max_event_time = time;
            }
            for (owner, bytes) in report.pieces {
                pieces.push(StatePiece {
                    node_name: plan.nodes[report.node].name.clone(),
                    owner,
                    bytes,
                });
            }
            persists.append(&mut report.persists);
            buffered_bytes += report.buffered_bytes as u64;
            self.output_closed |= report.closed;
        }

        if buffered_bytes > self.memory_limit {
            return Err(memory_error(self.memory_limit));
        }
        if is_last_round && !self.stop.is_stopped() {
            check_any_row_was_read(totals)?;
        }
        if self.has_guessed_lateness {
            check_few_rows_are_late(totals)?;
        }

        // No checkpoint is stored once an output is closed: rows that a closed pipe dropped must not count as written.
        if let Some(offsets) = round.checkpoint_offsets
            && let Some(checkpoints) = &mut self.checkpoints
            && !self.output_closed
        {
            let checkpoint = Checkpoint {
                // A live job is never finished: it goes on when it is started again.
                finished: is_last_round && !plan.sink_config.is_live,
                sources: offsets,
                wall_clock: round.wall_clock,
                pieces,
                ..self.state.clone()
            };
            let after = plan.sink_config.after_checkpoint.clone();
            checkpoints.store(checkpoint, persists, after, first_error);
            if self.must_checkpoint_first {
                checkpoints.wait_until_stored();
            }
        }
        self.must_checkpoint_first = false;
        Ok(())
    }
}

/// Returns how long the live source at `source_index` waits for its partitions.
fn source_timeouts(plan: &Plan, options: &Options, source_index: usize) -> Timeouts {
    let has_global_watermark = plan
        .logical
        .chain_of_source(source_index)
        .iter()
        .any(|step| step.has_global_watermark());
    let has_key_clocks = plan.sources_with_key_clocks.contains(&source_index);
    Timeouts {
        global_lateness: (has_global_watermark && !has_key_clocks).then(|| options.lateness.unwrap_or_default()),
        orders_senders: has_global_watermark && has_key_clocks,
        awaits_all_senders: options.lateness.is_some() || options.idle.is_some(),
        idle: options.idle,
        max_delay: options.max_delay(),
    }
}

/// Returns the index of the node for which a checkpoint holds state under `name`.
fn find_node(plan: &Plan, name: &str) -> Result<usize> {
    plan.nodes.iter().position(|node| node.name == name).ok_or_else(|| {
        let message = format!("the checkpoint holds state for {name}, which this job lacks");
        Error::new(ErrorKind::Checkpoint, message)
    })
}
