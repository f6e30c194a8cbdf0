//! Changing the cluster's members and its leader.

use std::collections::BTreeSet;
use std::sync::Arc;

use openraft::raft::Precondition;
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{ChangeMembers, ServerState};
use orchstate::store::SchemaVersion;

use super::peers;
use super::shared::{Duty, Shared, Tenure};
use crate::consensus::{Metrics, Peer, Types};
use crate::error::{Error, MembershipRefusal};
use crate::ids::NodeId;

type Edit = ChangeMembers<NodeId, Peer>;

pub(crate) enum Change {
    AddLearner(NodeId, String),
    Promote(NodeId),
    Replace { old: NodeId, new: NodeId },
    Remove(NodeId),
    HandOver(NodeId),
}

/// The action that remains once a change has passed its checks.
enum Plan {
    Nothing,
    Commit(Edit),
    HandOver(NodeId),
}

/// The member that a refusal is about, and the refusal.
type Refused = (NodeId, MembershipRefusal);

impl Change {
    pub(crate) fn request(&self) -> &'static str {
        match self {
            Self::AddLearner(..) => "add a learner",
            Self::Promote(_) => "promote a learner",
            Self::Replace { .. } => "replace a voter",
            Self::Remove(_) => "remove a member",
            Self::HandOver(_) => "hand over",
        }
    }

    /// Checks the change and makes it. The call fails if the tenure in which it began ends first.
    pub(crate) async fn make(self, shared: Arc<Shared>) -> Result<(), Error> {
        let request = self.request();
        let refused = |(member, refusal)| Error::Membership {
            request,
            member,
            refusal,
        };
        let _changing = shared.changing.lock().await;
        let tenure = shared.admit(request).await?;
        let check = async {
            let checks = Checks::begin(&shared).await;
            let plan = checks.plan(self).await;
            plan.map(|plan| (plan, *checks.members.log_id()))
        };
        let (plan, last_membership_log_id) = tokio::select! {
            checked = check => checked.map_err(refused)?,
            () = tenure_ended(&shared, tenure) => return Err(shared.refusal(request)),
        };
        let edit = match plan {
            Plan::Nothing => return Ok(()),
            Plan::Commit(edit) => edit,
            Plan::HandOver(successor) => {
                return match leave(&shared, tenure, Some(successor)).await {
                    Some(leader) if leader == successor => Ok(()),
                    _ => Err(shared
                        .unconfirmed(request, format!("node {successor} was not elected in time"))),
                };
            }
        };
        let as_checked = Precondition::LastMembershipLogId {
            last_membership_log_id,
        };
        // A change of voters takes two entries, so the change may have begun even if Raft returns
        // an error.
        tokio::select! {
            biased;
            committed = shared.raft.change_membership_if(edit, false, [as_checked]) => {
                committed.map(drop).map_err(|error| shared.unconfirmed(request, error))
            }
            () = tenure_ended(&shared, tenure) => Err(shared.unconfirmed(request, "the node has stopped leading")),
        }
    }
}

/// Ends the node's tenure cleanly before a shutdown, and hands over to another voter if any can
/// lead.
pub(crate) async fn resign(shared: &Shared) {
    let Some(tenure) = shared.standing.borrow().tenure() else {
        return;
    };
    let (metrics, data) = (shared.metrics(), shared.state.snapshot().data_version());
    let others = (metrics.membership_config.voter_ids()).filter(|id| *id != shared.id);
    let answers = peers::versions_of(shared, &others.collect()).await;
    let able = (answers.into_iter()).filter(|(_, version)| *version == Ok(data));
    let successor = (able.map(|(id, _)| id)).max_by_key(|id| peers::matched(&metrics, *id));
    leave(shared, tenure, successor).await;
}

/// Ends a tenure. If a successor is given, waits for the election and returns the node that won it.
async fn leave(shared: &Shared, tenure: Tenure, successor: Option<NodeId>) -> Option<NodeId> {
    shared.switch_duty(tenure, Duty::Leaving(successor));
    tenure_ended(shared, tenure).await;
    successor?;
    let has_followed =
        |now: &Metrics| now.state != ServerState::Leader && now.current_leader.is_some();
    let wait = shared.raft.wait(Some(shared.timing.patience()));
    wait.metrics(has_followed, "a successor")
        .await
        .ok()?
        .current_leader
}

async fn tenure_ended(shared: &Shared, tenure: Tenure) {
    (shared.standing_where(|standing| (standing.tenure() != Some(tenure)).then_some(()))).await;
}

/// The checks of a change, against the membership as it was when they began.
struct Checks<'a> {
    shared: &'a Shared,
    members: Arc<StoredMembershipOf<Types>>,
    voters: BTreeSet<NodeId>,
    data_version: SchemaVersion,
}

