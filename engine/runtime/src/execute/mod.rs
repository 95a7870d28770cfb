//! Runs a plan on a cluster's workers.

mod dataflow;
mod feed;
mod keeper;
mod leader;
mod panics;
mod pulse;
mod scan;
mod source;
mod start;

use std::sync::{Arc, Mutex, PoisonError};

use desilt_core::Result;
pub(crate) use leader::Leader;
pub(crate) use source::Source;

use self::dataflow::Dataflow;
use crate::checkpoint::Totals;
use crate::cluster::Cluster;
use crate::plan::Plan;

/// Runs until the job has succeeded or any process has failed. Only process 0 has a `leader`.
pub(crate) fn run(plan: Plan, leader: Option<Leader>, cluster: &mut Cluster) -> Result<Totals> {
    let (leader, totals) = (Mutex::new(leader), Arc::new(Mutex::new(Totals::default())));
    let (threads, outcome) = (cluster.threads(), Arc::clone(&totals));
    cluster.run(move |worker, alarm| {
        let mut dataflow = Dataflow::build(worker, &plan, threads, alarm)?;
        let leader = (worker.index() == 0).then(|| leader.lock().unwrap_or_else(PoisonError::into_inner).take());
        if let Some(leader) = leader.flatten() {
            *outcome.lock().unwrap_or_else(PoisonError::into_inner) =
                leader.lead(&plan, &mut dataflow, worker, alarm)?;
        }
        Ok(())
    })?;
    cluster.share(|| Ok(totals.lock().unwrap_or_else(PoisonError::into_inner).clone()))
}
