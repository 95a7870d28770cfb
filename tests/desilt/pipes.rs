//! A file that comes through a pipe gives what the file would, and a pipe that stays open is read as a feed.

use std::fs;

use crate::support::{Scratch, wait_until};

const MINUTES: &str = "window = { tumbling = '1min', compute = { n = 'count()' } }";

/// Returns a row for each key and time, with all the rows of one key before those of the next.
fn sorted_by_key(keys: &[&str], times: impl Iterator<Item = i64> + Clone) -> String {
    let mut text = "time,k,v\n".to_owned();
    for key in keys {
        for time in times.clone() {
            let value = if time == 500 { 85 } else { 20 };
            text += &format!("{time},{key},{value}.{}\n", time % 3);
        }
    }
    text
}

#[test]
fn a_piped_file_in_any_order_gives_what_the_file_gives() {
    let scratch = Scratch::new();
    scratch.job_on("from = 'in.csv'\nkey = 'k'", &format!("clean = {{}}\n{MINUTES}"));
    scratch.write("piped.toml", scratch.text("job.toml").replace("in.csv", "-"));
    let keys = ["a", "b", "c"];
    for text in [sorted_by_key(&keys, 0..900), sorted_by_key(&keys, (0..900).rev())] {
        scratch.write("in.csv", &text);
        let windows = scratch.ok("run job.toml --strict").stdout;
        assert_eq!(windows.matches(",60\n").count(), 45);
        let cleaned = scratch.ok("clean in.csv --key k --time time --strict").stdout;
        assert!(!cleaned.contains(",85."));

        for flags in ["-w 1", "-w 3 --chunk-bytes 700", "--processes 2"] {
            assert_eq!(scratch.pipe(&format!("run piped.toml {flags}"), &text).stdout, windows);
            assert!(
                scratch
                    .pipe(&format!("clean - --key k --time time {flags}"), &text)
                    .stdout
                    == cleaned
            );
        }
    }
}

#[test]
fn a_pipe_that_stays_open_gives_results_in_spite_of_a_wrong_time() {
    let scratch = Scratch::new();
    scratch.job_on("from = '-'\nkey = 'k'", MINUTES);
    let times = (0..30)
        .chain([900_000_000])
        .chain([50, 51])
        .chain(30..50)
        .chain(52..40_000);
    let mut job = scratch.start("run job.toml -o out.csv --strict --chunk-bytes 9000");
    job.send(sorted_by_key(&["a"], times));
    wait_until("the first window is written", || {
        fs::read_to_string(scratch.path("out.csv.partial")).is_ok_and(|text| text.contains("a,0,60,60\n"))
    });
    job.wait().succeeded();
}

#[test]
fn a_pipe_that_stays_open_is_refused_if_many_of_its_rows_are_late() {
    let scratch = Scratch::new();
    scratch.job_on("from = '-'\nkey = 'k'", MINUTES);
    let mut job = scratch.start("run job.toml -o out.csv --chunk-bytes 9000");
    job.send(sorted_by_key(&["a", "b"], 0..20_000));
    job.wait_with_open_input()
        .failed(1, &["out of time order", "save it as a file", "--lateness"]);
    assert!(!scratch.path("out.csv").exists());
}
