//! Values and their types survive the way from any input, through any step, to any output.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampNanosecondType, UInt64Type};
use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, DurationSecondArray, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringArray, TimestampMillisecondArray,
};
use serde_json::json;

use crate::support::Scratch;

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn texts(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

fn doubles(values: &[f64]) -> ArrayRef {
    Arc::new(Float64Array::from(values.to_vec()))
}

fn integers(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

impl Scratch {
    /// Writes `job.toml`, with these lines in its `[input]` and one step for each line of `steps`.
    pub fn job_on(&self, input: &str, steps: &str) -> &Self {
        let steps: String = steps.lines().map(|step| format!("[[step]]\n{step}\n")).collect();
        self.write("job.toml", format!("[input]\n{input}\n{steps}"))
    }
}

#[test]
fn files_with_other_schemas_are_merged_or_refused_by_name() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/a.parquet", &batch([("v", Arc::new(Int32Array::from(vec![20])))]));
    scratch.write_parquet(
        "in/b.parquet",
        &batch([("extra", texts(&["x"])), ("v", doubles(&[20.75]))]),
    );
    scratch.ok("clean in --columns v -o out.parquet");
    let merged = scratch.read_parquet("out.parquet");
    assert_eq!(merged["v"].as_primitive::<Float64Type>().values(), &[20.0, 20.75]);
    assert_eq!(
        merged["extra"].as_string::<i32>().iter().collect::<Vec<_>>(),
        [None, Some("x")]
    );

    scratch.write_parquet("in/c.parquet", &batch([("v", integers(&[(1 << 53) + 1]))]));
    scratch
        .run("clean in --columns v -o out.parquet")
        .failed(1, &["c.parquet", "\"v\"", "would change"]);
    scratch.write_parquet("in/c.parquet", &batch([("v", texts(&["high"]))]));
    scratch
        .run("clean in --columns v -o out.parquet")
        .failed(1, &["c.parquet", "\"v\"", "no type holds both"]);
}

#[test]
fn hive_directories_are_columns() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/machine=007/day=1/part.parquet", &batch([("v", doubles(&[1.5]))]));
    scratch.write_parquet("in/machine=a%2Fb/day=2/part.parquet", &batch([("v", doubles(&[2.5]))]));
    let rows = scratch.ok("clean in --key machine --columns v").stdout;
    assert_eq!(rows, "v,machine,day\n1.5,007,1\n2.5,a/b,2\n");
}

#[test]
fn a_text_column_stays_text_if_a_number_would_change_it() {
    let scratch = Scratch::new();
    let mut text = "v,iccid,hex,zip,count\n".to_owned();
    for row in 0..1500 {
        // Only a late row shows that the last two are no numbers.
        let (hex, zip) = if row == 1400 {
            ("12E4", "01234")
        } else {
            ("1234", "51234")
        };
        text += &format!("1.5,8949020000123456{row:06},{hex},{zip},{row}\n");
    }
    scratch
        .write("in.csv", text)
        .ok("clean in.csv --columns v -o out.parquet");
    let table = scratch.read_parquet("out.parquet");
    for (column, expected) in [("iccid", "8949020000123456001400"), ("hex", "12E4"), ("zip", "01234")] {
        assert_eq!(table[column].as_string::<i32>().value(1400), expected);
    }
    assert_eq!(table["count"].as_primitive::<Int64Type>().value(1400), 1400);

    scratch.ok("clean in.csv --columns v -o out.jsonl");
    let first = r#"{"v":1.5,"iccid":"8949020000123456000000","hex":"1234","zip":"51234","count":0}"#;
    assert_eq!(scratch.text("out.jsonl").lines().next(), Some(first));
}

#[test]
fn a_join_keeps_the_types_of_both_sides() {
    let times = TimestampMillisecondArray::from(vec![1000, 2000]).with_timezone("Europe/Berlin");
    let prices = Decimal128Array::from(vec![110, 250])
        .with_precision_and_scale(9, 2)
        .unwrap();
    let left = batch([
        ("time", Arc::new(times)),
        ("machine", texts(&["a", "b"])),
        ("limit", doubles(&[f64::INFINITY, 1.0])),
        ("idle", Arc::new(DurationSecondArray::from(vec![5, 6]))),
    ]);
    let right = batch([
        ("machine", texts(&["a", "b"])),
        ("price", Arc::new(prices)),
        ("bought", Arc::new(Date32Array::from(vec![19_000, 20_000]))),
    ]);
    let scratch = Scratch::new();
    scratch
        .write_parquet("left.parquet", &left)
        .write_parquet("right.parquet", &right);
    scratch.job_on(
        "from = 'left.parquet'\nkey = 'machine'",
        "join = { from = 'right.parquet', as_of = true }",
    );
    scratch.ok("run job.toml -o out.parquet");
    let expected = [left.columns(), &right.columns()[1..]].concat();
    assert_eq!(scratch.read_parquet("out.parquet").columns(), expected);
}

