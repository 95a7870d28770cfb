//! Reads, visits and the site file, on the simulated supermarket.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::Scratch;

const SITE: &str = "--site examples/supermarket/site.toml";
pub const DETECT: &str =
    "detect reads.csv --query examples/supermarket/queries.sase --site examples/supermarket/site.toml";

/// Creates a directory with the supermarket example, generated `reads.csv`, and their `truth.csv`.
pub fn store(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .copy_in("examples/supermarket")
        .ok(&format!("generate supermarket {flags} -o reads.csv --truth truth.csv"));
    scratch
}

/// How well the matches of a query agree with the truth.
#[derive(Debug)]
struct Accuracy {
    precision: f64,
    recall: f64,
}

/// Scores the matches of a query. A match is right if it ends within a minute of the tag's true exit.
fn accuracy(scratch: &Scratch, matches: &[Value], query: &str) -> Accuracy {
    let exits = scratch.rows("truth.csv").into_iter().filter(|row| row[1] == query);
    let mut missed: HashMap<String, f64> = exits.map(|row| (row[0].clone(), row[2].parse().unwrap())).collect();
    let exit_count = missed.len() as f64;

    let matches: Vec<_> = matches.iter().filter(|found| found["query"] == query).collect();
    for found in &matches {
        missed.retain(|key, time| found["key"] != **key || (found["end"].as_f64().unwrap() - *time).abs() > 60.0);
    }
    let right = exit_count - missed.len() as f64;
    Accuracy {
        precision: right / matches.len() as f64,
        recall: right / exit_count,
    }
}

#[test]
fn sales_and_thefts_are_found_among_false_reads_and_every_read_is_accounted_for() {
    let scratch = store("--false 0.04");
    let matches = scratch.ok(&format!("{DETECT} --summary summary.json")).json_lines();
    let sales = accuracy(&scratch, &matches, "sale");
    assert!(sales.precision > 0.97 && sales.recall > 0.97, "{sales:?}");
    let thefts = accuracy(&scratch, &matches, "theft");
    assert!(thefts.precision > 0.95 && thefts.recall > 0.88, "{thefts:?}");

    let summary = scratch.json("summary.json");
    let read_counts = summary["reads"].as_object().unwrap().values();
    let total_reads: u64 = read_counts.map(|count| count.as_u64().unwrap()).sum();
    assert_eq!(summary["rows_in"], total_reads);
    assert_eq!(summary["unclaimed_readers"], json!([]));
}

#[test]
fn two_passes_give_the_matches_of_one() {
    let scratch = store("--items 300 --hard");
    let mut one_pass = scratch.ok(&format!("{DETECT} --summary summary.json")).json_lines();
    // A visit does not name its reader.
    for found in &mut one_pass {
        // Nor does it say how sure it is.
        found.as_object_mut().unwrap().remove("confidence").unwrap();
        for event in found["events"].as_object_mut().unwrap().values_mut() {
            event.as_object_mut().unwrap().remove("RID");
        }
    }
    scratch.ok(&format!("visits reads.csv {SITE} -o visits.csv"));
    let two_passes = scratch
        .ok(&DETECT.replace("reads.csv", "visits.csv --visits"))
        .json_lines();
    // Visits are final, so what one pass leaves pending at the end is a match of two.
    assert!(one_pass.len() > 100);
    assert!(two_passes.starts_with(&one_pass));
    assert_eq!(
        scratch.json("summary.json")["pending"],
        two_passes.len() - one_pass.len()
    );
}

#[test]
fn the_bytes_do_not_depend_on_workers_or_kills() {
    let scratch = store("--items 120 --hard --false 0.04");
    scratch.write(
        "exclusive.toml",
        scratch
            .text("examples/supermarket/site.toml")
            .replace("gap = \"5s\"", "exclusive = true"),
    );
    scratch.assert_same_on_any_workers(&format!("{DETECT} --provisional -o out.jsonl"), &["out.jsonl"]);
    scratch.assert_same_on_any_workers("visits reads.csv --site exclusive.toml -o out.csv", &["out.csv"]);
    scratch.assert_survives_kills(&format!("{DETECT} -o out.jsonl"), &["out.jsonl"]);
    scratch.assert_survives_kills(
        "visits reads.csv --site exclusive.toml -o out.csv --learn new.toml",
        &["out.csv", "new.toml"],
    );
}

