//! The crate's error types.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use orchstate::store::SchemaVersion;

use crate::ids::NodeId;

/// Why a call failed. After any error but [`Unconfirmed`](Self::Unconfirmed), the call has changed
/// nothing in the cluster.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The transaction's function or the state returned an error.
    #[error(transparent)]
    State(#[from] orchstate::Error),
    /// This node does not lead a majority. Ask the leader, or try again shortly.
    #[error("cannot {request} on node {node}: {}", who_leads(.leader))]
    #[non_exhaustive]
    NotLeader {
        /// What was asked.
        request: &'static str,
        /// The node that refused.
        node: NodeId,
        /// The leader, if this node knows of one.
        leader: Option<NodeId>,
    },
    /// This node's program is newer than the data, so the node serves nothing until the cluster has
    /// migrated the data.
    #[error(
        "cannot {request} on node {node}: its program is at version {program}, and the data stays at version {data} until every voter is upgraded"
    )]
    #[non_exhaustive]
    Upgrading {
        /// What was asked.
        request: &'static str,
        /// The node that refused.
        node: NodeId,
        /// The number of the last migration that the node's program has.
        program: SchemaVersion,
        /// The number of the last migration that has run.
        data: SchemaVersion,
    },
    /// This node is new, and no leader has sent it the state yet.
    #[error("cannot {request} on node {node}: it is new, and no leader has sent it the state yet")]
    #[non_exhaustive]
    NotJoined {
        /// What was asked.
        request: &'static str,
        /// The node that refused.
        node: NodeId,
    },
    /// The node stopped leading during the call, and the call may still take effect. Any
    /// transaction that a leader acknowledges later sees whether the call took effect.
    #[error("cannot tell whether node {node} managed to {request}: {reason}")]
    #[non_exhaustive]
    Unconfirmed {
        /// What was asked.
        request: &'static str,
        /// The node that was asked.
        node: NodeId,
        /// Why the outcome is unknown.
        reason: String,
    },
    /// The node has stopped permanently.
    #[error("cannot use node {node}, which has stopped: {reason}")]
    #[non_exhaustive]
    Stopped {
        /// The node.
        node: NodeId,
        /// Why it stopped.
        reason: String,
    },
    /// A change of membership or a hand-over was refused.
    #[error("cannot {request}, because of node {member}: {refusal}")]
    #[non_exhaustive]
    Membership {
        /// What was asked.
        request: &'static str,
        /// The node that the refusal is about.
        member: NodeId,
        /// Why it was refused.
        refusal: MembershipRefusal,
    },
    /// The node's directory cannot be used for this call.
    #[error("cannot use {} for a node: {refusal}", .path.display())]
    #[non_exhaustive]
    Directory {
        /// The directory.
        path: PathBuf,
        /// What is wrong with the directory.
        refusal: DirectoryRefusal,
    },
    /// A file could not be read or written, or is damaged.
    #[error("cannot {request} {}: {cause}", .path.display())]
    #[non_exhaustive]
    File {
        /// What was tried.
        request: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// Why it failed.
        cause: io::Error,
    },
    /// The node cannot listen for connections.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// Why it failed.
        cause: io::Error,
    },
    /// A certificate or a key cannot be used.
    #[error("cannot use {part}: {reason}")]
    #[non_exhaustive]
    Credentials {
        /// The certificate or key.
        part: &'static str,
        /// What is wrong with it.
        reason: String,
    },
    /// A setting is invalid.
    #[error("cannot start a node with this {setting}: {reason}")]
    #[non_exhaustive]
    Config {
        /// The setting.
        setting: &'static str,
        /// What is wrong with it.
        reason: String,
    },
}

/// Why a change of membership or a hand-over was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MembershipRefusal {
    /// No member has that number.
    #[error("it is not a member")]
    NotMember,
    /// A member with another address or directory has that number.
    #[error("a member has that number already, and must be removed first")]
    AlreadyMember,
    /// The node is a learner.
    #[error("it is not a voter")]
    NotVoter,
    /// The node is the leader.
    #[error("it is the leader, and must hand over first")]
    IsLeader,
    /// The node did not answer, or refused the leader's connection.
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    /// The node answers, but makes no progress in catching up with the log.
    #[error("it does not catch up with the log")]
    Behind,
    /// The node's program does not match the data.
    #[error("its program is at version {program}, and the data is at version {data}")]
    #[non_exhaustive]
    OtherVersion {
        /// The number of the last migration that the node's program has.
        program: SchemaVersion,
        /// The number of the last migration that has run.
        data: SchemaVersion,
    },
    /// The change would leave the cluster unable to commit.
    #[error("after that change only {reachable} of {voters} voters could be reached")]
    #[non_exhaustive]
    NoMajority {
        /// How many voters answered.
        reachable: usize,
        /// How many voters there would be.
        voters: usize,
    },
}

/// Why a node's directory cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DirectoryRefusal {
    /// A running node has locked the directory.
    #[error("a running node has locked it")]
    Locked,
    /// The directory has other files, and no log.
    #[error("it is not empty, and holds no node's log")]
    NotEmpty,
    /// The directory belongs to a cluster, so a new cluster cannot be created in it.
    #[error("it belongs to a cluster already")]
    InCluster,
    /// The directory belongs to a different node from the node that the credentials name.
    #[error("it belongs to node {0}")]
    OtherNode(NodeId),
    /// The directory has a node's other files, and no log.
    #[error("its log is lost; {AFTER_A_LOSS}")]
    LostLog,
    /// The log is cut short or damaged, so it lacks votes or entries that the node has
    /// acknowledged.
    #[error(
        "its log was synced up to byte {synced}, and is cut short or damaged at byte {sound}; {AFTER_A_LOSS}"
    )]
    #[non_exhaustive]
    ShortLog {
        /// The offset in the log at which the undamaged records end.
        sound: u64,
        /// The offset up to which the log was synced.
        synced: u64,
    },
    /// The file `synced` is missing or damaged, so the node cannot check that its log is complete.
    #[error(
        "its file `synced` is missing or damaged, so nothing shows that its log is whole; {AFTER_A_LOSS}"
    )]
    LostNote,
    /// A `create` or a `restore` was interrupted before the cluster started.
    #[error("a `create` or a `restore` was interrupted there, and must be run again")]
    Unfinished,
}

const AFTER_A_LOSS: &str =
    "`replace` the node, or restore a backup into an empty directory if it is the only voter";

impl Error {
    pub(crate) fn file(request: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File {
            request,
            path: path.into(),
            cause,
        }
    }

    pub(crate) fn credentials<E: ToString>(part: &'static str) -> impl FnOnce(E) -> Self {
        move |reason| Self::Credentials {
            part,
            reason: reason.to_string(),
        }
    }
}

fn who_leads(leader: &Option<NodeId>) -> String {
    match leader {
        Some(leader) => format!("the leader is node {leader}"),
        None => "it leads no majority, and knows of no leader".into(),
    }
}
