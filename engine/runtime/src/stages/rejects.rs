//! Counts and lists the rejected rows of a table, on the first worker.
//!
//! A row is *rejected* if it cannot be read, if it comes too late, or if an operator refuses it. Messages to the user
//! call such a row "set aside".

use std::collections::BTreeMap;
use std::sync::Arc;

use desilt_batch::RejectedRow;
use desilt_core::driver::{LATE, decode};
use desilt_core::{Error, Result};
use desilt_io::{Layout, NO_COLUMN};
use serde::{Deserialize, Serialize};

use super::{ListEntries, ListPort};
use crate::logs::warn;
use crate::plan::Plan;
use crate::stage::{RecentList, RestoreTarget, SHOWN_LINES, Snapshot, Stage, StageContext};
use crate::summary::{REJECTED_BY_REASON, ROWS_LATE, ROWS_REJECTED};
use crate::wiring::{Exchange, Local, Port, Receiver, Sender};

/// The number of characters of a rejected row that a message quotes.
const QUOTED_CHARS: usize = 100;

/// The rows that one reader has rejected on one worker in one round.
#[derive(Serialize, Deserialize)]
pub(crate) struct RejectBatch {
    pub rejected: Vec<RejectedRow>,
    /// The first row that the sender may still reject.
    pub next_row: u64,
}

/// A port for rejected rows.
pub(crate) type RejectsPort = Port<Exchange<RejectBatch>>;

/// Returns the name of the node that collects the rejects of the input or the results with this name.
pub(crate) fn node_name(origin: &str) -> String {
    format!("the rejects of {origin}")
}

/// Adds a collector for each table with row numbers of its own, and returns the ports for their lists.
///
/// If the job is `strict`, a rejected row fails it. With `warn_of_late`, a table's first late row causes a warning.
pub(crate) fn add_collectors(plan: &mut Plan, strict: bool, warn_of_late: bool) -> Vec<ListPort<RejectedRow>> {
    let mut by_origin: BTreeMap<String, (Arc<Layout>, Vec<RejectsPort>)> = BTreeMap::new();
    for source in &plan.rejects {
        let (_, ports) = by_origin
            .entry(source.origin.clone())
            .or_insert_with(|| (Arc::clone(&source.layout), Vec::new()));
        ports.push(source.port);
    }

    let mut lists = Vec::new();
    for (index, (origin, (layout, ports))) in by_origin.into_iter().enumerate() {
        let mut node = plan.node(&node_name(&origin));
        let inputs: Vec<_> = ports.into_iter().map(|port| node.input(port)).collect();
        let (output, list) = node.output();
        node.build(move |_, _| {
            Ok(RejectCollector {
                inputs: inputs.clone(),
                output,
                index,
                layout: Arc::clone(&layout),
                strict,
                warn_of_late,
                pending: BTreeMap::new(),
            })
        });
        lists.push(list);
    }
    lists
}

/// The stage that counts, reports and lists the rejected rows of one table, in row order.
struct RejectCollector {
    /// One input for each reader of the table.
    inputs: Vec<Receiver<Exchange<RejectBatch>>>,
    output: Sender<Local<Vec<ListEntries<RejectedRow>>>>,
    /// The index of this collector among those of the job, which orders their lists within a round.
    index: usize,
    layout: Arc<Layout>,
    /// Whether a rejected row fails the job.
    strict: bool,
    /// Whether the next late row causes a warning. At most one warning is given.
    warn_of_late: bool,
    /// The rows that are not yet reported. They are kept by row number, so a row that two readers reject counts once.
    pending: BTreeMap<u64, RejectedRow>,
}

impl RejectCollector {
    /// Receives the rejects of all readers, and returns the first row that any of them may still reject.
    fn receive_rejects(&mut self, context: &mut StageContext) -> Result<u64> {
        let mut next_row = u64::MAX;
        for &input in &self.inputs {
            for batch in context.receive(input)? {
                next_row = next_row.min(batch.next_row);
                for rejected in batch.rejected {
                    self.pending.entry(rejected.row).or_insert(rejected);
                }
            }
        }
        Ok(next_row)
    }

    /// Counts a rejected row and shows it to the user, or fails if the job is strict.
    fn report(&mut self, rejected: &RejectedRow, context: &mut StageContext) -> Result<()> {
        if self.strict {
            return Err(Error::input(self.describe(rejected)));
        }

        let is_late = rejected.reason == LATE;
        if is_late && self.warn_of_late {
            self.warn_of_late = false;
            warn(self.describe(rejected));
        }
        if context.report.first_reject.is_none() {
            context.report.first_reject = Some(self.describe(rejected));
        }
        if let Some(metrics) = context.dashboard_metrics()
            && metrics.recent_lines.len() < SHOWN_LINES
        {
            metrics
                .recent_lines
                .push((RecentList::Rejects, self.describe(rejected)));
        }

        let counts = &mut context.report.counts;
        counts.add(ROWS_REJECTED, 1);
        counts.add(ROWS_LATE, is_late.into());
        counts.add(&format!("{REJECTED_BY_REASON}.{}", category(&rejected.reason)), 1);
        Ok(())
    }

    /// Describes a rejected row for a message: where it is, why it was rejected, and how it begins.
    fn describe(&self, rejected: &RejectedRow) -> String {
        let file = &self.layout.files[rejected.file];
        let line = rejected.line;
        let reason = if rejected.reason == LATE {
            "the row came after the job had passed its time (see --lateness)"
        } else {
            &rejected.reason
        };
        let quoted = format!("{:.QUOTED_CHARS$}", rejected.text);
        let is_cut = rejected.text.chars().nth(QUOTED_CHARS).is_some();
        let ellipsis = if is_cut { "…" } else { "" };
        format!("{file}, line {line}: {reason}: {quoted:?}{ellipsis}")
    }
}

/// Returns a reason without the cell that it quotes, so that there are few categories to count.
fn category(reason: &str) -> String {
    if reason.starts_with(NO_COLUMN) {
        return NO_COLUMN.to_owned();
    }
    if reason.starts_with('"')
        && let Some((_, rest)) = reason.rsplit_once(" in column ")
    {
        return format!("a cell in column {rest}");
    }
    if reason.starts_with("column \"")
        && let Some((column, _)) = reason.split_once("\": ")
    {
        return format!("a cell in {column}\" does not fit");
    }
    reason.to_owned()
}

impl Stage for RejectCollector {
    fn step(&mut self, context: &mut StageContext) -> Result<()> {
        let next_row = self.receive_rejects(context)?;

        let mut list = ListEntries {
            index: self.index as u64,
            entries: Vec::new(),
        };
        while let Some(entry) = self.pending.first_entry().filter(|entry| *entry.key() < next_row) {
            let rejected = entry.remove();
            self.report(&rejected, context)?;
            if context.is_read(self.output) {
                list.entries.push(rejected);
            }
        }

        context.send_local(self.output, vec![list]);
        Ok(())
    }

    fn save(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.add(RestoreTarget::FIRST_WORKER, &self.pending)
    }

    fn restore(&mut self, piece: &[u8]) -> Result<()> {
        let mut restored = decode(piece)?;
        self.pending.append(&mut restored);
        Ok(())
    }
}
