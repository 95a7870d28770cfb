//! What each released version stored still opens, whole. `tests/fixtures` has a directory for each.

use serde_json::{Value, json};

use crate::support::{Scratch, send, wait_until};

const VERSION_1: &str = "tests/fixtures/1";
const VERSION_2: &str = "tests/fixtures/2";

/// Returns the input after its header and its first 400 rows, which the stored jobs have already read.
fn unread_rows(input: &str) -> String {
    input.split_inclusive('\n').skip(401).collect()
}

/// Returns the output of a stored job that goes on from row 400, and that of a fresh run over the whole input.
fn resumed_and_fresh(version: &str, job: &str, input: &str) -> (String, String) {
    let scratch = Scratch::new();
    let run = format!("run {version}/{job}.toml");
    let input = scratch.copy_in(version).text(&format!("{version}/{input}.csv"));
    let stored = format!("{version}/{job}");
    let flags = format!("-w 3 -o {stored}/out.jsonl --checkpoint {stored}/state --summary summary.json");
    scratch.pipe(&format!("{run} {flags}"), unread_rows(&input));
    assert!(
        scratch.json("summary.json")["resumed_from_row"].as_u64() >= Some(400),
        "{job}"
    );
    scratch.pipe(&format!("{run} -o expected.jsonl"), &input);
    (
        scratch.text(&format!("{version}/{job}/out.jsonl")),
        scratch.text("expected.jsonl"),
    )
}

#[test]
fn jobs_of_every_version_resume_from_their_checkpoints_and_journals() {
    for (job, input) in [
        ("windows", "rows"),
        ("plain", "rows"),
        ("runs", "rows"),
        ("shop", "reads"),
        ("derived", "rows"),
        ("pairs", "rows"),
    ] {
        for version in [VERSION_1, VERSION_2] {
            let (resumed, fresh) = resumed_and_fresh(version, job, input);
            assert!(fresh.lines().count() > 1 && resumed == fresh, "{version}/{job}");
        }
    }
}

#[test]
fn a_job_of_every_version_resumes_from_parquet_into_parquet() {
    for version in [VERSION_1, VERSION_2] {
        resume_parquet_job(version);
    }
}

fn resume_parquet_job(version: &str) {
    let scratch = Scratch::new();
    let run = format!("run {version}/parquet.toml");
    let stored = format!("{version}/parquet");
    let flags = format!("-w 3 -o {stored}/out.parquet --checkpoint {stored}/state --summary summary.json");
    scratch.copy_in(version).ok(&format!("{run} {flags}"));
    let resumed_from_row = scratch.json("summary.json")["resumed_from_row"].as_u64().unwrap();
    assert!((1..600).contains(&resumed_from_row), "{resumed_from_row}");

    scratch.ok(&format!("{run} -o expected.parquet"));
    let resumed = scratch.read_parquet(&format!("{stored}/out.parquet"));
    assert!(resumed.num_rows() == 600 && resumed == scratch.read_parquet("expected.parquet"));
    assert_eq!(scratch.list(&stored), ["out.parquet", "state"]);
}

/// `adaptive` cleans `speed`. Version 1 stored neither a series' range nor its earlier pulses, so a resumed job may
/// bound a repair differently, and it repairs one value that a fresh run knows for a pulse. All else is the same.
#[test]
fn a_cleaning_job_of_version_1_resumes_with_each_method() {
    let (resumed, fresh) = resumed_and_fresh(VERSION_1, "cleaning", "rows");
    let parse = |text: &str| {
        text.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect::<Vec<_>>()
    };
    let resumed = parse(&resumed);
    let fresh = parse(&fresh);
    assert!(fresh.len() > 500 && resumed.len() == fresh.len());
    let mut judged_otherwise = Vec::new();
    let mut unequal = 0;
    for (line, (mut resumed, mut fresh)) in (1..).zip(resumed.into_iter().zip(fresh)) {
        // The speeds are taken out, so that the rest of the rows can be compared exactly.
        let speeds = [resumed["speed"].take().as_f64(), fresh["speed"].take().as_f64()];
        assert_eq!(
            (resumed, speeds[0].is_some()),
            (fresh, speeds[1].is_some()),
            "line {line}"
        );
        unequal += usize::from(speeds[0] != speeds[1]);
        if let [Some(resumed), Some(fresh)] = speeds
            && (resumed - fresh).abs() > 0.05
        {
            judged_otherwise.push(line);
        }
    }
    assert_eq!(judged_otherwise, [344]);
    assert!(unequal <= 8, "{unequal}");
}

/// Version 1 left `state_of_charge` alone. Its checkpoint also holds suspect values and open holes.
#[test]
fn a_job_of_version_1_keeps_the_columns_that_it_chose() {
    let scratch = Scratch::new();
    let input = scratch.copy_in(VERSION_1).text(&format!("{VERSION_1}/packs.csv"));
    let stored = format!("{VERSION_1}/battery");
    let flags = format!("-o {stored}/out.jsonl --checkpoint {stored}/state --summary summary.json");
    scratch.pipe(&format!("run {VERSION_1}/battery.toml {flags}"), unread_rows(&input));
    let summary = scratch.json("summary.json");
    assert_eq!(
        (&summary["columns"], &summary["values_repaired"]),
        (&json!(["voltage"]), &json!(8))
    );
    let rows = scratch.text(&format!("{VERSION_1}/battery/out.jsonl"));
    let voltages = rows.lines().map(|line| {
        serde_json::from_str::<Value>(line).unwrap()["voltage"]
            .as_f64()
            .unwrap()
    });
    assert_eq!(voltages.filter(|voltage| (50.9..53.1).contains(voltage)).count(), 600);
}

