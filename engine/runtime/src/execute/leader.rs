//! What worker 0 does besides running stages: it starts each round, and adds up what the stages report of it.

use std::collections::VecDeque;
use std::sync::Arc;

use desilt_core::driver::Lateness;
use desilt_core::{Error, ErrorKind, Result};
use desilt_io::{Chunks, Input};
use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde_bytes::ByteBuf;
use timely::worker::Worker;

use super::dataflow::{Dataflow, Hand};
use super::feed::{Feed, Load};
use super::keeper::Keeper;
use super::scan;
use crate::Options;
use crate::checkpoint::{Bookmark, Checkpoint, Store, Totals};
use crate::cluster::{Alarm, Cluster};
use crate::plan::{Plan, Reader, Settings, difference};
use crate::stage::{Home, Report, Tick};
use crate::summary::{RESUMED_FROM_ROW, ROWS_IN, ROWS_REJECTED};

/// Timely has no backpressure, so this is what bounds memory. Fewer leave workers waiting for each other.
const ROUNDS_IN_FLIGHT: usize = 4;

pub(crate) struct Leader {
    /// The job as of the last round that has been reported. Its pieces are those not yet given back to the workers.
    state: Checkpoint,
    sources: Vec<Box<dyn Chunks>>,
    keeper: Option<Keeper>,
    /// For each round in flight, where the sources stood after it, if it ends in a checkpoint.
    in_flight: VecDeque<Option<Vec<Bookmark>>>,
    memory: u64,
    /// Whether an output's reader has gone.
    closed: bool,
    /// Whether nothing else is then left to do.
    one_output: bool,
    bar: ProgressBar,
}

impl Leader {
    /// Resumes from a checkpoint, or prepares to start. No output is touched yet.
    pub fn new(
        plan: &Plan,
        inputs: &mut [Input],
        mut settings: Settings,
        options: &Options,
        cluster: &Cluster,
    ) -> Result<Self> {
        for (source, input) in inputs.iter().enumerate() {
            let of = if source == 0 { String::new() } else { format!(" of input {}", source + 1) };
            let size = input.sizes().map(|sizes| ("the input's size", format!("{} bytes", sizes.iter().sum::<u64>())));
            let own = input.description().layout.settings().into_iter().chain(size);
            settings.extend(own.map(|(name, value)| (format!("{name}{of}"), value)));
        }
        let bar =
            progress_bar(inputs.iter().map(|input| Some(input.sizes()?.iter().sum::<u64>())).sum(), options.quiet);
        let store = options.checkpoint.as_deref().map(Store::open).transpose()?;
        let resumed = store.as_ref().map(|store| resume(store, &settings)).transpose()?.flatten();
        let mut state = match resumed {
            Some(checkpoint) => checkpoint,
            None => {
                let find = |reader: &Reader| lateness(reader, &mut inputs[reader.source], options, cluster, &bar);
                let lateness = plan.readers.iter().map(find).collect::<Result<_>>()?;
                Checkpoint { settings, lateness, ..Checkpoint::default() }
            }
        };
        let mut sources = inputs.iter_mut().map(Input::chunks).collect::<Result<Vec<_>>>()?;
        sources.iter_mut().zip(&state.sources).try_for_each(|(source, bookmark)| source.seek(&bookmark.position))?;
        state.totals.counts.insert(RESUMED_FROM_ROW.to_owned(), state.totals.get(ROWS_IN));
        bar.set_message("");
        bar.reset();
        Ok(Self {
            state,
            sources,
            keeper: store.map(|store| Keeper::new(store, options.checkpoint_every())),
            in_flight: VecDeque::new(),
            memory: options.memory(),
            closed: false,
            one_output: plan.outputs.len() == 1,
            bar,
        })
    }

    /// Runs every round, and then gives the word to commit.
    pub(super) fn lead(
        mut self,
        plan: &Plan,
        dataflow: &mut Dataflow,
        worker: &mut Worker,
        alarm: &Arc<Alarm>,
    ) -> Result<Totals> {
        let workers = dataflow.place.workers;
        let mut all_dealt = self.state.finished;
        self.state.parts = self.state.parts.max(if all_dealt { 0 } else { workers });
        let next_chunk = |source: usize| self.state.sources.get(source).map_or(0, |bookmark| bookmark.next_chunk);
        let start = |(source, chunks)| Feed::start(chunks, next_chunk(source), workers);
        let mut feeds = self.sources.drain(..).enumerate().map(start).collect::<Result<Vec<_>>>()?;
        loop {
            alarm.result()?;
            while let Some(reports) = dataflow.take_reports()? {
                self.take_in(reports, plan, all_dealt, alarm)?;
            }
            if all_dealt && self.in_flight.is_empty() {
                break;
            }
            while !all_dealt
                && self.in_flight.len() < ROUNDS_IN_FLIGHT
                && let Some(loads) = Feed::take_all(&mut feeds)?
            {
                let tick = self.next_tick(&loads);
                all_dealt = tick.is_last();
                dataflow.deal(self.hands(plan, &tick, loads, workers)?)?;
            }
            worker.step_or_park(None);
        }
        self.keeper.iter_mut().for_each(Keeper::wait);
        alarm.result()?;
        let tick = Tick { commit: true, parts: self.state.parts, ..Tick::default() };
        dataflow.deal(self.hands(plan, &tick, Vec::new(), workers)?)?;
        Ok(self.state.totals)
    }

