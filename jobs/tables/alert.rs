//! The `alert` step, which gives a row when a condition or a silence has lasted long enough, and one when it is over.

use std::time::Duration;

use desilt_batch::PackedRow;
use desilt_core::{Error, Result, Schema};
use desilt_expressions::SplitCondition;
use desilt_rows::{Alert, Trigger};
use desilt_runtime::{ResultType, Table};

use super::expression::LocatedExpr;
use super::keyed_rows::{self, Retimed, RowValues};
use super::{lags, with_binder};

/// The columns that an alert adds to a row.
const ADDED_COLUMNS: [(&str, ResultType); 2] = [("status", ResultType::Text), ("since", ResultType::Time)];

/// The prefix of a column of the input that has one of those names.
const INPUT_PREFIX: &str = "input_";

/// Adds an alert on a condition that has held for `duration`, or without one on a silence of that length.
pub(crate) fn apply(name: &str, table: Table, mut condition: Option<LocatedExpr>, duration: Duration) -> Result<Table> {
    keyed_rows::require_time(&table, "an alert")?;
    if condition.is_none() && duration.is_zero() {
        return Err(Error::usage("a silence must be longer than 0"));
    }

    let kept = keyed_rows::all_columns(&table);
    let (table, _) = lags::add_columns(name, table, &mut Vec::from_iter(&mut condition))?;
    let mut trigger = Trigger::Silence;
    let values = with_binder(&table, |mut binder| {
        let mut exprs = Vec::new();
        if let Some(condition) = &condition {
            let bound = condition.bind(|expr| binder.bind_condition(expr))?;
            let SplitCondition { tests, formula } = SplitCondition::of(bound);
            exprs.extend(tests.into_iter().map(|test| (test, ResultType::Truth)));
            trigger = Trigger::Condition(formula);
        }
        let (needs, _) = binder.finish();
        Ok(RowValues { exprs, needs })
    })?;

    let retimed = Retimed::new(&table, &kept, &[])?;
    let (rows, format) = keyed_rows::read(table, &retimed.passed, values)?;
    let added_names = Schema::new(ADDED_COLUMNS.map(|(name, _)| name));
    let format = format.prefixed(INPUT_PREFIX, |name| added_names.find(name).is_ok());
    let changes = rows.process(name, Alert::new(trigger, duration, PackedRow::bytes));
    let added = ADDED_COLUMNS.map(|(name, result_type)| (vec![name.to_owned()], result_type));
    retimed.into_table(name, changes, format, added.into())
}
