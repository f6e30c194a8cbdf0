//! The type configuration for openraft.

use openraft::type_config::alias;
use serde::{Deserialize, Serialize};

use crate::ids::{DirectoryId, NodeId};
use crate::pieces::Piece;

openraft::declare_raft_types!(pub(crate) Types: D = Piece, R = Verdict, NodeId = NodeId, Node = Peer);

pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type ImageMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Membership = openraft::Membership<NodeId, Peer>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;
pub(crate) type Payload = openraft::EntryPayload<Piece, Membership>;
/// A term of Raft, with the node that leads in it.
pub(crate) type Term = alias::CommittedLeaderIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;

/// The data that the membership records for each node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Peer {
    pub(crate) address: String,
    pub(crate) directory: DirectoryId,
}

/// The result of applying an entry. Every node reaches the same verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    Accepted,
    /// The entry does not fit the entries before it, and had no effect.
    OutOfPlace,
}

/// Returns an upper bound on an entry's size in bytes, on a link or on disk.
pub(crate) fn size_bound(payload: &Payload) -> usize {
    const ENTRY: usize = 256;
    const MEMBER: usize = 128;
    let member_size = |(_, peer): (_, &Peer)| MEMBER + peer.address.len();
    ENTRY
        + match payload {
            Payload::Blank => 0,
            Payload::Normal(piece) => piece.len(),
            Payload::Membership(members) => members.nodes().map(member_size).sum(),
        }
}
