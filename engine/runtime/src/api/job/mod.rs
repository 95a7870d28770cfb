//! The [`Job`] type: opening a job from its options, reading its inputs and recording its settings.
//!
//! A *setting* is a named value that decides the job's results. All processes of a cluster must have the same settings,
//! and so must a checkpoint that a job over files resumes from. What a live job may change is told in [`steps`].

mod execution;
mod steps;

use std::cell::RefCell;
use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use desilt_batch::{TableDescription, check_format, check_output};
use desilt_connectors::registry::Lease;
use desilt_core::driver::ClockSettings;
use desilt_core::{Error, Result, Timestamp};
use desilt_io::{Address, Destination, InputDescription, Layout, ReadOptions, SinkConfig};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{SharedPlan, Table};
use crate::advertise::advertise;
use crate::checkpoint::{EarlierRun, Lineage, Store};
use crate::cluster::Cluster;
use crate::execute::{Source, ticks_in_max_delay};
use crate::logs::warn;
use crate::plan::{InputFiles, Plan, Settings};
use crate::ui::{self, Dashboard};
use crate::{Options, StopHandle};

/// The separator between the values of a setting that several steps record under one name.
const SETTING_SEPARATOR: &str = "; ";

/// A dataflow from inputs to outputs.
///
/// A program that embeds the engine calls [`open`](Self::open), builds its dataflow on [`input`](Self::input), and then
/// calls [`execute`](Self::execute). A command-line program begins with `open_program` instead, or only calls `run`. In
/// a cluster every process does so, and all must make the same calls in the same order.
///
/// ```
/// use desilt_runtime::{Job, Options};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Reading {
///     speed: f64,
/// }
///
/// # let directory = tempfile::tempdir().unwrap();
/// # let [log, fast] = ["log.csv", "fast.csv"].map(|name| directory.path().join(name).display().to_string());
/// # std::fs::write(&log, "machine,speed\na,9.5\nb,14\n").unwrap();
/// let mut options = Options::default();
/// options.inputs = vec![log];
/// let mut job = Job::open(options)?;
/// job.input()?.records::<Reading>().filter(|reading| reading.speed > 12.0).write(&fast);
/// assert_eq!(job.execute()?.count("rows_out"), 1);
/// # Ok::<(), desilt_core::Error>(())
/// ```
pub struct Job {
    options: Options,
    cluster: Cluster,
    plan: SharedPlan,
    /// The open inputs. Only process 0 opens them.
    sources: Vec<Source>,
    /// The checkpoint store, once it has been opened.
    store: Option<Store>,
    dashboard: Option<Arc<Dashboard>>,
    /// The server of the live page, which listens while the job exists.
    _ui_server: Option<ui::Server>,
    /// The lease that keeps the job's output listed in the registry while the job exists.
    _lease: Option<Lease>,
    /// The files that the job reads, which no output may replace.
    protected_files: Vec<String>,
    settings: Settings,
    /// The options for reading each input. All processes must agree on them, although only process 0 reads.
    read_options: Vec<ReadOptions>,
    /// The fields that the program has added to the summary file.
    notes: Map<String, Value>,
    /// The outputs that are written in one piece when the job is done.
    claimed_outputs: Vec<String>,
    /// The title of the report.
    title: String,
    started_at: Instant,
}

impl Job {
    /// Creates a job, and joins the cluster of [`hosts`](crate::ClusterOptions::hosts) if that is set.
    ///
    /// The job leaves the process alone: it handles no signal, sets up no logging and never exits, so one process can
    /// run several jobs. [`Options::stop`] stops a live one. More than one of
    /// [`processes`](crate::ClusterOptions::processes) is an error, because that needs `open_program`.
    pub fn open(options: Options) -> Result<Self> {
        Self::open_with(options, |options| Cluster::connect(&options.cluster))
    }

