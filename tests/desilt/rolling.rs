//! Outputs that are split into rolling files, by columns and by event time.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;
use std::{fs, thread};

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::support::tables::FORMATS;
use crate::support::{Scratch, wait_until};

/// A job that copies its live input to hourly Parquet files.
const LIVE_JOB: &str = "[input]\nfrom = '-'\nkey = 'k'\ntime = 't'\nmax-delay = '1s'
    [output]\nto = 'out/{k}/{time:%H}.parquet'\n";

/// Returns the sorted paths of the files below a directory. Hidden ones are left out.
fn files_in(scratch: &Scratch, directory: &str) -> Vec<String> {
    let mut files = Vec::new();
    for name in scratch.list(directory).iter().filter(|name| !name.starts_with('.')) {
        let path = format!("{directory}/{name}");
        if scratch.path(&path).is_dir() {
            files.extend(files_in(scratch, &path));
        } else {
            files.push(path);
        }
    }
    files
}

/// Returns the numbers in the column `n` of a live job's Parquet file.
fn numbers_in(scratch: &Scratch, file: &str) -> Vec<u64> {
    let batch = scratch.read_parquet(file);
    let numbers = batch["n"].as_primitive::<Float64Type>().values();
    numbers.iter().map(|&number| number as u64).collect()
}

/// Returns rows of three keys, a minute apart. The column `n` counts them.
fn counted_rows(numbers: std::ops::Range<u64>) -> String {
    let mut text = "k,t,n\n".to_owned();
    for number in numbers {
        writeln!(text, "k{},{},{number}", number % 3, number * 60).unwrap();
    }
    text
}

