//! One node: a replica with an outbox, whose batches are proposed without waiting for each other.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use openraft::impls::ProgressResponder;
use openraft::{Config, ReadPolicy};
use orchstate::{ChangeSet, Error, Outbox, Snapshot, State, StateBuilder, Transaction};

use super::log::Log;
use super::network::{Link, Raft};
use super::replica::{ImageStore, Proposal, Replica};

pub type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

pub const PATIENCE: Duration = Duration::from_secs(30);

/// What a node keeps across a restart.
#[derive(Clone, Default)]
pub struct Storage {
    pub log: Log,
    pub image: ImageStore,
}

#[derive(Clone)]
pub struct Node {
    pub id: u64,
    pub state: State,
    pub raft: Raft,
    pub storage: Storage,
}

impl Node {
    /// Its state has all that it had applied before, by the time that anybody can read it.
    pub async fn start(
        id: u64,
        builder: StateBuilder,
        port: Link,
        storage: Storage,
    ) -> Result<Self> {
        let (state, outbox) = builder.replica().build_with_outbox()?;
        let replica = Replica::recover(state.clone(), storage.image.clone()).await?;
        let config = Arc::new(Config::default().validate()?);
        let raft = Raft::new(id, config, port, storage.log.clone(), replica).await?;
        tokio::spawn(propose_batches(raft.clone(), outbox));
        Ok(Self {
            id,
            state,
            raft,
            storage,
        })
    }

    /// Everything committed so far. It fails unless a majority still follows this node.
    pub async fn read(&self) -> Result<Snapshot> {
        self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;
        Ok(self.state.snapshot())
    }

    /// Runs a transaction here, and gives its value once the cluster has applied it. Any number of
    /// tasks may call it at once.
    pub async fn transact<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T> {
        // If it writes nothing, this is all that keeps it from answering out of date.
        self.read().await?;
        Ok(self.state.transact_async(work).await?)
    }

    /// Proposes a change set that was prepared elsewhere. If Raft itself fails, it may still take
    /// effect.
    pub async fn propose(&self, changes: ChangeSet) -> Result<()> {
        Ok(self
            .raft
            .client_write(Proposal(vec![changes]))
            .await?
            .data?)
    }

    /// Takes an image and drops the log behind it. Raft also does so by itself, less often.
    pub async fn compact(&self) -> Result<()> {
        let last = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;
        let covered = |index: Option<u64>| index >= Some(last.index());
        let take_image = async {
            // Raft ignores the request while it is building an older image, so ask until it is done.
            loop {
                self.raft.trigger().snapshot().await?;
                let wait = self.raft.wait(Some(Duration::from_millis(100)));
                let taken =
                    wait.metrics(|now| covered(now.snapshot.map(|id| id.index)), "an image");
                if taken.await.is_ok() {
                    return Result::<()>::Ok(());
                }
            }
        };
        tokio::time::timeout(PATIENCE, take_image).await??;
        self.raft.trigger().purge_log(last.index()).await?;
        let wait = self.raft.wait(Some(PATIENCE));
        (wait.metrics(|now| covered(now.purged.map(|id| id.index)), "a purge")).await?;
        Ok(())
    }
}

/// Each batch is one entry. It is held until Raft answers, so that one which is never applied
/// fails, and its callers hear of that. This ends with Raft, and the state then halts.
async fn propose_batches(raft: Raft, mut outbox: Outbox) {
    let (mut proposed, running) = (FuturesUnordered::new(), raft.wait(None));
    let mut stopped = std::pin::pin!(running.metrics(|now| now.running_state.is_err(), "the end"));
    loop {
        tokio::select! {
            Ok(batch) = outbox.recv_async() => {
                let (responder, answer) = ProgressResponder::complete_only();
                let proposal = Proposal(batch.iter().cloned().collect());
                if let Err(fatal) = raft.client_write_ff(proposal, Some(responder)).await {
                    return outbox.halt(fatal);
                }
                proposed.push(async move {
                    match answer.await {
                        Ok(Ok(reply)) => match reply.data {
                            Ok(()) => batch.confirm(),
                            Err(refusal) => batch.fail(refusal),
                        },
                        Ok(Err(error)) => batch.fail(error),
                        Err(_) => batch.fail("Raft has stopped"),
                    }
                });
            }
            Some(()) = proposed.next() => {}
            _ = &mut stopped => return outbox.halt("Raft has stopped"),
        }
    }
}
