//! Each key of a live job has its own event time, through the whole engine. `fleets` simulates many more cases.

use std::io::Write;
use std::time::Instant;

use crate::support::{Ended, Scratch, connect, free_address, send, wait_until};

const MINUTES: &str = "window = { tumbling = '1min', compute = { n = 'count()' } }";

impl Scratch {
    /// Writes a job that listens at a new address, and returns that address.
    fn live_job(&self, steps: &str) -> String {
        let address = free_address();
        self.job_on(&format!("from = 'tcp://{address}'\nkey = 'k'\ntime = 'time'"), steps);
        address
    }

    /// Returns the lines of `out.csv` after its header.
    fn written(&self) -> Vec<String> {
        let text = std::fs::read_to_string(self.path("out.csv")).unwrap_or_default();
        text.lines().skip(1).map(str::to_owned).collect()
    }
}

fn rows(key: &str, times: impl IntoIterator<Item = i64>) -> String {
    let lines: String = times
        .into_iter()
        .map(|time| format!("{time},{key},20.{}\n", time % 3))
        .collect();
    format!("time,k,v\n{lines}")
}

#[test]
fn a_stop_suspends_and_other_keys_clocks_cost_no_row() {
    let scratch = Scratch::new();
    let address = scratch.live_job(MINUTES);
    let parts = [
        [rows("fast", 7200..7290), rows("a", 0..90)],
        [rows("a", 90..120), rows("fast", 7290..7320)],
    ];
    let mut sent = 0;
    for (texts, flags) in parts.iter().zip(["-w 3", "-w 1 --drain"]) {
        let job = scratch.live(&format!("run job.toml -o out.csv --strict --checkpoint state {flags}"));
        for text in texts {
            send(&address, text);
            sent += text.lines().count() as u64 - 1;
            job.reach("rows_in", sent);
        }
        job.stop();
    }
    let mut written = scratch.written();
    written.sort();
    assert_eq!(
        written,
        ["a,0,60,60", "a,60,120,60", "fast,7200,7260,60", "fast,7260,7320,60"]
    );
}

#[test]
fn silence_closes_a_window_and_only_its_rows_are_late_afterwards() {
    let scratch = Scratch::new();
    let address = scratch.live_job(&format!("clean = {{}}\n{MINUTES}"));
    let job = scratch.live("run job.toml -o out.csv --rejects rejects.csv");
    send(&address, rows("a", 0..58));
    wait_until("the window is written", || !scratch.written().is_empty());
    send(&address, rows("a", 58..70));
    job.reach("rows_late", 2);
    job.stop().said(&["passed its time", "--lateness"]);
    assert_eq!(scratch.written(), ["a,0,60,58", "a,60,120,10"]);
    assert_eq!(scratch.column("rejects.csv", 2), ["58,a,20.1", "59,a,20.2"]);
}

#[test]
fn a_row_that_comes_long_after_its_turn_counts_while_its_window_is_open() {
    for (flags, expected) in [("", "a,60,120,40"), ("--lateness 5s", "a,60,120,39")] {
        let scratch = Scratch::new();
        let address = scratch.live_job(MINUTES);
        let job = scratch.live(&format!("run job.toml -o out.csv {flags}"));
        send(&address, rows("a", (30..100).filter(|time| ![40, 70].contains(time))));
        job.reach("rows_out", 1);
        send(&address, rows("a", [70, 40]));
        job.reach("rows_in", 70);
        job.stop();
        assert_eq!(scratch.written(), ["a,0,60,29", expected]);
    }
}

/// Sends two hours of rows, and then rows in real time from a clock that has been set back, until one is not late.
///
/// Returns the directory, how the job ended, and how many rows of the new clock were not late.
fn set_clock_back(seconds: i64, steps: &str) -> (Scratch, Ended, u64) {
    let scratch = Scratch::new();
    let address = scratch.live_job(steps);
    let job = scratch.live("run job.toml -o out.csv --summary summary.json");
    let mut feed = connect(&address);
    feed.write_all(rows("a", 0..7230).as_bytes()).unwrap();
    job.reach("rows_out", 120);

    let started_at = Instant::now();
    let mut sent = 0;
    wait_until("rows count again", || {
        let time = (7230 - seconds) as f64 + started_at.elapsed().as_secs_f64();
        feed.write_all(format!("{time:.3},a,20.0\n").as_bytes()).unwrap();
        sent += 1;
        job.reach("rows_in", 7230 + sent);
        sent > job.status()["counts"]["rows_late"].as_u64().unwrap_or(0) + 5
    });
    let ended = job.stop();
    let late = scratch.json("summary.json")["rows_late"].as_u64().unwrap();
    (scratch, ended, sent - late)
}

#[test]
fn the_rows_of_a_clock_that_is_set_back_a_little_count_in_the_open_window() {
    let (scratch, ended, accepted) = set_clock_back(300, MINUTES);
    ended.said(&["\"a\" has been set back"]);
    assert_eq!(scratch.written()[120..], [format!("a,7200,7260,{}", 30 + accepted)]);
}

#[test]
fn equal_readings_of_a_clock_that_is_set_back_are_no_duplicates() {
    let (scratch, _, accepted) = set_clock_back(300, "dedupe = {}");
    assert_eq!(scratch.written().len() as u64, 7230 + accepted);
}

#[test]
fn a_key_whose_clock_is_set_back_an_hour_starts_afresh() {
    let (scratch, _, accepted) = set_clock_back(3630, MINUTES);
    let mut last_windows = scratch.written().split_off(120);
    last_windows.sort();
    assert_eq!(
        last_windows,
        [format!("a,3600,3660,{accepted}"), "a,7200,7260,30".into()]
    );
}

