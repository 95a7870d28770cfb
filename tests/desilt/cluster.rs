//! Processes and hosts, and how a job ends when one of them fails.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use crate::clean::CLEAN_LOG;
use crate::support::{DESILT, Running, Scratch, connect, free_address, free_ports, wait_until};

/// Creates a directory with a log and a `hosts` file for three processes on loopback, and returns it with their ports.
fn three_hosts() -> (Scratch, [u16; 3]) {
    let scratch = Scratch::with_log(20_000);
    let ports = free_ports();
    scratch.write("hosts", ports.map(|port| format!("127.0.0.1:{port}\n")).concat());
    (scratch, ports)
}

/// Starts one process of a job that cleans its standard input.
fn start(scratch: &Scratch, process: usize, flags: &str) -> Running {
    scratch.start(&format!(
        "clean - --key machine -o out.csv --chunk-bytes 9000 --hosts hosts --process {process} {flags}"
    ))
}

/// Starts all three, and waits until they have written something. The input stays open.
fn start_all(scratch: &Scratch) -> [Running; 3] {
    let mut processes = [0, 1, 2].map(|process| start(scratch, process, ""));
    processes[0].send(scratch.bytes("log.csv"));
    wait_until("the job writes", || {
        fs::metadata(scratch.path("out.csv.partial")).is_ok_and(|file| file.len() > 0)
    });
    processes
}

#[test]
fn a_stray_connection_is_turned_away_and_the_job_goes_on() {
    let (scratch, ports) = three_hosts();
    let mut first = start(&scratch, 0, "-w 2");
    wait_until("process 0 listens", || {
        TcpStream::connect(("127.0.0.1", ports[0])).is_ok()
    });
    let [_silent, mut talking] = [(); 2].map(|()| TcpStream::connect(("127.0.0.1", ports[0])).unwrap());
    talking.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let others = [1, 2].map(|process| start(&scratch, process, ""));
    first.send(scratch.bytes("log.csv"));
    first.wait().succeeded();
    for other in others {
        assert_eq!(other.wait().succeeded().stderr, "");
    }

    assert!(scratch.text("out.csv") == scratch.ok("clean log.csv --key machine").stdout);
}

#[test]
fn a_killed_peer_ends_the_others() {
    for victim in [0, 2] {
        let (scratch, _) = three_hosts();
        let mut processes = Vec::from(start_all(&scratch));
        processes.remove(victim).kill();
        for other in processes {
            other
                .wait_with_open_input()
                .failed(1, &[&format!("process {victim}"), "is gone"]);
        }
        assert!(!scratch.path("out.csv").exists());
    }
}

#[test]
fn a_frozen_peer_ends_the_others() {
    let (scratch, _) = three_hosts();
    let [first, frozen, last] = start_all(&scratch);
    frozen.signal("STOP");
    for other in [first, last] {
        other.wait_with_open_input().failed(1, &["process 1", "frozen"]);
    }
}

#[test]
fn a_peer_that_differs_ends_every_process() {
    for (flags, differing_flags, words) in [
        ("", "--method variance", "--method"),
        ("-w 1", "-w 3", "workers"),
        ("--secret-file right", "--secret-file wrong", "secret"),
    ] {
        let (scratch, _) = three_hosts();
        scratch.write("right", "open sesame\n").write("wrong", "open barley\n");
        let mut processes = [
            start(&scratch, 0, flags),
            start(&scratch, 1, flags),
            start(&scratch, 2, differing_flags),
        ];
        processes[0].send(&scratch.bytes("log.csv")[..5000]);
        for process in processes {
            process.wait().failed(1, &[words]);
        }
    }
}

#[test]
fn a_peer_that_never_starts_is_waited_for_only_so_long() {
    let (scratch, _) = three_hosts();
    let processes = [0, 1].map(|process| start(&scratch, process, "--join-timeout 2s"));
    for process in processes {
        process.wait().failed(1, &["process 2", "did not join within 2s"]);
    }
}

#[test]
fn a_cluster_on_loopback_is_closed_to_a_process_that_lacks_its_user_s_secret() {
    let scratch = Scratch::with_log(10);
    scratch.write("hosts", format!("{}\n{}\n", free_address(), free_address()));
    // Another user's process would find another secret, as one does that has another temporary directory.
    let processes = [0, 1].map(|process| {
        let directory = scratch.path(&format!("tmp{process}"));
        fs::create_dir(&directory).unwrap();
        let mut command = scratch.command(&format!("{CLEAN_LOG} --hosts hosts --process {process}"));
        Running::start(command.env("TMPDIR", directory))
    });
    for process in processes {
        process.wait().failed(1, &["another secret"]);
    }
}

#[test]
fn a_cluster_beyond_loopback_needs_a_secret() {
    let scratch = Scratch::with_log(10);
    scratch.write("hosts", "192.0.2.1:7000\n192.0.2.2:7000\n");
    scratch
        .run(&format!("{CLEAN_LOG} --hosts hosts --process 0"))
        .failed(2, &["--secret-file"]);
}

