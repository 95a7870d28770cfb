//! A PostgreSQL server of a test's own, on loopback.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Running, Scratch, free_address, wait_until};

/// The user `nobody`, as whom the server runs under root, since it refuses to run as root.
const NOBODY: u32 = 65534;

/// A server with the database `postgres`, whose user `desilt` needs no password.
pub struct Postgres {
    pub address: String,
    server: Option<Running>,
    /// The server's files. Its data is in `data/`.
    pub home: Scratch,
    is_root: bool,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_at(free_address())
    }

    pub fn start_at(address: String) -> Self {
        let home = Scratch::new();
        let is_root = fs::metadata(home.path("")).unwrap().uid() == 0;
        if is_root {
            chown(home.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut postgres = Self {
            address,
            server: None,
            home,
            is_root,
        };
        postgres.run("initdb", "-D data -U desilt -A trust -E UTF8 --no-locale --no-sync");
        postgres.resume();
        postgres
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = self.home.command_of(program, arguments);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Runs a program in the server's directory, as the server's user.
    pub fn run(&self, program: &str, arguments: &str) {
        Running::start(&mut self.command(program, arguments)).wait().succeeded();
    }

    /// Starts the server again, and waits until it takes connections.
    pub fn resume(&mut self) {
        let (host, port) = self.address.split_once(':').unwrap();
        let arguments = format!("-D data -h {host} -p {port} -k '' -c fsync=off -c timezone=UTC");
        let mut server = Running::start(&mut self.command("postgres", &arguments));
        wait_until("PostgreSQL is ready", || {
            assert!(!server.has_ended(), "{}", server.stderr());
            server.stderr().contains("ready to accept connections")
        });
        self.server = Some(server);
    }

    /// Stops the server at once, as a crash would.
    pub fn crash(&mut self) {
        if let Some(server) = self.server.take() {
            server.signal("QUIT");
            server.wait();
        }
    }

    /// Returns the address of an output, in quotes for a command.
    pub fn output(&self, table: &str) -> String {
        format!("'postgres://desilt@{}/postgres?table={table}'", self.address)
    }

    /// Runs some SQL, and returns its rows with `|` between the cells, or the error.
    pub fn try_query(&self, sql: &str) -> Result<String, String> {
        let arguments = format!("-XAtq postgres://desilt@{}/postgres -c", self.address);
        let mut psql = self.home.command_of("psql", &arguments);
        let ended = Running::start(psql.arg(sql).env("PGCLIENTENCODING", "UTF8")).wait();
        match ended.code {
            Some(0) => Ok(ended.stdout.trim_end().to_owned()),
            _ => Err(ended.stderr),
        }
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.try_query(sql).unwrap()
    }

    /// Returns the number of rows in a table, which is 0 while it is missing.
    pub fn count(&self, table: &str) -> usize {
        std::thread::sleep(std::time::Duration::from_millis(20));
        let count = self.try_query(&format!("SELECT count(*) FROM {table}"));
        count.map_or(0, |count| count.parse().unwrap())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
