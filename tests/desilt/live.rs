//! Live jobs with no broker: TCP, standard input, the registry, and the page.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};

use desilt::registry::Source;
use serde_json::json;

use crate::support::{Scratch, connect, example, free_address, send, wait_until};

const CLEAN: &str = "--key machine --time time --lateness 5s";

#[test]
fn a_live_job_writes_what_the_file_job_does() {
    let scratch = Scratch::with_log(20_000);
    let expected = scratch.ok(&format!("clean log.csv {CLEAN}")).stdout;
    for spread in ["-w 2", "--processes 2"] {
        let address = free_address();
        let job = scratch.live(&format!("clean tcp://{address} {CLEAN} {spread} --max-delay 1h"));
        scratch
            .ok(&format!("replay log.csv --rate 40000 -o tcp://{address}"))
            .said(&["Sent 20,000 rows"]);
        job.reach("rows_in", 20_000).reach("rows_out", 19_800);
        assert!(job.stop().stdout == expected, "{spread}");
    }
}

#[test]
fn senders_have_headers_and_formats_of_their_own_and_a_bad_one_costs_only_its_rows() {
    let scratch = Scratch::new();
    let address = free_address();
    let job = scratch.live(&format!(
        "clean tcp://{address} --key id --time t --columns v --rejects rejects.csv"
    ));
    send(&address, "EHLO / mail/1.1\r\nHost: here\r\n\r\n");
    // This sender stops in the middle of a line, and finishes it after the others have sent theirs.
    let mut first = connect(&address);
    first.write_all(b"t,id,v\n1,a,1.5\n2,a,1").unwrap();
    let endless = "x".repeat(3 << 20) + "\n2,e,6\n";
    for (rows, bytes) in [
        (4, "V;ID;T\n2,5;b;1\n"),
        (5, "{\"v\":3,\"t\":1,\"ID\":\"c\"}"),
        (7, "1,\"d,4\n2,d,4\n"),
        (9, &endless),
        (10, "1,f,12"),
    ] {
        send(&address, bytes);
        job.reach("rows_in", rows);
    }
    first.write_all(b".6\n").unwrap();
    let output = job.stop().said(&["5 rows set aside"]).stdout;
    for row in ["1,a,1.5", "1,b,\"2,5\"", "1,c,3", "2,d,4", "2,e,6", "2,a,1.6"] {
        assert!(output.lines().any(|line| line == row), "{row} is not in {output}");
    }
    let reasons: String = scratch.rows("rejects.csv").iter().map(|row| row[1].clone()).collect();
    assert!(
        ["quote", "longer than the limit", "middle of the line"]
            .iter()
            .all(|words| reasons.contains(words)),
        "{reasons}"
    );
}

#[test]
fn a_far_future_time_costs_at_most_its_own_row() {
    let scratch = Scratch::new();
    scratch.write("q.sase", "EVENT SEQ(x a, x b) WITHIN 1 second");
    // A pattern need not set the row aside, since nothing waits behind it.
    for (command, lost) in [
        ("clean - --columns v", vec!["3"]),
        ("detect - --query q.sase --type k", vec![]),
    ] {
        for (times, expected) in [("1 2 86400 3 4", lost), ("1 2 86400 86401 86402", vec![])] {
            let rows: String = times.split(' ').map(|time| format!("{time},x,5\n")).collect();
            scratch.pipe(
                &format!("{command} --time time --max-delay 1min --rejects rejects.csv"),
                format!("time,k,v\n{rows}"),
            );
            assert_eq!(scratch.column("rejects.csv", 0), expected, "{command}");
            std::fs::remove_file(scratch.path("rejects.csv")).unwrap();
        }
    }
}

#[test]
fn no_row_waits_beyond_the_delay_and_a_stop_before_any_is_no_failure() {
    let scratch = Scratch::new();
    let mut job = scratch.live("clean - --max-delay 100ms");
    job.process.send("v\n1.5\n2.5\n");
    wait_until("the rows come out", || job.process.stdout() == "v\n1.5\n2.5\n");
    job.stop();
    assert_eq!(scratch.live("clean - --max-delay 1s").stop().stdout, "");
}