impl<'a> Checks<'a> {
    /// Starts the checks once the current membership is committed. An earlier caller may have
    /// abandoned a change, and a repeat of that change must not succeed before the change is
    /// committed.
    async fn begin(shared: &'a Shared) -> Self {
        let is_committed = |now: &Metrics| now.membership_config == now.committed_membership_config;
        drop((shared.raft.wait(None).metrics(is_committed, "a change")).await);
        let members = shared.metrics().membership_config;
        // During a change of voters, the last set is the one that the cluster is moving to.
        let voters = members.get_joint_config().last().cloned();
        Self {
            shared,
            voters: voters.unwrap_or_default(),
            members,
            data_version: shared.state.snapshot().data_version(),
        }
    }

    async fn plan(&self, change: Change) -> Result<Plan, Refused> {
        match change {
            Change::AddLearner(id, address) => {
                self.add_learner(id, address).await.map_err(about(id))
            }
            Change::Promote(id) => self.change_voters(None, Some(id)).await,
            Change::Replace { old, new } => {
                if old == new {
                    return Err((new, MembershipRefusal::AlreadyMember));
                }
                if self.members.get_node(&old).is_some() || !self.voters.contains(&new) {
                    self.check_voter(old).map_err(about(old))?;
                }
                self.change_voters(Some(old), Some(new)).await
            }
            Change::Remove(id) if self.members.voter_ids().any(|voter| voter == id) => {
                self.change_voters(Some(id), None).await
            }
            Change::Remove(id) => Ok(match self.members.get_node(&id) {
                Some(_) => Plan::Commit(Edit::RemoveNodes([id].into())),
                None => Plan::Nothing,
            }),
            Change::HandOver(id) if id == self.shared.id => Ok(Plan::Nothing),
            Change::HandOver(id) => self.hand_over(id).await.map_err(about(id)),
        }
    }

    async fn add_learner(&self, id: NodeId, address: String) -> Result<Plan, MembershipRefusal> {
        const LONGEST_ADDRESS: usize = 260;
        let unreachable =
            |reason: &dyn ToString| MembershipRefusal::Unreachable(reason.to_string());
        if let Some(known) = self.members.get_node(&id) {
            let is_same =
                known.address == address && peers::version_of(self.shared, id).await.is_ok();
            return is_same
                .then_some(Plan::Nothing)
                .ok_or(MembershipRefusal::AlreadyMember);
        }
        if address.len() > LONGEST_ADDRESS {
            return Err(unreachable(&"its address is too long"));
        }
        let welcome = self.shared.network.invite(id, &address).await;
        let welcome = welcome.map_err(|error| unreachable(&error))?;
        self.check_version(welcome.version, SchemaVersion::ge)?;
        let directory = welcome.directory;
        Ok(Plan::Commit(Edit::AddNodes(
            [(id, Peer { address, directory })].into(),
        )))
    }

    /// Plans a change of voters. Every such change goes through this function, which refuses to
    /// leave the cluster without a reachable majority.
    async fn change_voters(
        &self,
        old: Option<NodeId>,
        new: Option<NodeId>,
    ) -> Result<Plan, Refused> {
        let mut voters = self.voters.clone();
        if let Some(old) = old {
            if old == self.shared.id {
                return Err((old, MembershipRefusal::IsLeader));
            }
            voters.remove(&old);
        }
        if let Some(new) = new.filter(|new| voters.insert(*new)) {
            self.check_ready(new, SchemaVersion::ge)
                .await
                .map_err(about(new))?;
        }
        if self.members.get_joint_config().as_slice() == std::slice::from_ref(&voters) {
            return Ok(Plan::Nothing);
        }
        let answers = peers::versions_of(self.shared, &voters).await;
        let reachable = answers.values().filter(|answer| answer.is_ok()).count();
        if reachable <= voters.len() / 2 {
            let (subject, voters) = (old.or(new).unwrap_or(self.shared.id), voters.len());
            return Err((subject, MembershipRefusal::NoMajority { reachable, voters }));
        }
        Ok(Plan::Commit(Edit::ReplaceAllVoters(voters)))
    }

    async fn hand_over(&self, id: NodeId) -> Result<Plan, MembershipRefusal> {
        self.check_voter(id)?;
        self.check_ready(id, SchemaVersion::eq).await?;
        Ok(Plan::HandOver(id))
    }

    fn check_voter(&self, id: NodeId) -> Result<(), MembershipRefusal> {
        self.members
            .get_node(&id)
            .ok_or(MembershipRefusal::NotMember)?;
        (self.voters.contains(&id).then_some(())).ok_or(MembershipRefusal::NotVoter)
    }

    async fn check_ready(
        &self,
        id: NodeId,
        fits: fn(&SchemaVersion, &SchemaVersion) -> bool,
    ) -> Result<(), MembershipRefusal> {
        self.check_version(peers::version_of(self.shared, id).await?, fits)?;
        peers::catch_up(self.shared, id).await
    }

    fn check_version(
        &self,
        program: SchemaVersion,
        fits: fn(&SchemaVersion, &SchemaVersion) -> bool,
    ) -> Result<(), MembershipRefusal> {
        let data = self.data_version;
        (fits(&program, &data).then_some(()))
            .ok_or(MembershipRefusal::OtherVersion { program, data })
    }
}

fn about(member: NodeId) -> impl Fn(MembershipRefusal) -> Refused {
    move |refusal| (member, refusal)
}
