//! The threads, processes and hosts of one job.
//!
//! A *cluster* is one or more processes, each with the same number of worker threads. The other processes are a
//! process's *peers*. Timely carries the data between them, over sockets that are opened and encrypted here. Each
//! peer also has a *control connection* to process 0, for heartbeats, shared values and the reason why a job ends.
//!
//! This module is shared between desilt's own crates, and is not part of the promised API.

mod channel;
mod control;
mod first_error;
mod frame;
mod handshake;
mod local_secret;
mod membership;
mod mesh;
mod secure_socket;
mod transport;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

pub(crate) use control::LeaveOnDrop;
use desilt_core::driver::{KEY_GROUPS, decode, encode};
use desilt_core::{Error, ErrorKind, Result};
pub use first_error::FirstError;
#[cfg(feature = "cli")]
pub(crate) use handshake::random_nonce;
pub(crate) use membership::Membership;
pub use secure_socket::SecureSocket;
use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::worker::Worker;

use self::channel::Channel;
use self::control::Control;
use crate::ClusterOptions;
use crate::plan::{Settings, first_difference};

/// How long the workers get to remove their partial files after a failure. One of them may be stuck on a pipe.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(3);

/// This process's handle on the cluster that runs its job.
pub struct Cluster {
    process: usize,
    processes: usize,
    threads: usize,
    first_error: Arc<FirstError>,
    /// The control connections, or `None` for a job of one process.
    pub(crate) control: Option<Arc<LeaveOnDrop>>,
    /// The data connection to each peer, until [`run`](Self::run) hands them to Timely.
    sockets: Vec<Option<Channel>>,
}

/// How far this process's workers have got with ending, for the thread that waits for them.
struct Shutdown {
    /// The number of workers that have dropped their dataflows.
    stopped_workers: AtomicUsize,
    /// True once all of Timely's threads have been joined.
    is_joined: AtomicBool,
    /// The thread to unpark when either changes.
    waiter: Thread,
}

impl Cluster {
    /// Connects to the processes that `--hosts` lists, if that is set. This never starts a process.
    pub(crate) fn connect(options: &ClusterOptions) -> Result<Self> {
        let membership = match &options.hosts {
            Some(hosts) => Membership::read(hosts, options)?,
            None if options.local_processes() > 1 => {
                return Err(Error::usage(
                    "`processes` runs the whole program again, which `Job::open` never does; call \
                     `Job::open_program`, or set `workers` instead",
                ));
            }
            None => Membership::default(),
        };
        Self::connect_as(membership, options)
    }

    /// Connects to the other processes of `membership`, if it has any.
    pub(crate) fn connect_as(membership: Membership, options: &ClusterOptions) -> Result<Self> {
        let cores = thread::available_parallelism()
            .map_or(1, NonZeroUsize::get)
            .min(KEY_GROUPS);
        let process = membership.process;
        let processes = membership.addresses.len().max(1);

        let requested_threads = options.workers.map(NonZeroUsize::get);
        let default_threads = (cores / options.local_processes()).clamp(1, KEY_GROUPS / processes);
        let threads = requested_threads.unwrap_or(default_threads);
        let first_error = Arc::<FirstError>::default();
        if processes == 1 {
            return Ok(Self::of_one_process(threads, first_error));
        }
        if threads * processes > KEY_GROUPS {
            return Err(Error::usage(format!(
                "{processes} processes of {threads} workers pass the limit of {KEY_GROUPS} workers"
            )));
        }

        let control = Control::new(&membership, &first_error);
        let mesh = mesh::connect(membership, threads, requested_threads, options.join_timeout, &control)
            .inspect_err(|error| control.leave(Some(error)))?;
        Ok(Self {
            process,
            processes,
            threads: mesh.threads,
            first_error,
            control: Some(Arc::new(LeaveOnDrop(control))),
            sockets: mesh.sockets,
        })
    }

    /// Returns a cluster of `threads` workers in this process, which shares the job's first error and has no peers.
    pub(crate) fn this_process_alone(&self, threads: usize) -> Self {
        Self::of_one_process(threads, Arc::clone(&self.first_error))
    }

    fn of_one_process(threads: usize, first_error: Arc<FirstError>) -> Self {
        Self {
            process: 0,
            processes: 1,
            threads,
            first_error,
            control: None,
            sockets: Vec::new(),
        }
    }

    /// Returns the index of this process, from 0.
    pub fn process(&self) -> usize {
        self.process
    }

    /// Returns the number of workers in each process.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Returns the number of workers in all processes together.
    pub fn workers(&self) -> usize {
        self.threads * self.processes
    }

    /// Returns the holder of the job's first error, through which any thread can end the job.
    pub fn first_error(&self) -> &Arc<FirstError> {
        &self.first_error
    }

