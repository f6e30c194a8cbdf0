//! Adding, promoting, replacing and removing nodes.

use std::fs;

use orchstate_raft::{Error, MembershipRefusal, Node, Role};

use crate::support::{Cluster, eventually, has_problem, id, notes, text, until};

pub fn refusal(outcome: Result<(), Error>) -> MembershipRefusal {
    match outcome {
        Err(Error::Membership { refusal, .. }) => refusal,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_new_node_serves_nothing_until_it_is_added_and_votes_once_it_is_promoted() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.put(1, "early").await;
    let (first, new) = (cluster.leader().await, cluster.open(2).await);
    assert_eq!(new.status().role, Role::Outsider);
    assert!(matches!(new.snapshot(), Err(Error::NotJoined { .. })));
    assert!(matches!(new.read().await, Err(Error::NotJoined { .. })));
    let backup = new.backup(cluster.root.path().join("backup")).await;
    assert!(matches!(backup, Err(Error::NotJoined { .. })));

    for _ in 0..2 {
        first.add_learner(id(2), new.address()).await.unwrap();
    }
    assert_eq!(text(&cluster.settle().await, 1).unwrap(), "early");
    until("a learner", || new.status().role == Role::Learner).await;
    assert_eq!(
        refusal(first.hand_over(id(2)).await),
        MembershipRefusal::NotVoter
    );
    for _ in 0..2 {
        cluster
            .on_leader(async |leader| leader.promote(id(2)).await)
            .await
            .unwrap();
    }
    assert_eq!(cluster.voters().await, [1, 2]);
}

#[tokio::test]
async fn a_cluster_moves_to_other_nodes_while_it_serves() {
    let mut cluster = Cluster::of(3, notes).await;
    cluster.put(1, "kept").await;
    cluster.stop(1).await;
    cluster.add_learner(4).await;
    for _ in 0..2 {
        cluster
            .on_leader(async |leader| leader.replace(id(1), id(4)).await)
            .await
            .unwrap();
    }
    assert_eq!(cluster.voters().await, [2, 3, 4]);
    for old in [2, 3] {
        let remove = async || {
            cluster
                .on_leader(async |leader| leader.hand_over(id(4)).await)
                .await
                .ok()?;
            cluster.nodes[&4].remove(id(old)).await.ok()
        };
        eventually("a removal", remove).await;
        cluster.put(old, "").await;
    }
    cluster.stop(2).await;
    cluster.stop(3).await;
    cluster.put(4, "alone").await;
    assert_eq!(cluster.nodes[&4].status().members.len(), 1);
    assert_eq!(text(&cluster.settle().await, 1).unwrap(), "kept");
}

#[tokio::test]
async fn changes_that_name_the_wrong_node_are_refused() {
    let mut cluster = Cluster::of(1, notes).await;
    let (leader, learner) = (cluster.leader().await, cluster.add_learner(2).await);
    assert_eq!(
        refusal(leader.promote(id(9)).await),
        MembershipRefusal::NotMember
    );
    assert_eq!(
        refusal(leader.hand_over(id(9)).await),
        MembershipRefusal::NotMember
    );
    assert_eq!(
        refusal(leader.replace(id(9), id(2)).await),
        MembershipRefusal::NotMember
    );
    assert_eq!(
        refusal(leader.remove(id(1)).await),
        MembershipRefusal::IsLeader
    );
    let elsewhere = leader.add_learner(id(2), leader.address()).await;
    assert_eq!(refusal(elsewhere), MembershipRefusal::AlreadyMember);
    for address in [
        learner.address().to_string(),
        "no port".into(),
        "x".repeat(1 << 20),
    ] {
        let outcome = leader.add_learner(id(9), address).await;
        assert!(matches!(
            refusal(outcome),
            MembershipRefusal::Unreachable(_)
        ));
    }
    leader.remove(id(2)).await.unwrap();
    assert_eq!(leader.status().members.len(), 1);
}

#[tokio::test]
async fn a_learner_that_is_down_is_not_promoted() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.add_learner(2).await;
    cluster.settle().await;
    cluster.stop(2).await;
    let outcome = cluster.nodes[&1].promote(id(2)).await;
    assert!(matches!(
        refusal(outcome),
        MembershipRefusal::Unreachable(_)
    ));
    cluster.put(1, "still serving").await;
}

#[tokio::test]
async fn a_removal_that_would_leave_no_live_majority_is_refused() {
    let mut cluster = Cluster::of(3, notes).await;
    cluster.stop(3).await;
    let remove_the_other =
        async |leader: &Node| leader.remove(cluster.other_than(leader).id()).await;
    let refused = refusal(cluster.on_leader(remove_the_other).await);
    assert!(matches!(
        refused,
        MembershipRefusal::NoMajority {
            reachable: 1,
            voters: 2,
            ..
        }
    ));
    cluster
        .on_leader(async |leader| leader.remove(id(3)).await)
        .await
        .unwrap();
    assert_eq!(cluster.voters().await, [1, 2]);
}

/// If that voter could vote, the node that missed a commit could be elected, and the commit would
/// be lost.
#[tokio::test]
#[ignore = "slow"]
async fn a_voter_that_has_lost_its_directory_has_no_vote_until_it_is_added_again() {
    let mut cluster = Cluster::of(3, notes).await;
    cluster.stop(3).await;
    cluster.put(1, "acknowledged").await;
    cluster.stop(1).await;
    cluster.stop(2).await;
    fs::remove_dir_all(cluster.directory(2)).unwrap();
    let (wiped, behind) = (cluster.open(2).await, cluster.open(3).await);
    has_problem(&behind, "it has lost its directory").await;
    assert_eq!(
        (wiped.status().role, wiped.status().term),
        (Role::Outsider, 0)
    );

    cluster.open(1).await;
    cluster
        .on_leader(async |leader| leader.remove(id(2)).await)
        .await
        .unwrap();
    cluster
        .on_leader(async |leader| leader.add_learner(id(2), wiped.address()).await)
        .await
        .unwrap();
    assert_eq!(text(&cluster.settle().await, 1).unwrap(), "acknowledged");
}

#[tokio::test]
async fn a_change_of_voters_is_finished_when_its_caller_gives_up_half_way() {
    let mut cluster = Cluster::of(3, notes).await;
    cluster.add_learner(4).await;
    cluster.wires.slow_down(
        std::time::Duration::from_millis(30),
        std::time::Duration::ZERO,
    );
    let abandoned = async || {
        let leader = cluster.leader().await;
        let old = cluster.other_than(&leader).id();
        let is_joint =
            || (leader.status().members.iter()).any(|member| member.id == id(4) && member.is_voter);
        tokio::select! {
            outcome = leader.replace(old, id(4)) => (outcome.is_ok() || is_joint()).then_some(()),
            () = until("both sets of voters", is_joint) => Some(()),
        }
    };
    eventually("a change to begin", abandoned).await;
    let three = async || Some(cluster.voters().await).filter(|voters| voters.len() == 3);
    assert!(eventually("the change to finish", three).await.contains(&4));
}
