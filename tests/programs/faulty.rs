//! A program whose operator panics on a negative value.

use std::process::ExitCode;

use desilt::{Context, Job, KeyedOperator};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Row {
    key: String,
    value: f64,
}

struct Root;

impl KeyedOperator for Root {
    type In = Row;
    type Out = f64;
    type State = ();

    fn on_event(&self, (): &mut (), row: Row, cx: &mut Context<'_, f64>) {
        assert!(row.value >= 0.0, "no root of {}", row.value);
        cx.emit(row.value.sqrt());
    }
}

fn main() -> ExitCode {
    Job::run(|input| input.key_by(|row: &Row| row.key.clone()).process("root", Root))
}
