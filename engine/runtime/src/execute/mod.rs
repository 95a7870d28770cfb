//! Runs a plan on the workers of a cluster.
//!
//! A job advances in *rounds*. Each round holds at most one batch from each source, and every stage on every worker
//! runs once for it. The [`Coordinator`], on worker 0, *dispatches* a round by sending each worker its splits, and
//! collects the reports that the stages send back. A round is *in flight* from its dispatch until its reports are in.

mod checkpoint_coordinator;
mod coordinator;
mod dataflow;
mod flow_control;
mod lookup;
mod panics;
mod progress;
mod replay;
mod row_counts;
mod scan;
mod source;
mod source_reader;
mod stage_operator;
mod start;
mod ticker;

use std::sync::{Arc, Mutex};

pub(crate) use coordinator::Coordinator;
use desilt_core::Result;
pub(crate) use source::Source;
pub(crate) use ticker::ticks_in_max_delay;

use self::dataflow::Dataflow;
use crate::checkpoint::Totals;
use crate::cluster::Cluster;
use crate::plan::Plan;
use crate::sync::lock;

/// Runs a plan until the job has succeeded or any process has failed, and returns the job's totals on every process.
///
/// Only process 0 has a `coordinator`.
pub(crate) fn run(plan: Plan, coordinator: Option<Coordinator>, cluster: &mut Cluster) -> Result<Totals> {
    let threads = cluster.threads();
    // All workers run the same closure, so worker 0 takes the coordinator and leaves the totals through mutexes.
    let coordinator = Mutex::new(coordinator);
    let totals = Arc::new(Mutex::new(Totals::default()));
    let worker_totals = Arc::clone(&totals);

    cluster.run(move |worker, first_error| {
        let mut dataflow = Dataflow::build(worker, &plan, threads, first_error)?;
        if worker.index() != 0 {
            return Ok(());
        }
        let coordinator = lock(&coordinator).take();
        if let Some(coordinator) = coordinator {
            let totals = coordinator.run(&plan, &mut dataflow, worker, first_error)?;
            *lock(&worker_totals) = totals;
        }
        Ok(())
    })?;

    cluster.broadcast(|| Ok(lock(&totals).clone()))
}
