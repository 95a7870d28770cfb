//! How routing and load behave as the ring grows.

use rand::RngExt;

use super::network::Network;
use crate::{Id, Layout, Operation};

/// Enough lookups to place the 99th percentile.
const LOOKUPS: usize = 10_000;
/// Enough keys that a node's load shows its share of the ring more than chance.
const KEYS_PER_NODE: usize = 200;

/// The length of lookups, counted as far as the owner's predecessor.
#[derive(Clone, Copy, Debug)]
pub struct Hops {
    /// The mean.
    pub mean: f64,
    /// The 99th percentile.
    pub p99: u8,
    /// The share of lookups that ended at the key's true owner.
    pub success: f64,
}

fn key(seed: u64, number: usize) -> Id {
    Id::hash(&[&seed.to_be_bytes(), &(number as u64).to_be_bytes()])
}

/// Routes random keys from random starts among `positions` positions. Each is a node of its own, so none can borrow
/// another's fingers.
pub fn hops(positions: u32, seed: u64) -> Hops {
    let mut network = Network::new(positions, 1, seed);
    let layout = network.layout();
    let arrival = |number| {
        let (key, start) = (key(seed, number), network.random.random_range(0..positions));
        let ticket = network.request(start, key, Operation::Trace);
        network.deliver_all();
        network
            .answer(ticket)
            .filter(|answer| answer.route.last() == Some(&layout.owner(key)))
            .map(|answer| answer.hops)
    };
    let mut hops: Vec<_> = (0..LOOKUPS).filter_map(arrival).collect();
    hops.sort_unstable();
    Hops {
        mean: hops.iter().map(|&hops| f64::from(hops)).sum::<f64>() / hops.len() as f64,
        p99: hops.get(hops.len() * 99 / 100).copied().unwrap_or_default(),
        success: hops.len() as f64 / LOOKUPS as f64,
    }
}

/// The number of random keys that the busiest node owns, as a multiple of the mean.
pub fn greatest_load(nodes: u32, positions: usize, seed: u64) -> f64 {
    let layout = Layout::new(0..nodes, positions);
    let mut loads = vec![0_u32; nodes as usize];
    for number in 0..loads.len() * KEYS_PER_NODE {
        loads[layout.owner(key(seed, number)).node as usize] += 1;
    }
    f64::from(loads.into_iter().max().unwrap_or_default()) / KEYS_PER_NODE as f64
}