#[test]
fn regrouped_rows_wait_for_the_slowest_key_but_not_for_one_in_1970() {
    const START: i64 = 1_780_000_020;
    let scratch = Scratch::new();
    let address = scratch.live_job("key = 'none'");
    let job_file = scratch.text("job.toml") + MINUTES;
    let job = scratch
        .write("job.toml", job_file)
        .live("run job.toml -o out.csv --summary summary.json");
    let mut feed = connect(&address);
    feed.write_all(b"time,k,v\n").unwrap();
    let mut second = 0;
    wait_until("the first window is written", || {
        let text = format!(
            "{},fast,1\n{},slow,1\n{second},lost,1\n",
            START + 45 + second,
            START + second
        );
        feed.write_all(text.as_bytes()).unwrap();
        second += 1;
        std::thread::sleep(std::time::Duration::from_millis(50));
        scratch
            .written()
            .iter()
            .any(|line| line.starts_with(&START.to_string()))
    });
    job.stop().said(&["\"lost\"", "not waited for"]);
    assert!(
        scratch.written().contains(&format!("{START},{},75", START + 60)),
        "{:?}",
        scratch.written()
    );
}

#[test]
fn a_quiet_side_does_not_stall_a_join_and_its_late_row_is_quoted() {
    let scratch = Scratch::new();
    let other = free_address();
    let address = scratch.live_job(&format!("join = {{ from = 'tcp://{other}', as_of = true }}"));
    let job = scratch.live("run job.toml -o out.csv --rejects rejects.csv");
    send(&address, rows("a", 100..103));
    send(&other, "time,k,limit\n99,a,80\n");
    wait_until("the rows are joined", || scratch.written().len() == 3);
    send(&other, "time,k,limit\n101,a,85\n");
    job.reach("rows_late", 1);
    job.stop();
    assert_eq!(scratch.written()[2], "102,a,20.0,99,80");
    assert_eq!(scratch.column("rejects.csv", 2), ["101,a,85"]);
}

#[test]
fn other_keys_pass_a_slow_sensors_suspect_value_which_is_repaired_after_a_restart() {
    let scratch = Scratch::new();
    let address = scratch.live_job("clean = {}");
    let job = scratch.live("run job.toml -o out.csv --checkpoint state -w 2");
    let quick = rows("quick", 0..100).replace("time,k,v\n", "");
    send(
        &address,
        rows("slow", (0..200).map(|index| index * 20)) + "4000,slow,85.0\n" + &quick,
    );
    wait_until("the quick key has passed", || scratch.written().len() == 300);
    job.stop();

    let job = scratch.live("run job.toml -o out.csv --checkpoint state -w 3 --drain");
    send(&address, rows("slow", (201..220).map(|index| index * 20)));
    job.reach("rows_out", 320);
    job.stop();
    assert!(
        scratch.written()[300].starts_with("4000,slow,20."),
        "{}",
        scratch.written()[300]
    );
}

#[test]
fn keys_that_never_return_are_forgotten_within_the_memory() {
    let scratch = Scratch::new();
    let lines: String = (0..40_000)
        .map(|row| format!("{row},k{},20.{}\n", row / 2, row % 3))
        .collect();
    let command = "clean - --key k --time time --idle 1s --memory 64MiB -w 2 -o out.csv --summary summary.json";
    scratch.pipe(command, format!("time,k,v\n{lines}")).said(&["forgotten"]);
    assert_eq!(scratch.written().len(), 40_000);
    assert!(scratch.json("summary.json")["keys_expired"].as_u64() > Some(10_000));
}

#[test]
fn one_wrong_time_in_a_pipe_costs_no_row() {
    let scratch = Scratch::new();
    scratch.job_on("from = '-'\nkey = 'k'", MINUTES);
    let text = rows("a", (0..30).chain([6000]).chain(30..60));
    for flags in ["-w 1", "-w 3 --chunk-bytes 12"] {
        let ended = scratch.pipe(&format!("run job.toml --strict {flags}"), &text);
        assert_eq!(ended.stdout, "k,window_start,window_end,n\na,0,60,60\na,6000,6060,1\n");
    }
}

#[test]
fn a_first_time_that_is_years_ahead_makes_no_row_late_before_or_after_a_restart() {
    const START: i64 = 1_780_000_020;
    const WRONG: i64 = START + 10 * 365 * 86_400;
    let scratch = Scratch::new();
    let address = scratch.live_job(MINUTES);
    let parts = [
        vec![rows("a", [WRONG]), rows("b", [WRONG]), rows("a", START..START + 90)],
        vec![rows("a", START + 90..START + 120)],
    ];
    let mut sent = 0;
    for (texts, flags) in parts.iter().zip(["", "--drain"]) {
        let job = scratch.live(&format!(
            "run job.toml -o out.csv --checkpoint state --summary summary.json {flags}"
        ));
        for text in texts {
            send(&address, text);
            sent += text.lines().count() as u64 - 1;
            job.reach("rows_in", sent);
        }
        job.stop();
    }
    assert_eq!(scratch.json("summary.json")["rows_late"], 0);
    let mut written = scratch.written();
    written.sort();
    let windows = [
        ("a", START, 60),
        ("a", START + 60, 60),
        ("a", WRONG, 1),
        ("b", WRONG, 1),
    ];
    assert_eq!(
        written,
        windows.map(|(key, start, count)| format!("{key},{start},{},{count}", start + 60))
    );
}
