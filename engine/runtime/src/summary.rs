//! What a job has to say when it is done.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use indicatif::HumanCount;
use serde_json::{Map, Value};

pub(crate) const ROWS_IN: &str = "rows_in";
pub(crate) const ROWS_OUT: &str = "rows_out";
pub(crate) const ROWS_REJECTED: &str = "rows_rejected";
pub(crate) const ROWS_LATE: &str = "rows_late";
pub(crate) const RESUMED_FROM_ROW: &str = "resumed_from_row";

/// The counts that every summary has, in its order.
const STANDARD: [&str; 5] = [ROWS_IN, ROWS_OUT, ROWS_REJECTED, ROWS_LATE, RESUMED_FROM_ROW];

/// The counts of a finished job, over all its workers and all the runs that it took.
#[derive(Clone, Debug)]
pub struct Summary {
    pub(crate) counts: BTreeMap<String, u64>,
    pub(crate) notes: Map<String, Value>,
    pub(crate) elapsed: Duration,
    pub(crate) speaks: bool,
}

impl Summary {
    /// One of `rows_in`, `rows_out`, `rows_rejected`, `rows_late` and `resumed_from_row`, or a count that an operator
    /// added to; zero if none did.
    pub fn count(&self, name: &str) -> u64 {
        self.counts.get(name).copied().unwrap_or(0)
    }

    /// How long this run took.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The text of the `--summary` file.
    pub fn to_json(&self) -> String {
        let mut all: Map<String, Value> =
            STANDARD.iter().map(|&name| (name.to_owned(), self.count(name).into())).collect();
        let counts = self.counts.iter().map(|(name, &count)| (name, Value::from(count)));
        for (name, value) in self.notes.iter().map(|(name, note)| (name, note.clone())).chain(counts) {
            nest(&mut all, name, value);
        }
        format!("{:#}\n", Value::Object(all))
    }

    /// Prints a line for people on standard error: once in a cluster, and not with `--quiet`.
    pub fn say(&self, line: impl Display) {
        if self.speaks {
            // With nobody listening there is nobody to tell.
            let _ = writeln!(std::io::stderr(), "{line}");
        }
    }

    /// Prints a warning in the same way.
    pub fn warn(&self, line: impl Display) {
        self.say(format_args!("warning: {line}"));
    }
}

/// Puts `a.b` at `b` in the object `a`, unless `a` is something else.
fn nest(object: &mut Map<String, Value>, name: &str, value: Value) {
    let inner = name.split_once('.').and_then(|(outer, rest)| {
        Some((object.entry(outer).or_insert_with(|| Map::new().into()).as_object_mut()?, rest))
    });
    match inner {
        Some((inner, rest)) => inner.insert(rest.to_owned(), value),
        None => object.insert(name.to_owned(), value),
    };
}

pub(crate) fn warn(message: impl Display) {
    // On a terminal, a progress bar may be on the line.
    let clear = if std::io::IsTerminal::is_terminal(&std::io::stderr()) { "\r\x1b[K" } else { "" };
    let _ = writeln!(std::io::stderr(), "{clear}warning: {message}");
}

/// "1 row", "1,200 rows".
pub(crate) fn rows(count: u64) -> String {
    format!("{} row{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