    fn next_tick(&mut self, loads: &[Load]) -> Tick {
        self.bar.set_position(loads.iter().map(|load| load.stored_bytes).sum());
        let ended = loads.iter().map(|load| load.ended || self.closed && self.one_output).collect();
        let mut tick = Tick { ended, lateness: self.state.lateness.clone(), ..Tick::default() };
        tick.checkpoint = self.keeper.as_mut().is_some_and(|keeper| tick.is_last() || keeper.asks_for_one());
        self.in_flight.push_back(tick.checkpoint.then(|| loads.iter().map(|load| load.bookmark.clone()).collect()));
        tick
    }

    fn hands(&mut self, plan: &Plan, tick: &Tick, loads: Vec<Load>, workers: usize) -> Result<Vec<Hand>> {
        let hand = |_| Hand { tick: tick.clone(), chunks: loads.iter().map(|_| Vec::new()).collect() };
        let mut hands: Vec<Hand> = (0..workers).map(hand).collect();
        let share = |number: u64| (number % workers as u64) as usize;
        for (source, load) in loads.into_iter().enumerate() {
            load.chunks.into_iter().for_each(|chunk| hands[share(chunk.index)].chunks[source].push(chunk));
        }
        for (name, home, piece) in std::mem::take(&mut self.state.pieces) {
            let node = plan.nodes.iter().position(|node| node.name == name).ok_or_else(|| {
                Error::new(
                    ErrorKind::Checkpoint,
                    format!("the checkpoint holds state for {name}, which this job lacks"),
                )
            })?;
            match home {
                Home::Share(number) => hands[share(number)].tick.pieces.push((node, piece)),
                Home::Everyone => hands.iter_mut().for_each(|hand| hand.tick.pieces.push((node, piece.clone()))),
            }
        }
        Ok(hands)
    }

    /// Takes the reports of the oldest round in flight.
    fn take_in(&mut self, reports: Vec<Report>, plan: &Plan, all_dealt: bool, alarm: &Arc<Alarm>) -> Result<()> {
        let (mut pieces, mut persists, mut buffered) = (Vec::<(String, Home, ByteBuf)>::new(), Vec::new(), 0);
        let totals = &mut self.state.totals;
        for mut report in reports {
            for (name, count) in report.counts.iter() {
                totals.counts.insert(name.to_owned(), totals.get(name).saturating_add(count));
            }
            totals.first_reject = totals.first_reject.take().or(report.first_reject);
            pieces.extend(
                report.pieces.into_iter().map(|(home, piece)| (plan.nodes[report.node].name.clone(), home, piece)),
            );
            persists.append(&mut report.persists);
            buffered += report.buffered_bytes as u64;
            self.closed |= report.closed;
        }
        if buffered > self.memory {
            return Err(Error::new(
                ErrorKind::Limit,
                format!(
                    "waiting rows and partial results take more than {} of memory; sort the input by time, or give a \
                     shorter --lateness, shorter windows or a larger --memory",
                    HumanBytes(self.memory)
                ),
            ));
        }
        let bookmarks = self.in_flight.pop_front().flatten();
        let finished = all_dealt && self.in_flight.is_empty();
        if let Some(first) =
            totals.first_reject.as_ref().filter(|_| finished && totals.get(ROWS_REJECTED) == totals.get(ROWS_IN))
        {
            return Err(Error::input(format!("no row could be read; the first is {first}")));
        }
        // What a closed pipe has dropped must not count as written.
        if let (Some(sources), Some(keeper), false) = (bookmarks, &mut self.keeper, self.closed) {
            keeper.store(Checkpoint { finished, sources, pieces, ..self.state.clone() }, persists, alarm);
        }
        Ok(())
    }
}

fn resume(store: &Store, settings: &Settings) -> Result<Option<Checkpoint>> {
    let checkpoint = store.load()?;
    if let Some(difference) = checkpoint.as_ref().and_then(|checkpoint| difference(settings, &checkpoint.settings)) {
        let message = format!(
            "the checkpoint in {} is of another job or input: {difference}; to start again, name another directory",
            store.directory().display()
        );
        return Err(Error::new(ErrorKind::Checkpoint, message));
    }
    Ok(checkpoint)
}

fn lateness(
    reader: &Reader,
    input: &mut Input,
    options: &Options,
    cluster: &Cluster,
    bar: &ProgressBar,
) -> Result<Lateness> {
    let given = options.lateness.unwrap_or_default();
    if reader.layout.time.is_empty() {
        return Ok(Lateness::default());
    }
    if options.lateness.is_some() || input.sizes().is_none() {
        return Ok(Lateness { allowed: given, given });
    }
    bar.set_message("checking the order of rows");
    Ok(Lateness { allowed: scan::disorder(reader, input.chunks()?, cluster.threads(), bar, cluster.alarm())?, given })
}

/// It shows only on a terminal.
fn progress_bar(size: Option<u64>, quiet: bool) -> ProgressBar {
    let template = if size.is_some() {
        "{bar:30} {percent:>3}%  {bytes_per_sec}  {eta} left  {msg}"
    } else {
        "{bytes} read  {bytes_per_sec}"
    };
    let target = if quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr_with_hz(10) };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    ProgressBar::with_draw_target(size, target).with_style(style).with_finish(ProgressFinish::AndClear)
}