#[test]
fn a_fast_clock_gives_right_matches_once_its_offset_is_in_the_site_file() {
    let scratch = store("--items 200");
    let right = scratch.ok(DETECT).stdout;

    // The clocks of the counters' readers run 14 seconds ahead.
    let mut skewed = "time,RID,OID\n".to_owned();
    for row in scratch.rows("reads.csv") {
        let offset = if row[1].starts_with("counter") { 14.0 } else { 0.0 };
        let time = row[0].parse::<f64>().unwrap() + offset;
        skewed += &format!("{time:.3},{},{}\n", row[1], row[2]);
    }
    scratch.write("reads.csv", skewed);
    assert!(scratch.ok(DETECT).stdout != right);
    let site = "examples/supermarket/site.toml";
    scratch.write(site, scratch.text(site) + "[clock]\n\"counter-*\" = \"-14s\"\n");
    assert!(scratch.ok(&format!("{DETECT} --lateness 3s --strict")).stdout == right);
}

#[test]
fn learning_fills_in_only_missing_bounds_and_keeps_the_rest_of_the_file() {
    let scratch = Scratch::new();
    let site = "# Two doors.\nzone = [{ name = 'a' }, { name = 'b' }]\n\n[[path]]\nfrom = 'a'\nto = 'b'\n\n\
         [[path]]\nfrom = 'b'\nto = 'a'\nmin = '1s'\n";
    let rows: String = (0..100)
        .map(|tag| format!("0,a,{tag}\n{},b,{tag}\n", 10.0 + f64::from(tag) / 4.0))
        .collect();
    scratch.write("site.toml", site).pipe(
        "visits - --lateness 1min --site site.toml --learn new.toml",
        format!("time,RID,OID\n{rows}"),
    );
    assert_eq!(
        scratch.text("new.toml"),
        site.replacen("to = 'b'\n", "to = 'b'\nmin = \"3.125s\"\nmax = \"65s\"\n", 1)
    );
}

#[test]
fn a_file_with_no_reader_column_is_one_reader_and_unclaimed_readers_are_listed() {
    let scratch = Scratch::new();
    scratch
        .write(
            "gate.txt",
            "GATE\r06E4 01/16/16 10:00:00\r06E4 01/16/16 10:00:05\r06E4 01/16/16 10:00:11\r",
        )
        .write("site.toml", "[[zone]]\nname = 'door'");
    let ended = scratch.ok("visits gate.txt --names tag,date,clock --key tag --time date,clock \
         --time-format mdy --site site.toml --summary summary.json");
    let visits = "key,zone,first,last,reads\n06E4,gate,2016-01-16T10:00:00Z,2016-01-16T10:00:05Z,2\n\
         06E4,gate,2016-01-16T10:00:11Z,2016-01-16T10:00:11Z,1\n";
    assert_eq!(ended.said(&["no zone claims", "\"gate\""]).stdout, visits);
    assert_eq!(scratch.json("summary.json")["unclaimed_readers"], json!(["gate"]));
}

/// Racks that are read every 30 s, a packing bench and a door.
const DEPOT: &str = "hold = '15min'\nmin_reads = 2\n\
    zone = [\n\
      { name = 'rack', gap = '150s' },\n\
      { name = 'pack', gap = '10s', readers = ['pack-*'] },\n\
      { name = 'out' },\n\
    ]\n\
    path = [\n\
      { from = 'rack', to = 'pack', min = '10s' },\n\
      { from = 'pack', to = 'rack', min = '10s' },\n\
      { from = 'pack', to = 'out', min = '10s' },\n\
      { from = 'rack', to = 'out', min = '10s' },\n\
    ]\n";

