//! A topic as the input of a job.

use std::collections::BTreeMap;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::Producer as _;
use serde_json::json;

use super::broker::Broker;
use super::broker::requests::{FETCH, OFFSET_COMMIT, error};
use super::clients::{Producer, TIMEOUT};
use crate::support::{LiveJob, Scratch, wait_until};

/// Starts a broker whose topic `raw` has so many partitions, and a producer of that topic.
fn start(partition_count: usize) -> (Broker, Producer) {
    let broker = Broker::start(&[("raw", partition_count)]);
    let producer = Producer::new(&broker.address, &[]);
    (broker, producer)
}

/// Returns the arguments of a job that passes the rows of a topic on.
fn forward(scratch: &Scratch, url: &str, flags: &str) -> String {
    scratch.write("job.toml", format!("[input]\nfrom = '{url}'\n"));
    format!("run job.toml {flags}")
}

/// Stops a job once it has read `count` rows in all of its runs, and returns the times that this run has written.
#[track_caller]
fn times_after(job: LiveJob, count: u64) -> Vec<u64> {
    job.reach("rows_in", count);
    let times = job.stop().json_column("time");
    times.iter().map(|time| time.as_u64().unwrap()).collect()
}

#[test]
fn only_committed_records_are_read_and_the_group_has_no_lag_after_them() {
    let scratch = Scratch::new();
    let (broker, plain) = start(1);
    let producer = Producer::new(&broker.address, &[("transactional.id", "flink")]);
    producer.0.init_transactions(TIMEOUT).unwrap();
    let begin = |times| {
        producer.0.begin_transaction().unwrap();
        producer.send_times(0, times);
    };
    begin(1..3);
    producer.0.commit_transaction(TIMEOUT).unwrap();
    begin(3..5);
    producer.0.abort_transaction(TIMEOUT).unwrap();
    plain.send_times(0, 5..6);
    begin(6..8);

    let command = forward(
        &scratch,
        &broker.url("raw"),
        "--checkpoint state --checkpoint-every 100ms",
    );
    assert_eq!(times_after(scratch.live(&command), 3), [1, 2, 5]);
    let job = scratch.live(&command);
    producer.0.commit_transaction(TIMEOUT).unwrap();
    begin(8..10);
    producer.0.abort_transaction(TIMEOUT).unwrap();

    // Nine records and four markers, and both runs have the same group.
    wait_until("the group is at the end", || {
        broker.cluster().groups.values().eq([&BTreeMap::from([(0, 13)])])
    });
    assert_eq!(job.status()["health"]["inputs"][0]["lag"], 0);
    assert_eq!(times_after(job, 5), [6, 7]);
}

#[test]
fn the_checkpoint_counts_whatever_the_group_says() {
    let scratch = Scratch::new();
    let (broker, producer) = start(2);
    let command = forward(&scratch, &broker.url("raw?group=farm"), "--checkpoint state");
    producer.send_times(1, 1..4);
    assert_eq!(times_after(scratch.live(&command), 3), [1, 2, 3]);
    assert_eq!(broker.cluster().groups["farm"], [(0, 0), (1, 3)].into());

    producer.send_times(1, 4..6);
    broker.cluster().groups.insert("farm".into(), [(1, 5)].into());
    broker
        .cluster()
        .refusals
        .insert(OFFSET_COMMIT, error::GROUP_AUTHORIZATION_FAILED);
    let job = scratch.live(&format!("{command} --checkpoint-every 100ms"));
    wait_until("it warns", || {
        job.process
            .stderr()
            .contains("cannot commit offsets to the group \"farm\"")
    });
    assert_eq!(times_after(job, 5), [4, 5]);
}

#[test]
fn every_codec_odd_headers_and_a_tombstone_are_read() {
    let scratch = Scratch::new();
    let (broker, plain) = start(1);
    for (codec, first) in [("gzip", 0), ("snappy", 100), ("lz4", 200), ("zstd", 300)] {
        let producer = Producer::new(&broker.address, &[("compression.type", codec), ("linger.ms", "1000")]);
        producer.send_times(0, first..first + 100);
    }
    let codecs: Vec<_> = broker.cluster().topic("raw").partitions[0]
        .batches
        .iter()
        .map(|batch| batch.codec())
        .collect();
    assert!((1..=4).all(|codec| codecs.contains(&codec)), "{codecs:?}");
    plain.send(Producer::record(0).key(b"gone"));
    for (key, row) in [("desilt-id", "{\"time\":400}"), ("not UTF-8", "{\"time\":401}")] {
        let headers = OwnedHeaders::new().insert(Header::<&str> { key, value: None });
        plain.send(Producer::record(0).payload(row).headers(headers));
    }
    broker.cluster().topic("raw").partitions[0]
        .batches
        .last_mut()
        .unwrap()
        .overwrite(b"not UTF-8", 0xff);

    let job = scratch.live(&forward(&scratch, &broker.url("raw"), "--strict"));
    assert_eq!(times_after(job, 402), Vec::from_iter(0..402));
}

