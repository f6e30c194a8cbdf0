//! A network of function calls, from which a node can be cut off.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::VoteOf;
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;

use super::replica::{Image, Replica, Types};

pub type Raft = openraft::Raft<Types, Replica>;

#[derive(Clone)]
pub struct Network(Arc<Mutex<Wiring>>);

#[derive(Default)]
struct Wiring {
    nodes: BTreeMap<u64, Raft>,
    cut: BTreeSet<u64>,
    delay: Duration,
}

impl Network {
    pub fn new(delay: Duration) -> Self {
        Self(Arc::new(Mutex::new(Wiring {
            delay,
            ..Wiring::default()
        })))
    }

    /// The way out for one node.
    pub fn port(&self, from: u64) -> Link {
        let (network, to) = (self.clone(), from);
        Link { network, from, to }
    }

    pub fn join(&self, id: u64, raft: Raft) {
        self.0.lock().nodes.insert(id, raft);
    }

    pub fn cut(&self, id: u64) {
        self.0.lock().cut.insert(id);
    }

    pub fn heal(&self) {
        self.0.lock().cut.clear();
    }
}

pub struct Link {
    network: Network,
    from: u64,
    to: u64,
}

impl Link {
    async fn peer(&self) -> Result<Raft, Unreachable<Types>> {
        let delay = self.network.0.lock().delay;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let wiring = self.network.0.lock();
        let is_cut = wiring.cut.contains(&self.from) || wiring.cut.contains(&self.to);
        let peer = wiring.nodes.get(&self.to).filter(|_| !is_cut).cloned();
        peer.ok_or_else(|| Unreachable::from_string("the link is cut"))
    }
}

impl RaftNetworkFactory<Types> for Link {
    type Network = Self;

    async fn new_client(&mut self, to: u64, _: &EmptyNode) -> Self {
        let port = self.network.port(self.from);
        Self { to, ..port }
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Arc<[u8]>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let reply = self.peer().await?.append_entries(request).await;
        Ok(reply.map_err(|error| Unreachable::new(&error))?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let reply = self.peer().await?.vote(request).await;
        Ok(reply.map_err(|error| Unreachable::new(&error))?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        image: Image,
        _cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let reply = self.peer().await?.install_full_snapshot(vote, image).await;
        Ok(reply.map_err(|error| Unreachable::new(&error))?)
    }
}