#[test]
fn an_absence_is_stamped_at_its_deadline_once_the_input_is_idle() {
    let scratch = Scratch::new();
    scratch.write("q.sase", "EVENT SEQ(start a, !(stop b)) WHERE [id] WITHIN 1 second");
    let mut job = scratch.live("detect - --query q.sase --type k --idle 50ms");
    job.process.send("time,id,k\n100,a,start\n");
    job.reach("rows_out", 1);
    assert_eq!(job.stop().json_lines()[0]["end"], 101);
}

#[test]
fn senders_are_merged_by_time_and_a_silent_one_is_not_waited_for_for_ever() {
    let scratch = Scratch::new();
    let address = free_address();
    let step = "window = { key = \"none\", tumbling = \"10s\", compute = { n = \"count()\" } }";
    scratch.write(
        "job.toml",
        format!("[input]\nfrom = \"tcp://{address}\"\n[[step]]\n{step}\n"),
    );
    let job = scratch.live("run job.toml --strict --idle 3s");
    let mut senders = [(); 3].map(|()| connect(&address));
    // The third sender stays silent.
    let rows: String = (0..30).map(|time| format!("{{\"time\":{time}}}\n")).collect();
    for sender in &mut senders[..2] {
        sender.write_all(rows.as_bytes()).unwrap();
    }
    job.reach("rows_out", 2);
    assert_eq!(job.stop().json_column("n"), [20, 20, 20]);
}

#[test]
fn keys_that_went_away_are_forgotten() {
    let scratch = Scratch::new();
    let mut job = scratch.live("clean - --key id --max-delay 1h --state-ttl 100ms");
    let rows: String = (0..500)
        .map(|key| format!("{{\"id\":{key},\"v\":{}.5}}\n", key % 7))
        .collect();
    job.process.send(rows);
    job.reach("keys_expired", 500).reach("rows_out", 500);
    let status = job.status();
    let steps = status["steps"].as_array().unwrap();
    assert!(steps.iter().all(|step| step["keys"] == 0));
}

#[test]
fn a_killed_job_loses_no_row_that_it_has_taken_and_a_stopped_one_goes_on() {
    let scratch = Scratch::with_log(9000);
    let address = free_address();
    let log = scratch.text("log.csv");
    let expected = scratch.ok(&format!("clean log.csv {CLEAN}")).stdout;
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let start = |flags: &str| {
        scratch.live(&format!(
            "clean tcp://{address} {CLEAN} --max-delay 1h -o out.csv --checkpoint state {flags}"
        ))
    };
    for (part, flags) in (1..).zip(["-w 1 --checkpoint-every 0s", "-w 3", "-w 2 --checkpoint-every 0s"]) {
        let job = start(flags);
        let header = lines[0];
        let rows = lines[1 + (part - 1) * 3000..=part * 3000].concat();
        send(&address, format!("{header}{rows}"));
        job.reach("rows_in", part as u64 * 3000);
        job.process.kill();
    }
    start("").stop();
    start("--drain").stop();
    assert!(scratch.text("out.csv") == expected);
    let job = start("--drain");
    send(&address, "2024-04-15T07:00:00Z,new,1,2,3,4,5\n");
    job.reach("rows_in", 9001);
    job.stop();
    assert!(scratch.text("out.csv") == expected + "2024-04-15T07:00:00Z,new,1,2,3,4,5\n");
    scratch
        .run(&format!("clean tcp://{} --checkpoint state", free_address()))
        .failed(1, &["another input"]);
}

#[test]
fn the_summary_of_a_suspended_job_counts_each_value_once() {
    let scratch = Scratch::new();
    let address = free_address();
    for (run, flags) in (1..).zip(["", "", "--drain"]) {
        let job = scratch.live(&format!(
            "clean tcp://{address} -o out.csv --checkpoint state --summary summary.json {flags}"
        ));
        send(&address, format!("speed\n{}", "1.5\n".repeat(40)));
        job.reach("rows_in", run * 40);
        job.stop();
        let summary = scratch.json("summary.json");
        assert_eq!(summary["by_column"]["speed"]["values"], run * 40, "{summary}");
    }
}