#[test]
fn times_are_still_times_after_a_window_or_a_join() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "time,v\n2026-05-01T06:00:10Z,1\n2026-05-01T06:01:10Z,2\n");
    let steps = "window = { tumbling = '1min', compute = { at = 'last(time)' } }\n\
                 filter = \"window_end > window_start AND window_end > '2026-05-01T06:01:30Z'\"\n\
                 derive = { length = 'window_end - window_start', delay = 'at - window_start' }\n\
                 select = ['length', 'delay']";
    assert_eq!(
        scratch.job_on("from = 'in.csv'", steps).ok("run job.toml").stdout,
        "length,delay\n60,10\n"
    );

    scratch.write("other.csv", "time,w\n31.03.2026 08:00:00,7\n01.05.2026 08:01:00,8\n");
    let steps = "join = { from = 'other.csv', as_of = true, time-zone = 'Europe/Berlin' }\n\
                 derive = { age = 'time - right_time' }\n\
                 filter = 'age < 60'\n\
                 select = ['w', 'age']";
    assert_eq!(
        scratch.job_on("from = 'in.csv'", steps).ok("run job.toml").stdout,
        "w,age\n8,10\n"
    );
}

#[test]
fn only_the_sink_guards_a_formula_and_nothing_is_invented() {
    let scratch = Scratch::new();
    scratch.write(
        "in.jsonl",
        "{\"time\":1,\"tag\":\"=A1\",\"v\":null}\n{\"time\":2,\"tag\":\"b\",\"v\":2}\n",
    );
    let steps = "window = { tumbling = '1s', compute = { v = 'last(v)' } }\nfilter = \"tag = '=A1'\"";
    scratch
        .job_on("from = 'in.jsonl'\nkey = 'tag'", steps)
        .ok("run job.toml -o out.csv");
    assert_eq!(scratch.text("out.csv"), "tag,window_start,window_end,v\n'=A1,1,2,\n");

    scratch
        .job_on("from = 'in.jsonl'", "select = ['v']")
        .ok("run job.toml -o out.csv");
    assert_eq!(scratch.text("out.csv"), "v\n\"\"\n2\n");
}

#[test]
fn a_member_that_appears_late_gets_a_column_or_stops_the_job() {
    let scratch = Scratch::new();
    let text = "{\"v\":1.5}\n".repeat(1500) + "{\"v\":1.5,\"alarm\":\"hot\"}\n";
    scratch.write("in.jsonl", &text).ok("clean in.jsonl -o out.csv");
    let written = scratch.text("out.csv");
    assert!(written.starts_with("v,alarm\n1.5,\n") && written.ends_with("1.5,hot\n"));

    scratch
        .shell("cat in.jsonl | desilt clean - -o piped.csv")
        .failed(1, &["\"alarm\""]);
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let scratch = Scratch::with_log(100);
    for output in ["out.sqlite", "out.XLSX", "out.parquet.gz"] {
        for command in ["clean", "replay --speed max"] {
            scratch
                .run(&format!("{command} log.csv -o {output}"))
                .failed(2, &[output]);
        }
    }
    assert_eq!(scratch.list("."), ["log.csv", "truth.csv"]);
}

#[test]
fn a_filter_removes_a_wrong_time_before_it_moves_the_watermark() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "time,v\n1,1\n9000,-1\n2,1\n3,1\n");
    let steps = "filter = 'v > 0'\nwindow = { tumbling = '10s', compute = { n = 'count()' } }";
    scratch.job_on("from = 'in.csv'\nlateness = '0s'", steps);
    assert_eq!(
        scratch.ok("run job.toml --strict").stdout,
        "window_start,window_end,n\n0,10,3\n"
    );
}

