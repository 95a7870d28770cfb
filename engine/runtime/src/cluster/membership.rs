//! The processes that take part in a job, and the `--hosts` file that lists them.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::{env, fs};

use desilt_core::driver::KEY_GROUPS;
use desilt_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::local_secret;
use crate::ClusterOptions;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The processes of a cluster, as one of them knows it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Membership {
    /// The address on which each process listens.
    pub addresses: Vec<SocketAddr>,
    /// The index of this process in `addresses`.
    pub process: usize,
    /// The secret that the processes share.
    pub secret: Vec<u8>,
}

impl Membership {
    /// Reads the files of `--hosts` and `--secret-file`.
    pub fn read(hosts: &Path, options: &ClusterOptions) -> Result<Self> {
        let addresses = read_hosts(hosts)?;
        let process = options.process.unwrap_or(0);
        if process >= addresses.len() || addresses.len() > KEY_GROUPS {
            return Err(Error::usage(format!(
                "{} lists {} hosts; --process must be less, and at most {KEY_GROUPS} are allowed",
                hosts.display(),
                addresses.len()
            )));
        }

        let all_on_loopback = addresses.iter().all(|address| address.ip().is_loopback());
        let secret = match &options.secret_file {
            Some(path) => read_file(path)?.trim_ascii().to_vec(),
            None if all_on_loopback => local_secret::read_or_create(&env::temp_dir()).map_err(|cause| {
                Error::input(format!(
                    "cannot make a secret for the cluster: {cause}; give --secret-file"
                ))
            })?,
            None => Vec::new(),
        };
        if secret.is_empty() {
            return Err(Error::usage(
                "a cluster beyond loopback needs a shared secret: give --secret-file a file that holds one",
            ));
        }

        Ok(Self {
            addresses,
            process,
            secret,
        })
    }

    /// Returns how messages refer to a process.
    pub fn name(&self, process: usize) -> String {
        match self.addresses.get(process) {
            Some(address) => format!("process {process} ({address})"),
            None => format!("process {process}"),
        }
    }
}

/// Reads and resolves a file with one `HOST:PORT` on each line. Blank lines and `#` comments are skipped.
fn read_hosts(path: &Path) -> Result<Vec<SocketAddr>> {
    let bytes = read_file(path)?;
    let text = String::from_utf8_lossy(&bytes);

    let mut addresses = Vec::new();
    for (line, number) in text.trim_start_matches(BYTE_ORDER_MARK).lines().zip(1..) {
        let host = line.split_once('#').map_or(line, |(host, _comment)| host).trim();
        if host.is_empty() {
            continue;
        }

        let line_error = |problem: &str| {
            Error::usage(format!(
                "{}, line {number}: {:?} {problem}",
                path.display(),
                line.trim()
            ))
        };
        let mut resolved = host
            .to_socket_addrs()
            .map_err(|cause| line_error(&format!("is no HOST:PORT that can be found: {cause}")))?;
        let Some(address) = resolved.find(|address| address.port() > 0) else {
            return Err(line_error("has no address and port"));
        };
        if addresses.contains(&address) {
            return Err(line_error("is there twice"));
        }
        addresses.push(address);
    }
    Ok(addresses)
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|cause| Error::input(format!("cannot read {}: {cause}", path.display())))
}