#[test]
fn a_live_job_appends_under_the_same_header_only() {
    let scratch = Scratch::new();
    for rows in ["v\n1.5\n", "v\n2.5\n"] {
        scratch.pipe("clean - --max-delay 1s -o out.csv", rows);
    }
    let mut other = scratch.start("clean - --max-delay 1s -o out.csv");
    other.send("w\n3.5\n");
    other.wait().failed(1, &["another header"]);
    assert_eq!(scratch.text("out.csv"), "v\n1.5\n2.5\n");
}

#[test]
fn a_tcp_output_connects_again_and_sends_its_header_again() {
    let scratch = Scratch::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut job = scratch.live(&format!(
        "clean - --max-delay 20ms -o tcp://{}",
        listener.local_addr().unwrap()
    ));
    for row in ["v\n1.5\n", "2.5\n"] {
        job.process.send(row);
        let mut text = [0; 6];
        let (mut connection, _) = listener.accept().unwrap();
        connection.read_exact(&mut text).unwrap();
        // Closing the connection makes the job connect again for the next row.
        drop(connection);
        assert_eq!(text, format!("v\n{}", row.trim_start_matches("v\n")).as_bytes());
    }
    job.stop().said(&["lost tcp://"]);
}

#[test]
fn a_tcp_output_tells_a_receiver_that_has_gone_from_one_that_only_sends_nothing() {
    for has_gone in [true, false] {
        let scratch = Scratch::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut job = scratch.live(&format!("clean - --max-delay 20ms -o tcp://{address}"));
        job.process.send("v\n1.5\n");
        let (mut connection, _) = listener.accept().unwrap();
        connection.read_exact(&mut [0; 6]).unwrap();
        connection.shutdown(Shutdown::Write).unwrap();

        job.process.send("2.5\n");
        if has_gone {
            // On a network, the reset for a row arrives only after the write has returned.
            connection.peek(&mut [0]).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(50));
            drop(connection);
            (connection, _) = listener.accept().unwrap();
        }
        job.reach("rows_out", 2);
        job.stop();
        let mut text = String::new();
        connection.read_to_string(&mut text).unwrap();
        assert_eq!(text, if has_gone { "v\n2.5\n" } else { "2.5\n" });
    }
}

#[test]
fn a_wrong_address_gets_a_message() {
    let scratch = Scratch::with_log(500);
    let unused_address = free_address();
    for (arguments, code, words) in [
        ("clean tcp://here".to_owned(), 2, "HOST:PORT"),
        ("clean ftp://127.0.0.1:1/x".into(), 2, "tcp://"),
        (format!("clean log.csv tcp://{unused_address}"), 2, "is a file"),
        (
            format!("clean kafka://me:secret@{unused_address}/t"),
            2,
            "DESILT_KAFKA_PASSWORD",
        ),
        (
            format!("clean kafka://{unused_address}/t?strat=latest"),
            2,
            "did you mean \"start\"",
        ),
        (format!("clean tcp://{unused_address} -o out.parquet"), 2, "appended"),
    ] {
        scratch.run(&arguments).failed(code, &[words]);
    }
    let waiting = [
        format!("clean kafka://{unused_address}/t"),
        format!("clean mqtt://{unused_address}/t"),
        format!("replay log.csv -o tcp://{unused_address}"),
    ];
    // All are started first, so that they wait at the same time.
    let jobs = waiting.map(|arguments| scratch.start(&arguments));
    for job in jobs {
        job.wait().failed(1, &[&unused_address, "cannot reach", "refused"]);
    }
}

#[test]
fn jobs_find_each_other_and_open_no_file_that_a_registration_names() {
    let scratch = Scratch::new();
    let between = free_address();
    let registry = scratch.write("secret.csv", "v\n666\n").serve("");
    let path = scratch.path("secret.csv").display().to_string();
    let urls = [
        path.clone(),
        format!("file://{path}"),
        "-".into(),
        format!("mqtt://{between}/t?password-file={path}"),
    ];
    let sources = urls
        .iter()
        .zip(0..)
        .map(|(url, number)| Source::new([("source", "valve"), ("quantity", "flow")], &format!("p{number}"), url));
    registry.client().register(&sources.collect::<Vec<_>>()).unwrap();
    let reader = scratch.live(&format!(
        "clean registry://{}?quantity=flow --max-delay 20ms",
        registry.address
    ));
    let mut writer = scratch.live(&format!(
        "clean - --max-delay 20ms -o tcp://{between} --register {} --describe source=pump,quantity=flow",
        registry.address
    ));
    writer.process.send("v\n1.5\n");
    reader.reach("rows_out", 1);
    writer.stop();
    wait_until("the reader lets the source go", || TcpListener::bind(&between).is_ok());
    let ended = reader.stop();
    assert_eq!(ended.stdout, "v\n1.5\n");
    assert_eq!(ended.stderr.matches("must be a network address").count(), 4);
}

