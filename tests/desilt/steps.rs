//! The steps that follow a key through time: calendar windows, `resample`, `dedupe` and `alert`.

use std::time::Duration;

use desilt::tables::{self, Fill};
use desilt::windows::{Length, Window};
use desilt::{Job, Options};

use crate::support::Scratch;

/// Jobs that have every kind of state of these steps. They suit the log of [`Scratch::with_log`].
const STATEFUL_JOBS: [&str; 4] = [
    "filter = \"depth > 5\"\nresample = { every = \"700ms\" }\nderive = { change = \"speed - lag(speed, 2)\" }",
    "derive = { band = \"round(speed)\" }\ndedupe = { columns = [\"band\"], within = \"4s\" }\nalert = { silent = \"3s\" }",
    "alert = { when = \"rpm > lag(rpm)\", for = \"1500ms\" }",
    "filter = \"depth > 5\"\nwindow = { sliding = { size = \"6s\", every = \"2s\" }, empty = true, compute = { \
     m = \"median(speed)\", i = \"integral(fuel)\", c = \"circular_avg(rpm)\", g = \"increase(coolant)\", s = \"stddev(rpm)\" } }",
];

/// Returns the output of a job with these steps over these rows.
#[track_caller]
fn output(rows: &str, steps: &str, flags: &str) -> String {
    Scratch::new()
        .write("log.csv", rows)
        .job(steps)
        .ok(&format!("run job.toml {flags}"))
        .stdout
}

/// Returns a row for each of so many hours.
fn hourly(first: &str, hours: i64) -> String {
    let first: jiff::Timestamp = first.parse().unwrap();
    let row = |hour| format!("{},a,1\n", first + jiff::SignedDuration::from_hours(hour));
    format!("time,machine,v\n{}", (0..hours).map(row).collect::<String>())
}

#[test]
fn a_day_is_a_local_day_of_23_24_or_25_hours() {
    let days = |first, hours, settings: &str| {
        let steps = format!(
            "window = {{ {settings}, compute = {{ n = \"count()\" }} }}\n\
             derive = {{ start = \"strftime(window_start, '%m-%d %H')\" }}\nselect = [\"start\", \"n\"]"
        );
        output(&hourly(first, hours), &steps, "--time-zone Europe/Vienna").replace("start,n\n", "")
    };
    let spring = "2025-03-28T23:00:00Z";
    assert_eq!(
        days(spring, 71, "tumbling = \"1 day\""),
        "03-29 00,24\n03-30 00,23\n03-31 00,24\n"
    );
    assert_eq!(
        days("2025-10-24T22:00:00Z", 73, "tumbling = \"1d\""),
        "10-25 00,24\n10-26 00,25\n10-27 00,24\n"
    );
    for origin in [
        "\"2020-07-01T06:00:00+02:00\"",
        "\"2030-01-01 06:00\"",
        "2030-01-01T06:00:00",
    ] {
        assert_eq!(
            days(spring, 53, &format!("tumbling = \"1 day\", origin = {origin}")),
            "03-28 06,6\n03-29 06,23\n03-30 06,24\n"
        );
    }
    assert_eq!(days(spring, 71, "tumbling = \"1 week\""), "03-24 00,47\n03-31 00,24\n");
    assert_eq!(days(spring, 72, "tumbling = \"1 month\""), "03-01 00,71\n04-01 00,1\n");
    assert_eq!(days(spring, 25, "tumbling = \"24h\""), "03-28 01,1\n03-29 01,24\n");

    let shifts = "tumbling = \"8h\", origin = \"2025-01-01 06:00\"";
    assert_eq!(
        days("2025-03-29T13:00:00Z", 23, shifts),
        "03-29 14,8\n03-29 22,7\n03-30 06,8\n"
    );
    assert_eq!(
        days("2025-10-25T12:00:00Z", 25, shifts),
        "10-25 14,8\n10-25 22,9\n10-26 06,8\n"
    );
    let overlapping = "sliding = { size = \"3h\", every = \"2h\" }, origin = \"2025-01-01 00:00\"";
    assert_eq!(
        days("2025-03-30T00:00:00Z", 4, overlapping),
        "03-30 00,1\n03-30 03,2\n03-30 04,2\n"
    );
}

