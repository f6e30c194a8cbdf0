//! Transactions, reads and watchers.

use std::collections::BTreeSet;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::join_all;
use orchstate::{State, StoreError, WatchError};
use orchstate_raft::{Error, Node, Role};

use crate::support::{Cluster, Note, eventually, has_problem, note, notes, text, until};

#[tokio::test]
async fn a_follower_refuses_and_names_the_leader() {
    let cluster = Cluster::of(3, notes).await;
    let named = async || {
        let leader = cluster.leader().await;
        let follower = cluster.other_than(&leader);
        let refusals = [
            follower.transact(|tx| tx.put(note(1, "x"))).await.err()?,
            follower.read().await.err()?,
            follower.remove(leader.id()).await.err()?,
        ];
        let names = |refusal: &Error| {
            matches!(refusal, Error::NotLeader { leader: named, .. } if *named == Some(leader.id()))
                && refusal
                    .to_string()
                    .ends_with(&format!("the leader is node {}", leader.id()))
        };
        refusals.iter().all(names).then_some(())
    };
    eventually("refusals that name the leader", named).await;
}

/// Such a transaction writes nothing, so no log entry would check that the node still leads.
#[tokio::test]
#[ignore = "slow"]
async fn a_deposed_leader_refuses_to_put_a_row_that_equals_its_stale_copy() {
    let cluster = Cluster::of(3, notes).await;
    cluster.put(1, "old").await;
    let deposed = cluster.leader().await;
    cluster.wires.cut(deposed.id().get());
    // The first call comes while the node still believes that it is the leader.
    let early = deposed.transact(|tx| tx.put(note(1, "old"))).await;
    assert!(matches!(early, Err(Error::NotLeader { .. })), "{early:?}");

    cluster.put(1, "new").await;
    assert_eq!(text(&deposed.snapshot().unwrap(), 1).unwrap(), "old");
    let late = deposed.transact(|tx| tx.put(note(1, "old"))).await;
    assert!(matches!(late, Err(Error::NotLeader { .. })), "{late:?}");
    let failing = deposed.transact(|tx| tx.insert(note(1, "old"))).await;
    assert!(
        matches!(failing, Err(Error::NotLeader { .. })),
        "{failing:?}"
    );
    assert!(matches!(deposed.read().await, Err(Error::NotLeader { .. })));
    has_problem(&deposed, "cannot reach node").await;

    cluster.wires.heal();
    assert_eq!(text(&cluster.settle().await, 1).unwrap(), "new");
    until("the problem to clear", || {
        deposed.status().problems.is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_leader_that_is_cut_off_during_a_commit_says_that_it_cannot_tell() {
    let cluster = Cluster::of(3, notes).await;
    let interrupted = async || {
        let leader = cluster.leader().await;
        let outcome = leader.transact(|tx| {
            cluster.wires.cut(leader.id().get());
            tx.put(note(1, "stranded"))
        });
        Some(outcome.await).filter(|outcome| !matches!(outcome, Err(Error::NotLeader { .. })))
    };
    let outcome = eventually("a transaction to run", interrupted).await;
    assert!(
        matches!(outcome, Err(Error::Unconfirmed { .. })),
        "{outcome:?}"
    );
    cluster.put(2, "later").await;
    cluster.wires.heal();
    let settled = cluster.settle().await;
    assert_eq!(
        (text(&settled, 1), text(&settled, 2).unwrap()),
        (None, "later".into())
    );
}

#[tokio::test]
async fn many_tasks_share_entries_and_each_sees_the_commits_before_its_own() {
    let cluster = Cluster::of(3, notes).await;
    cluster
        .wires
        .slow_down(Duration::from_millis(2), Duration::ZERO);
    let round = async || {
        let leader = cluster.leader().await;
        let (rows, batches) = (
            leader.read().await.ok()?.count::<Note>(),
            leader.status().stats.batches,
        );
        let add = |_| {
            leader.transact(|tx| {
                tx.insert(note(tx.count::<Note>() as u64, ""))?;
                Ok(tx.count::<Note>() - rows)
            })
        };
        let counts: Result<BTreeSet<_>, _> =
            join_all((0..200).map(add)).await.into_iter().collect();
        Some((counts.ok()?, leader.status().stats.batches - batches))
    };
    let (counts, batches) = eventually("a round with one leader", round).await;
    assert!(counts.into_iter().eq(1..=200));
    assert!(batches < 50, "{batches}");
}

#[tokio::test]
async fn a_transaction_that_fails_gives_its_own_error_and_writes_nothing() {
    #[derive(Debug)]
    enum Refusal {
        Cluster,
        OverQuota,
    }
    impl From<Error> for Refusal {
        fn from(_: Error) -> Self {
            Self::Cluster
        }
    }

    let cluster = Cluster::of(1, notes).await;
    cluster.put(1, "first").await;
    let node = &cluster.nodes[&1];
    let twice = node.transact(|tx| tx.insert(note(1, "second"))).await;
    assert!(matches!(
        twice,
        Err(Error::State(orchstate::Error::Store(
            StoreError::RowExists { .. }
        )))
    ));
    let own = node.transact_with(|tx| {
        tx.insert(note(2, "")).unwrap();
        Err::<(), _>(Refusal::OverQuota)
    });
    assert!(matches!(own.await, Err(Refusal::OverQuota)));
    assert_eq!(node.read().await.unwrap().count::<Note>(), 1);
}

#[tokio::test]
async fn a_partitioned_follower_hears_every_commit_once_the_network_heals() {
    let cluster = Cluster::of(3, notes).await;
    cluster.settle().await;
    let follower = cluster.other_than(&cluster.leader().await);
    let mut watcher = follower.watch(State::watch_table::<Note>).unwrap();
    assert!(watcher.try_recv().unwrap().unwrap().is_snapshot());
    cluster.wires.cut(follower.id().get());
    for id in 1..=5 {
        cluster.put(id, "").await;
    }
    assert!(follower.transact(|tx| tx.put(note(6, ""))).await.is_err());
    assert!(watcher.try_recv().unwrap().is_none());

    cluster.wires.heal();
    let revision = cluster.leader().await.snapshot().unwrap().revision();
    assert_eq!(
        follower.wait_for(revision).await.unwrap().count::<Note>(),
        5
    );
    let mut heard = Vec::new();
    while heard.len() < 5 {
        let event = watcher.recv_async().await.unwrap();
        assert!(!event.is_snapshot());
        heard.extend(event.rows::<Note>().map(|change| change.new.unwrap().id));
    }
    assert_eq!(heard, [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn a_node_that_cannot_apply_an_entry_stops_and_says_why() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.builder = State::builder;
    let lacking = cluster.add_learner(2).await;
    cluster.settle().await;
    let mut watcher = lacking.watch(|state| Ok(state.watch_all())).unwrap();
    watcher.try_recv().unwrap();
    cluster.put(1, "a secret").await;

    let reason = lacking.stopped().await.to_string();
    assert!(
        reason.contains("cannot apply entry") && reason.contains("\"notes\""),
        "{reason}"
    );
    assert!(!reason.contains("a secret"));
    assert!(matches!(lacking.snapshot(), Err(Error::Stopped { .. })));
    assert!(matches!(lacking.read().await, Err(Error::Stopped { .. })));
    assert!(matches!(
        watcher.recv_async().await,
        Err(WatchError::Halted { .. })
    ));
    assert_eq!(lacking.status().role, Role::Stopped);
    assert!(matches!(
        lacking.shutdown().await,
        Err(Error::Stopped { .. })
    ));
    has_problem(&cluster.nodes[&1], "cannot reach node 2").await;

    // With the right program, the node continues from where it stopped.
    cluster.builder = notes;
    cluster.open(2).await;
    assert_eq!(text(&cluster.settle().await, 1).unwrap(), "a secret");
}

#[tokio::test]
async fn a_node_whose_state_is_changed_behind_its_back_stops_rather_than_diverge() {
    let mut cluster = Cluster::of(1, notes).await;
    let learner = cluster.add_learner(2).await;
    cluster.settle().await;
    let tamper = |state: &State| {
        let ((), changes) = state.prepare(|tx| tx.put(note(9, "")))?;
        state.apply(&changes.unwrap()).map(|_| state.watch_all())
    };
    drop(learner.watch(tamper).unwrap());
    cluster.put(1, "").await;
    assert!(
        learner
            .stopped()
            .await
            .to_string()
            .contains("other than the log")
    );
}

#[test]
fn a_node_needs_no_runtime_of_the_hosts() {
    fn block_on<T>(future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            if let Poll::Ready(output) = future
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
            {
                return output;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    let cluster = Cluster::empty(notes);
    let node = block_on(Node::create(cluster.config(1), notes())).unwrap();
    block_on(node.transact(|tx| tx.put(note(1, "")))).unwrap();
    block_on(node.compact()).unwrap();
    block_on(node.backup(cluster.root.path().join("backup"))).unwrap();
    block_on(node.shutdown()).unwrap();
    assert!(matches!(block_on(node.read()), Err(Error::Stopped { .. })));
    assert!(matches!(
        block_on(node.compact()),
        Err(Error::Stopped { .. })
    ));
}
