//! Finds the state that a job starts from.
//!
//! Before the first round, process 0 either resumes from a checkpoint or, for a new job, decides how late rows may be.

use std::path::Path;
use std::time::Duration;

use desilt_batch::Splits;
use desilt_core::driver::Lateness;
use desilt_core::{Error, Result};
use desilt_io::Preview;
use indicatif::ProgressBar;

use super::lookup::is_lookup_file;
use super::{Source, scan};
use crate::checkpoint::outline::{InputOutline, Outline};
use crate::checkpoint::{Checkpoint, Store, adapt, drop_report, migrate_state, other_job_error};
use crate::cluster::Cluster;
use crate::logical::{ScanPlan, ScanStep};
use crate::logs::warn;
use crate::plan::{Plan, Settings, first_difference};
use crate::stages::fold::REPORT_PREFIX;
use crate::{Options, random_identity};

/// The name of the setting that holds the size of an input.
const INPUT_SIZE: &str = "the input's size";

/// The greatest lateness that is chosen for a pipe whose end has not been seen. Such a pipe may never end, so one wrong
/// time among its first rows must not hold up all its results.
const MAX_LATENESS_OF_FEED: Duration = Duration::from_secs(60);

/// What process 0 needs in order to find a job's initial state.
pub(super) struct Startup<'a> {
    pub plan: &'a Plan,
    pub options: &'a Options,
    pub cluster: &'a Cluster,
    pub progress: &'a ProgressBar,
}

/// The state that a job starts from.
pub(super) struct InitialState {
    pub checkpoint: Checkpoint,
    /// True if there was no stored checkpoint, or none of the job as it is now.
    pub is_new: bool,
}

