//! The flags that every job shares.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "cli")]
use desilt_core::{driver::KEY_GROUPS, parse_duration};
use desilt_io::{Address, Connectors, ReadOptions};

use crate::host::Host;
use crate::{LogFormat, StopHandle};

const DEFAULT_REJECTS_FILE: &str = "rejects.csv";
const DEFAULT_MEMORY: u64 = 2 << 30;
const DEFAULT_CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
/// The default of `--max-delay` allows the adaptive method its full look-ahead, at one row a second.
const DEFAULT_MAX_DELAY: Duration = Duration::from_secs(15);

/// The flags that every job shares. Flatten them into a program's own `clap` arguments, or set them in code.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(about = None, long_about = None))]
#[non_exhaustive]
pub struct Options {
    /// The files or directories to read, `-` for standard input, or a tcp://, kafka://, mqtt:// or registry:// address
    #[cfg_attr(feature = "cli", arg(value_name = "INPUT", required = true))]
    pub inputs: Vec<String>,

    /// The file or address to write to, or `-` for standard output [default: -]
    ///
    /// A file's extension chooses its format: .csv, .tsv, .jsonl or .parquet. With `DIR/`, each worker writes its own
    /// part into that directory. A name with braces, such as `'DIR/{machine}/{time:%F-%H}.parquet'`, splits the rows
    /// into one file for each machine and hour.
    #[cfg_attr(feature = "cli", arg(short, long, value_name = "OUT"))]
    pub output: Option<String>,

    /// How to read the inputs.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub read: ReadOptions,

