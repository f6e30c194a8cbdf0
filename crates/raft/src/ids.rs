//! The names of nodes, of their directories and of clusters.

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
    /// The node with this number.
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

/// Drawn when a directory is first used. A member is a directory and not just a number, so a node that has lost
/// its disk is never asked to vote with what it has forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DirectoryId(Uuid);

impl DirectoryId {
    pub(crate) fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

/// Drawn when a cluster is created or restored. Two logs never mix, even if their nodes share certificates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClusterId(Uuid);

impl ClusterId {
    pub(crate) fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

/// Whose a directory is. It is stored in the log, so a node cannot lose its log and keep its identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) node: NodeId,
    pub(crate) directory: DirectoryId,
    /// A new node has none until a leader adds it.
    pub(crate) cluster: Option<ClusterId>,
}
