//! How a leader checks the version and the progress of other members before it relies on them.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use orchstate::store::SchemaVersion;
use tokio::time::{Instant, sleep};

use super::shared::Shared;
use crate::consensus::Metrics;
use crate::error::MembershipRefusal;
use crate::ids::NodeId;

pub(crate) type Answers = BTreeMap<NodeId, Result<SchemaVersion, MembershipRefusal>>;

/// Asks a member for the version of the program that it is running now.
pub(crate) async fn version_of(
    shared: &Shared,
    id: NodeId,
) -> Result<SchemaVersion, MembershipRefusal> {
    if id == shared.id {
        return Ok(shared.state.snapshot().program_version());
    }
    let members = shared.metrics().membership_config;
    let peer = members.get_node(&id).ok_or(MembershipRefusal::NotMember)?;
    let welcome = shared.network.probe(id, peer).await;
    (welcome.map(|welcome| welcome.version))
        .map_err(|error| MembershipRefusal::Unreachable(error.to_string()))
}

pub(crate) async fn versions_of(shared: &Shared, ids: &BTreeSet<NodeId>) -> Answers {
    let ask = async |id: &NodeId| (*id, version_of(shared, *id).await);
    join_all(ids.iter().map(ask)).await.into_iter().collect()
}

/// Returns the member with the oldest program that can read the data, and that program's version.
/// An elected node with a newer program cannot migrate until that member is upgraded, so it hands
/// over to that member.
pub(crate) fn oldest_compatible(
    answers: &Answers,
    data: SchemaVersion,
) -> Option<(NodeId, SchemaVersion)> {
    let answered = (answers.iter()).filter_map(|(id, answer)| Some((*id, *answer.as_ref().ok()?)));
    (answered.filter(|(_, version)| *version >= data)).min_by_key(|(_, version)| *version)
}

/// The index of the last entry that the leader knows a member to have.
pub(crate) fn matched(metrics: &Metrics, id: NodeId) -> Option<u64> {
    Some(metrics.replication.as_ref()?.get(&id)?.as_ref()?.index)
}

/// Waits until a member has every entry that the log has now. Fails if the member stops answering
/// or stops making progress.
pub(crate) async fn catch_up(shared: &Shared, id: NodeId) -> Result<(), MembershipRefusal> {
    /// The transfer of an image reports no progress, so a member may appear stalled for this many
    /// times `Timing::patience`.
    const STANDSTILL: u32 = 300;
    let (goal, timing) = (shared.metrics().last_log_index, shared.timing);
    let (mut reached, mut since) = (None, Instant::now());
    loop {
        let wait = shared.raft.wait(Some(timing.patience()));
        let has_all = |now: &Metrics| matched(now, id) >= goal;
        if wait.metrics(has_all, "a member to catch up").await.is_ok() {
            return Ok(());
        }
        version_of(shared, id).await?;
        let now = matched(&shared.metrics(), id);
        if now > reached {
            (reached, since) = (now, Instant::now());
        } else if since.elapsed() > timing.patience() * STANDSTILL {
            return Err(MembershipRefusal::Behind);
        }
        sleep(timing.beat()).await;
    }
}