#[test]
fn days_fall_into_their_month() {
    let steps = "window = { tumbling = \"1 day\", compute = { n = \"count()\" } }\n\
                 window = { tumbling = \"1 month\", compute = { days = \"count()\", hours = \"sum(n)\" } }\n\
                 select = [\"days\", \"hours\"]";
    let rows = hourly("2025-09-30T22:00:00Z", 745 + 720);
    assert_eq!(
        output(&rows, steps, "--time-zone Europe/Vienna --chunk-bytes 500"),
        "days,hours\n31,745\n30,720\n"
    );
}

#[test]
fn empty_windows_run_from_a_key_s_first_row_to_the_end_of_the_input() {
    let step = "window = { tumbling = \"10s\", empty = true, compute = { n = \"count()\", v = \"avg(v)\" } }";
    assert_eq!(
        output("time,machine,v\n1,a,2\n15,b,3\n31,a,4\n", step, ""),
        "machine,window_start,window_end,n,v\na,0,10,1,2\na,10,20,0,\nb,10,20,1,3\na,20,30,0,\nb,20,30,0,\n\
         a,30,40,1,4\nb,30,40,0,\n"
    );
}

/// A sliding window merges the states of its panes, and must give what one pass over its rows gives.
#[test]
fn the_aggregates_of_series_agree_with_their_definitions_in_sliding_windows() {
    let scratch = Scratch::with_log(700);
    scratch.job(
        "filter = \"depth < 24\"\nwindow = { sliding = { size = \"12s\", every = \"4s\" }, compute = { i = \"integral(rpm)\", \
         w = \"time_weighted_avg(rpm)\", g = \"increase(rpm)\", c = \"circular_avg(rpm)\", m = \"median(rpm)\" } }",
    );
    scratch.ok("run job.toml -o out.csv");
    let second = |time: &str| time.parse::<jiff::Timestamp>().unwrap().as_second() as f64;
    let mut log = scratch.rows("log.csv");
    log.retain(|row| row[5].parse().is_ok_and(|depth: f64| depth < 24.0));

    let mut checked = 0;
    for window in scratch.rows("out.csv") {
        let times = second(&window[1])..second(&window[2]);
        let rows = log
            .iter()
            .filter(|row| row[1] == window[0] && times.contains(&second(&row[0])));
        let points: Vec<(f64, f64)> = rows
            .filter_map(|row| Some((second(&row[0]), row[3].parse().ok()?)))
            .collect();
        let [(first_time, _), .., (last_time, _)] = points[..] else {
            continue;
        };

        let pairs = || points.iter().zip(&points[1..]);
        let area: f64 = pairs().map(|(a, b)| (a.1 + b.1) / 2.0 * (b.0 - a.0)).sum();
        let growth: f64 = pairs()
            .map(|(a, b)| if b.1 < a.1 * 0.999 { b.1 } else { b.1 - a.1 })
            .sum();
        let sum_of = |part: fn(f64) -> f64| points.iter().map(|point| part(point.1.to_radians())).sum::<f64>();
        let direction = sum_of(f64::sin).atan2(sum_of(f64::cos)).to_degrees().rem_euclid(360.0);
        let mut sorted: Vec<f64> = points.iter().map(|point| point.1).collect();
        sorted.sort_by(f64::total_cmp);
        let median = (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0;

        for (found, expected) in window[3..].iter().zip([
            area,
            area / (last_time - first_time),
            growth.max(0.0),
            direction,
            median,
        ]) {
            assert!(
                (found.parse::<f64>().unwrap() - expected).abs() < 1e-6,
                "{window:?}: {expected}"
            );
        }
        checked += 1;
    }
    assert!(checked > 100);
}

#[test]
fn resample_fills_each_number_from_its_own_neighbours_and_leaves_long_gaps() {
    let rows = "v;time;machine;state;w\n1,5;5;a;on;0\n;15;a;off;ERR\n4,5;35;a;on;3\n7;200;a;on;1\n9;210;a;on;2\n";
    let scratch = Scratch::new();
    scratch.write("log.csv", rows).job("resample = { every = \"10s\" }");
    assert_eq!(
        scratch.ok("run job.toml").said(&["`limit`: 1"]).stdout,
        "v,time,machine,state,w\n2,10,a,on,0.5\n3,20,a,off,1.5\n4,30,a,off,2.5\n7,200,a,on,1\n9,210,a,on,2\n"
    );
    assert_eq!(
        output(
            rows,
            "resample = { every = \"1min\", fill = \"previous\", limit = \"3min\" }",
            ""
        ),
        "v,time,machine,state,w\n4.5,60,a,on,3\n4.5,120,a,on,3\n4.5,180,a,on,3\n"
    );
}

#[test]
fn resample_keeps_nested_members_and_long_identifiers() {
    let row = |time: u8, id: u8| {
        format!(
            "{{\"time\":{time},\"machine\":\"a\",\"at\":{{\"x\":{time},\"fix\":\"rtk\"}},\"id\":1234567890123456{id}}}\n"
        )
    };
    assert_eq!(
        output(&(row(1, 7) + &row(3, 9)), "resample = { every = \"1s\" }", ""),
        row(1, 7) + &row(2, 7) + &row(3, 9)
    );
}

#[test]
fn a_rust_job_has_the_same_steps() -> desilt::Result<()> {
    let scratch = Scratch::with_log(2000);
    scratch.job(
        "dedupe = { columns = [\"rpm\"], within = \"2s\" }\nresample = { every = \"1s\", fill = \"previous\" }\n\
         filter = \"rpm != lag(rpm)\"\nalert = { when = \"rpm > lag(rpm)\", for = \"1s\" }\nalert = { silent = \"5s\" }\n\
         window = { tumbling = \"1 day\", compute = { n = \"count()\", m = \"median(rpm)\" } }",
    );
    let expected = scratch.ok("run job.toml").stdout;

    let mut options = Options::default();
    options.inputs = vec![scratch.path("log.csv").display().to_string()];
    options.output = Some(scratch.path("out.csv").display().to_string());
    options.read.key = Some("machine".to_owned());
    options.read.time = Some("time".to_owned());
    options.quiet = true;
    let mut job = Job::open(options)?;
    let seconds = Duration::from_secs;
    let table = tables::dedupe("repeats", job.input()?, &["rpm"], seconds(2))?;
    let table = tables::resample("seconds", table, seconds(1), Fill::Previous, None)?;
    let table = tables::filter(table, "rpm != lag(rpm)")?;
    let table = tables::alert_when("rising", table, "rpm > lag(rpm)", seconds(1))?;
    let table = tables::alert_on_silence("calm", table, seconds(5))?;
    let days = Window::tumbling(Length::Days(1))?;
    tables::window("days", table, days, &[("n", "count()"), ("m", "median(rpm)")])?.write(job.options().output());
    job.execute()?;

    assert_eq!(scratch.rows("out.csv").len(), 7);
    assert_eq!(scratch.text("out.csv"), expected);
    Ok(())
}

#[test]
fn a_rust_job_has_both_joins() -> desilt::Result<()> {
    let scratch = Scratch::new();
    scratch
        .write("left.csv", "time,machine,rpm\n10,a,850\n20,a,900\n")
        .write("right.csv", "time,machine,gear\n11,a,3\n");
    let path = |name| scratch.path(name).display().to_string();
    for (interval, expected) in [(None, vec!["", "3"]), (Some(Duration::from_secs(2)), vec!["3"])] {
        let mut options = Options::default();
        options.inputs = vec![path("left.csv")];
        options.further_inputs = vec![path("right.csv")];
        options.read.key = Some("machine".to_owned());
        options.read.time = Some("time".to_owned());
        let read_options = options.read.clone();

        let mut job = Job::open(options)?;
        let left = job.input()?;
        let right = job.read(&[path("right.csv")], &read_options)?;
        let joined = match interval {
            None => tables::join_as_of("gears", left, right)?,
            Some(interval) => tables::join_within("gears", left, right, interval)?,
        };
        joined.write(&path("out.csv"));
        job.execute()?;
        assert_eq!(scratch.column("out.csv", 4), expected);
    }
    Ok(())
}

#[test]
fn dedupe_drops_repeats_and_counts_them() {
    let rows = "time,machine,tag,rssi\n1,a,007,1\n1,a,007,1\n2,a,7,2\n2,b,007,3\n6,a,007,4\n7,a,007,5\n";
    let scratch = Scratch::new();
    scratch
        .write("log.csv", rows)
        .job("dedupe = { columns = [\"tag\"], within = \"5s\" }");
    assert_eq!(
        scratch.ok("run job.toml --summary summary.json").stdout,
        "time,machine,tag,rssi\n1,a,007,1\n2,a,7,2\n2,b,007,3\n7,a,007,5\n"
    );
    assert_eq!(scratch.json("summary.json")["rows_repeated"], 2);
    assert_eq!(output(rows, "dedupe = {}", ""), rows.replacen("1,a,007,1\n", "", 1));
}

#[test]
fn an_alert_fires_at_its_instant_and_the_end_of_a_file_fires_nothing() {
    let rows = "machine,time,temp,Status\na,0,81,ok\nb,5,90,ok\nb,10,70,ok\na,20,85,warn\na,50,86,warn\na,60,70,ok\nb,300,99,ok\n";
    assert_eq!(
        output(rows, "alert = { when = \"temp > 80\", for = \"30s\" }", ""),
        "machine,time,temp,input_Status,status,since\na,30,85,warn,firing,0\na,60,70,ok,resolved,0\n"
    );
    assert_eq!(
        output(rows, "alert = { silent = \"3min\" }", ""),
        "machine,time,temp,input_Status,status,since\nb,190,70,ok,firing,10\na,240,70,ok,firing,60\nb,300,99,ok,resolved,10\n"
    );
}

#[test]
fn a_row_without_the_condition_s_values_neither_breaks_nor_begins_an_alert() {
    let rows = "machine,time,temp\na,0,90\na,10,\na,20,91\na,40,\na,50,70\n";
    for when in ["temp > 80", "NOT (temp <= 80)"] {
        assert_eq!(
            output(rows, &format!("alert = {{ when = {when:?}, for = \"30s\" }}"), ""),
            "machine,time,temp,status,since\na,30,91,firing,0\na,50,70,resolved,0\n"
        );
    }
    assert_eq!(
        output(
            rows,
            "alert = { when = \"temp IS NULL\" }\nselect = [\"time\", \"status\"]",
            ""
        ),
        "time,status\n10,firing\n20,resolved\n40,firing\n50,resolved\n"
    );
}

#[test]
fn each_test_of_an_alert_keeps_its_outcome_until_a_row_has_its_values() {
    let changes = |rows: &str, when: &str| {
        let steps = format!("alert = {{ when = {when:?}, for = \"2s\" }}\nselect = [\"time\", \"status\"]");
        output(&format!("machine,time,t,h\n{rows}"), &steps, "").replace("time,status\n", "")
    };
    let in_turns = "a,0,90,\na,1,,50\na,2,90,\na,3,,50\na,4,90,\na,5,,50\na,6,70,\na,7,,50\n";
    for (when, expected) in [
        ("t > 80 AND h > 40", "3,firing\n6,resolved\n"),
        ("NOT (t <= 80 OR h <= 40)", "3,firing\n6,resolved\n"),
        ("t > 80 OR h > 90", "2,firing\n6,resolved\n"),
        ("t NOT BETWEEN 60 AND 95 OR h NOT IN (50, 51)", ""),
    ] {
        assert_eq!(changes(in_turns, when), expected, "{when}");
    }
    let without_h = "a,0,90,\na,3,90,\na,4,70,\nb,5,1,1\n";
    assert_eq!(changes(without_h, "t > 80 OR h > 90"), "2,firing\n4,resolved\n");
    let of_two_sensors = "a,0,1,90\na,1,2,\na,9,2,20\n";
    assert_eq!(changes(of_two_sensors, "t = 2 AND h > 80"), "");
    let broken_early = "a,0,90,50\na,1,70,\na,2,90,\na,9,90,\n";
    assert_eq!(changes(broken_early, "t > 80 AND h > 40"), "4,firing\n");
}

#[test]
fn a_counter_whose_last_digit_wavers_has_not_restarted() {
    let rows = "machine,time,m\na,0,50000.2\na,1,50000.3\na,2,50000.2\na,3,50000.5\na,4,2\n";
    let steps = "window = { tumbling = '1h', compute = { grown = 'round(increase(m), 1)' } }\nselect = ['grown']";
    assert_eq!(output(rows, steps, ""), "grown\n2.3\n");
    assert_eq!(
        output("machine,time,m\na,0,50000.3\na,1,50000.2\n", steps, ""),
        "grown\n0\n"
    );
}

#[test]
fn a_word_that_comes_late_among_numbers_is_found_as_the_error_advises() {
    let zeros: String = (0..3000).map(|second| format!("a,{second},0\n")).collect();
    let rows = format!("machine,time,code\n{zeros}a,3000,E42\n");
    Scratch::new()
        .write("log.csv", &rows)
        .job("filter = \"code = 'E42'\"")
        .run("run job.toml")
        .failed(2, &["CAST(column AS TEXT)"]);
    assert_eq!(
        output(&rows, "filter = \"CAST(code AS TEXT) = 'E42'\"", ""),
        "machine,time,code\na,3000,E42\n"
    );
}

#[test]
fn a_name_that_could_mean_missing_stays_among_other_names() {
    let rows = "machine,time,region,v\na,1,NA,NA\na,1,none,NA\na,1,EU,1\na,1,N/A,2\n";
    assert_eq!(
        output(rows, "dedupe = {}", ""),
        "machine,time,region,v\na,1,NA,\na,1,none,\na,1,EU,1\na,1,,2\n"
    );
    let scratch = Scratch::new();
    scratch.write("log.csv", rows).job("select = [\"region\"]");
    scratch.ok("run job.toml -o out.jsonl");
    assert!(
        scratch
            .text("out.jsonl")
            .starts_with("{\"region\":\"NA\"}\n{\"region\":\"none\"}\n")
    );
    scratch.ok("run job.toml --na NA -o out.jsonl");
    assert!(scratch.text("out.jsonl").starts_with("{\"region\":null}\n"));
}

#[test]
fn a_long_identifier_keeps_its_digits_in_a_choice_and_a_cast() {
    let rows = "machine,time,id\na,0,9007199254740993\na,1,\na,2,99007199254740993000\n";
    let steps = "derive = { a = \"coalesce(id, 0)\", b = \"CAST(id AS BIGINT)\" }\nselect = [\"a\", \"b\"]";
    assert_eq!(
        output(rows, steps, ""),
        "a,b\n9007199254740993,9007199254740993\n0,\n99007199254740993000,\n"
    );
}

#[test]
fn a_mistake_in_a_step_is_shown_with_its_line() {
    let scratch = Scratch::new();
    scratch.write("log.csv", "time,machine,v\n1,a,5\n");
    for (step, words) in [
        ("resample = { evry = \"1s\" }", "did you mean `every`"),
        ("resample = { every = \"0s\" }", "above 0"),
        (
            "resample = { every = \"1s\", fill = \"prev\" }",
            "did you mean `previous`",
        ),
        ("resample = { every = \"1ms\", limit = \"1 day\" }", "a million"),
        ("dedupe = { columns = [\"w\"] }", "no column \"w\""),
        ("alert = { when = \"v\" }", "a condition is needed"),
        ("alert = { silent = \"1s\", for = \"1s\" }", "either"),
        ("alert = { silent = \"0s\" }", "longer than 0"),
        (
            "window = { session = \"1s\", empty = true, compute = {} }",
            "only tumbling and sliding",
        ),
        (
            "window = { sliding = { size = \"1 month\", every = \"1 day\" }, compute = {} }",
            "months differ",
        ),
        (
            "window = { count = 2, compute = { x = \"lag(avg(v))\" } }",
            "`derive` after",
        ),
    ] {
        scratch.job(step).run("run job.toml").failed(2, &["job.toml:6", words]);
    }
}

#[test]
fn the_steps_give_the_same_on_any_workers_and_across_crashes() {
    let scratch = Scratch::with_log(6000);
    for steps in STATEFUL_JOBS {
        scratch.job(steps);
        scratch.assert_same_on_any_workers("run job.toml -o out.csv", &["out.csv"]);
        scratch.assert_survives_kills("run job.toml -o out.csv", &["out.csv"]);
    }
}

/// Returns the header of a table, and each machine's rows in their order. A live job has no order across keys.
#[cfg(unix)]
fn by_machine(table: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = table.lines().collect();
    let column = lines[0].split(',').position(|name| name == "machine").unwrap();
    lines[1..].sort_by_key(|line| line.split(',').nth(column));
    lines
}

#[test]
#[cfg(unix)]
fn the_steps_give_the_same_on_a_live_feed() {
    use crate::support::{free_address, send};

    let scratch = Scratch::with_log(3000);
    for steps in STATEFUL_JOBS {
        let expected = scratch.job(steps).ok("run job.toml").stdout;
        let address = free_address();
        scratch.write(
            "live.toml",
            scratch.text("job.toml").replace("log.csv", &format!("tcp://{address}")),
        );
        let job = scratch.live("run live.toml --lateness 5s --max-delay 1h -w 2");
        send(&address, scratch.bytes("log.csv"));
        job.reach("rows_in", 3000);
        assert!(by_machine(&job.stop().stdout) == by_machine(&expected), "{steps}");
    }
}