/// Creates a directory with the depot's `site.toml`, and the `reads.csv` of one tag.
///
/// Each run of reads is given by its reader, its first time, the seconds between its reads, and their number.
fn depot(runs: &[(&str, f64, f64, u32)]) -> Scratch {
    let mut rows = "time,RID,OID\n".to_owned();
    for &(reader, first, period, count) in runs {
        for index in 0..count {
            rows += &format!("{},{reader},A\n", first + period * f64::from(index));
        }
    }
    let scratch = Scratch::new();
    scratch.write("site.toml", DEPOT).write("reads.csv", rows);
    scratch
}

#[test]
fn a_stray_read_at_either_edge_of_a_long_visit_is_dropped_alone() {
    let expected = "key,zone,first,last,reads\nA,rack,0,1800,61\nA,pack,1860,1919,60\nA,rack,1990,3790,61\n";
    // The strays come just before the bench, while the tag lies on it, and just after it.
    for stray in [1855.0, 1890.5, 1922.0] {
        let scratch = depot(&[
            ("rack", 0.0, 30.0, 61),
            ("pack-1", 1860.0, 1.0, 60),
            ("rack", stray, 0.0, 1),
            ("rack", 1990.0, 30.0, 61),
        ]);
        let ended = scratch.ok("visits reads.csv --site site.toml --dropped dropped.csv");
        assert_eq!(ended.stdout, expected, "{stray}");
        let dropped = format!("A,rack,rack,{stray},{stray},1,conflict,pack,1");
        assert_eq!(scratch.rows("dropped.csv").len(), 1, "{stray}");
        assert!(
            scratch.rows("dropped.csv")[0].join(",").starts_with(&dropped),
            "{stray}"
        );
    }
}

#[test]
fn two_zones_that_read_a_tag_by_turns_for_hours_lose_only_the_first_turns() {
    let scratch = depot(&[("rack", 0.0, 1.0, 10_000), ("pack-1", 0.5, 1.0, 10_000)]);
    scratch.ok("visits reads.csv --site site.toml -o visits.csv --summary summary.json");
    assert_eq!(scratch.column("visits.csv", 1), ["rack", "pack"]);
    assert!(scratch.json("summary.json")["reads"]["conflict"].as_u64() < Some(5));
}

#[test]
fn the_list_of_dropped_visits_gives_each_reason() {
    let scratch = depot(&[("rack", 0.0, 30.0, 3), ("out", 200.0, 1.0, 5), ("out", 5000.0, 0.0, 1)]);
    let site = DEPOT
        .replace("gap = '10s'", "infer = true")
        .replace("{ from = 'rack', to = 'out', min = '10s' },", "");
    scratch.write("site.toml", site);
    scratch.ok("visits reads.csv --site site.toml --dropped dropped.csv");
    assert_eq!(
        scratch.text("dropped.csv"),
        "key,zone,reader,first,last,reads,reason,conflicts_with,confidence\n\
         A,pack,,200,200,0,inferred,,0.88\n\
         A,out,out,5000,5000,1,weak,,0.73\n"
    );
}

#[test]
fn a_warning_tells_a_misspelt_type_from_a_dropped_one_and_from_an_unread_one() {
    let scratch = depot(&[("rack", 0.0, 30.0, 9), ("pack-1", 95.0, 0.0, 1)]);
    for (event_type, words) in [
        ("pack", "cleaning dropped every visit of the type \"pack\" (1 read)"),
        ("pakc", "no event has the type \"pakc\"; did you mean \"pack\"?"),
        ("out", "the site has that type, but no tag was read in its zones"),
    ] {
        scratch.write("q.sase", format!("EVENT SEQ(rack a, {event_type} b)"));
        let ended = scratch
            .ok("detect reads.csv --site site.toml --query q.sase")
            .said(&[words]);
        assert!(!ended.stderr.contains("pack-1"), "{}", ended.stderr);
    }
}

