//! desilt with one more step for job files: `silence = { after = "30s" }` tells of each key that has stopped sending.

use std::time::Duration;

use desilt::{Context, KeyedOperator, Program, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Silence {
    #[serde(deserialize_with = "desilt::deserialize_duration")]
    after: Duration,
}

#[derive(Serialize, Deserialize)]
struct Reading {
    speed: Option<f64>,
}

impl KeyedOperator for Silence {
    type In = Reading;
    type Out = Reading;
    /// The key's deadline, and its last speed.
    type State = (Timestamp, Option<f64>);

    fn on_event(&self, state: &mut Self::State, reading: Reading, cx: &mut Context<'_, Reading>) {
        cx.cancel_timer(state.0);
        *state = (cx.watermark() + self.after, reading.speed);
        cx.set_timer(state.0);
    }

    fn on_timer(&self, state: &mut Self::State, _: Timestamp, cx: &mut Context<'_, Reading>) {
        cx.emit(Reading { speed: state.1 });
        cx.clear();
    }
}

fn main() -> std::process::ExitCode {
    Program::new().operator::<Silence>("silence").main()
}
