//! Cleans one series with a method alone, without the engine: one value a line in, one a line out.
//!
//! ```sh
//! cargo run -p desilt-series --example clean_lines -- adaptive < values.txt
//! ```
//!
//! The argument is `adaptive` or `variance`. A line that holds no number is copied.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use desilt_series::{Adaptive, Pause, SeriesMethod, Variance};

fn clean(method: impl SeriesMethod) -> io::Result<()> {
    let mut lines: Vec<String> = io::stdin().lines().collect::<Result<_, _>>()?;
    let (places, values): (Vec<usize>, Vec<f64>) = (lines.iter().enumerate())
        .filter_map(|(place, line)| Some((place, line.trim().parse::<f64>().ok()?)))
        .filter(|(_, value)| value.abs() <= 1e100)
        .unzip();

    let (mut state, mut repairs) = (method.start("", 0), Vec::new());
    method.push(&mut state, &values, &mut repairs);
    method.pause(&mut state, Pause::End, &mut repairs);

    for repair in repairs {
        lines[places[repair.index as usize]] = repair.value.to_string();
    }
    let mut output = BufWriter::new(io::stdout().lock());
    lines.iter().try_for_each(|line| writeln!(output, "{line}"))?;
    output.flush()
}

fn main() -> io::Result<ExitCode> {
    match std::env::args().nth(1).as_deref() {
        Some("adaptive") => clean(Adaptive::default())?,
        Some("variance") => clean(Variance::default())?,
        _ => {
            eprintln!("usage: clean_lines adaptive|variance < values.txt");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}