#[test]
fn each_file_has_the_rows_of_its_name_in_every_format() {
    let scratch = Scratch::new();
    scratch.copy_in("examples");
    let clean = "clean examples/weather.csv --key station";
    scratch.ok(&format!("{clean} --time time -o all.csv"));
    let text = scratch.text("all.csv");
    let (header, lines) = text.split_once('\n').unwrap();
    let mut expected: BTreeMap<String, String> = BTreeMap::new();
    for line in lines.lines() {
        let name = format!("{}/{}", line.split(',').nth(1).unwrap(), &line[..10]);
        *expected.entry(name).or_insert(format!("{header}\n")) += &format!("{line}\n");
    }
    assert!(expected.len() > 3);

    for format in FORMATS.into_iter().chain(["csv.gz"]) {
        scratch.ok(&format!("{clean} -o '{format}/{{station}}/{{time:%F}}.{format}'"));
        let names = expected.keys().map(|name| format!("{format}/{name}.{format}"));
        assert_eq!(files_in(&scratch, format), names.collect::<Vec<_>>());
        assert!(scratch.list(format).iter().all(|name| !name.starts_with('.')));
    }
    for (name, text) in &expected {
        assert_eq!(&scratch.text(&format!("csv/{name}.csv")), text);
        let unpacked = scratch.shell(&format!("gzip -dc csv.gz/{name}.csv.gz"));
        assert_eq!(&unpacked.stdout, text);
        let temperatures = scratch.column(&format!("csv/{name}.csv"), 2);
        let expected: Vec<Option<f64>> = temperatures.iter().map(|cell| cell.parse().ok()).collect();
        let lines = scratch.text(&format!("jsonl/{name}.jsonl"));
        let in_json = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap()["temp"].as_f64();
        assert_eq!(lines.lines().map(in_json).collect::<Vec<_>>(), expected);
        let batch = scratch.read_parquet(&format!("parquet/{name}.parquet"));
        let in_parquet = batch["temp"].as_primitive::<Float64Type>().iter();
        assert_eq!(in_parquet.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn files_depend_neither_on_workers_nor_on_kills() {
    let scratch = Scratch::new();
    scratch.write("in.csv", counted_rows(0..2500));
    let job = "[input]\nfrom = 'in.csv'\nkey = 'k'\ntime = 't'\n[[step]]\nderive = { before = 'lag(n)' }
        [[output]]\nto = 'out/{k}/{time:%d}.parquet'\n[[output]]\nto = 'out/{k}/{time:%d}.csv'";
    scratch.write("job.toml", job);
    scratch.ok("run job.toml");
    let files = files_in(&scratch, "out");
    assert_eq!(files.len(), 12);
    let tables = files.iter().filter(|file| file.contains(".parquet"));
    let rows: usize = tables.map(|file| scratch.read_parquet(file).num_rows()).sum();
    assert_eq!(rows, 2500);

    let names: Vec<&str> = files.iter().map(String::as_str).collect();
    scratch.assert_same_on_any_workers("run job.toml", &names);
    scratch.assert_survives_kills("run job.toml", &names);
    assert_eq!(files_in(&scratch, "out"), [""; 0]);
}

#[test]
fn a_finished_job_does_not_write_a_file_again_that_was_moved_away() {
    let scratch = Scratch::new();
    scratch.write("in.csv", counted_rows(0..9));
    let command = "clean in.csv --key k --columns n -o 'out/{k}.csv' --checkpoint state";
    scratch.ok(command);
    fs::remove_file(scratch.path("out/k1.csv")).unwrap();
    scratch.ok(command);
    assert_eq!(scratch.list("out"), ["k0.csv", "k2.csv"]);
}

#[test]
fn no_value_leads_out_of_the_folder_or_hides_a_file() {
    let scratch = Scratch::new();
    let outside = scratch.path("outside").display().to_string();
    let long = "x".repeat(5000);
    let values = [
        "..",
        "../up",
        &outside,
        "a\\..\\b",
        ".",
        "_a",
        "a\0",
        "",
        "é:1",
        &long,
        &long[1..],
    ];
    let lines = values.map(|value| serde_json::json!({"k": value, "v": 1}).to_string());
    scratch.write("in.jsonl", lines.join("\n"));

    scratch.ok("replay in.jsonl --speed max -o 'deep/out/{k}/{k}'");
    assert_eq!(scratch.list("."), ["deep", "in.jsonl"]);
    assert_eq!(scratch.list("deep"), ["out"]);
    let files = files_in(&scratch, "deep/out");
    assert!(files.iter().all(|file| file.split('/').count() == 4), "{files:?}");
    assert!(files.contains(&"deep/out/é%3A1/é%3A1".to_owned()), "{files:?}");
    let mut found: Vec<String> = files.iter().map(|file| scratch.text(file)).collect();
    let mut expected = lines.map(|line| line + "\n");
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn no_value_replaces_an_input_another_output_or_a_stranger_s_file() {
    let scratch = Scratch::new();
    let input = "k,v\nin,1\nlist,2\nold,3\n";
    scratch.write("in.csv", input).write("old.csv", "of a stranger");
    scratch.ok("clean in.csv --key k -o '{k}.csv' --rejects list.csv");
    assert_eq!(
        scratch.list("."),
        ["in.csv", "in~2.csv", "list.csv", "list~2.csv", "old.csv", "old~2.csv"]
    );
    assert_eq!(scratch.text("in.csv"), input);
    assert_eq!(scratch.text("old.csv"), "of a stranger");
    assert_eq!(scratch.text("old~2.csv"), "k,v\nold,3\n");
}

#[test]
fn a_run_replaces_the_files_of_its_own_input_and_no_others() {
    let morning = "time,v\n2026-01-01T10:00:00Z,1.5\n";
    let afternoon = "time,v\n2026-01-01T15:00:00Z,2.5\n";
    let evening = format!("{afternoon}2026-01-01T20:00:00Z,3.5\n");
    let scratch = Scratch::new();
    let archive = |name: &str, text: &str| {
        scratch
            .write(name, text)
            .ok(&format!("clean {name} -o 'out/{{time:%F}}.csv'"))
    };
    archive("export.csv", morning);
    archive("renamed.csv", morning);
    assert_eq!(scratch.list("out"), ["2026-01-01.csv"]);

    archive("export.csv", afternoon).said(&["got a number", "2026-01-01~2.csv"]);
    archive("export.csv", &evening);
    assert_eq!(scratch.list("out"), ["2026-01-01.csv", "2026-01-01~2.csv"]);
    assert_eq!(scratch.text("out/2026-01-01.csv"), morning);
    assert_eq!(scratch.text("out/2026-01-01~2.csv"), evening);
}

#[test]
fn times_are_local_and_a_bad_row_is_kept() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "k,at,v\na,2025-06-01T21:59:59Z,1\na,2025-06-01T22:00:00Z,1\na,never,1\na\n",
    );
    scratch.ok("clean in.csv --key k --time-zone Europe/Vienna -o 'out/{at:%Y/%m-%d}.csv'");
    let files = files_in(&scratch, "out");
    assert_eq!(files, ["out/2025/06-01.csv", "out/2025/06-02.csv", "out/unknown.csv"]);
    assert_eq!(scratch.text("out/unknown.csv"), "k,at,v\na,never,1\na\n");
}

#[test]
fn the_files_of_a_job_over_files_share_their_types() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "k,whole,fraction,word\na,1,1,1\nb,2,2.5,ERR\nc,,,\n");
    scratch.ok("replay in.csv --speed max -o 'out/{k}.parquet'");
    for file in ["a", "b", "c"] {
        let batch = scratch.read_parquet(&format!("out/{file}.parquet"));
        let types = ["whole", "fraction", "word"].map(|name| batch[name].data_type().to_string());
        assert_eq!(types, ["Int64", "Float64", "Utf8"]);
    }
}

