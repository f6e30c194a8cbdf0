//! Tests of situations that the public API cannot produce on demand.

use bytes::Bytes;
use futures_util::stream;
use openraft::storage::RaftStateMachine;
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftSnapshotBuilder, StorageError};
use orchstate::{ChangeSet, State};
use tempfile::TempDir;

use super::{Directory, Log, Machine, Purpose};
use crate::consensus::{Entry, LogId, Payload, Term, Types};
use crate::ids::NodeId;
use crate::pieces::Piece;

struct Stores;

impl StoreBuilder<Types, Log, Machine, TempDir> for Stores {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let root = tempfile::tempdir().unwrap();
        let directory = Directory::open(root.path(), NodeId::new(0), Purpose::AnyCluster).await;
        let Directory { log, images, .. } = directory.unwrap();
        let state = State::builder().replica().build().unwrap();
        Ok((root, log, Machine::recover(state, images).unwrap()))
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn openrafts_suite_for_stores_passes() {
    Suite::test_all(Stores).await.unwrap();
}

/// Returns a first commit that takes a number from a counter. A long counter name makes the commit
/// large.
fn first_commit(counter: &str) -> ChangeSet {
    State::new()
        .prepare(|tx| tx.next_id(counter))
        .unwrap()
        .1
        .unwrap()
}

fn pieces(batch: u64, changes: &ChangeSet) -> Vec<Payload> {
    let pieces = Piece::cut(batch, Bytes::copy_from_slice(changes.as_bytes()));
    pieces.into_iter().map(Payload::Normal).collect()
}

async fn apply(machine: &mut Machine, payloads: &[Payload]) {
    for payload in payloads.iter().cloned() {
        let (last, _) = machine.applied_state().await.unwrap();
        let term = Term {
            term: 1,
            node_id: NodeId::new(0),
        };
        let log_id = LogId::new(term, last.map_or(0, |last| last.index + 1));
        let entry = stream::iter([Ok((Entry { log_id, payload }, None))]);
        machine.apply(entry).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_proposals_on_one_revision_only_the_first_takes_effect() {
    let (_root, _, mut machine) = Stores.build().await.unwrap();
    let (first, second) = (first_commit("first"), first_commit("second"));
    for changes in [&first, &first, &second] {
        apply(&mut machine, &pieces(0, changes)).await;
        assert_eq!(machine.capture().0.position(), first.position());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_that_lacks_a_piece_has_no_effect() {
    let (_root, _, mut machine) = Stores.build().await.unwrap();
    let (one, other) = (
        first_commit(&"a".repeat(100_000)),
        first_commit(&"b".repeat(100_000)),
    );
    let (ones, others) = (pieces(0, &one), pieces(1, &other));
    for broken in [
        [&ones[..1], &[Payload::Blank], &ones[1..]].concat(),
        [&ones[..1], &others[1..]].concat(),
        ones[1..].into(),
    ] {
        apply(&mut machine, &broken).await;
        assert_eq!(machine.capture().0.revision().get(), 0);
    }
    apply(&mut machine, &[&ones[..1], &others].concat()).await;
    assert_eq!(machine.capture().0.position(), other.position());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_image_that_is_taken_in_the_middle_of_a_batch_covers_none_of_its_pieces() {
    let (_root, _, mut machine) = Stores.build().await.unwrap();
    let large = pieces(0, &first_commit(&"a".repeat(100_000)));
    apply(&mut machine, &[Payload::Blank, large[0].clone()]).await;
    let image = machine
        .get_snapshot_builder()
        .await
        .build_snapshot()
        .await
        .unwrap();
    assert_eq!(image.meta.last_log_id.unwrap().index, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_image_that_is_finished_late_does_not_replace_a_newer_one() {
    let (_root, _, mut machine) = Stores.build().await.unwrap();
    apply(&mut machine, &[Payload::Blank]).await;
    let mut older = machine.get_snapshot_builder().await;
    apply(&mut machine, &[Payload::Blank]).await;
    let newer = machine
        .get_snapshot_builder()
        .await
        .build_snapshot()
        .await
        .unwrap();
    older.build_snapshot().await.unwrap();
    assert_eq!(
        machine.get_current_snapshot().await.unwrap().unwrap().meta,
        newer.meta
    );
}
