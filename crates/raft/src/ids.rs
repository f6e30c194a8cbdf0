//! The ids of nodes, of their directories and of clusters.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The number of a node, which is unique in its cluster. The node's certificate states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NodeId(u64);

impl NodeId {
    /// Returns the id with this number.
    #[must_use]
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The node's number.
    #[must_use]
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl From<u64> for NodeId {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl FromStr for NodeId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A random id that a directory gets when it is first used. The membership records this id as well
/// as the node's number, so a node that has lost its disk, and with it its votes and entries, is
/// never asked to vote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DirectoryId(Uuid);

impl DirectoryId {
    pub(crate) fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

/// A random id that a cluster gets when it is created or restored. The id keeps the logs of two
/// clusters apart, even if their nodes share certificates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClusterId(Uuid);

impl ClusterId {
    pub(crate) fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

/// The node and the cluster that a directory belongs to. The identity is stored in the log, so a
/// node cannot lose its log and keep its identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) node: NodeId,
    pub(crate) directory: DirectoryId,
    /// A new node has no cluster until a leader adds it.
    pub(crate) cluster: Option<ClusterId>,
}