#[test]
fn a_registry_of_every_version_opens() {
    for version in [VERSION_1, VERSION_2] {
        open_registry(version);
    }
}

fn open_registry(version: &str) {
    let scratch = Scratch::new();
    let registry = scratch
        .copy_in(version)
        .serve(&format!("--data {version}/registry --schema {version}/attributes.toml"));
    let entries = registry.client().query(&[]).unwrap();
    let stored: Vec<_> = entries
        .iter()
        .map(|entry| (&*entry.provider, &*entry.url, entry.revision))
        .collect();
    assert_eq!(stored, [("kept", "mqtt://plant:1883/a", 1)]);
    assert_eq!(
        registry.client().get(&entries[0].key).unwrap().unwrap().ttl.as_deref(),
        Some("3600s")
    );
    // Version 1 kept a value for good, and version 2 only while an entry has it.
    let has_unused_value = registry.get("/v1/schema").to_string().contains("kiln");
    assert_eq!(has_unused_value, version == VERSION_1);
    registry.wait_for_ring(4, 1);
}

/// Where each key has its own time, the order between keys is not promised.
#[test]
fn jobs_of_version_2_resume_with_the_state_of_each_step() {
    for (job, input) in [
        ("cleaning", "rows"),
        ("battery", "packs"),
        ("tracks", "tracks"),
        ("steps", "rows"),
    ] {
        let (resumed, fresh) = resumed_and_fresh(VERSION_2, job, input);
        let [resumed, fresh] = [&resumed, &fresh].map(|text| {
            let mut lines: Vec<&str> = text.lines().collect();
            lines.sort_unstable();
            lines
        });
        assert!(fresh.len() > 1 && resumed == fresh, "{job}");
    }
}

#[test]
fn rolling_files_of_version_2_get_the_rows_that_waited() {
    let scratch = Scratch::new();
    let input = scratch.copy_in(VERSION_2).text(&format!("{VERSION_2}/rows.csv"));
    let run = format!("run {VERSION_2}/rolling.toml --checkpoint {VERSION_2}/rolling/state");
    scratch.pipe(&run, unread_rows(&input));

    let directory = format!("{VERSION_2}/rolling/files");
    let mut names = scratch.list(&directory);
    names.retain(|name| name.ends_with(".parquet"));
    let rows_of = |name: &String| scratch.read_parquet(&format!("{directory}/{name}")).num_rows();
    // The filter drops the 4 of the 600 rows that have no `rpm`.
    assert_eq!(names.iter().map(rows_of).sum::<usize>(), 596);
}

#[test]
fn a_peer_of_version_2_opens() {
    let scratch = Scratch::new();
    let registry = scratch
        .copy_in(VERSION_2)
        .serve(&format!("--data {VERSION_2}/peer --alone"));
    let entries = registry.client().query(&[]).unwrap();
    let urls: Vec<_> = entries.iter().map(|entry| &*entry.url).collect();
    assert_eq!(urls, ["tcp://127.0.0.1:17073"]);
}

#[test]
fn a_job_of_version_2_reads_the_sources_that_it_has_stored() {
    let scratch = Scratch::new();
    let stored = format!("{VERSION_2}/sources");
    let job = scratch.copy_in(&stored).live(&format!(
        "clean registry://127.0.0.1:17070?quantity=flow --key source --max-delay 20ms --checkpoint {stored}/state \
         -o {stored}/out.csv"
    ));
    send("127.0.0.1:17073", "v\n1.6\n");
    let output = || scratch.text(&format!("{stored}/out.csv"));
    wait_until("the row is written", || output().contains("1.6"));
    job.stop().said(&["sources of the last run"]);
    assert_eq!(output(), "v,source\n1.5,valve\n1.6,valve\n");
}

#[test]
#[cfg(unix)]
#[ignore = "needs PostgreSQL"]
fn a_postgres_ledger_of_version_2_keeps_its_rows_from_being_stored_again() {
    // A checkpoint knows its output by the address.
    let postgres = crate::support::Postgres::start_at("127.0.0.1:17074".into());
    let scratch = Scratch::new();
    postgres.query(
        &scratch
            .copy_in(VERSION_2)
            .text(&format!("{VERSION_2}/ledger/tables.sql")),
    );
    assert_eq!(postgres.count("engines"), 2);

    let output = postgres.output("engines");
    let flags = format!("--key machine --time time --max-delay 20ms --checkpoint {VERSION_2}/ledger/state");
    scratch.pipe(&format!("clean - {flags} -o {output}"), "3,a,875\n");
    assert_eq!(postgres.query("SELECT rpm FROM engines ORDER BY time"), "850\n900\n875");
}
