//! What nodes say to each other and to their host. Any message may be lost, late or out of order.

use std::sync::Arc;

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};

use crate::REPLICAS;
use crate::id::{Id, NodeId, Peer, Span};
use crate::record::{Record, Registration, Revision};
use crate::store::Summary;
use crate::survey::{Survey, Token};

/// What a client wants done with a key. Each can be repeated safely until it is answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// Read its record.
    Get,
    /// Read its record, and note each position on the way.
    Trace,
    /// Store this record.
    Put(Arc<Record>),
    /// Replace a live record with a tombstone of this revision.
    Delete(Revision),
}

impl Operation {
    /// Stores `registration` as of `revision`.
    pub fn put(registration: Registration, revision: Revision) -> Self {
        Self::Put(Arc::new(Record::new(registration, revision)))
    }
}

/// The outcome of an [`Operation`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    /// The key's record afterwards, which may be a tombstone.
    pub record: Option<Arc<Record>>,
    /// The nodes that stored it, the owner first. Empty if nothing was written.
    pub holders: ArrayVec<NodeId, REPLICAS>,
    /// Hops as far as the owner's predecessor.
    pub hops: u8,
    /// For a trace, the positions passed, ending with the owner.
    pub route: Vec<Peer>,
}

impl Answer {
    /// The record, unless it is a tombstone.
    pub fn live(&self) -> Option<&Arc<Record>> {
        self.record.as_ref().filter(|record| !record.deleted)
    }

    /// Whether this was a read, or a write that reached as many nodes as a ring of `nodes` should give it.
    pub fn is_safe(&self, nodes: usize) -> bool {
        self.holders.is_empty() || self.holders.len() >= nodes.min(REPLICAS)
    }
}

/// Why a key is being routed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Client {
        ticket: u64,
        operation: Operation,
    },
    HandOver(Arc<Record>),
    /// The position at the key wants a successor.
    Successor,
    Finger {
        position: Id,
        level: usize,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lookup {
    pub key: Id,
    pub origin: NodeId,
    pub purpose: Purpose,
    pub hops: u8,
    pub route: Vec<Peer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Ping,
    Pong,
    /// The sender is leaving, and should be forgotten at once.
    Goodbye,

    /// On its way to the key's predecessor.
    Route(Lookup),
    /// From the key's predecessor to its owner.
    Deliver(Lookup),
    Found {
        key: Id,
        purpose: Purpose,
        owner: Peer,
    },

    /// Asks position `to` for its neighbours. With `notify`, `from` has taken it as its successor.
    Ask {
        from: Peer,
        to: Id,
        notify: bool,
    },
    Neighbours {
        of: Peer,
        to: Id,
        predecessor: Option<Peer>,
        successors: Vec<Peer>,
    },

    /// A write passing down the chain of replicas, with those still `ahead`. A hand-over has no ticket.
    Replicate {
        origin: NodeId,
        ticket: Option<u64>,
        answer: Answer,
        ahead: ArrayVec<NodeId, { REPLICAS - 1 }>,
    },
    Answered {
        ticket: Option<u64>,
        answer: Answer,
    },

    /// From the owner of `span`. With `hold`, the receiver is one of its replicas.
    Compare {
        span: Span,
        summary: Summary,
        hold: bool,
    },
    /// `records` is all that the sender has in the span, or `None` if its summary was the same.
    Compared {
        span: Span,
        records: Option<Vec<Arc<Record>>>,
    },
    Transfer(Vec<Arc<Record>>),

    Token(Box<Token>),
}

/// A message on its way to a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub(crate) from: NodeId,
    pub(crate) to: NodeId,
    pub(crate) message: Message,
}

impl Envelope {
    /// The node to hand it to.
    pub fn to(&self) -> NodeId {
        self.to
    }
}

/// What a node tells its host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// The request with this ticket is done.
    Answered(u64, Answer),
    /// The monitoring token has been round.
    Surveyed(Survey),
    /// The node has handed over all it had, and can be dropped.
    Left(NodeId),
}

/// Where nodes put their output, for the host to drain.
#[derive(Debug, Default)]
pub struct Outbox {
    /// For other nodes, or for the sender itself.
    pub messages: Vec<Envelope>,
    /// For the host.
    pub events: Vec<Event>,
}

impl Outbox {
    pub(crate) fn send(&mut self, from: NodeId, to: NodeId, message: Message) {
        self.messages.push(Envelope { from, to, message });
    }
}
