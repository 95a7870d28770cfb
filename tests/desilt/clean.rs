//! What `desilt clean` changes, and what it leaves alone.

use std::fmt::Write;

use serde_json::json;

use crate::support::Scratch;

pub const CLEAN_LOG: &str = "clean log.csv --key machine --time time";

/// Returns a point of a slow wave with a little noise, to two decimals.
pub fn wave(row: usize) -> f64 {
    let noise = (row * 7919 % 13) as f64 / 100.0;
    ((20.0 + 5.0 * (row as f64 / 40.0).sin() + noise) * 100.0).round() / 100.0
}

/// Cleans a series of these cells, and returns the number (from 1) and the new cell of each row that changed.
fn repairs(flags: &str, cells: impl IntoIterator<Item = impl ToString>) -> Vec<(usize, String)> {
    let scratch = Scratch::new();
    let cells: Vec<_> = cells.into_iter().map(|cell| cell.to_string()).collect();
    let rows: String = (0..)
        .zip(&cells)
        .map(|(time, cell)| format!("{time},{cell}\n"))
        .collect();
    scratch.write("in.csv", format!("time,value\n{rows}"));
    scratch.ok(&format!("clean in.csv --time time -o out.csv {flags}"));

    let cleaned = scratch.column("out.csv", 1);
    assert_eq!(cleaned.len(), cells.len());
    (1..)
        .zip(cleaned)
        .filter(|(row, cell)| *cell != cells[row - 1])
        .collect()
}

#[test]
fn the_output_differs_from_the_input_only_in_the_listed_repairs() {
    let scratch = Scratch::with_log(20_000);
    for method in ["adaptive", "variance"] {
        scratch.ok(&format!(
            "{CLEAN_LOG} --method {method} --fill 2 -o out.csv --repairs repairs.csv --summary sum.json"
        ));

        // Applying the listed repairs to the input must give the output.
        let mut lines: Vec<Vec<String>> = scratch
            .text("log.csv")
            .lines()
            .map(|line| line.split(',').map(str::to_owned).collect())
            .collect();
        let repairs = scratch.rows("repairs.csv");
        for [row, key, time, column, raw, repaired, _] in repairs.iter().map(|repair| repair.as_array().unwrap()) {
            let column = lines[0].iter().position(|name| name == column).unwrap();
            let line = &mut lines[row.parse::<usize>().unwrap()];
            assert_eq!([&line[0], &line[1], &line[column]], [time, key, raw]);
            assert_ne!(raw, repaired);
            line[column] = repaired.clone();
        }
        assert!(scratch.text("out.csv") == lines.iter().map(|line| line.join(",") + "\n").collect::<String>());
        let summary = scratch.json("sum.json");
        assert!(repairs.len() > 100);
        assert_eq!(summary["values_repaired"], repairs.len());
        assert_eq!(
            [&summary["rows_in"], &summary["rows_out"], &summary["rows_rejected"]],
            [20_000, 20_000, 0]
        );
    }
}

#[test]
fn cleaning_takes_most_of_the_error_out_of_a_generated_log() {
    let scratch = Scratch::with_log(20_000);
    scratch.ok(&format!("{CLEAN_LOG} -o out.csv"));
    let [truth, raw, cleaned] = ["truth.csv", "log.csv", "out.csv"].map(|name| scratch.rows(name));
    for column in 2..7 {
        let error = |rows: &[Vec<String>]| {
            let mut squared_error = 0.0;
            for (row, true_row) in rows.iter().zip(&truth) {
                if let Ok(value) = row[column].parse::<f64>() {
                    squared_error += (value - true_row[column].parse::<f64>().unwrap()).powi(2);
                }
            }
            squared_error
        };
        assert!(
            error(&cleaned) < 0.5 * error(&raw),
            "column {column}: {} of {}",
            error(&cleaned),
            error(&raw)
        );
    }
}

#[test]
fn the_bytes_do_not_depend_on_workers_or_processes() {
    let scratch = Scratch::with_log(20_000);
    let outputs = "-o out.csv --repairs repairs.csv --summary summary.json";
    scratch.assert_same_on_any_workers(
        &format!("{CLEAN_LOG} --fill 2 {outputs}"),
        &["out.csv", "repairs.csv", "summary.json"],
    );
    scratch.assert_same_on_any_workers(
        &format!("{CLEAN_LOG} --method variance --lateness 1s --rejects rejects.csv {outputs}"),
        &["out.csv", "repairs.csv", "rejects.csv", "summary.json"],
    );
}