    /// Creates a job on the cluster that `join` returns.
    pub(crate) fn open_with(mut options: Options, join: impl FnOnce(&mut Options) -> Result<Cluster>) -> Result<Self> {
        let started_at = Instant::now();
        let is_live = options.is_live();
        if !is_live {
            // A job over files is never cut short, because its output would look whole.
            options.stop = StopHandle::default();
        }

        options.direct_outputs_to_host()?;

        // Addresses are checked first, because a later message could show a password that one of them contains.
        for name in options.inputs.iter().chain(&options.output) {
            Address::parse(name)?;
        }
        let others = [&options.rejects, &options.summary, &options.report, &options.register];
        for name in others.into_iter().flatten().chain(&options.further_inputs) {
            desilt_io::passwords::refuse(name)?;
        }

        let cluster = join(&mut options)?;
        if let Some(host) = &options.host {
            host.attach(cluster.first_error())?;
        }

        let sink_config = SinkConfig {
            connectors: options.all_connectors(),
            is_live,
            checkpoint_directory: options.checkpoint.clone(),
            outboxes: options.checkpoint.as_deref().map(desilt_io::Outboxes::new),
            lateness: options.lateness.unwrap_or_default(),
            ..SinkConfig::default()
        };
        let mut ui_server = None;
        let mut lease = None;
        // Only process 0 does this, and the others wait for it to succeed.
        cluster.broadcast(|| {
            let output = Destination::new(options.output());
            check_format(&output)?;
            check_output(&output, &sink_config)?;
            if let Some(address) = options.ui.as_deref() {
                ui_server = Some(ui::serve(address, &options.allow_host, sink_config.monitor.clone())?);
            }
            lease = advertise(&options)?;
            if options.state_ttl.is_some() && !is_live {
                warn("--state-ttl is for live inputs, and has no effect here");
            }
            Ok(())
        })?;

        let mut store = None;
        let earlier_run = cluster.broadcast(|| {
            if !is_live || !options.checkpoint.as_deref().is_some_and(Path::is_dir) {
                return Ok(None);
            }
            let checkpoint = Store::open_once(&mut store, &options)?.map_or(Ok(None), Store::peek)?;
            checkpoint.map_or(Ok(None), EarlierRun::of)
        })?;

        let plan = Plan {
            clock_settings: ClockSettings {
                lateness: options.lateness,
                idle: options.idle,
                today: Timestamp::default() + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
            },
            ticks_until_overdue: ticks_in_max_delay(&options),
            decides_overdue_rows: options.max_delay.is_some(),
            lineage: Lineage::new(earlier_run, options.reset.clone()),
            memory: options.memory(),
            sink_config,
            host: options.host.clone(),
            ..Plan::default()
        };
        let claimed_outputs = options.summary.iter().chain(&options.report).cloned().collect();
        Ok(Self {
            options,
            cluster,
            plan: Rc::new(RefCell::new(plan)),
            sources: Vec::new(),
            store,
            dashboard: ui_server.as_ref().map(ui::Server::dashboard),
            _ui_server: ui_server,
            _lease: lease,
            protected_files: Vec::new(),
            settings: Settings::new(),
            read_options: Vec::new(),
            notes: Map::new(),
            claimed_outputs,
            title: "Job".into(),
            started_at,
        })
    }

    /// Returns the options that the job was opened with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Opens the inputs that the job's options name, as one table.
    pub fn input(&mut self) -> Result<Table> {
        let names = self.options.inputs.clone();
        let read_options = self.options.read.clone();
        self.read(&names, &read_options)
    }

    /// Opens further inputs, which must have the same columns as each other, as one table.
    ///
    /// A live input must be among [`Options::further_inputs`]. This method waits until it has had its first rows.
    pub fn read(&mut self, names: &[String], options: &ReadOptions) -> Result<Table> {
        let source_index = self.read_options.len();
        let is_live = self.options.any_is_live(names);
        if is_live && !self.options.is_live() {
            return Err(Error::operator(
                "a live input must be among the options' `further_inputs` when the job is opened",
            ));
        }

        // A source of the user's own may have topics too, so only those that are known to have none are refused.
        let may_have_topics =
            |name: &String| Address::is_one(name) && !name.starts_with("tcp://") && !name.starts_with("kafka://");
        if options.topic.is_some() && !names.iter().any(may_have_topics) {
            return Err(Error::usage(
                "--topic is for an input whose topics have parts, such as mqtt://",
            ));
        }

        // Process 0 opens the input, and sends its description to the other processes.
        let description = self.cluster.broadcast(|| {
            if self.options.leaves_unopened(names) {
                let name = Source::check_names(names, &self.options)?;
                return TableDescription::of_text(&InputDescription::assume(&name, options)?);
            }
            let found = if is_live || self.options.table_of_host(names).is_some() {
                names.to_vec()
            } else {
                desilt_io::expand_paths(names)?
            };
            let monitor = self.plan.borrow().sink_config.monitor.clone();
            let source = Source::open(
                source_index + 1,
                &found,
                names,
                options,
                &self.options,
                &monitor,
                &mut self.store,
            )?;
            let description = source.description().clone();
            self.protected_files.extend_from_slice(&found);
            self.plan.borrow_mut().input_files.push(InputFiles {
                paths: found,
                given: names.to_vec(),
                options: options.clone(),
            });
            self.sources.push(source);
            Ok(description)
        })?;
        self.read_options.push(options.clone());

        if source_index == 0 {
            self.plan.borrow_mut().sink_config.input_fingerprint = description.fingerprint()?;
        }
        self.plan.borrow_mut().sources.push(source_name(description.layout()));
        if self.options.has_key_clocks(names) {
            self.plan.borrow_mut().sources_with_key_clocks.push(source_index);
        }
        self.plan.borrow_mut().lineage.add_input(source_index);
        Table::scan(&self.plan, source_index, &description)
    }

