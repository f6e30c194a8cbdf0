//! Rolling upgrades with a migration.

use orchstate::migration::Migration;
use orchstate::{Record, Snapshot, State, StateBuilder, Writable};
use orchstate_raft::{Error, MembershipRefusal, Node, Role};
use serde::{Deserialize, Serialize};

use crate::membership::refusal;
use crate::support::{Cluster, Note, has_problem, id, notes, until};

/// The row that the next version of the program migrates a note to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub id: u64,
    pub value: u64,
}

impl Record for Count {
    const TABLE: &'static str = "counts";
    type Key = u64;

    fn key(&self) -> u64 {
        self.id
    }
}

impl Writable for Count {}

pub fn counts() -> StateBuilder {
    let to_count = |note: &Note| Count {
        id: note.id,
        value: note.text.parse().unwrap(),
    };
    (State::builder().table::<Count>()).migration(Migration::new(1).convert(to_count))
}

fn values(snapshot: &Snapshot) -> Vec<u64> {
    snapshot.rows::<Count>().map(|count| count.value).collect()
}

async fn upgrade(cluster: &mut Cluster, number: u64) -> Node {
    cluster.stop(number).await;
    cluster.builder = counts;
    cluster.open(number).await
}

#[tokio::test]
async fn an_upgraded_node_serves_nothing_until_every_voter_is_upgraded() {
    let mut cluster = Cluster::of(3, notes).await;
    for number in [1, 2] {
        let upgraded = upgrade(&mut cluster, number).await;
        cluster.put(number, &format!("{number}0")).await;
        until("the old data", || upgraded.status().revision.get() > number).await;
        assert!(
            matches!(upgraded.snapshot(), Err(Error::Upgrading { program, data, .. }) if (program.get(), data.get()) == (1, 0))
        );
        assert!(matches!(
            upgraded.watch(State::watch_table::<Count>),
            Err(Error::Upgrading { .. })
        ));
    }
    assert_eq!(cluster.leader().await.id(), id(3));
    let refused = refusal(cluster.nodes[&3].hand_over(id(1)).await);
    assert!(
        matches!(refused, MembershipRefusal::OtherVersion { program, data, .. } if (program.get(), data.get()) == (1, 0))
    );

    upgrade(&mut cluster, 3).await;
    cluster
        .transact(|tx| tx.put(Count { id: 3, value: 30 }))
        .await;
    assert_eq!(values(&cluster.settle().await), [10, 20, 30]);
}

#[tokio::test]
#[ignore = "slow"]
async fn an_upgraded_node_whose_log_is_the_only_one_that_can_win_hands_over_to_an_old_one() {
    let mut cluster = Cluster::of(3, notes).await;
    cluster.stop(3).await;
    cluster.put(1, "10").await;
    cluster.stop(2).await;
    upgrade(&mut cluster, 1).await;
    cluster.builder = notes;
    cluster.open(3).await;
    cluster.put(2, "20").await;
    assert_eq!(cluster.nodes[&3].snapshot().unwrap().count::<Note>(), 2);
    assert_eq!(cluster.nodes[&1].status().data_version.get(), 0);
}

#[tokio::test]
async fn a_voter_that_is_down_holds_up_the_migration_until_it_is_removed() {
    let mut cluster = Cluster::of(3, notes).await;
    cluster.put(1, "10").await;
    cluster.stop(3).await;
    upgrade(&mut cluster, 1).await;
    upgrade(&mut cluster, 2).await;
    let explains = |node: &Node| {
        let status = node.status();
        status.role == Role::Caretaker
            && status
                .problems
                .concat()
                .contains("node 3 has not told its version")
    };
    until("a caretaker", || cluster.nodes.values().any(explains)).await;
    for node in cluster.nodes.values() {
        assert!(node.read().await.is_err() && node.transact(|_| Ok(())).await.is_err());
        assert_eq!(node.status().data_version.get(), 0);
    }
    cluster
        .on_leader(async |leader| leader.remove(id(3)).await)
        .await
        .unwrap();
    assert_eq!(values(&cluster.settle().await), [10]);
}

#[tokio::test]
async fn a_program_that_is_older_than_the_data_stops_and_names_both_versions() {
    let mut cluster = Cluster::of(1, notes).await;
    let learner = cluster.add_learner(2).await;
    cluster.put(1, "10").await;
    cluster.settle().await;
    upgrade(&mut cluster, 1).await;
    let names_both = |error: Error| {
        let said = error.to_string();
        assert!(
            said.contains("version 0") && said.contains("version 1"),
            "{said}"
        );
    };
    names_both(learner.stopped().await);
    learner.shutdown().await.unwrap_err();
    names_both(Node::open(cluster.config(2), notes()).await.unwrap_err());
    cluster.open(2).await;
    assert_eq!(values(&cluster.settle().await), [10]);

    cluster.builder = notes;
    let old = cluster.open(3).await;
    names_both(
        cluster.nodes[&1]
            .add_learner(id(3), old.address())
            .await
            .unwrap_err(),
    );
}

#[tokio::test]
async fn a_migration_that_fails_changes_nothing_and_the_old_program_can_take_over_again() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.put(1, "10").await;
    cluster.stop(1).await;
    cluster.builder =
        || notes().migration(Migration::new(1).run(|tx| tx.update(&7, |_: &mut Note| {})));
    has_problem(&cluster.open(1).await, "row 7").await;
    assert!(matches!(
        cluster.nodes[&1].transact(|_| Ok(())).await,
        Err(Error::Upgrading { .. })
    ));
    cluster.stop(1).await;
    cluster.builder = notes;
    cluster.open(1).await;
    assert_eq!(cluster.settle().await.count::<Note>(), 1);
}

#[tokio::test]
async fn a_newer_node_that_joins_an_empty_cluster_does_not_set_its_version() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.builder = counts;
    let newer = cluster.add_learner(2).await;
    cluster
        .on_leader(async |leader| leader.promote(id(2)).await)
        .await
        .unwrap();
    assert_eq!(newer.status().data_version.get(), 0);
    cluster.put(1, "10").await;
}

#[tokio::test]
async fn a_backup_of_an_older_program_is_migrated_as_it_is_restored() {
    let mut cluster = Cluster::of(1, notes).await;
    let backup = cluster.root.path().join("backup");
    cluster.put(1, "10").await;
    cluster.nodes[&1].backup(&backup).await.unwrap();
    cluster.stop(1).await;
    let restored = Node::restore(&backup, cluster.config(2), counts())
        .await
        .unwrap();
    assert_eq!(values(&restored.read().await.unwrap()), [10]);
}