    /// Computes a value on process 0, and returns it on every process. All must call this at the same point.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, compute: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = self.send_or_receive(compute);
        if let Err(error) = &outcome {
            self.fail(error);
        }
        outcome
    }

    fn send_or_receive<T: Serialize + DeserializeOwned>(&self, compute: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(control) = &self.control else {
            return compute();
        };
        if self.process > 0 {
            return decode(&control.receive(0)?);
        }
        let value = compute()?;
        control.send(&encode(&value)?);
        Ok(value)
    }

    /// Fails on every process unless all have the same settings.
    pub fn check_same_settings(&self, settings: &Settings) -> Result<()> {
        let Some(control) = &self.control else { return Ok(()) };
        if self.process > 0 {
            control.send(&encode(settings)?);
        }
        self.broadcast(|| {
            for peer in 1..self.processes {
                let peer_settings = decode(&control.receive(peer)?)?;
                if let Some(difference) = first_difference(settings, &peer_settings) {
                    let name = control.name(peer);
                    return Err(Error::input(format!("{name} has other settings: {difference}")));
                }
            }
            Ok(())
        })
    }

    /// Calls `work` on each of this process's workers, and steps them until their dataflows have ended or any process
    /// has failed. It may be called only once.
    pub fn run(
        &mut self,
        work: impl Fn(&mut Worker, &Arc<FirstError>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let shutdown = Arc::new(Shutdown {
            stopped_workers: AtomicUsize::new(0),
            is_joined: AtomicBool::new(false),
            waiter: thread::current(),
        });
        let joiner = self
            .start_workers(work, &shutdown)
            .inspect_err(|error| self.fail(error))?;

        self.first_error.register_waiter();
        while !shutdown.is_joined.load(Ordering::SeqCst) && !self.first_error.is_set() {
            thread::park();
        }

        let outcome = self.first_error.result();
        if let Err(error) = &outcome {
            let deadline = Instant::now() + CLEANUP_TIMEOUT;
            self.fail(error);
            while shutdown.stopped_workers.load(Ordering::SeqCst) < self.threads
                && let Some(remaining) = deadline.checked_duration_since(Instant::now())
            {
                thread::park_timeout(remaining);
            }
        }
        // A worker that has not stopped may be stuck, and so may one that waits for another process.
        let has_ended = self.processes == 1 && shutdown.stopped_workers.load(Ordering::SeqCst) == self.threads;
        if has_ended {
            let _ = joiner.join();
        }
        outcome
    }

    /// Starts the worker threads, and a thread that joins them. They report to `shutdown` as they end.
    fn start_workers(
        &mut self,
        work: impl Fn(&mut Worker, &Arc<FirstError>) -> Result<()> + Send + Sync + 'static,
        shutdown: &Arc<Shutdown>,
    ) -> Result<thread::JoinHandle<()>> {
        let run_worker = {
            let first_error = Arc::clone(&self.first_error);
            let shutdown = Arc::clone(shutdown);
            let logs = tracing::dispatcher::get_default(tracing::Dispatch::clone);
            move |worker: &mut Worker| {
                let _logs = tracing::dispatcher::set_default(&logs);
                first_error.register_waiter();
                if let Err(error) = work(worker, &first_error) {
                    first_error.set(error);
                }
                while worker.has_dataflows() && !first_error.is_set() {
                    worker.step_or_park(None);
                }

                // After a failure the dataflows are still installed. Dropping them removes their partial files.
                for dataflow in worker.installed_dataflows() {
                    worker.drop_dataflow(dataflow);
                }
                shutdown.stopped_workers.fetch_add(1, Ordering::SeqCst);
                shutdown.waiter.unpark();
            }
        };
        let sockets = std::mem::take(&mut self.sockets);
        let control = self.control.as_ref().map(|guard| &guard.0);
        let workers = transport::start(self.process, self.threads, sockets, control, run_worker)?;

        // Joining waits for the other processes too, which may never answer, so it has a thread of its own.
        let first_error = Arc::clone(&self.first_error);
        let shutdown = Arc::clone(shutdown);
        Ok(thread::spawn(move || {
            if workers.join().iter().any(Result::is_err) {
                first_error.set(Error::operator("a worker has crashed"));
            }
            shutdown.is_joined.store(true, Ordering::SeqCst);
            shutdown.waiter.unpark();
        }))
    }

    /// Tells the other processes that the job has failed, and why.
    pub fn fail(&self, error: &Error) {
        if let Some(control) = &self.control {
            control.leave(Some(error));
        }
    }

    /// Tells the other processes that this one is done.
    pub fn leave(self) {
        if let Some(control) = &self.control {
            control.leave(None);
        }
    }
}

pub(crate) fn cluster_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Cluster, message)
}
