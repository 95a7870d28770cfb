//! `desilt detect` on events as they are.

#[path = "../../operators/patterns/tests/oracle/mod.rs"]
mod oracle;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus as Random;
use serde_json::json;

use self::oracle::{Event, Query};
use crate::support::Scratch;

fn shop() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_in("examples/shop");
    scratch
}

/// Returns the matches of a query in some rows, and checks that there is no warning.
fn detect(query: &str, rows: &str) -> Vec<serde_json::Value> {
    let scratch = Scratch::new();
    let ended = scratch
        .write("q.sase", query)
        .write("in", rows)
        .ok("detect in --query q.sase -q");
    assert_eq!(ended.stderr, "");
    ended.json_lines()
}

#[test]
fn the_paper_s_example_gives_its_two_sales_with_and_without_a_site() {
    let scratch = shop();
    let command = "detect examples/shop/reads.csv --query examples/shop/sale.sase";
    for flags in [
        "--type RID --time time",
        "--site examples/shop/site.toml",
        "--site examples/shop/site.toml --rules published",
    ] {
        let matches = scratch.ok(&format!("{command} {flags}")).json_lines();
        let times = matches.iter().map(|found| {
            json!((
                &found["key"],
                ["shfr", "corr", "extr"].map(|step| &found["events"][step]["time"])
            ))
        });
        assert_eq!(
            times.collect::<Vec<_>>(),
            [json!(["1", [1, 6, 8]]), json!(["2", [2, 11, 12]])]
        );
    }
    let beginning = concat!(
        r#"{"query":"sale","key":"1","start":1,"end":8,"#,
        r#""events":{"shfr":{"time":1,"RID":"SHELF_READING","OID":"1"},"corr":{"time":6,"#
    );
    assert!(scratch.ok(command).stdout.starts_with(beginning));
    let with_site = scratch.ok(&format!("{command} --site examples/shop/site.toml")).stdout;
    assert!(
        with_site.contains(
            r#""shfr":{"time":1,"RID":"SHELF_READING","OID":"1","zone":"shelf","first":1,"last":5,"reads":3}"#
        )
    );
}

/// Writes four random queries to `q.sase` and `count` shuffled random events to `in.csv`, and returns both.
fn random_job(seed: u64, count: usize) -> (Scratch, Vec<Query>, Vec<Event>) {
    let scratch = Scratch::new();
    let random = &mut Random::seed_from_u64(seed);
    let names = ["d", "b", "c", "a"];
    let mut queries: Vec<_> = names.iter().map(|name| Query::random(random, name, true)).collect();
    let events = oracle::events(random, count, 4);
    if seed.is_multiple_of(5) {
        queries[0] = Query::random_with_aggregate(random, names[0]);
    }

    let mut text = "time,key,type,x,row\n".to_owned();
    for event in oracle::shuffled(random, &events, 3) {
        let x = event.x.map_or("NA".into(), |x| x.to_string());
        text += &format!("{},{},{},{x},{}\n", event.time, event.key, event.kind, event.row);
    }
    scratch.write("in.csv", text);
    scratch.write("q.sase", queries.iter().map(Query::text).collect::<String>());
    (scratch, queries, events)
}

