//! The plan of a job: its graph of stages, before any worker runs it.
//!
//! A *node* describes one stage, and every worker makes its own instance of that stage. A *port* is a place where
//! values come out, either of a source or of a node. An *edge* connects a port to an input of a node.
//!
//! The plan does not know the types of those values. They are checked while it is built, by [`wiring`](crate::wiring).

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use desilt_batch::{check_format, check_output};
use desilt_core::driver::ClockSettings;
use desilt_core::{Error, Result};
use desilt_io::{Destination, Layout, ReadOptions, SinkConfig};

use crate::checkpoint::Lineage;
use crate::logical::LogicalPlan;
use crate::stage::{Stage, WorkerInfo};
use crate::stages::rejects::RejectsPort;
use crate::ui::DeviceStep;

/// A place in the plan where values come out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PortId {
    /// The splits of the source with this index.
    Source(usize),
    /// One output of a node.
    Output { node: usize, output: usize },
}

impl PortId {
    /// Returns the port for one output of a node.
    pub fn of(node: usize, output: usize) -> Self {
        Self::Output { node, output }
    }
}

/// A connection from a port to an input of a stage. A port has at most one edge.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Edge {
    /// Carries exactly one value in each round, from the same worker. The stage waits for no other worker.
    Local(PortId),
    /// Carries any number of values in each round, from any worker.
    Exchange(PortId),
}

impl Edge {
    /// Returns the port that this edge starts at.
    pub fn port(self) -> PortId {
        let (Self::Local(port) | Self::Exchange(port)) = self;
        port
    }
}

/// A function that makes one worker's instance of a stage.
pub(crate) type StageFactory = Box<dyn Fn(WorkerInfo, &LogicalPlan) -> Result<Box<dyn Stage>> + Send + Sync>;

/// The description of one stage in the plan.
pub(crate) struct Node {
    /// The name under which a checkpoint stores the node's state. If the node has state, its name must be unique and
    /// must never change.
    pub name: String,
    /// The step of the dashboard that the node is shown as part of.
    pub label: Option<String>,
    /// The edges that feed the node, in the order of its input ports.
    pub inputs: Vec<Edge>,
    /// The number of output ports.
    pub outputs: usize,
    pub make_stage: StageFactory,
}

/// A port at which rejected rows come out.
pub(crate) struct RejectSource {
    /// The name of the input or step whose row numbers they have.
    pub origin: String,
    pub layout: Arc<Layout>,
    pub port: RejectsPort,
}

/// The values that decide a job's results, by name. A checkpoint or a peer with other settings is refused.
pub(crate) type Settings = BTreeMap<String, String>;

/// Describes the first setting that differs between two jobs, for an error message.
pub(crate) fn first_difference(ours: &Settings, theirs: &Settings) -> Option<String> {
    let mut names = ours.keys().chain(theirs.keys());
    let name = names.find(|name| ours.get(*name) != theirs.get(*name))?;

    let their_value = display_setting(theirs, name);
    let our_value = display_setting(ours, name);
    Some(format!("{name} is {their_value} there, and {our_value} here"))
}

/// Formats the value of a setting for a message, and cuts a long one short.
fn display_setting(settings: &Settings, name: &str) -> String {
    const MAX_CHARS: usize = 200;

    match settings.get(name) {
        Some(value) if !value.is_empty() => format!("{value:.MAX_CHARS$}"),
        _ => "not set".into(),
    }
}

/// What is needed to open the files of an input again.
#[derive(Clone)]
pub(crate) struct InputFiles {
    /// The files, which were found under the `given` names.
    pub paths: Vec<String>,
    pub given: Vec<String>,
    pub options: ReadOptions,
}

