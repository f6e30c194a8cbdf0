//! Three nodes, and how a transaction runs on one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use openraft::{Config, ReadPolicy};
use orchstate::{ChangeSet, Error, Snapshot, State, Transaction};

use super::log::Log;
use super::network::{Network, Raft};
use super::replica::Replica;

pub type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Node {
    pub id: u64,
    pub state: State,
    pub raft: Raft,
}

impl Node {
    /// Everything committed so far. It fails unless a majority still follows this node.
    pub async fn read(&self) -> Result<Snapshot> {
        self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;
        Ok(self.state.snapshot())
    }

    /// Runs a transaction here, and gives its value once the cluster has applied it.
    ///
    /// Run one at a time: of two that are prepared on the same revision, the second is refused.
    pub async fn transact<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T> {
        self.read().await?;
        let (value, changes) = self.state.prepare(work)?;
        if let Some(changes) = changes {
            self.propose(changes).await?;
        }
        Ok(value)
    }

    /// If Raft itself fails, the change set may still take effect. Read the state to find out.
    pub async fn propose(&self, changes: ChangeSet) -> Result<()> {
        Ok(self.raft.client_write(changes).await?.data?)
    }

    /// Takes an image and drops the log behind it. Raft also does so by itself, less often.
    pub async fn compact(&self) -> Result<()> {
        let wait = self.raft.wait(Some(PATIENCE));
        let last = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;
        self.raft.trigger().snapshot().await?;
        let covered = |index: Option<u64>| index >= Some(last.index());
        (wait.metrics(|now| covered(now.snapshot.map(|id| id.index)), "an image")).await?;
        self.raft.trigger().purge_log(last.index()).await?;
        (wait.metrics(|now| covered(now.purged.map(|id| id.index)), "a purge")).await?;
        Ok(())
    }
}

pub struct Cluster {
    pub nodes: Vec<Node>,
    pub network: Network,
}

impl Cluster {
    pub async fn start() -> Result<Self> {
        let ids = BTreeSet::from([1, 2, 3]);
        let config = Arc::new(Config::default().validate()?);
        let (network, mut nodes) = (Network::default(), Vec::new());
        for &id in &ids {
            let state = State::builder().replica().build()?;
            let (port, replica) = (network.port(id), Replica::new(state.clone()));
            let raft = Raft::new(id, Arc::clone(&config), port, Log::default(), replica).await?;
            network.join(id, raft.clone());
            nodes.push(Node { id, state, raft });
        }
        nodes[0].raft.initialize(ids).await?;
        Ok(Self { nodes, network })
    }

    /// Waits for a node that a majority follows.
    pub async fn leader(&self) -> Result<&Node> {
        let pause = Duration::from_millis(100);
        for _ in 0..PATIENCE.as_millis() / pause.as_millis() {
            for node in &self.nodes {
                if let Ok(Ok(_)) = tokio::time::timeout(pause, node.read()).await {
                    return Ok(node);
                }
            }
            tokio::time::sleep(pause).await;
        }
        Err("no leader was elected".into())
    }

    /// Waits until every node has applied all that is committed.
    pub async fn settle(&self) -> Result<()> {
        let leader = &self.leader().await?.raft;
        let last = leader.ensure_linearizable(ReadPolicy::ReadIndex).await?;
        for node in &self.nodes {
            let wait = node.raft.wait(Some(PATIENCE));
            (wait.applied_index_at_least(Some(last.index()), "catching up")).await?;
        }
        Ok(())
    }
}