#[test]
fn the_stronger_signal_wins_a_conflict_and_the_column_must_hold_signals() {
    let scratch = depot(&[]);
    scratch.write(
        "reads.csv",
        "time,RID,OID,dbm,note\n1,pack-1,A,-70,x\n1.2,pack-1,A,-71,x\n1.4,pack-1,A,NA,x\n2,out,A,-52,x\n2.2,out,A,-50,x\n",
    );
    let visits = |flags: &str| scratch.run(&format!("visits reads.csv --site site.toml {flags}"));
    assert!(visits("").stdout.ends_with("reads\nA,pack,1,1.4,3\n"));
    assert!(visits("--rssi dbm").stdout.ends_with("reads\nA,out,2,2.2,2\n"));
    visits("--rssi note").succeeded().said(&["--rssi had no effect"]);
    visits("--rssi dmb").failed(2, &["--rssi", "dbm"]);
    visits("--rssi OID").failed(2, &["--rssi names the column of the tag"]);
}

#[test]
fn in_a_hard_store_confidence_ranks_the_alarms_and_signal_strength_improves_them() {
    let scratch = store("--items 1200 --stolen 0.2 --hard --false 0.04 --rssi");
    let matches = scratch.ok(&format!("{DETECT} --lateness 2s")).json_lines();
    let all = accuracy(&scratch, &matches, "theft");
    assert!(all.precision > 0.85 && all.recall > 0.8, "{all:?}");

    let is_sure = |found: &Value| found["confidence"].as_f64().unwrap() >= 0.9;
    let (sure, unsure): (Vec<_>, Vec<_>) = matches.into_iter().partition(is_sure);
    let precision = |matches| accuracy(&scratch, matches, "theft").precision;
    assert!(precision(&sure) > precision(&unsure) + 0.1);

    let weighed = scratch.ok(&format!("{DETECT} --lateness 2s --rssi rssi")).json_lines();
    assert!(precision(&weighed) > all.precision);
}

#[test]
fn learning_finds_the_read_rate_and_the_signal_level_of_each_zone() {
    let scratch = Scratch::new();
    let site = "[[zone]]\nname = 'a'\n\n[[zone]]\nname = 'b'\nrssi = -40\n\n[[path]]\nfrom = 'a'\nto = 'b'\nmin = '1s'\nmax = '1min'\n";
    let mut rows = "time,RID,OID,dbm\n".to_owned();
    for tag in 0..60 {
        rows += &format!("0,a,{tag},-60\n0.25,a,{tag},-61\n10,b,{tag},-50\n12,b,{tag},-50\n");
    }
    scratch.write("site.toml", site).write("reads.csv", rows);
    scratch.ok("visits reads.csv --site site.toml --rssi dbm --learn new.toml");
    let expected = site
        .replacen("'a'\n", "'a'\nread_rate = 4.0\nrssi = -60.5\n", 1)
        .replacen("-40\n", "-40\nread_rate = 0.5\n", 1);
    assert_eq!(scratch.text("new.toml"), expected);
    scratch.ok("visits reads.csv --site new.toml --rssi dbm");
}

#[test]
fn a_tag_that_looks_like_a_formula_is_the_same_key_in_one_pass_and_in_two() {
    let scratch = Scratch::new();
    scratch
        .write("site.toml", "[[zone]]\nname = 'A'\n[[zone]]\nname = 'B'\n")
        .write("q.sase", "EVENT SEQ(A a, B b) WHERE [OID]");
    for tag in ["-Nx1", "=A1", "@dock", "+x"] {
        scratch
            .write("reads.csv", format!("time,RID,OID\n1,A,{tag}\n20,B,{tag}\n500,A,z\n"))
            .ok("visits reads.csv --site site.toml -o visits.csv");
        assert!(scratch.text("visits.csv").contains(&format!("'{tag}")));
        for input in ["reads.csv", "visits.csv --visits"] {
            let ended = scratch.ok(&format!("detect {input} --site site.toml --query q.sase"));
            assert_eq!(ended.json_column("key"), [tag], "{input}");
        }
    }
}
