//! Parquet, directories and patterns.

use crate::support::Scratch;

const CLEAN: &str = "--key machine --time time";

#[test]
fn parquet_is_cleaned_like_the_text_that_it_holds() {
    let scratch = Scratch::with_log(12_000);
    scratch.ok("replay log.csv --speed max -o log.parquet");
    scratch.ok("replay log.parquet --speed max -o text.csv");
    // Cells are compared as numbers where they are numbers, so that their spelling does not matter.
    let numbers = |name| -> Vec<_> {
        let cells = scratch.rows(name).concat();
        cells
            .into_iter()
            .map(|cell| cell.parse::<f64>().map_err(|_| cell))
            .collect()
    };
    assert!(numbers("log.csv") == numbers("text.csv"));

    let command = format!("clean log.parquet {CLEAN} -o clean.parquet");
    scratch.assert_same_on_any_workers(&command, &["clean.parquet"]);
    scratch.ok("replay clean.parquet --speed max -o a.csv");
    scratch.ok(&format!("clean text.csv {CLEAN} -o b.csv"));
    assert!(numbers("a.csv") == numbers("b.csv") && numbers("a.csv") != numbers("log.csv"));
    scratch.assert_survives_kills(&command, &["clean.parquet"]);
    scratch
        .write("cut.parquet", &scratch.bytes("log.parquet")[..5000])
        .run("clean cut.parquet")
        .failed(1, &["cut.parquet"]);
}

#[test]
fn a_directory_or_a_pattern_stands_for_its_files() {
    let scratch = Scratch::new();
    for (name, value) in [
        ("b.csv", 2),
        ("a.csv", 1),
        ("deep/c.txt", 3),
        ("_SUCCESS", 7),
        (".hidden", 8),
        ("d.csv.partial", 9),
    ] {
        scratch.write(&format!("logs [1]/{name}"), format!("v\n{value}.5\n"));
    }
    assert_eq!(scratch.ok("clean 'logs [1]'").stdout, "v\n1.5\n2.5\n3.5\n");
    assert_eq!(scratch.ok("clean 'logs*/*.csv'").stdout, "v\n1.5\n2.5\n");
    scratch.run("clean '*.tsv'").failed(1, &["*.tsv", "no file"]);
    scratch
        .run("clean 'logs [1]' -o 'logs [1]/a.csv'")
        .failed(2, &["also an input"]);
}

#[test]
#[ignore = "needs pyarrow"]
fn pyarrow_reads_what_we_write_with_the_types_that_it_wrote() {
    let scratch = Scratch::new();
    scratch
        .write("check.py", include_str!("../programs/parquet_types.py"))
        .shell("python3 check.py")
        .succeeded();
}

#[test]
#[ignore = "needs pyarrow"]
fn a_column_of_any_type_comes_out_as_it_went_in() {
    Scratch::new()
        .write("check.py", include_str!("../programs/parquet_columns.py"))
        .shell("python3 check.py")
        .succeeded();
}

#[test]
#[ignore = "needs pyarrow"]
fn a_table_keeps_its_rows_and_its_metadata_however_it_was_stored() {
    Scratch::new()
        .write("check.py", include_str!("../programs/parquet_files.py"))
        .shell("python3 check.py")
        .succeeded();
}

#[test]
#[ignore = "needs pyarrow"]
fn a_small_file_of_large_cells_is_read_a_few_rows_at_a_time() {
    Scratch::new()
        .write("check.py", include_str!("../programs/parquet_large_cells.py"))
        .shell("python3 check.py")
        .succeeded();
}