#[test]
fn matches_lists_and_loops_roll_too() {
    let scratch = Scratch::new();
    scratch.copy_in("examples");
    let detect = "detect examples/shop/reads.csv --query examples/shop/sale.sase";
    for format in ["jsonl", "csv"] {
        scratch.ok(&format!("{detect} -o all.{format}"));
        scratch.ok(&format!("{detect} -o '{format}/{{time:%C}}.{format}'"));
        let whole = scratch.text(&format!("all.{format}"));
        assert_eq!(scratch.text(&files_in(&scratch, format)[0]), whole);
    }
    scratch.ok(&format!("{detect} -o 'matches/{{query}}.parquet'"));
    let files = files_in(&scratch, "matches");
    assert!(!files[0].contains("unknown"), "{files:?}");
    let rows: usize = files.iter().map(|file| scratch.read_parquet(file).num_rows()).sum();
    assert_eq!(rows, scratch.rows("all.csv").len());

    let clean = "clean examples/weather.csv --key station --time time -o out.csv --repairs";
    scratch.ok(&format!("{clean} repairs.csv"));
    scratch.ok(&format!("{clean} 'repairs/{{column}}/{{time:%F}}.csv'"));
    let files = files_in(&scratch, "repairs");
    let mut found: Vec<_> = files.iter().flat_map(|file| scratch.rows(file)).collect();
    let mut expected = scratch.rows("repairs.csv");
    found.sort();
    expected.sort();
    assert_eq!(found, expected);

    scratch.write("hour.csv", "time,v\n0,1\n1800,2\n");
    scratch.ok("replay hour.csv --speed max --loop=2 -o 'loops/{time:%H}.csv'");
    assert_eq!(scratch.text("loops/01.csv"), "time,v\n3600,1\n5400,2\n");
}