impl Startup<'_> {
    /// Loads the newest checkpoint, or creates the state of a new job if there is none.
    pub fn initial_state(
        &self,
        sources: &mut [Source],
        store: Option<&Store>,
        mut settings: Settings,
    ) -> Result<InitialState> {
        add_source_settings(&mut settings, sources);
        let outline = self.outline(sources);

        if let Some(store) = store
            && let Some(checkpoint) = store.load()?
        {
            return self.resume(checkpoint, store.directory(), sources, settings, outline);
        }

        let checkpoint = Checkpoint {
            settings,
            outline,
            identity: random_identity(),
            lateness: self.choose_lateness(sources)?,
            ..Checkpoint::default()
        };
        Ok(InitialState {
            checkpoint,
            is_new: true,
        })
    }

    /// Goes on from the checkpoint in `directory` as the job that has these settings and this outline.
    fn resume(
        &self,
        mut checkpoint: Checkpoint,
        directory: &Path,
        sources: &mut [Source],
        settings: Settings,
        outline: Outline,
    ) -> Result<InitialState> {
        let is_live = self.plan.sink_config.is_live;
        let resets = &self.options.reset;
        if checkpoint.is_of_version_1 {
            drop_report(&mut checkpoint, self.plan);
        }
        let has_node = |name: &str| self.plan.nodes.iter().any(|node| node.name == name);
        let is_of_lost_report = |name: &str| name.starts_with(REPORT_PREFIX) && !has_node(name);
        checkpoint.pieces.retain(|piece| !is_of_lost_report(&piece.node_name));

        let difference = first_difference(&settings, &checkpoint.settings);
        if let Some(difference) = difference.as_deref().filter(|_| !is_live) {
            return Err(other_job_error(directory, difference));
        }
        if !is_live && !resets.is_empty() {
            return Err(Error::usage(
                "--reset is for live jobs, since the output of a job over files would mix two runs; to start again, \
                 name another checkpoint directory",
            ));
        }
        if checkpoint.is_of_version_1 {
            if let Some(difference) = difference {
                let advice = "an earlier desilt stored it, so the job must run once as it was before it can change";
                return Err(other_job_error(directory, &format!("{difference} ({advice})")));
            }
            migrate_state(&mut checkpoint, self.plan)?;
            checkpoint.outline = outline.clone();
        }

        // Of the sizes of files, the outline has those that matter: a lookup file may change under the same job.
        let without_sizes = |settings: &Settings| {
            let mut settings = settings.clone();
            settings.retain(|name, _| !name.starts_with(INPUT_SIZE));
            settings
        };
        let is_same_job =
            outline == checkpoint.outline && without_sizes(&settings) == without_sizes(&checkpoint.settings);
        let is_new = is_live && !(is_same_job && resets.is_empty());
        checkpoint.settings = settings;
        if is_new {
            let kept_readers = adapt(&mut checkpoint, self.plan, outline, directory)?;
            let mut lateness = self.choose_lateness(sources)?;
            for (reader, earlier) in kept_readers {
                lateness[reader] = checkpoint.lateness[earlier];
            }
            checkpoint.lateness = lateness;
            // A replay now gives other records, which a receiver must not take for repeats of the earlier ones.
            checkpoint.identity = random_identity();
            for name in resets {
                warn(format_args!(
                    "the state of {name:?} is dropped; leave --reset out from now on"
                ));
            }
        }
        Ok(InitialState { checkpoint, is_new })
    }

    /// Completes the plan's outline with its inputs.
    fn outline(&self, sources: &[Source]) -> Outline {
        let mut outline = self.plan.lineage.outline.clone();
        for (index, source) in sources.iter().enumerate() {
            let is_lookup = is_lookup_file(self.plan, index, source);
            let mut settings = source_settings(source);
            // Each step records its own key.
            settings.remove("--key");
            if is_lookup {
                settings.remove(INPUT_SIZE);
            }
            outline.inputs.push(InputOutline {
                settings,
                is_lookup,
                first_readers: self.plan.first_readers.get(&index).cloned().unwrap_or_default(),
            });
        }
        outline
    }

    /// Chooses the allowed lateness of each of the plan's readers. With `--lateness auto` this scans the inputs.
    fn choose_lateness(&self, sources: &mut [Source]) -> Result<Vec<Lateness>> {
        let given = self.options.lateness.unwrap_or_default();
        let mut per_reader = vec![Lateness::default(); self.plan.readers];
        for (index, scan) in ScanPlan::all(&self.plan.logical, sources.len()) {
            let source = &mut sources[index];
            let sample = self.rows_to_measure(source, &scan)?;
            // A wrong time in the part of an input that is not measured must not be believed.
            let is_open_ended = self.options.lateness.is_none() && !sample.as_ref().is_some_and(|rows| rows.is_whole);
            for (step, ..) in &scan.steps {
                if let ScanStep::Measure { reader, projection } = step {
                    per_reader[*reader] = Lateness {
                        allowed: given,
                        given,
                        live: source.is_live() || (is_open_ended && !projection.per_key_watermarks),
                        ..Lateness::default()
                    };
                }
            }

            let Some(sample) = sample else { continue };
            let limit = if sample.is_whole {
                Duration::MAX
            } else {
                MAX_LATENESS_OF_FEED
            };
            for (reader, disorder) in scan::measure_disorder(&scan, sample.reader, self.cluster, self.progress)? {
                per_reader[reader].allowed = disorder.min(limit);
            }
        }
        Ok(per_reader)
    }

    /// Returns the rows whose order `--lateness auto` measures: all those of files, and the first of a pipe.
    fn rows_to_measure(&self, source: &mut Source, scan: &ScanPlan) -> Result<Option<Preview<Box<dyn Splits>>>> {
        let Source::Files(input) = source else {
            return Ok(None);
        };
        // A live job that has changed chooses its lateness anew, and must still be able to resume a pipe.
        let may_have_to_resume = self.plan.sink_config.is_live && input.is_pipe();
        if self.options.lateness.is_some() || may_have_to_resume {
            return Ok(None);
        }
        self.progress.set_message("checking the order of rows");
        input.preview(&scan.demand)
    }
}

/// Adds the layout and size of each source to the settings, so that a checkpoint of another input is refused.
fn add_source_settings(settings: &mut Settings, sources: &[Source]) {
    for (index, source) in sources.iter().enumerate() {
        let suffix = if index == 0 {
            String::new()
        } else {
            format!(" of input {}", index + 1)
        };
        for (name, value) in source_settings(source) {
            settings.insert(format!("{name}{suffix}"), value);
        }
    }
}

fn source_settings(source: &Source) -> Settings {
    let layout = source.description().layout().settings();
    let mut settings: Settings = layout
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
    if let Some(size) = source.size() {
        settings.insert(INPUT_SIZE.to_owned(), format!("{size} bytes"));
    }
    settings
}