    /// How far out of time order a row may arrive [default: auto for files and pipes, 5s for live inputs]
    ///
    /// A row that arrives later than this is set aside. With auto, desilt first reads through the input to find a
    /// lateness that loses no row.
    #[cfg_attr(feature = "cli", arg(
        long,
        value_name = "DURATION",
        value_parser = parse_lateness,
        default_value = "auto",
        hide_default_value = true,
        allow_hyphen_values = true
    ))]
    // The full path keeps clap from taking this for an optional flag of another type.
    pub lateness: std::option::Option<Duration>,

    /// List the rows that were set aside, for example as malformed or late, in this file
    ///
    /// A live job with --checkpoint lists them by default, in rejects.csv in the checkpoint directory.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", help_heading = "Accounting"))]
    pub rejects: Option<String>,

    /// Fail at the first row that would be set aside
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Accounting"))]
    pub strict: bool,

    /// Write the job's counts to this file, as JSON
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", help_heading = "Accounting"))]
    pub summary: Option<String>,

    /// Write a report to this file, as an HTML page that works offline
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE.html", help_heading = "Accounting"))]
    pub report: Option<String>,

    /// Do not show the progress bar or the closing summary
    #[cfg_attr(feature = "cli", arg(short, long, help_heading = "Accounting"))]
    pub quiet: bool,

    /// The format of the messages on standard error
    #[cfg_attr(
        feature = "cli",
        arg(
            long,
            value_name = "FORMAT",
            value_enum,
            default_value_t,
            ignore_case = true,
            help_heading = "Accounting"
        )
    )]
    pub log_format: LogFormat,

    /// The longest time that a row may wait for the rows after it [default: as long as its key needs]
    ///
    /// After this time, the row is judged on the rows that have arrived. This flag also makes standard input a live
    /// input.
    #[cfg_attr(feature = "cli", arg(
        long,
        value_name = "DURATION",
        value_parser = parse_duration,
        help_heading = "Live inputs"
    ))]
    pub max_delay: Option<Duration>,

    /// Treat a key or a sender as silent once it has sent nothing for this long [default: based on how often it usually
    /// sends]
    ///
    /// The time of a silent key follows the wall clock, so that its windows close and its alerts fire. This flag also
    /// makes standard input a live input.
    #[cfg_attr(feature = "cli", arg(
        long,
        value_name = "DURATION",
        value_parser = parse_duration,
        help_heading = "Live inputs"
    ))]
    pub idle: Option<Duration>,

    /// On Ctrl-C or SIGTERM, write all waiting rows and close all windows
    ///
    /// A job without --checkpoint always does this. A job with --checkpoint otherwise stores them, and goes on with
    /// them at its next start.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Live inputs"))]
    pub drain: bool,

    /// Forget a key once it has had no row for this long
    #[cfg_attr(feature = "cli", arg(
        long,
        value_name = "DURATION",
        value_parser = parse_duration,
        help_heading = "Live inputs"
    ))]
    pub state_ttl: Option<Duration>,

    /// Serve the job's live page, /metrics and /healthz at this address
    #[cfg_attr(feature = "cli", arg(long, value_name = "HOST:PORT", help_heading = "Live inputs"))]
    pub ui: Option<String>,

    /// Another host name under which the live page may be opened, such as that of a proxy
    #[cfg_attr(
        feature = "cli",
        arg(
            long,
            value_name = "NAME",
            value_delimiter = ',',
            requires = "ui",
            help_heading = "Live inputs"
        )
    )]
    pub allow_host: Vec<String>,

    /// List the job's output in this registry while the job runs
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "URL", requires = "describe", help_heading = "Live inputs")
    )]
    pub register: Option<String>,

    /// The description under which --register lists the output
    #[cfg_attr(feature = "cli", arg(
        long,
        value_name = "ATTRIBUTE=VALUE,…",
        value_parser = desilt_connectors::registry::parse_attribute,
        value_delimiter = ',',
        requires = "register",
        help_heading = "Live inputs"
    ))]
    pub describe: Vec<(String, String)>,

    /// The provider under which --register lists the output [default: a name made from the output]
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "ID", requires = "register", help_heading = "Live inputs")
    )]
    pub provider: Option<String>,

    /// Sources and sinks of the program's own, beside the built-in ones.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub connectors: Connectors,

    /// What else the program will [read](crate::Job::read). A job must know at its start whether any input is live.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub further_inputs: Vec<String>,

    /// Whether the output will get the rows of the inputs with all their columns. A file is then read through first if
    /// the output's format needs that: for the members of JSON Lines that its first rows lack, or for the columns of CSV
    /// that are text. Otherwise the first rows decide, and a member that comes later stops the job.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub writes_input_rows: bool,

    /// The other outputs that will get the rows of the inputs, for which files are read through in the same way.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub further_outputs_of_input_rows: Vec<String>,

    /// Whether a step holds whole rows, as an alert does. The members of JSON Lines are then looked for in the whole file.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub holds_whole_rows: bool,

    /// Whether the job will only be [checked](crate::Job::check). It then opens no input that it could have to wait for,
    /// and takes such an input to have the columns that it names.
    #[cfg_attr(feature = "cli", arg(skip))]
    #[doc(hidden)]
    pub is_only_checked: bool,

    /// The handle that stops the job if it is live. Clone it before the job is opened.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub stop: StopHandle,

    /// The program that gives the job tables in memory and takes its results, if there is one.
    #[cfg_attr(feature = "cli", arg(skip))]
    #[doc(hidden)]
    pub host: Option<Arc<Host>>,

    /// Where to run.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub cluster: ClusterOptions,

    /// Store checkpoints in this directory, so that running the same command again resumes the job
    #[cfg_attr(feature = "cli", arg(long, value_name = "DIR", help_heading = "Running"))]
    pub checkpoint: Option<PathBuf>,

    /// The time between two checkpoints [default: 10s]
    #[cfg_attr(feature = "cli", arg(
        long,
        value_name = "DURATION",
        value_parser = parse_duration,
        requires = "checkpoint",
        help_heading = "Running"
    ))]
    pub checkpoint_every: Option<Duration>,

    /// Drop the stored state of this step or query of a live job, and keep all other state. You can repeat this flag
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "NAME", requires = "checkpoint", help_heading = "Running")
    )]
    pub reset: Vec<String>,

    /// The memory limit for waiting rows, open windows and partial matches, such as 512MiB [default: 2GiB]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Running"))]
    pub memory: Option<u64>,
}

impl Options {
    /// Returns where the main output goes, which is `-` for standard output.
    pub fn output(&self) -> &str {
        self.output.as_deref().unwrap_or("-")
    }

    /// Returns the memory budget, in bytes.
    pub fn memory(&self) -> u64 {
        self.memory.unwrap_or(DEFAULT_MEMORY)
    }

    pub(crate) fn max_delay(&self) -> Duration {
        self.max_delay.unwrap_or(DEFAULT_MAX_DELAY)
    }

    /// Returns whether each key of these inputs has its own event time. Standard input is a single sequence, so with
    /// `--lateness` it has one watermark whether it is live or not.
    pub(crate) fn has_key_clocks(&self, inputs: &[String]) -> bool {
        self.any_is_live(inputs) && (self.lateness.is_none() || inputs.iter().any(|input| Address::is_one(input)))
    }

    /// Returns whether any of `inputs` is live: an address, or standard input with `--max-delay` or `--idle`.
    pub(crate) fn any_is_live(&self, inputs: &[String]) -> bool {
        let stdin_is_live = self.max_delay.is_some() || self.idle.is_some();
        inputs
            .iter()
            .any(|input| Address::is_one(input) || (input == "-" && stdin_is_live))
    }