#[test]
fn a_real_change_is_followed() {
    for method in ["--method adaptive", "--method variance --window 10"] {
        assert_eq!(
            repairs(method, [[1100; 10].as_slice(), &[-600; 12]].concat()),
            [],
            "{method}"
        );
    }
}

#[test]
fn a_flat_stretch_after_a_varying_one_is_not_repaired() {
    for method in ["--method adaptive", "--method variance"] {
        assert_eq!(repairs(method, (0..600).map(|row| wave(row.min(200)))), [], "{method}");
    }
}

#[test]
fn a_series_shorter_than_the_look_ahead_comes_out_whole() {
    for length in 0..5 {
        for method in ["--method adaptive", "--method variance"] {
            assert_eq!(repairs(method, [3, 900, 4, 5].into_iter().take(length)), []);
        }
    }
}

#[test]
fn a_hole_longer_than_fill_stays_empty_as_a_whole() {
    let cells = (0..40).map(|row| {
        if matches!(row, 10..15 | 30..33) {
            String::new()
        } else {
            row.to_string()
        }
    });
    assert_eq!(
        repairs("--fill 3 --columns value", cells),
        [31, 32, 33].map(|row| (row, (row - 1).to_string()))
    );
}

#[test]
fn a_hole_is_filled_by_time_if_there_is_one_and_else_by_its_key_s_rows() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "t,k,v\n0,a,10.0\n1,b,5.0\n1,b,5.0\n10,a,\n20,a,\n100,a,40.0\n",
    );
    for (flags, filled) in [("--time t --gap 1h", ["13.0", "16.0"]), ("", ["20.0", "30.0"])] {
        scratch.ok(&format!(
            "clean in.csv --key k --columns v --fill 2 --repairs repairs.csv {flags}"
        ));
        assert_eq!(scratch.column("repairs.csv", 5), filled);
    }
}

#[test]
fn a_code_stays_if_the_user_says_that_it_is_missing_or_in_range() {
    let cells = || (0..60).map(|row| if (20..40).contains(&row) { 9999.0 } else { wave(row) });
    assert_eq!(
        repairs("", cells()),
        (21..41).map(|row| (row, String::new())).collect::<Vec<_>>()
    );
    assert_eq!(repairs("--na 9999", cells()), []);
    assert_eq!(repairs("--range value=0..10000", cells()), []);
}

#[test]
fn a_word_for_missing_keeps_its_column_numeric() {
    let cells = (0..90).map(|row| {
        if row % 3 == 1 {
            "MM"
        } else if row == 60 {
            "99"
        } else {
            "7"
        }
    });
    assert_eq!(repairs("--na MM", cells), [(61, "7".to_owned())]);
}

#[test]
fn a_value_out_of_range_is_filled_from_its_neighbours() {
    let cells = (0..40).map(|row| if row == 20 { -1 } else { row });
    assert_eq!(repairs("--range value=0..", cells), [(21, "20".to_owned())]);
}

#[test]
fn rows_are_cleaned_in_time_order_whatever_their_order_in_the_file() {
    let scratch = Scratch::new();
    let line = |row: usize| format!("{row},{}\n", wave(row) + if row % 50 == 25 { 9.0 } else { 0.0 });
    let clean = |order: &mut dyn Iterator<Item = usize>| {
        scratch.write("in.csv", format!("t,v\n{}", order.map(line).collect::<String>()));
        scratch.ok("clean in.csv --time t -o out.csv --summary summary.json");
        assert_eq!(scratch.json("summary.json")["values_repaired"], 8);
        let mut rows = scratch.rows("out.csv");
        rows.sort();
        rows
    };
    let in_order = clean(&mut (0..400));
    assert_eq!(clean(&mut (0..400).rev()), in_order);
    assert_eq!(clean(&mut (0..400).map(|row| row ^ 5)), in_order);
}

#[test]
fn a_clock_that_steps_back_begins_a_new_stretch() {
    let scratch = Scratch::new();
    let rows: String = (0..400)
        .map(|row| format!("{},{}\n", row % 200, wave(row) + (row / 200 * 50) as f64))
        .collect();
    scratch
        .write("in.csv", format!("t,v\n{rows}"))
        .ok("clean in.csv --time t -o out.csv --summary summary.json");
    assert_eq!(scratch.text("out.csv"), scratch.text("in.csv"));
    assert_eq!(scratch.json("summary.json")["rows_rejected"], 0);
}