#[test]
fn a_message_s_key_timestamp_and_partition_are_columns() {
    let scratch = Scratch::new();
    let (broker, producer) = start(2);
    for (key, millis) in [(&b"pump"[..], 1_780_000_000_250), (&[0, 255], 1_780_000_001_500)] {
        producer.send(Producer::record(1).key(key).timestamp(millis).payload("{\"v\":1.5}"));
    }
    let from = format!("from = '{}'", broker.url("raw"));
    for input in [from.clone(), format!("{from}\nkey = '@key'\ntime = '@timestamp'")] {
        scratch.job_on(&input, "select = ['@key', '@timestamp', '@partition', 'v']");
        let job = scratch.live("run job.toml --strict");
        job.reach("rows_in", 2);
        assert_eq!(
            job.stop().json_lines(),
            [
                json!({"@key": "pump", "@timestamp": "2026-05-28T20:26:40.25Z", "@partition": 1, "v": 1.5}),
                json!({"@key": "0x00ff", "@timestamp": "2026-05-28T20:26:41.5Z", "@partition": 1, "v": 1.5})
            ]
        );
    }
}

#[test]
fn a_row_s_own_timestamp_comes_before_that_of_its_message() {
    let scratch = Scratch::new();
    let (broker, producer) = start(1);
    let row = json!({"@timestamp": "2026-01-02T03:04:05Z", "v": 1.5});
    producer.send(Producer::record(0).payload(row.to_string().as_str()));
    for flags in ["--strict", "--strict --time @timestamp"] {
        let job = scratch.live(&format!("clean {} {flags}", broker.url("raw")));
        job.reach("rows_in", 1);
        assert_eq!(job.stop().json_lines(), std::slice::from_ref(&row));
    }
}

#[test]
fn a_start_time_goes_by_the_broker_s_timestamps() {
    let scratch = Scratch::new();
    let (broker, producer) = start(1);
    for (time, append_time) in [(1, 1_780_000_000_000), (2, 1_780_000_060_000), (3, 1_780_000_120_000)] {
        broker.cluster().topic("raw").append_time = Some(append_time);
        let row = json!({"time": time}).to_string();
        producer.send(Producer::record(0).timestamp(1000).payload(row.as_str()));
    }
    let job = scratch.live(&forward(
        &scratch,
        &broker.url("raw?start=2026-05-28T22:27:00+02:00"),
        "",
    ));
    assert_eq!(times_after(job, 2), [2, 3]);
}

#[test]
fn partitions_are_merged_by_time_and_a_silent_one_holds_no_window_open() {
    let scratch = Scratch::new();
    let (broker, producer) = start(3);
    producer.send_times(0, (0..3000).step_by(2));
    producer.send_times(1, (1..3000).step_by(2));
    let job = |options: &str, flags: &str| {
        let input = format!("from = '{}{options}'", broker.url("raw"));
        scratch.job_on(&input, "window = { tumbling = '1000s', compute = { n = 'count()' } }");
        scratch.live(&format!("run job.toml --strict {flags}"))
    };

    let all = job("", "--idle 200ms");
    all.reach("rows_out", 3);
    assert_eq!(all.stop().json_column("n"), [1000, 1000, 1000]);
    for start in ["latest".to_owned(), jiff::Timestamp::now().to_string()] {
        let later = job(&format!("?start={start}"), "");
        wait_until("it takes a new row", || {
            producer.send_times(2, [5000]);
            later.status()["counts"]["rows_in"].as_u64() > Some(0)
        });
        assert_eq!(later.stop().json_column("window_start"), [5000]);
    }
}

#[test]
fn a_new_partition_is_read_from_its_start() {
    let scratch = Scratch::new();
    let (broker, producer) = start(3);
    producer.send_times(0, 1..3);
    producer.send_times(2, 3..6);
    let added = broker.cluster().topic("raw").partitions.split_off(1);
    let job = scratch.live(&forward(&scratch, &broker.url("raw"), ""));
    job.reach("rows_in", 2);
    broker.cluster().topic("raw").partitions.extend(added);
    assert_eq!(times_after(job, 5), [1, 2, 3, 4, 5]);
}

#[test]
fn a_topic_that_was_made_anew_ends_the_job() {
    let scratch = Scratch::new();
    let (broker, producer) = start(1);
    let command = forward(&scratch, &broker.url("raw"), "--checkpoint state");
    producer.send_times(0, 0..20);
    assert_eq!(times_after(scratch.live(&command), 20).len(), 20);

    broker.create_topic("raw", 1);
    scratch
        .run(&command)
        .failed(1, &["partition 0", "no longer has the offset", "20"]);
    // The job's offset exists again, and only the records tell that it is another topic.
    producer.send_times(0, 100..150);
    let ended = scratch.run(&command);
    assert_eq!(ended.stdout, "");
    ended.failed(1, &["made anew", "partition 0"]);

    // The same happens under a job that is running.
    let replacement = broker.cluster().topics.remove("raw").unwrap();
    broker.create_topic("raw", 1);
    producer.send_times(0, 0..20);
    let job = scratch.live("run job.toml");
    job.reach("rows_in", 20);
    broker.cluster().topics.insert("raw".into(), replacement);
    job.process.wait().failed(1, &["made anew"]);
}

