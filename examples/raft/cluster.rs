//! Three nodes on one network.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::ReadPolicy;
use orchstate::StateBuilder;

use super::network::Network;
use super::node::{Node, PATIENCE, Result, Storage};

pub struct Cluster {
    pub nodes: Vec<Node>,
    pub network: Network,
    builder: fn() -> StateBuilder,
}

impl Cluster {
    /// Each request between two nodes takes `delay`.
    pub async fn start(builder: fn() -> StateBuilder, delay: Duration) -> Result<Self> {
        let ids = BTreeSet::from([1, 2, 3]);
        let (network, mut nodes) = (Network::new(delay), Vec::new());
        for &id in &ids {
            let node = Node::start(id, builder(), network.port(id), Storage::default()).await?;
            network.join(id, node.raft.clone());
            nodes.push(node);
        }
        nodes[0].raft.initialize(ids).await?;
        Ok(Self {
            nodes,
            network,
            builder,
        })
    }

    /// Stops a node, and starts it again with nothing but its storage.
    pub async fn restart(&mut self, id: u64) -> Result<&Node> {
        let node = (self.nodes.iter_mut().find(|node| node.id == id)).ok_or("no such node")?;
        node.raft.shutdown().await?;
        *node = Node::start(
            id,
            (self.builder)(),
            self.network.port(id),
            node.storage.clone(),
        )
        .await?;
        self.network.join(id, node.raft.clone());
        Ok(node)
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