    /// Returns whether a job that is only checked leaves these inputs unopened: addresses, pipes and terminals.
    #[doc(hidden)]
    pub fn leaves_unopened(&self, inputs: &[String]) -> bool {
        let can_block = |input: &String| match std::fs::metadata(if input == "-" { "/dev/stdin" } else { input }) {
            Ok(metadata) => !metadata.is_file() && !metadata.is_dir(),
            Err(_) => input == "-",
        };
        self.is_only_checked && (self.any_is_live(inputs) || inputs.iter().any(can_block))
    }

    /// Returns where a live job with a checkpoint lists its rejects if `--rejects` is not given.
    pub(crate) fn default_rejects(&self) -> Option<String> {
        let directory = self.checkpoint.as_ref()?;
        let path = directory.join(DEFAULT_REJECTS_FILE);
        (self.rejects.is_none() && self.is_live()).then(|| path.to_string_lossy().into_owned())
    }

    /// Returns whether any of the job's inputs is live.
    #[doc(hidden)]
    pub fn is_live(&self) -> bool {
        self.any_is_live(&self.inputs) || self.any_is_live(&self.further_inputs)
    }

    /// Returns the built-in connectors together with the program's own.
    pub(crate) fn all_connectors(&self) -> Connectors {
        desilt_connectors::built_in().merge(&self.connectors)
    }

    pub(crate) fn checkpoint_every(&self) -> Duration {
        self.checkpoint_every.unwrap_or(DEFAULT_CHECKPOINT_EVERY)
    }
}

/// The threads, processes and hosts that a job runs on.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(about = None, long_about = None))]
#[non_exhaustive]
pub struct ClusterOptions {
    /// The number of worker threads in each process [default: the cores, shared among the processes]
    #[cfg_attr(feature = "cli", arg(
        short,
        long,
        value_name = "N",
        value_parser = parse_count,
        help_heading = "Running"
    ))]
    pub workers: Option<NonZeroUsize>,

    /// Run the job in this many processes on this machine
    ///
    /// With --checkpoint, they are restarted if one of them dies.
    #[cfg_attr(feature = "cli", arg(
        long,
        value_name = "N",
        value_parser = parse_count,
        conflicts_with = "hosts",
        help_heading = "Running"
    ))]
    pub processes: Option<NonZeroUsize>,

    /// Run as one process of a cluster. This file lists the HOST:PORT of every process, one on each line
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "FILE", requires = "process", help_heading = "Running")
    )]
    pub hosts: Option<PathBuf>,

    /// The line of the --hosts file that stands for this process, counting from 0
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "I", requires = "hosts", help_heading = "Running")
    )]
    pub process: Option<usize>,

    /// A file that holds the cluster's shared secret. It is required unless all hosts are loopback addresses
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "FILE", requires = "hosts", help_heading = "Running")
    )]
    pub secret_file: Option<PathBuf>,

    /// How long to wait for the other processes to start [default: 30s]
    #[cfg_attr(feature = "cli", arg(
        long,
        value_name = "DURATION",
        value_parser = parse_duration,
        help_heading = "Running"
    ))]
    pub join_timeout: Option<Duration>,
}

impl ClusterOptions {
    /// Returns how many processes `--processes` asks for on this machine.
    pub(crate) fn local_processes(&self) -> usize {
        self.processes.map_or(1, NonZeroUsize::get)
    }
}

/// Parses `--lateness`, where `auto` gives `None`.
#[cfg(feature = "cli")]
fn parse_lateness(text: &str) -> desilt_core::Result<Option<Duration>> {
    if text.trim().eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    parse_duration(text).map(Some)
}

/// Parses a number of workers or processes. There cannot be more of either than there are key groups.
#[cfg(feature = "cli")]
fn parse_count(text: &str) -> Result<NonZeroUsize, String> {
    match text.trim().parse::<NonZeroUsize>() {
        Ok(count) if count.get() <= KEY_GROUPS => Ok(count),
        _ => Err(format!("write a whole number from 1 to {KEY_GROUPS}")),
    }
}

/// Parses a positive size such as `512MiB` into bytes.
#[cfg(feature = "cli")]
fn parse_size(text: &str) -> Result<u64, String> {
    match text.trim().parse() {
        Ok(bytesize::ByteSize(bytes)) if bytes > 0 => Ok(bytes),
        _ => Err("write a size such as 512MiB or 4GB".to_owned()),
    }
}
