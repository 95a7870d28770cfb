//! The guards that are on by default: on listeners, URLs, stored state and the terminal.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::{DESILT, Running, Scratch, connect, free_address, send, wait_until};

const CLEAN: &str = "--key k --time t --columns v";

/// Sends a `GET` with these header lines, and returns the status of the response.
fn status_of(address: &str, path: &str, headers: &str) -> u16 {
    let mut stream = connect(address);
    write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
    let response = std::io::read_to_string(stream).unwrap();
    response.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn the_page_and_the_registry_refuse_a_foreign_host() {
    let scratch = Scratch::new();
    scratch.write("tokens", "word\n");
    let job = scratch.live(&format!("clean tcp://{} --allow-host barn.example", free_address()));
    let open = scratch.serve("--data open --allow-host barn.example");
    let guarded = scratch.serve("--data guarded --allow-host barn.example --token-file tokens");
    for address in [job.page.trim_start_matches("http://"), &open.address, &guarded.address] {
        for path in ["/", "/metrics"] {
            for (headers, status) in [
                ("Host: localhost", 200),
                ("Host: barn.example:80", 200),
                ("Host: other.example\r\nAuthorization: Bearer word", 403),
                ("Host: localhost\r\nOrigin: http://other.example", 403),
            ] {
                assert_eq!(status_of(address, path, headers), status, "{address}{path} {headers}");
            }
        }
    }
}

#[test]
fn an_http_request_gives_no_rows() {
    let scratch = Scratch::new();
    let address = free_address();
    let job = scratch.live(&format!("clean tcp://{address} {CLEAN}"));
    send(&address, "POST / HTTP/1.1\r\nHost: here\r\n\r\nt,k,v\n1,posted,1\n");
    wait_until("it warns", || job.process.stderr().contains("HTTP request"));
    send(&address, "t,k,v\n1,a,1\n");
    job.reach("rows_in", 1);
    assert_eq!(job.stop().stdout, "t,k,v\n1,a,1\n");
}

/// Checks that a job under a `ulimit` turns away the last of so many `senders`, names the `cause`, and goes on.
fn assert_turns_senders_away(ulimit: &str, flags: &str, senders: usize, cause: &str) {
    let scratch = Scratch::new();
    let address = free_address();
    let mut command = scratch.command_of("bash", "-c");
    let job = Running::start(command.arg(format!(
        "ulimit {ulimit}; exec {DESILT} clean tcp://{address} {CLEAN} -o out.csv -w 1 --max-delay 10ms {flags}"
    )));
    let mut first = connect(&address);
    let mut idle: Vec<_> = (0..senders).map(|_| connect(&address)).collect();
    assert_eq!(idle[senders - 1].read(&mut [0]).unwrap(), 0);

    first.write_all(b"t,k,v\n1,a,1\n").unwrap();
    wait_until("the row is written", || {
        fs::read_to_string(scratch.path("out.csv")).is_ok_and(|text| text.contains("1,a,1"))
    });
    job.signal("TERM");
    job.wait().succeeded().said(&["away", cause]);
}

#[test]
fn senders_beyond_the_open_files_are_turned_away_and_the_job_goes_on() {
    assert_turns_senders_away(
        "-n 100",
        "--checkpoint state --checkpoint-every 10ms",
        120,
        "open files",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn senders_beyond_the_memory_are_turned_away_and_the_job_goes_on() {
    assert_turns_senders_away("-d 200000", "", 400, "short of memory");
}

#[test]
fn stored_state_is_private() {
    fn assert_private(path: &Path) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        for entry in fs::read_dir(path).into_iter().flatten() {
            assert_private(&entry.unwrap().path());
        }
    }

    let scratch = Scratch::new();
    scratch.write("state/lock", "");
    fs::set_permissions(scratch.path("state"), Permissions::from_mode(0o755)).unwrap();
    let address = free_address();
    let job = scratch.live(&format!("clean tcp://{address} {CLEAN} -o out.csv --checkpoint state"));
    send(&address, "t,k,v\n1,a,1\n");
    job.reach("rows_in", 1);
    job.stop();
    assert!(scratch.list("state").len() > 2);
    assert_private(&scratch.path("state"));

    drop(scratch.serve("--data new/registry"));
    assert_private(&scratch.path("new/registry"));
}

#[test]
fn a_password_in_any_url_is_refused_and_not_repeated() {
    let scratch = Scratch::new();
    let registry = scratch.serve("");
    let server = &registry.address;
    let url = format!("mqtt://me:1/hunter2@{}/t", free_address());
    scratch.write("in.csv", "t,k,v\n1,a,1\n");
    scratch.write(
        "job.toml",
        format!("[input]\nfrom = 'in.csv'\n[output]\nrejects = '{url}'\n"),
    );
    scratch.write("sources.csv", format!("source,quantity,provider,url\na,b,c,{url}\n"));
    for arguments in [
        format!("clean {url}"),
        format!("clean in.csv --rejects={url}"),
        format!("clean in.csv --workers {url}"),
        format!("replay in.csv -o{url}"),
        "run job.toml --check".to_owned(),
        format!("registry register sources.csv --server {server}"),
        format!("registry query --server me:hunter2@{server}"),
    ] {
        let ended = scratch.run(&arguments);
        assert!(!ended.stderr.contains("hunter2"), "{}", ended.stderr);
        ended.failed(2, &["password"]);
    }

    let source = json!({"description": {"source": "a", "quantity": "b"}, "provider": "c", "url": url});
    let (status, body) = registry.call("POST /v1/registrations", source);
    assert_eq!(status, 400);
    assert!(!body.to_string().contains("hunter2"));
    assert_eq!(registry.get("/v1/query")["results"], json!([]));
}

#[test]
fn messages_hold_no_control_characters_and_piped_rows_keep_theirs() {
    let scratch = Scratch::new();
    let codes = "\x1b[2J\u{9b}\x07";
    let rows: String = (0..1200)
        .map(|row| format!("{row},a{codes},20.{}\n", row % 7))
        .collect();
    scratch.write(&format!("logs/{codes}.csv"), format!("t,k,v{codes}\n{rows}x\n"));
    scratch.write("job.toml", "[input]\nfrom = 'logs'\n[[step]]\nfilter = 't > 0'\n");
    for arguments in [
        "clean logs --key k --time t -o out.csv".to_owned(),
        "clean logs --key k --time t -o out.csv --log-format json".to_owned(),
        "clean logs --key missing".to_owned(),
        "run job.toml --check".to_owned(),
        "evaluate logs --key k --time t --methods adaptive".to_owned(),
        format!("clean logs --workers '{codes}'"),
    ] {
        let ended = scratch.run(&arguments);
        let shown = ended.stdout + &ended.stderr;
        assert!(shown.contains("\\u009b"), "{arguments}: {shown:?}");
        assert!(!shown.replace('\n', "").contains(char::is_control), "{shown:?}");
    }
    assert!(scratch.ok("clean logs --key k --time t").stdout.contains(codes));
}
