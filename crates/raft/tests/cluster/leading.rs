//! A leader's duties: the takeover, the timer, the host's tasks and the hand-over.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use orchstate::work::Deadline;
use orchstate::{StateBuilder, Timestamp};
use orchstate_raft::{Error, Node, Role};

use crate::support::{Cluster, Note, eventually, note, notes, text, until};

const ALARM: Deadline<u64> = Deadline::new("alarm");

fn with_alarms() -> StateBuilder {
    notes().on_deadline(ALARM, |tx, id| tx.put(note(id, "rang")))
}

#[tokio::test]
async fn each_leader_runs_the_timer() {
    let mut cluster = Cluster::of(3, with_alarms).await;
    for id in [1, 2] {
        (cluster.transact(|tx| tx.set_deadline(ALARM, id, Duration::from_millis(20)))).await;
        let leader = cluster.leader().await;
        let follower = cluster.other_than(&leader);
        until("the alarm", || {
            follower
                .snapshot()
                .is_ok_and(|own| text(&own, id).is_some())
        })
        .await;
        cluster.stop(leader.id().get()).await;
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn time_without_a_majority_is_downtime_even_if_the_same_node_leads_again() {
    static SECONDS: AtomicU64 = AtomicU64::new(0);
    fn now() -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(SECONDS.load(Ordering::SeqCst))
    }
    let minute = Duration::from_secs(60);
    let cluster = Cluster::of(2, || with_alarms().clock(now)).await;
    cluster
        .transact(|tx| tx.set_deadline(ALARM, 1, minute))
        .await;
    let leader = cluster.leader().await;
    cluster.wires.cut(leader.id().get());
    until("the leader to notice", || {
        leader.status().role != Role::Leader
    })
    .await;
    SECONDS.store(3600, Ordering::SeqCst);
    cluster.wires.heal();

    assert_eq!(cluster.transact(|tx| tx.expire()).await, 0);
    let due = cluster.transact(|tx| tx.deadline(ALARM, &1)).await;
    assert_eq!(due, Some(now() + minute));
}

#[tokio::test]
#[ignore = "slow"]
async fn a_hosts_task_runs_only_while_its_node_leads() {
    let cluster = Cluster::of(3, notes).await;
    // A task holds a second reference to its node's marker for as long as the task runs.
    let markers = [(); 4].map(Arc::new);
    let mut hosts = Vec::new();
    for (number, node) in cluster.nodes.clone() {
        let marker = Arc::downgrade(&markers[number as usize]);
        let task = move || {
            let running = marker.upgrade();
            async move { (pending::<()>().await, running) }
        };
        hosts.push(tokio::spawn(async move { node.while_leading(task).await }));
    }
    let runs_only_on_the_leader = async || {
        let leader = cluster.leader().await;
        let running = (1..=3).filter(|number| Arc::strong_count(&markers[*number as usize]) > 1);
        running.eq([leader.id().get()]).then_some(leader)
    };
    let first = eventually("one task", runs_only_on_the_leader).await;
    cluster.wires.cut(first.id().get());
    let second = eventually("the task to move", runs_only_on_the_leader).await;
    assert_ne!(first.id(), second.id());
    cluster.wires.heal();
    cluster.settle().await;
    let back = async || {
        (cluster
            .on_leader(async |leader| leader.hand_over(first.id()).await)
            .await)
            .ok()?;
        runs_only_on_the_leader()
            .await
            .filter(|leader| leader.id() == first.id())
    };
    eventually("the task to start again", back).await;

    join_all(cluster.nodes.values().map(Node::shutdown)).await;
    for host in hosts {
        assert!(matches!(host.await.unwrap(), Err(Error::Stopped { .. })));
    }
}

#[tokio::test]
async fn a_hand_over_leaves_no_writer_in_doubt() {
    let cluster = Cluster::of(3, notes).await;
    cluster
        .wires
        .slow_down(Duration::from_millis(2), Duration::ZERO);
    let (next_id, mut rounds) = (AtomicU64::new(0), 0);
    let round = async || {
        let leader = cluster.leader().await;
        let (before, first) = (
            leader.read().await.ok()?.count::<Note>(),
            next_id.load(Ordering::SeqCst),
        );
        let write = async |_| {
            for acknowledged in 0.. {
                let id = next_id.fetch_add(1, Ordering::SeqCst);
                if let Err(error) = leader.transact(|tx| tx.insert(note(id, ""))).await {
                    return (acknowledged, error);
                }
            }
            unreachable!()
        };
        let hand_over = async {
            until("some writes", || {
                next_id.load(Ordering::SeqCst) > first + 40 || leader.status().role != Role::Leader
            })
            .await;
            let successor = cluster.other_than(&leader).id();
            while let Err(Error::Membership { .. }) = leader.hand_over(successor).await {}
        };
        let (writers, ()) = tokio::join!(join_all((0..16).map(write)), hand_over);
        // A busy machine may cause an election that leaves a writer in doubt, so allow a few
        // rounds.
        rounds += 1;
        assert!(rounds <= 3, "{writers:?}");
        let is_sure = (writers.iter()).all(|(_, error)| matches!(error, Error::NotLeader { .. }));
        is_sure.then(|| before + writers.iter().map(|(count, _)| count).sum::<usize>())
    };
    let acknowledged = eventually("a clean hand-over", round).await;
    assert_eq!(cluster.settle().await.count::<Note>(), acknowledged);
}

#[tokio::test]
async fn a_leader_that_shuts_down_has_a_successor_at_once() {
    let mut cluster = Cluster::empty(notes);
    // The timeout is so long that no election starts by itself during this test.
    cluster.adjust = |config| config.election_timeout(Duration::from_secs(60));
    let mut cluster = cluster.with_voters(3).await;
    cluster.put(1, "").await;
    cluster.stop(1).await;
    until("a new term", || {
        cluster.nodes.values().all(|node| node.status().term == 2)
    })
    .await;
    assert!(
        cluster
            .nodes
            .values()
            .all(|node| node.status().leader != Some(1.into()))
    );
    assert_eq!(cluster.settle().await.count::<Note>(), 1);
}

#[tokio::test]
async fn a_hosts_task_can_shut_its_own_node_down() {
    let cluster = Cluster::of(1, notes).await;
    let (node, mut starts) = (&cluster.nodes[&1], 0);
    let ended = node.while_leading(|| {
        starts += 1;
        assert_eq!(starts, 1, "the node leads again");
        node.shutdown()
    });
    assert!(matches!(ended.await, Err(Error::Stopped { .. })));
}
