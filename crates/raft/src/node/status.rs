//! A node's view of itself and of its cluster.

use openraft::{Instant, ServerState};
use orchstate::store::SchemaVersion;
use orchstate::{Revision, Stats};

use super::peers;
use super::shared::{Duty, Shared, Standing};
use crate::ids::NodeId;
use crate::problems::Subject;

/// A node's view of itself and of its cluster, from [`Node::status`](crate::Node::status).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// What the node is doing.
    pub role: Role,
    /// The leader that the node last heard of.
    pub leader: Option<NodeId>,
    /// Raft's term, which grows with each election.
    pub term: u64,
    /// The last revision that the node has applied.
    pub revision: Revision,
    /// The number of the last migration that the node's program has.
    pub program_version: SchemaVersion,
    /// The number of the last migration that has run on the node's data.
    pub data_version: SchemaVersion,
    /// The members of the cluster, in the order of their numbers.
    pub members: Vec<Member>,
    /// A sentence for each current failure. A stopped node lists only the reason why it stopped.
    pub problems: Vec<String>,
    /// The statistics of the node's state.
    pub stats: Stats,
}

/// What a node is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The node is waiting to be added to a cluster, or knows that it was removed.
    Outsider,
    /// The node gets every commit, and has no vote.
    Learner,
    /// The node votes, and does not lead.
    Follower,
    /// The node is asking for votes, or is a leader that has lost contact with its majority.
    Candidate,
    /// The node is elected but serves nothing, because it has migrations to run or is handing over.
    Caretaker,
    /// The node accepts transactions.
    Leader,
    /// The node has stopped permanently.
    Stopped,
}

/// A member of a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The member's number.
    pub id: NodeId,
    /// The `host:port` at which peers reach the member.
    pub address: String,
    /// Whether the member counts towards a majority. A member that does not is a learner.
    pub is_voter: bool,
    /// How many log entries the member lacks. This is known only on an elected node, and only once
    /// the member has answered.
    pub entries_behind: Option<u64>,
}

impl Status {
    pub(crate) fn of(shared: &Shared) -> Self {
        let standing = shared.standing.borrow().clone();
        let (metrics, snapshot) = (shared.metrics(), shared.state.snapshot());
        let membership = &metrics.membership_config;
        let is_member = |id| membership.get_node(&id).is_some();
        let role = match (&standing, metrics.state) {
            (Standing::Stopped(_), _) | (_, ServerState::Shutdown) => Role::Stopped,
            (Standing::InOffice(_, Duty::Serving), _) => Role::Leader,
            (Standing::InOffice(..), _) => Role::Caretaker,
            _ if !is_member(shared.id) => Role::Outsider,
            (_, ServerState::Learner) => Role::Learner,
            (_, ServerState::Follower) => Role::Follower,
            (_, ServerState::Candidate | ServerState::Leader) => Role::Candidate,
        };
        let members = membership.nodes().map(|(&id, peer)| Member {
            id,
            address: peer.address.clone(),
            is_voter: membership.voter_ids().any(|voter| voter == id),
            entries_behind: (metrics.last_log_index.zip(peers::matched(&metrics, id)))
                .map(|(last, matched)| last.saturating_sub(matched)),
        });
        // A node that hears from a leader makes no calls, so its old link failures are out of date.
        let hears_a_leader = !metrics.state.is_leader()
            && (metrics.last_leader_contact)
                .is_some_and(|contact| contact.into_inner().elapsed() < shared.timing.beat() * 5);
        let problems = match standing {
            Standing::Stopped(reason) => vec![format!("the node has stopped: {reason}")],
            _ => shared.problems.current(|subject| match subject {
                Subject::Link(id) | Subject::Transfer(id) => is_member(id) && !hears_a_leader,
                Subject::Reversion(id, directory) => {
                    (membership.get_node(&id)).is_some_and(|peer| peer.directory == directory)
                }
                Subject::Timer | Subject::Upgrade => standing.tenure().is_some(),
                Subject::Image => true,
            }),
        };
        Self {
            role,
            leader: shared.leader(),
            term: metrics.current_term,
            revision: snapshot.revision(),
            program_version: snapshot.program_version(),
            data_version: snapshot.data_version(),
            members: members.collect(),
            problems,
            stats: shared.state.stats(),
        }
    }
}