#[test]
fn a_wrong_name_is_refused_before_anything_is_written() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "machine,v\na,1\n");
    let run = |output: &str| scratch.run(&format!("clean in.csv --key machine -o 'out/{output}'"));
    run("{machin}.csv").failed(2, &["machin", "machine"]);
    run("{machine.csv").failed(2, &["{NAME}"]);
    run("{time:%F}.csv").failed(2, &["--time"]);
    run("{machine}/").failed(2, &["must end in a file"]);
    run("{machine}/../x.csv").failed(2, &["within their folder"]);
    run("{machine}.xlsx").failed(2, &["does not write"]);

    scratch.write(
        "job.toml",
        "[input]\nfrom = 'in.csv'\n[output]\nto = 'out/{machin}.csv'",
    );
    scratch.run("run job.toml").failed(2, &["job.toml:4", "machin"]);
    scratch.write("bad.csv", "machine,v\na,1\nb\n");
    let strict = scratch.run("clean bad.csv --key machine --strict -o '{machine}.csv'");
    assert_eq!(strict.code, Some(1));
    assert_eq!(scratch.list("."), ["bad.csv", "in.csv", "job.toml"]);
}

#[test]
fn a_brace_in_a_directory_that_exists_is_no_column() {
    let scratch = Scratch::new();
    scratch.write("{a}/in.csv", "k,v\nx,1\n");
    let job = "[input]\nfrom = 'in.csv'\n[[output]]\nto = 'all.csv'\n[[output]]\nto = '{k}.csv'";
    scratch.write("{a}/job.toml", job);
    scratch.ok("run {a}/job.toml");
    assert_eq!(scratch.list("{a}"), ["all.csv", "in.csv", "job.toml", "x.csv"]);
}

#[test]
#[cfg(unix)]
fn a_live_file_appears_when_it_is_whole_and_its_name_is_not_used_again() {
    for flags in ["", "--checkpoint state --checkpoint-every 100ms"] {
        let scratch = Scratch::new();
        scratch.write("job.toml", LIVE_JOB);
        let mut job = scratch.live(&format!("run job.toml {flags}"));
        job.process.send("k,t,n\na,10,1\nb,11,2\na,20,3\na,3700,4\n");
        wait_until("the first hour is closed", || !files_in(&scratch, "out").is_empty());
        assert_eq!(files_in(&scratch, "out"), ["out/a/00.parquet"]);
        assert_eq!(numbers_in(&scratch, "out/a/00.parquet"), [1, 3]);

        fs::rename(scratch.path("out/a"), scratch.path("moved")).unwrap();
        job.process.send("a,30,5\nb,40,6\n");
        job.reach("rows_in", 6);
        job.stop();
        let files = files_in(&scratch, "out");
        assert_eq!(files, ["out/a/00~2.parquet", "out/a/01.parquet", "out/b/00.parquet"]);
        let numbers: Vec<_> = files.iter().map(|file| numbers_in(&scratch, file)).collect();
        assert_eq!(numbers, [vec![5], vec![4], vec![2, 6]]);
        assert_eq!(scratch.list("out"), ["a", "b"]);
    }
}

#[test]
#[cfg(unix)]
fn the_files_of_a_live_job_agree_in_their_types() {
    let scratch = Scratch::new();
    scratch.write("job.toml", LIVE_JOB);
    let mut job = scratch.live("run job.toml");
    job.process.send("k,t,n,serial\na,1,1,007\nb,1,2.5,12\nc,1,,\n");
    job.reach("rows_in", 3);
    job.stop();
    for key in ["a", "b", "c"] {
        let batch = scratch.read_parquet(&format!("out/{key}/00.parquet"));
        let types = ["t", "n", "serial"].map(|name| batch[name].data_type().to_string());
        assert_eq!(types, ["Int64", "Float64", "Utf8"]);
    }
}