#[test]
fn a_program_adds_a_source_a_sink_and_a_method() {
    let scratch = Scratch::with_log(2000).running(example("extended"));
    let lines = scratch
        .ok("clean ramp://here:0/4 --method cap --set limit=2 -o lines://here:0")
        .stdout;
    let records: Vec<_> = lines.lines().map(|line| line.split_once('-').unwrap().1).collect();
    assert_eq!(
        records,
        [
            "0 {\"level\":0.5}",
            "1 {\"level\":1.5}",
            "2 {\"level\":2.0}",
            "3 {\"level\":2.0}"
        ]
    );

    let evaluated = scratch.ok("evaluate truth.csv --key machine --columns coolant --methods cap,hampel");
    assert!(evaluated.stdout.contains("cap"));
    let tuned = scratch.ok("tune truth.csv --key machine --columns coolant --method cap");
    assert!(tuned.stdout.contains("--method cap"));
}

#[test]
fn metrics_and_logs_are_for_machines() {
    let scratch = Scratch::new();
    let mut job = scratch.live("clean - --max-delay 20ms --log-format json");
    assert_eq!(job.get("/healthz"), "ok\n");
    job.process.send("a,b\n1.5,2.5\n2.5,3.5\n1\n");
    let metrics = job.reach("rows_rejected", 1).get("/metrics");
    assert!(
        ["desilt_rows_in_total 3\n", "desilt_step_keys{step=\"clean\"} 1"]
            .iter()
            .all(|line| metrics.contains(line)),
        "{metrics}"
    );
    let levels: Vec<_> = job
        .stop()
        .stderr
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["level"].clone())
        .collect();
    assert!(levels.contains(&json!("INFO")) && levels.contains(&json!("WARN")));
}

#[test]
fn the_example_with_no_broker_cleans_the_sample() {
    let scratch = Scratch::new();
    scratch
        .copy_in("examples")
        .shell("bash examples/live/tcp.sh 2000")
        .succeeded();
    assert!(scratch.text("live.csv") == scratch.ok(&format!("clean examples/tractors.csv {CLEAN}")).stdout);
}

#[test]
fn a_stop_and_a_restart_neither_lose_a_match_nor_invent_one() {
    let scratch = Scratch::new();
    scratch.write(
        "q.sase",
        "QUERY sale EVENT SEQ(SHELF s, COUNTER c, EXIT e) WHERE [tag] WITHIN 1 hour\n\
         QUERY theft EVENT SEQ(!(COUNTER c), EXIT e) WHERE [tag] WITHIN 1 hour\n",
    );
    let address = free_address();
    for (rows, count, flags) in [("1,SHELF,x\n2,COUNTER,x\n", 2, ""), ("10,EXIT,x\n", 3, "--drain")] {
        let job = scratch.live(&format!(
            "detect tcp://{address} --query q.sase --type zone -o out.jsonl --checkpoint state {flags}"
        ));
        send(&address, format!("time,zone,tag\n{rows}"));
        job.reach("rows_in", count);
        job.stop();
    }
    assert_eq!(scratch.text("out.jsonl").lines().count(), 1);
    assert_eq!(scratch.json("out.jsonl")["query"], "sale");
}

#[test]
fn the_silence_of_the_only_sender_raises_an_alarm_with_no_flags() {
    let scratch = Scratch::new();
    scratch.write("q.sase", "EVENT SEQ(beat a, !(beat b)) WHERE [k] WITHIN 1 second");
    let address = free_address();
    let job = scratch.live(&format!("detect tcp://{address} --query q.sase --type kind"));
    let mut sender = connect(&address);
    sender.write_all(b"time,k,kind\n100,a,beat\n100.5,a,beat\n").unwrap();
    job.reach("rows_out", 1);
    assert_eq!(job.stop().json_column("end"), [101.5]);
}