    /// Loads something that the job needs from a file, such as a query.
    ///
    /// Only process 0 calls `load`, and it sends the result to the other processes. No output may replace the file.
    pub fn load<T: Serialize + DeserializeOwned>(&mut self, path: &str, load: impl FnOnce() -> Result<T>) -> Result<T> {
        self.protected_files.push(path.to_owned());
        self.cluster.broadcast(load)
    }

    /// Records a setting: a value that decides the job's results.
    ///
    /// A checkpoint or a peer with another value is refused, and the error names the setting.
    pub fn setting(&mut self, name: &str, value: impl Display) {
        self.state_setting(name, &value);
        self.adjustable_setting(name, value);
    }

    /// Records a setting that no stored state depends on, such as a threshold.
    ///
    /// A live job may resume with another value. A job over files is refused, since its output would mix the two.
    pub fn adjustable_setting(&mut self, name: &str, value: impl Display) {
        add_setting(&mut self.settings, name, value);
    }

    /// Returns the value that the next [`setting`](Self::setting) of this name had in the checkpoint that the job will
    /// resume from, if there is one.
    ///
    /// This lets a resumed job keep a choice that it made by itself, even if it would choose otherwise this time.
    pub fn resumed_setting(&mut self, name: &str) -> Result<Option<String>> {
        if self.plan.borrow().lineage.has_earlier_run() {
            return Ok(self.resumed_step_setting(name));
        }
        let stored: Option<String> = self.cluster.broadcast(|| {
            if !self.options.checkpoint.as_deref().is_some_and(Path::is_dir) {
                return Ok(None);
            }
            let Some(store) = Store::open_once(&mut self.store, &self.options)? else {
                return Ok(None);
            };
            Ok(store.settings()?.and_then(|mut settings| settings.remove(name)))
        })?;
        let Some(stored) = stored else {
            return Ok(None);
        };
        Ok(next_value(&stored, self.settings.get(name)))
    }

    /// Adds a field to the summary file.
    ///
    /// A count of the same name replaces the field, so a note of 0 can stand for a count that is never added to. The
    /// name `a.b` means the field `b` of an object `a`.
    pub fn note(&mut self, name: &str, value: impl Serialize) {
        let value = serde_json::to_value(value).unwrap_or_default();
        self.notes.insert(name.to_owned(), value);
    }

    /// Sets the title of the job's report.
    pub fn title(&mut self, title: &str) {
        title.clone_into(&mut self.title);
    }

    /// Names a file that the program will [write](crate::Summary::write) when the job is done, so that it is checked
    /// before the job runs, like any other output.
    pub fn claim(&mut self, output: &str) {
        self.claimed_outputs.push(output.to_owned());
    }

    /// Prints a warning. In a cluster, only process 0 prints it.
    pub fn warn(&self, message: impl Display) {
        if self.is_coordinator() {
            warn(message);
        }
    }

    /// Returns whether this is process 0, which reads the inputs and coordinates the job.
    fn is_coordinator(&self) -> bool {
        self.cluster.process() == 0
    }
}

/// Adds a value to those that are recorded under a name.
fn add_setting(settings: &mut Settings, name: &str, value: impl Display) {
    let values = settings.entry(name.to_owned()).or_default();
    if !values.is_empty() {
        values.push_str(SETTING_SEPARATOR);
    }
    values.push_str(&value.to_string());
}

/// Returns the one of the `stored` values of a setting that follows as many as have been `recorded`.
fn next_value(stored: &str, recorded: Option<&String>) -> Option<String> {
    let count = recorded.map_or(0, |values| values.split(SETTING_SEPARATOR).count());
    stored.split(SETTING_SEPARATOR).nth(count).map(str::to_owned)
}

/// Returns the name that a source is shown under: its first file, and the number of its other files.
fn source_name(layout: &Layout) -> String {
    let first = &layout.files[0];
    match layout.files.len() - 1 {
        0 => first.to_string(),
        others => format!("{first} and {others} more"),
    }
}