#[test]
#[cfg(unix)]
fn a_word_among_a_live_job_s_numbers_goes_to_a_column_of_its_own() {
    let scratch = Scratch::new();
    scratch.write("job.toml", LIVE_JOB);
    let mut job = scratch.live("run job.toml");
    job.process.send("k,t,n,n_text\na,1,1.5,x\nb,1,2.5,x\n");
    job.reach("rows_in", 2);
    job.process.send("b,2,ERR,x\nb,3,,x\nb,4,9007199254740993,x\n");
    job.reach("rows_in", 5);
    job.stop();

    assert_eq!(scratch.read_parquet("out/a/00.parquet").num_columns(), 4);
    let batch = scratch.read_parquet("out/b/00.parquet");
    let numbers: Vec<_> = batch["n"].as_primitive::<Float64Type>().iter().collect();
    let words: Vec<_> = batch["n_text_"].as_string::<i32>().iter().collect();
    assert_eq!(numbers, [Some(2.5), None, None, None]);
    assert_eq!(words, [None, Some("ERR"), None, Some("9007199254740993")]);
}

/// Half of the kills come while the job stops, since it then publishes all its files.
#[test]
#[cfg(unix)]
fn twenty_kills_of_a_live_job_leave_each_row_once_although_files_are_moved_away() {
    const KILLS: u64 = 20;
    const ROWS_IN_A_RUN: u64 = 200;
    let scratch = Scratch::new();
    scratch.write("job.toml", LIVE_JOB.replace("%H", "%d-%H"));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut taken: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    let mut kills = 0;
    let mut sent = 0;
    loop {
        let workers = random.random_range(1..4);
        let mut job = scratch.live(&format!(
            "run job.toml -w {workers} --checkpoint state --checkpoint-every 20ms"
        ));
        job.process.send(counted_rows(sent..sent + ROWS_IN_A_RUN));
        sent += ROWS_IN_A_RUN;
        // Rows that are counted are in the journal, and others would be lost with the pipe.
        job.reach("rows_in", sent);

        let is_last = kills == KILLS;
        if is_last {
            job.stop();
        } else {
            if random.random() {
                job.process.signal("TERM");
            }
            thread::sleep(Duration::from_micros(random.random_range(0..150_000)));
            kills += u64::from(job.process.kill().code.is_none());
        }
        for file in files_in(&scratch, "out") {
            let earlier = taken.insert(file.clone(), numbers_in(&scratch, &file));
            assert_eq!(earlier, None, "{file} came twice");
            fs::remove_file(scratch.path(&file)).unwrap();
        }
        if is_last {
            break;
        }
    }

    let mut numbers: Vec<u64> = taken.into_values().flatten().collect();
    numbers.sort_unstable();
    assert_eq!(numbers, (0..sent).collect::<Vec<_>>());
}

/// Returns whether the hidden directory of the output holds a spool.
#[cfg(unix)]
fn has_spooled_rows(scratch: &Scratch) -> bool {
    let has_rows = |directory: &String| {
        let spool = scratch.path(&format!("out/{directory}/1.spool"));
        spool.metadata().is_ok_and(|spool| spool.len() > 0)
    };
    scratch.list("out").iter().any(has_rows)
}

#[test]
#[cfg(unix)]
fn rows_that_a_kill_leaves_waiting_are_never_dropped_in_silence() {
    for flags in ["", "--checkpoint state --checkpoint-every 20ms"] {
        let scratch = Scratch::new();
        let run = |job: &str, rows: &str| {
            scratch.write("job.toml", job);
            let mut job = scratch.live(&format!("run job.toml {flags}"));
            job.process.send(rows);
            job
        };
        let job = run(LIVE_JOB, "k,t,n\na,1,1\n");
        wait_until("the row is spooled", || has_spooled_rows(&scratch));
        job.process.kill();

        let changed = format!("{LIVE_JOB}[[step]]\nderive = {{ m = 'n + 1' }}");
        let refused = run(&changed, "k,t,n\n").process.wait();
        refused.failed(1, &["rows", ".partial"]);

        let job = run(LIVE_JOB, "k,t,n\na,3601,2\n");
        job.reach("rows_in", if flags.is_empty() { 1 } else { 2 });
        job.stop();
        assert_eq!(numbers_in(&scratch, "out/a/00.parquet"), [1]);
        assert_eq!(numbers_in(&scratch, "out/a/01.parquet"), [2]);
    }
}
