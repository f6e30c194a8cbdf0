//! Large commits, long backlogs and large images, on links of limited speed.

use std::time::Duration;

use crate::storage::{log_files, mode};
use crate::support::{Cluster, Note, id, note, notes, text, until};

const GIGABIT: Duration = Duration::from_nanos(8);

async fn replicate_one_commit(bytes: usize) {
    let mut cluster = Cluster::of(3, notes).await;
    cluster.wires.slow_down(Duration::ZERO, GIGABIT);
    let large = "x".repeat(bytes);
    cluster.put(1, &large).await;
    cluster.put(2, "after").await;
    assert!(text(&cluster.settle().await, 1) == Some(large));
    cluster.stop(3).await;
    cluster.open(3).await;
    cluster.settle().await;
}

async fn catch_up_from_an_image(megabytes: u64) {
    let mut cluster = Cluster::of(1, notes).await;
    let row = "x".repeat(10_000);
    for first in (0..megabytes).map(|megabyte| megabyte * 100) {
        cluster
            .transact(|tx| (first..first + 100).try_for_each(|id| tx.put(note(id, &row))))
            .await;
    }
    cluster.nodes[&1].compact().await.unwrap();
    cluster.wires.slow_down(Duration::ZERO, GIGABIT);
    cluster.add_learner(2).await;
    cluster.put(u64::MAX, "meanwhile").await;
    cluster
        .on_leader(async |leader| leader.promote(id(2)).await)
        .await
        .unwrap();
    assert_eq!(
        cluster.settle().await.count::<Note>() as u64,
        megabytes * 100 + 1
    );
    let received = cluster.directory(2).join("image").metadata().unwrap().len();
    assert!(received > megabytes * 1_000_000);

    // The log's files hold 16 MiB each, and only whole files are dropped.
    let log_bytes = || {
        let files = log_files(&cluster.directory(1)).into_iter();
        files
            .flat_map(|file| file.metadata())
            .map(|file| file.len())
            .sum::<u64>()
    };
    until("the log to shrink", || log_bytes() < 20 << 20).await;
    assert!(
        log_files(&cluster.directory(1))
            .iter()
            .all(|file| mode(file) == 0o600)
    );
}

#[tokio::test]
async fn a_commit_larger_than_a_frame_replicates() {
    replicate_one_commit(2 << 20).await;
}

#[tokio::test]
#[ignore = "long"]
async fn a_commit_of_32_mib_replicates() {
    replicate_one_commit(32 << 20).await;
}

#[tokio::test]
async fn a_follower_catches_up_from_an_image_larger_than_a_frame() {
    catch_up_from_an_image(2).await;
}

#[tokio::test]
#[ignore = "long"]
async fn a_follower_catches_up_from_an_image_of_200_mb() {
    catch_up_from_an_image(200).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_follower_300_commits_of_20_kb_behind_catches_up() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.add_learner(2).await;
    cluster.settle().await;
    cluster.stop(2).await;
    let row = "x".repeat(20_000);
    for id in 0..300 {
        cluster.put(id, &row).await;
    }
    let behind = cluster.nodes[&1].status().members[1].entries_behind;
    assert!(behind >= Some(300), "{behind:?}");
    cluster.wires.slow_down(Duration::ZERO, GIGABIT);
    cluster.open(2).await;
    assert_eq!(cluster.settle().await.count::<Note>(), 300);
}

/// On such a link, a full append takes twice its deadline.
#[tokio::test]
#[ignore = "slow"]
async fn a_follower_on_a_link_of_3_megabits_catches_up() {
    let mut cluster = Cluster::of(1, notes).await;
    cluster.add_learner(2).await;
    cluster.settle().await;
    cluster.wires.slow_down(Duration::ZERO, GIGABIT * 333);
    cluster.put(1, &"x".repeat(400_000)).await;
    assert_eq!(cluster.settle().await.count::<Note>(), 1);
}
