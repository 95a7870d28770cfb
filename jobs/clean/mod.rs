//! `desilt clean`: chooses the columns, and wires the cleaning operator to the engine.

pub(crate) mod columns;
pub(crate) mod flags;
pub(crate) mod forgotten_key;
pub(crate) mod method;
mod range;
mod reference;
mod report;
mod watch;

use std::time::Duration;

use desilt_core::{Error, Result, parse_duration};
use desilt_runtime::{Applied, Job, Options, Summary, Table};
use desilt_series::{Column, Gaps};
use serde_json::{Map, Value};

use self::columns::{Choice, Preview};
use self::flags::MethodFlags;
use self::method::Methods;
use self::range::Range;
use self::watch::Watch;
use crate::text::{counted, listed};

/// Find and repair bad values in sensor series
///
/// The output is the input, byte for byte, except for the repaired cells.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub options: Options,

    #[command(flatten)]
    step: CleanStep,
}

/// The flags of the command that a job file's step has too.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct CleanStep {
    #[command(flatten)]
    cleaning: Cleaning,

    /// Add a COL_raw column for each cleaned one
    #[arg(long, help_heading = "Cleaning")]
    keep_raw: bool,

    /// List every repair as CSV
    #[arg(long, value_name = "FILE", help_heading = "Accounting")]
    repairs: Option<String>,
}

/// What to clean, and how.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Cleaning {
    /// The columns to clean [default: the numeric ones that are measurements]
    #[arg(long, value_name = "A,B", help_heading = "Cleaning")]
    columns: Option<String>,

    /// The values that a column can take; either end may be left out, and the flag repeated
    #[arg(long, value_name = "COL=LO..HI", help_heading = "Cleaning")]
    range: Vec<Range>,

    /// Fill a hole of up to N missing cells with a straight line
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true, help_heading = "Cleaning")]
    fill: usize,

    /// A longer step in time ends a stretch [default: 10 times the key's usual step]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Cleaning")]
    gap: Option<Duration>,

    #[command(flatten)]
    method: MethodFlags,
}

/// Runs the command.
pub fn run(Args { options, step }: Args, methods: &Methods) -> Result<()> {
    let mut job = Job::open(options)?;
    let table = job.input()?;
    let names = table.schema().names().to_vec();
    let style = (!table.time_columns().is_empty()).then(|| table.time_style());
    let (cleaned, choice) = step.apply("clean", &mut job, table, methods)?;
    let taken: Vec<&str> = choice.taken.iter().map(|&column| names[column].as_str()).collect();
    let watch = job
        .options()
        .report
        .as_ref()
        .map(|_| cleaned.patched().fold("report", Watch::new(taken.len(), style.is_some()), Watch::add));
    cleaned.write_table(job.options().output());
    job.title("Cleaning");
    let summary = job.execute_with(|summary| {
        if let Some(watch) = watch.and_then(|watch| watch.take()) {
            summary.with_report(|page, summary| report::add(page, summary, watch, &taken, style));
        }
        Ok(())
    })?;
    tell(&summary, &choice, &names);
    Ok(())
}

impl CleanStep {
    pub(crate) fn apply(
        &self,
        name: &str,
        job: &mut Job,
        table: Table,
        methods: &Methods,
    ) -> Result<(Applied<()>, Choice)> {
        let (cleaned, choice) = self.cleaning.apply(name, job, table, methods)?;
        job.setting("--keep-raw", self.keep_raw);
        self.repairs.iter().for_each(|repairs| cleaned.write_patches(repairs));
        Ok((if self.keep_raw { cleaned.with_raw()? } else { cleaned }, choice))
    }
}

impl Cleaning {
    /// Adds the cleaning of `table` to a job.
    pub(crate) fn apply(
        &self,
        name: &str,
        job: &mut Job,
        table: Table,
        methods: &Methods,
    ) -> Result<(Applied<()>, Choice)> {
        let method = methods.find(self.method.method.as_deref().unwrap_or("adaptive"))?;
        self.method.check(&[method])?;
        let (preview, names) = (Preview::of(&table), table.schema().names());
        let find = |range: &Range| {
            Ok((table.schema().find(&range.column).map_err(|error| error.at("--range"))?, range.clone()))
        };
        let ranges = self.range.iter().map(find).collect::<Result<Vec<_>>>()?;
        let choice =
            preview.choose(self.columns.as_deref(), &ranges.iter().map(|(column, _)| *column).collect::<Vec<_>>())?;
        if job.options().read.key.is_none() && table.key_columns().is_empty() {
            forgotten_key::check(&preview, &choice)?;
        }
        let gaps = match (self.gap, table.time_columns()) {
            (Some(_), []) => return Err(Error::usage("--gap needs --time")),
            (None, []) => Gaps::Never,
            (gap, _) => gap.map_or(Gaps::Auto, Gaps::Over),
        };
        let column = |&index: &usize| {
            let column = Column::new(index);
            match ranges.iter().filter(|(ranged, _)| *ranged == index).collect::<Vec<_>>()[..] {
                [] => Ok(column),
                [(_, range)] => Ok(column.range(range.low..=range.high)),
                _ => Err(Error::usage(format!("--range is given twice for column {:?}", names[index]))),
            }
        };
        let columns = choice.taken.iter().map(column).collect::<Result<Vec<_>>>()?;
        let taken: Vec<&str> = choice.taken.iter().map(|&column| names[column].as_str()).collect();
        job.setting("--columns", taken.join(","));
        job.setting(
            "--range",
            ranges
                .iter()
                .map(|(column, range)| format!("{}={}..{}", names[*column], range.low, range.high))
                .collect::<Vec<_>>()
                .join(" "),
        );
        job.setting("--fill", self.fill);
        job.setting("--gap", self.gap.map_or(String::new(), |gap| format!("{gap:?}")));
        job.note("values_repaired", 0);
        job.note("columns", &taken);
        job.note(
            "columns_left_alone",
            choice
                .left
                .iter()
                .map(|&(column, why)| (names[column].clone(), why.name().into()))
                .collect::<Map<_, Value>>(),
        );
        let past = self.method.reference.as_deref().map(|path| reference::load(job, path, &taken)).transpose()?;
        job.setting("--method", &method.name);
        self.method.settings().for_each(|(flag, value)| job.setting(&flag, value));
        Ok((self.method.build(method, past)?.apply(name, table, columns, self.fill, gaps), choice))
    }
}

fn tell(summary: &Summary, choice: &Choice, names: &[String]) {
    let name = |column: usize| names[column].replace(char::is_control, " ");
    let (rows, repaired) =
        (counted(summary.count("rows_in"), "row"), counted(summary.count("values_repaired"), "value"));
    summary.say(format_args!("Cleaned {rows} in {:.1?}, and repaired {repaired}.", summary.elapsed()));
    let repairs = |&column: &usize| (summary.count(&format!("repaired_by_column.{}", names[column])), column);
    let mut repairs: Vec<_> = choice.taken.iter().map(repairs).collect();
    repairs.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
    let repairs =
        repairs.into_iter().map(|(count, column)| format!("{} {}", name(column), desilt_report::count(count)));
    summary.say(format_args!("  repairs:    {}", listed(repairs)));
    if !choice.left.is_empty() {
        let left = choice.left.iter().map(|&(column, why)| format!("{} ({})", name(column), why.name()));
        summary.say(format_args!("  left alone: {}", listed(left)));
    }
    if summary.count("resumed_from_row") > 0 {
        summary.say(format_args!("  resumed after {}", counted(summary.count("resumed_from_row"), "row")));
    }
}