#[test]
fn lateness_is_measured_on_the_key_that_a_step_sees() {
    let scratch = Scratch::new();
    // Each machine's rows are in order, but not those of the line that two of them share.
    scratch.write(
        "in.csv",
        "time,machine,line,v\n10,1,0,1.5\n11,1,0,1.5\n1,2,0,1.5\n2,2,0,1.5\n",
    );
    let steps = "derive = { group = 'line + 1' }\nclean = { key = 'group', columns = ['v'] }";
    scratch.job_on("from = 'in.csv'\nkey = 'machine'\ntime = 'time'", steps);
    scratch.ok("run job.toml --strict --summary summary.json");
    assert_eq!(scratch.json("summary.json")["rows_out"], json!(4));
}

#[test]
fn a_parquet_row_over_the_limit_is_refused_by_its_place() {
    let scratch = Scratch::new();
    let large = "x".repeat(3 << 19);
    scratch.write_parquet(
        "in.parquet",
        &batch([("v", doubles(&[1.5; 4])), ("note", texts(&["", "", &large, ""]))]),
    );
    scratch
        .run("clean in.parquet -o out.parquet")
        .failed(1, &["in.parquet, row 3", "1 MiB"]);
}

#[test]
fn a_resumed_job_refuses_an_output_that_is_not_its_own() {
    let scratch = Scratch::with_log(2000);
    let command = "clean log.csv --key machine -o out.csv --checkpoint state";
    scratch.ok(command);
    let edited = scratch.text("out.csv").replacen('1', "2", 1);
    scratch.write("out.csv", &edited).run(command).failed(1, &["out.csv"]);
    assert_eq!(scratch.text("out.csv"), edited);
}

#[test]
fn a_derived_copy_of_a_formula_equals_its_original() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "time,state\n1,-idle\n2,@dock\n3,run\n");
    let steps = "derive = { copy = 'state' }\nfilter = 'copy = state'\nselect = ['time']";
    assert_eq!(
        scratch.job_on("from = 'in.csv'", steps).ok("run job.toml").stdout,
        "time\n1\n2\n3\n"
    );
}

#[test]
fn escapes_and_quotes_survive_in_the_format_that_the_output_s_name_promises() {
    let objects = "{\"v\":1.5,\"note\":\"\\ud83d\\ude00\\u2028\"}\n";
    let table = "v,note\r\n1.5,\"a \"\"b\"\"\r\nc\"\r\n2.5,d";
    let table_as_objects = "{\"v\":1.5,\"note\":\"a \\\"b\\\"\\r\\nc\"}\n{\"v\":2.5,\"note\":\"d\"}\n";
    let scratch = Scratch::new();
    scratch.write("in.jsonl", objects).write("in.csv", table);
    for (input, output, expected) in [
        ("in.jsonl", "same.jsonl", objects),
        ("in.jsonl", "other.csv", "v,note\n1.5,\u{1f600}\u{2028}\n"),
        ("in.csv", "same.csv", table),
        ("in.csv", "other.jsonl", table_as_objects),
    ] {
        scratch.ok(&format!("clean {input} --columns v -o {output}"));
        assert_eq!(scratch.text(output), expected, "{output}");
    }
}

#[test]
fn a_cell_of_text_gets_a_parquet_type_that_holds_its_value() {
    const SIX_O_CLOCK: i64 = 1_704_088_800_000_000_000;
    let scratch = Scratch::new();
    let stored = |cell: &str| {
        scratch
            .write("in.csv", format!("v,x\n1.5,\"{cell}\"\n"))
            .ok("clean in.csv --columns v -o out.parquet");
        Arc::clone(&scratch.read_parquet("out.parquet")["x"])
    };
    assert_eq!(
        stored("18446744073709551615").as_primitive::<UInt64Type>().value(0),
        u64::MAX
    );
    for (cell, nanos) in [
        ("2024-01-01 06:00", SIX_O_CLOCK),
        ("2024-01-01T06:00Z", SIX_O_CLOCK),
        ("2024-01-01 06:00:00,5", SIX_O_CLOCK + 500_000_000),
        ("2024-01-01 08:00:00+02", SIX_O_CLOCK),
        ("2024-01-01T07:00:00+01:00[Europe/Berlin]", SIX_O_CLOCK),
    ] {
        assert_eq!(
            stored(cell).as_primitive::<TimestampNanosecondType>().value(0),
            nanos,
            "{cell}"
        );
    }
    // No timestamp in nanoseconds holds these.
    for cell in ["9999-12-31 23:59:59", "0001-01-01T00:00:00Z", "2016-12-31T23:59:60Z"] {
        assert_eq!(stored(cell).as_string::<i32>().value(0), cell);
    }
}