#[test]
fn columns_that_are_no_measurements_are_left_alone_and_named() {
    let scratch = Scratch::new();
    let mut text = "row_id,note,ticks,on,Heading,GPSTime,depth,empty\n".to_owned();
    for row in 0..50 {
        writeln!(text, "{},ok,{row},{},72{1}.5,3,{},", row % 7, row % 2, wave(row)).unwrap();
    }
    scratch
        .write("in.csv", text)
        .ok("clean in.csv --summary summary.json")
        .said(&["Heading (angle)"]);
    let summary = scratch.json("summary.json");
    assert_eq!(summary["columns"], json!(["depth", "empty"]));
    let left = json!({
        "row_id": "identifier", "note": "text", "ticks": "counter", "on": "code",
        "Heading": "angle", "GPSTime": "time"
    });
    assert_eq!(summary["columns_left_alone"], left);
}

#[test]
fn keep_raw_adds_a_column_for_each_cleaned_one() {
    let scratch = Scratch::with_log(2000);
    scratch.ok(&format!("{CLEAN_LOG} --columns fuel,speed -o out.csv"));
    scratch.ok(&format!("{CLEAN_LOG} --columns fuel,speed -o both.csv --keep-raw"));
    assert!(
        scratch
            .text("both.csv")
            .starts_with("time,machine,speed,rpm,fuel,depth,coolant,speed_raw,fuel_raw\n")
    );
    let [raw, cleaned, both] = ["log.csv", "out.csv", "both.csv"].map(|name| scratch.rows(name));
    assert_ne!(raw, cleaned);
    for ((raw, cleaned), both) in raw.iter().zip(&cleaned).zip(&both) {
        assert_eq!((&both[..7], [&both[7], &both[8]]), (&cleaned[..], [&raw[2], &raw[4]]));
    }
}

#[test]
fn malformed_and_late_rows_are_passed_on_counted_and_listed() {
    let scratch = Scratch::new();
    let input = "t,v\n1,5\n2,5,5\nsoon,5\n9,5\n3,5\n10,5\n";
    let ended = scratch.pipe(
        "clean - --time t --lateness 0s --rejects rejects.csv --summary summary.json",
        input,
    );
    assert_eq!(ended.said(&["3 rows set aside, 1 of them late"]).stdout, input);
    let listed: Vec<_> = scratch
        .rows("rejects.csv")
        .into_iter()
        .map(|row| format!("{} {}", row[0], row[2]))
        .collect();
    assert_eq!(listed, ["2 2,5,5", "3 soon,5", "5 3,5"]);
    let summary = scratch.json("summary.json");
    assert_eq!(
        ["rows_in", "rows_out", "rows_rejected", "rows_late"].map(|name| &summary[name]),
        [6, 6, 3, 1]
    );
}

#[test]
fn a_key_that_falls_silent_does_not_hold_the_output() {
    let rows: String = (0..1_500_000)
        .map(|row| format!("{},5\n", if row < 3 { "gone" } else { "here" }))
        .collect();
    Scratch::new()
        .write("in.csv", format!("k,v\n{rows}"))
        .ok("clean in.csv --key k -w 1 --memory 6MB -o out.csv");
}

#[test]
fn each_worker_writes_a_part_with_the_header() {
    let scratch = Scratch::with_log(5000);
    scratch.ok(&format!("{CLEAN_LOG} -o out.csv"));
    scratch.ok(&format!("{CLEAN_LOG} -o parts/ -w 5 --chunk-bytes 9000"));
    scratch.ok(&format!("{CLEAN_LOG} -o parts/ -w 2 --processes 2 --chunk-bytes 9000"));
    let parts = scratch.list("parts");
    assert_eq!(parts, [0, 1, 2, 3].map(|part| format!("part-0000{part}.csv")));
    let mut rows: Vec<_> = parts
        .iter()
        .flat_map(|part| scratch.rows(&format!("parts/{part}")))
        .collect();
    let mut expected = scratch.rows("out.csv");
    rows.sort();
    expected.sort();
    assert!(rows == expected);
}

#[test]
fn the_first_rows_are_not_repaired_for_steps_that_the_series_makes_all_the_time() {
    let steps_in_tenths = [
        24, -37, -3, -1, -4, 6, 0, 41, 8, -7, -4, 5, -13, -1, 35, -8, -6, -32, -5, 2,
    ];
    for first in [0, 7, 14] {
        let mut level = 730;
        let cells = steps_in_tenths.iter().cycle().skip(first).take(120).map(|step| {
            let cell = format!("{:.1}", f64::from(level) / 10.0);
            level += step;
            cell
        });
        assert_eq!(repairs("", cells), [], "{first}");
    }
}