#[test]
#[ignore = "takes a minute"]
fn a_topic_that_was_made_anew_ends_a_job_whose_client_cannot_fetch_from_it() {
    // The new topic is shorter than what the job has read, and then longer.
    for new_rows in [5, 50] {
        let scratch = Scratch::new();
        let (broker, producer) = start(1);
        producer.send_times(0, 100..100 + new_rows);
        let replacement = broker.cluster().topics.remove("raw").unwrap();
        broker.create_topic("raw", 1);
        Producer::new(&broker.address, &[]).send_times(0, 0..20);
        let job = scratch.live(&forward(&scratch, &broker.url("raw"), ""));
        job.reach("rows_in", 20);

        let mut cluster = broker.cluster();
        cluster.topics.insert("raw".into(), replacement);
        cluster.topic_generation += 1;
        drop(cluster);
        job.process.wait().failed(1, &["made anew", "partition 0"]);
    }
}

#[test]
fn compaction_and_retention_end_a_job_only_if_unread_rows_have_expired() {
    let scratch = Scratch::new();
    let (broker, producer) = start(1);
    let command = forward(&scratch, &broker.url("raw"), "--checkpoint state");
    producer.send_times(0, 0..2);
    assert_eq!(times_after(scratch.live(&command), 2), [0, 1]);

    producer.send_times(0, 2..4);
    broker.cluster().topic("raw").cleanup_policy = "compact";
    broker.cluster().topic("raw").partitions[0].batches.clear();
    producer.send_times(0, 4..6);
    assert_eq!(times_after(scratch.live(&command), 4), [4, 5]);

    broker.cluster().topic("raw").cleanup_policy = "delete";
    broker.cluster().topic("raw").partitions[0].expire(6);
    producer.send_times(0, 6..8);
    assert_eq!(times_after(scratch.live(&command), 6), [6, 7]);

    producer.send_times(0, 8..10);
    broker.cluster().topic("raw").partitions[0].expire(10);
    scratch.run(&command).failed(1, &["no longer has the offset", "at 8"]);
}

#[test]
fn health_shows_an_outage_and_the_lag_and_a_refusal_ends_the_job() {
    let scratch = Scratch::new();
    let (broker, producer) = start(2);
    let url = broker.url("raw");
    producer.send_times(0, 0..2);
    let job = scratch.live(&forward(&scratch, &url, ""));
    assert_eq!(job.reach("rows_in", 2).health().0, 200);

    broker.cluster().refusals.insert(FETCH, error::KAFKA_STORAGE_ERROR);
    producer.send_times(0, 2..5);
    producer.send_times(1, 5..9);
    wait_until("it shows the lag", || job.status()["health"]["inputs"][0]["lag"] == 7);
    broker.go_down();
    wait_until("it is down", || {
        job.health().1.starts_with(&format!("input {url} is down: "))
    });
    assert_eq!(job.health().0, 503);

    broker.cluster().refusals.clear();
    broker.come_up();
    job.reach("rows_in", 9);
    wait_until("it is healthy", || {
        job.health().0 == 200 && job.status()["health"]["inputs"][0]["lag"] == 0
    });

    broker
        .cluster()
        .refusals
        .insert(FETCH, error::TOPIC_AUTHORIZATION_FAILED);
    job.process.wait().failed(1, &["may not use the topic"]);
}

#[test]
#[ignore = "takes half a minute"]
fn a_partition_that_gives_none_of_its_records_is_stalled() {
    let scratch = Scratch::new();
    let (broker, producer) = start(1);
    producer.send_times(0, 0..2);
    let job = scratch.live(&forward(&scratch, &broker.url("raw"), ""));
    job.reach("rows_in", 2);
    broker.cluster().refusals.insert(FETCH, error::KAFKA_STORAGE_ERROR);
    producer.send_times(0, 2..4);
    wait_until("it is stalled", || {
        job.health().1.contains("partition 0 is stuck at offset 2")
    });

    broker.cluster().refusals.clear();
    wait_until("it is healthy", || job.health().0 == 200);
    assert_eq!(times_after(job, 4), [0, 1, 2, 3]);
}

#[test]
fn a_batch_whose_last_record_was_compacted_away_does_not_hold_the_reader() {
    let scratch = Scratch::new();
    let (broker, producer) = start(1);
    broker.cluster().topic("raw").cleanup_policy = "compact";
    producer.send_times(0, 0..3);
    broker.cluster().topic("raw").partitions[0].add_compacted_offset();

    let job = scratch.live(&forward(&scratch, &broker.url("raw"), "--strict"));
    job.reach("rows_in", 3);
    producer.send_times(0, 4..6);
    assert_eq!(times_after(job, 5), [0, 1, 2, 4, 5]);
}