#[test]
fn random_queries_agree_with_brute_force_on_one_and_three_workers() {
    for seed in 0..25 {
        let (scratch, queries, events) = random_job(seed, 500);
        let (expected, pending) = oracle::brute_force(&queries, &events);
        for flags in ["-w 1", "-w 3 --chunk-bytes 300 --lateness 3s"] {
            let found = scratch
                .ok(&format!(
                    "detect in.csv --key key --query q.sase --summary summary.json {flags}"
                ))
                .json_lines();
            assert!(
                oracle::read(found) == expected && scratch.json("summary.json")["pending"] == pending,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_row_of_a_type_that_no_query_names_still_moves_time_and_ends_a_strict_run() {
    let scratch = Scratch::new();
    // The row at 20 makes the last one late.
    let rows = "time,key,type\n1,a,A\n1,b,A\n1,c,A\n2,a,X\n3,a,B\n3,b,B\n20,d,X\n4,c,B\n";
    scratch.write("in.csv", rows);
    for (strategy, expected) in [("next", &["a", "b"][..]), ("strict", &["b"])] {
        scratch.write("q.sase", format!("EVENT SEQ(A x, B y) WHERE [key] USING {strategy}"));
        let command = "detect in.csv --query q.sase --lateness 5s -w 2 --summary summary.json";
        let found = scratch.ok(command).json_lines();
        let keys: Vec<_> = found.iter().map(|found| found["key"].as_str().unwrap()).collect();
        assert_eq!(keys, expected);
        assert_eq!(scratch.json("summary.json")["rows_in"], 8);
    }
}

#[test]
fn random_queries_survive_kills() {
    for seed in [1, 2] {
        let (scratch, ..) = random_job(seed, 30_000);
        scratch.assert_survives_kills("detect in.csv --query q.sase -o out.jsonl", &["out.jsonl"]);
    }
}

#[test]
fn queries_with_other_keys_run_in_one_pass_and_give_what_they_give_alone() {
    let queries = [
        "QUERY b EVENT SEQ(A a, B b) WHERE [x]\n",
        "QUERY a EVENT SEQ(A a, !(C c)) WHERE [key] WITHIN 2\n",
    ];
    let (scratch, ..) = random_job(3, 5000);
    let run = |text: &str| {
        scratch
            .write("q.sase", text)
            .ok("detect in.csv --query q.sase")
            .json_lines()
    };
    let mut alone = [run(queries[0]), run(queries[1])].concat();
    alone.sort_by_key(|found| {
        (
            found["end"].as_i64(),
            found["key"].as_str().map(str::to_owned),
            found["query"].to_string(),
        )
    });
    assert!(run(&queries.concat()) == alone);
    scratch.assert_same_on_any_workers("detect in.csv --query q.sase -o out.csv", &["out.csv"]);
}

#[test]
fn an_absence_is_stamped_at_its_deadline_and_one_beyond_the_input_is_pending() {
    let scratch = Scratch::new();
    scratch.write("q.sase", "EVENT SEQ(START s, !(STOP t)) WHERE [case] WITHIN 1 hour");
    let rows = "time,case,type\n2001-02-03 04:00,NA,START\n2001-02-03 04:10,b,START\n2001-02-03 05:10,b,STOP\n\
         2001-02-03 09:00,c,START\n";
    let found = scratch
        .pipe("detect - --query q.sase --summary summary.json", rows)
        .said(&["pending:  1 match"])
        .json_lines();
    assert_eq!(
        json!([found.len(), found[0]["key"], found[0]["end"]]),
        json!([1, "NA", "2001-02-03T05:00:00Z"])
    );
}

#[test]
fn cells_are_numbers_where_they_read_as_numbers_and_returned_values_are_computed() {
    let query = "EVENT SEQ(R+ r[], ALARM a) WHERE [m] AND r[i].temp > r[i-1].temp AND count(r) >= 2
                 RETURN a.m, max(r.temp) AS peak, a.time - first(r.time) AS took, a.temp / 0 AS none";
    let found = detect(
        query,
        "time;m;type;temp;note\n1;007;R;20,5;NA\n2;007;R;19;x\n3,5;007;R;22;9007199254740993\n4;007;ALARM;1;\n",
    );
    assert_eq!(
        found[0]["values"],
        json!({"a.m": "007", "peak": 22, "took": 3, "none": null})
    );
    let second = json!({"time": 3.5, "m": "007", "type": "R", "temp": 22, "note": 9_007_199_254_740_993_u64});
    assert_eq!(
        found[0]["events"]["r"],
        json!([{"time": 1, "m": "007", "type": "R", "temp": 20.5, "note": null}, second])
    );
}

#[test]
fn a_json_member_that_the_first_rows_lack_is_still_read() {
    let rows =
        "{\"time\":1,\"k\":1,\"type\":\"A\"}\n".repeat(3000) + "{\"time\":2,\"k\":1,\"type\":\"B\",\"level\":7}\n";
    assert_eq!(detect("EVENT SEQ(A a, B b) WHERE [k] AND b.level > 5", &rows).len(), 1);
}

#[test]
fn what_the_data_never_shows_gets_a_warning() {
    let scratch = shop();
    scratch.write("q.sase", "EVENT SEQ(SHELF_READNG s, EXIT_READING e)\nWHERE s.tiem > 1");
    let words = [
        "q.sase:2:9",
        "did you mean `time`",
        "no key",
        "no event has the type \"SHELF_READNG\"; did you mean \"SHELF_READING\"",
    ];
    scratch
        .ok("detect examples/shop/reads.csv --query q.sase -q")
        .said(&words);
}

#[test]
fn late_rows_are_in_the_rejects() {
    let scratch = shop();
    let rows = "time,RID,OID\n1,SHELF_READING,1\n8,EXIT_READING,1\n6,COUNTER_READING,1\n";
    let run = |lateness: &str| {
        scratch.pipe(
            &format!("detect - --query examples/shop/sale.sase --rejects rejects.csv --lateness {lateness}"),
            rows,
        )
    };
    assert_eq!(run("1s").json_lines().len(), 0);
    assert_eq!(scratch.rows("rejects.csv"), [["3", "late", "6,COUNTER_READING,1"]]);

    assert_eq!(run("2s").json_lines().len(), 1);
    assert_eq!(scratch.rows("rejects.csv").len(), 0);
}

#[test]
fn a_query_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    let rows: String = (0..60)
        .map(|row| format!("{row},k,A,{}\n", 1_u64 << row.min(50)))
        .collect();
    scratch.write("in.csv", format!("time,key,type,x\n{rows}"));
    for (query, code, words) in [
        (
            format!("EVENT A a WHERE {}a.x > 1{}", "(".repeat(5000), ")".repeat(5000)),
            2,
            &["64 levels"][..],
        ),
        (
            format!("EVENT A a WHERE a.x IN ({}1)", "1, ".repeat(30_000)),
            2,
            &["64 KiB"],
        ),
        (
            "QUERY wild EVENT SEQ(A+ a[]) WHERE [key] USING any AFTER MATCH KEEP".into(),
            1,
            &["\"wild\"", "\"k\"", "--memory"],
        ),
        (
            "QUERY sums EVENT SEQ(A+ a[], B b) WHERE [key] AND sum(a.x) = b.x USING any".into(),
            1,
            &["\"sums\"", "\"k\"", "--memory"],
        ),
    ] {
        scratch
            .write("q.sase", query)
            .run("detect in.csv --query q.sase --memory 20MB -o out.jsonl")
            .failed(code, words);
        assert!(!scratch.path("out.jsonl").exists());
    }
}

#[test]
fn explain_shows_the_automaton_and_the_key() {
    let scratch = shop();
    for input in ["", "examples/shop/reads.csv"] {
        let shown = scratch
            .ok(&format!("detect {input} --query examples/shop/sale.sase --explain"))
            .stdout;
        assert!(
            shown.contains("key: OID")
                && shown.contains("state corr\n    on EXIT_READING -> extr\n  state extr, accepts"),
            "{shown}"
        );
    }
}

#[test]
fn an_id_that_reads_as_a_number_stays_as_it_is_written() {
    let scratch = Scratch::new();
    let matches = |first: &str, second: &str, condition: &str| {
        scratch
            .write("q.sase", format!("EVENT SEQ(A a, B b) WHERE [k] AND {condition}"))
            .write("in.csv", format!("time,type,k,tag\n1,A,x,{first}\n2,B,x,{second}\n"));
        scratch.ok("detect in.csv --query q.sase --type type").json_lines()
    };
    for tag in ["007", "12E3", "000000000000000000001234", "030000000000000000001234"] {
        assert_eq!(matches(tag, tag, "a.tag = b.tag")[0]["events"]["a"]["tag"], tag);
    }
    for (first, second) in [("007", "07"), ("3000000000000000000001E5", "3000000000000000000002E5")] {
        assert!(matches(first, second, "a.tag = b.tag").is_empty(), "{first}");
    }
    assert_eq!(matches("0042", "0100", "a.tag > 30 AND b.tag - a.tag = 58").len(), 1);
    assert_eq!(matches("007", "1", "a.tag = '007'").len(), 1);
}