/// The graph of a job's stages, with its inputs and outputs.
#[derive(Default)]
pub(crate) struct Plan {
    /// The step whose keys the live page lists as devices.
    pub device_step: Option<DeviceStep>,
    /// The name of each input.
    pub sources: Vec<String>,
    /// The settings with which outputs are opened.
    pub sink_config: SinkConfig,
    /// The indexes of the inputs whose keys each have their own event time, and the settings of their clocks.
    pub sources_with_key_clocks: Vec<usize>,
    pub clock_settings: ClockSettings,
    /// The number of flush ticks after which a row is overdue.
    pub ticks_until_overdue: usize,
    /// Whether an overdue row is decided on what has come, as `--max-delay` asks. Otherwise other keys' rows pass it.
    pub decides_overdue_rows: bool,
    /// The limit of `--memory`, in bytes.
    pub memory: u64,
    /// The nodes, each listed after those that it reads from.
    pub nodes: Vec<Node>,
    /// What the job does to its tables.
    pub logical: LogicalPlan,
    /// How many *readers* the job has. Those are its steps that read a table, and a checkpoint knows each by its index.
    pub readers: usize,
    /// For each input, the names of the nodes that are the first to number its rows: one for each branch that needs that.
    pub first_readers: BTreeMap<usize, Vec<String>>,
    pub rejects: Vec<RejectSource>,
    /// The names that the job gave to its operators.
    pub operators: Vec<String>,
    pub outputs: Vec<Destination>,
    /// The files of each input. Only process 0 knows them.
    pub input_files: Vec<InputFiles>,
    /// The program that takes the outputs which are in memory.
    pub host: Option<std::sync::Arc<crate::host::Host>>,
    /// For each operator that has a lookup table, the index of the input that the table is read from.
    pub lookups: BTreeMap<String, usize>,
    /// Which step each node belongs to, and which step of the checkpoint that goes on from.
    pub lineage: Lineage,
    /// The first error that was made in building the plan. [`check`](Self::check) returns it.
    pub first_error: Option<Error>,
}

impl Plan {
    /// Counts a further reader, and returns its index.
    pub fn next_reader(&mut self) -> usize {
        self.readers += 1;
        self.readers - 1
    }

    /// Returns the name of the node that numbers the rows of a reader.
    pub fn reader_name(reader: usize) -> String {
        format!("reader {}", reader + 1)
    }

    /// Registers the name of an operator, which must be unique, and returns the name for the operator's node.
    pub fn register_operator(&mut self, name: &str) -> String {
        if self.operators.iter().any(|taken| taken == name) {
            self.record_error(Error::operator(format!(
                "two operators are named {name:?}, and each needs a name of its own"
            )));
        }
        self.operators.push(name.to_owned());
        Self::operator_name(name)
    }

    /// Returns the name of the node that runs the operator of this name.
    pub fn operator_name(name: &str) -> String {
        format!("operator {name:?}")
    }

    /// Returns whether the job is live and takes checkpoints, so that a later run may resume it in a changed form.
    pub fn may_change(&self) -> bool {
        self.sink_config.is_live && self.sink_config.is_checkpointed()
    }

    /// Records an error in building the plan, for a method that cannot return one. Only the first error is kept.
    pub fn record_error(&mut self, error: Error) {
        self.first_error.get_or_insert(error);
    }

    /// Fails if the plan was built wrongly, or if one of its outputs is not valid.
    pub fn check(&mut self) -> Result<()> {
        if let Some(PortId::Output { node, .. }) = self.first_port_read_twice() {
            let name = &self.nodes[node].name;
            self.record_error(Error::operator(format!("an output of {name} is taken twice")));
        }
        if self.readers == 0 {
            self.record_error(Error::operator("the job reads no input"));
        }
        for output in &self.outputs {
            check_format(output)?;
            check_output(output, &self.sink_config)?;
        }

        match self.first_error.take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Returns whether any node reads from this port.
    pub fn is_read(&self, port: PortId) -> bool {
        self.ports_read().any(|read| read == port)
    }

    fn first_port_read_twice(&self) -> Option<PortId> {
        let mut seen = HashSet::new();
        self.ports_read().find(|&port| !seen.insert(port))
    }

    /// Returns the port that each edge of the plan starts at.
    fn ports_read(&self) -> impl Iterator<Item = PortId> {
        self.nodes.iter().flat_map(|node| &node.inputs).map(|edge| edge.port())
    }
}
