//! A live job whose checkpoint is restored from a backup destroys no row that it has written since.

use std::collections::BTreeSet;

use crate::support::{Receiver, Scratch, free_address, send, wait_until};

/// Runs a live job until it has had one more row, which has this time.
fn run_for_a_row(scratch: &Scratch, address: &str, output: &str, time: u32) -> String {
    let job = scratch.live(&format!("run job.toml -o {output} --checkpoint state"));
    let rows_before = u64::from(time > 1);
    send(address, format!("time,k,v\n{time},a,1.5\n"));
    job.reach("rows_out", rows_before + 1);
    job.stop().stderr
}

/// Runs a job for a row, backs it up, and runs it for a second. Then restores it, and runs it for a third.
///
/// Returns the messages of the last run.
fn restore_between_rows(scratch: &Scratch, output: &str) -> String {
    let address = free_address();
    scratch.job_on(&format!("from = 'tcp://{address}'\nkey = 'k'"), "filter = 'v > 0'");
    run_for_a_row(scratch, &address, output, 1);
    scratch.shell("cp -a state backup").succeeded();
    run_for_a_row(scratch, &address, output, 2);
    scratch.shell("rm -r state && mv backup state").succeeded();
    run_for_a_row(scratch, &address, output, 3)
}

#[test]
fn the_rows_that_a_file_got_after_the_backup_are_kept() {
    let scratch = Scratch::new();
    let messages = restore_between_rows(&scratch, "out.csv");
    assert_eq!(scratch.text("out.csv"), "time,k,v\n1,a,1.5\n3,a,1.5\n");
    let copy = format!("state/cut/{}", scratch.list("state/cut")[0]);
    assert!(messages.contains(&copy), "{messages}");
    assert_eq!(scratch.text(&copy), "2,a,1.5\n");
}

#[test]
fn no_copy_is_left_of_rows_that_are_written_again_after_a_crash() {
    let scratch = Scratch::new();
    let address = free_address();
    scratch.job_on(&format!("from = 'tcp://{address}'\nkey = 'k'"), "filter = 'v > 0'");
    let arguments = "run job.toml -o out.csv --checkpoint state --checkpoint-every 1h";
    let rows = "time,k,v\n1,a,1.5\n2,a,1.5\n";
    let job = scratch.live(arguments);
    send(&address, rows);
    job.reach("rows_out", 2);
    wait_until("the rows are written", || scratch.text("out.csv") == rows);
    job.process.kill();

    let job = scratch.live(arguments);
    job.reach("rows_out", 2);
    assert!(!job.stop().stderr.contains("warning"));
    assert_eq!(scratch.text("out.csv"), rows);
    assert!(scratch.path("state/cut").exists() && scratch.list("state/cut").is_empty());
}

#[test]
fn new_rows_do_not_get_the_ids_of_those_that_were_sent_after_the_backup() {
    let receiver = Receiver::start(|_, _| "200 OK");
    restore_between_rows(&Scratch::new(), &format!("http://{}/hook", receiver.address));
    let requests = receiver.requests();
    let ids: BTreeSet<_> = requests.iter().map(|request| &request.headers["desilt-id"]).collect();
    assert_eq!(requests.len(), 3);
    assert_eq!(ids.len(), 3);
}