/// Starts a relay to `target`, and returns its address and the bytes that pass through it in either direction.
fn recording_relay(target: String) -> (String, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let recorded = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&recorded);
    let relay = move |mut from: TcpStream, mut to: TcpStream| {
        let recorded = Arc::clone(&shared);
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = from.read(&mut buffer) {
                recorded.lock().unwrap().extend_from_slice(&buffer[..read]);
                let _ = to.write_all(&buffer[..read]);
            }
            let _ = to.shutdown(Shutdown::Write);
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let server = connect(&target);
            relay(client.try_clone().unwrap(), server.try_clone().unwrap());
            relay(server, client);
        }
    });
    (address, recorded)
}

#[test]
fn neither_rows_nor_the_secret_can_be_read_between_processes() {
    let scratch = Scratch::with_log(2000);
    let [first, second] = [(); 2].map(|()| free_address());
    let (relay, recorded) = recording_relay(first.clone());
    scratch
        .write("secret", "open sesame\n")
        .write("hosts0", format!("{first}\n{second}\n"))
        .write("hosts1", format!("{relay}\n{second}\n"));
    let processes = [0, 1].map(|process| {
        scratch.start(&format!(
            "{CLEAN_LOG} -o out.csv -w 1 --hosts hosts{process} --process {process} --secret-file secret"
        ))
    });
    for process in processes {
        process.wait().succeeded();
    }
    assert!(scratch.text("out.csv") == scratch.ok(CLEAN_LOG).stdout);
    assert!(scratch.text("out.csv").contains("tractor"));

    let wire = String::from_utf8_lossy(&recorded.lock().unwrap()).into_owned();
    assert!(wire.len() > 10_000 && !wire.contains("tractor") && !wire.contains("sesame"));
}

#[cfg(target_os = "linux")]
mod supervised {
    use super::*;

    const SUPERVISED: &str = "-o out.csv --processes 3 --checkpoint state --checkpoint-every 0s --chunk-bytes 300";

    /// Returns the process ids of a job's children.
    fn children(job: &Running) -> Vec<String> {
        let list = fs::read_to_string(format!("/proc/{0}/task/{0}/children", job.id())).unwrap_or_default();
        list.split_whitespace().map(str::to_owned).collect()
    }

    fn kill(child: &str) {
        Command::new("kill").args(["-KILL", child]).output().unwrap();
    }

    #[test]
    fn a_child_that_dies_is_restarted_from_the_last_checkpoint() {
        for victim in [0, 2] {
            let scratch = Scratch::with_log(50_000);
            let job = scratch.start(&format!("{CLEAN_LOG} {SUPERVISED} --summary summary.json"));
            wait_until("a checkpoint is stored", || scratch.newest_checkpoint() > 0);
            kill(&children(&job)[victim]);
            job.wait()
                .succeeded()
                .said(&[&format!("process {victim}"), "restarting"]);
            assert!(scratch.text("out.csv") == scratch.ok(CLEAN_LOG).stdout);
            assert_ne!(scratch.json("summary.json")["resumed_from_row"], 0);
        }
    }

    #[test]
    fn the_supervisor_gives_up_after_repeated_failures() {
        let scratch = Scratch::with_log(50_000);
        let mut job = scratch.start(&format!("{CLEAN_LOG} {SUPERVISED}"));
        wait_until("it gives up", || {
            if let Some(child) = children(&job).first() {
                kill(child);
            }
            job.has_ended()
        });
        job.wait().failed(1, &["giving up after 5 restarts"]);
    }

    #[test]
    fn a_killed_supervisor_leaves_no_orphan() {
        let job = Scratch::new().start("clean - --processes 3");
        wait_until("the children run", || children(&job).len() == 3);
        let children = children(&job);
        job.signal("KILL");
        // A zombie, whose state is `Z`, has ended.
        let is_running =
            |child: &String| fs::read_to_string(format!("/proc/{child}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
        wait_until("the children end", || !children.iter().any(is_running));
    }
}

#[test]
#[ignore = "needs root and iproute2, to make two hosts in network namespaces"]
fn two_hosts_write_the_bytes_of_one() {
    let scratch = Scratch::with_log(50_000);
    scratch
        .write("hosts", "10.77.0.1:7100\n10.77.0.2:7100\n")
        .write("secret", "open sesame\n")
        .write("elsewhere/empty", "");
    let job = format!("{DESILT} {CLEAN_LOG} -o out.csv --chunk-bytes 50000");
    let script = format!(
        "a=desilt-a$$ b=desilt-b$$
        trap 'ip netns del $a; ip netns del $b' EXIT
        ip netns add $a; ip netns add $b
        ip link add wire netns $a type veth peer name wire netns $b
        ip -n $a addr add 10.77.0.1/24 dev wire; ip -n $a link set wire up
        ip -n $b addr add 10.77.0.2/24 dev wire; ip -n $b link set wire up
        (cd elsewhere; ip netns exec $b {job} --hosts ../hosts --secret-file ../secret --process 1) &
        ip netns exec $a {job} --hosts hosts --secret-file secret --process 0 -w 2
        wait $!"
    );
    scratch.shell(&script).succeeded();
    assert!(scratch.text("out.csv") == scratch.ok(CLEAN_LOG).stdout);
}
