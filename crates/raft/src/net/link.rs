//! Connecting to a peer, and sending it requests with a deadline.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpStream, lookup_host};

use super::protocol::{Connection, Hello, PROTOCOL, Request, Response, Welcome, within};
use crate::config::{Config, Timing};
use crate::consensus::{LogId, Peer, Vote};
use crate::ids::{ClusterId, DirectoryId, NodeId};
use crate::problems::{Problems, Subject};
use crate::security::Credentials;

/// Makes a node's connections to its peers.
#[derive(Clone)]
pub(crate) struct Network(Arc<Settings>);

struct Settings {
    credentials: Credentials,
    routes: BTreeMap<NodeId, String>,
    timing: Timing,
    cluster: OnceLock<ClusterId>,
    problems: Problems,
    /// For each member, the vote under which this node last led it, and the last entry that the
    /// member acknowledged under that vote.
    acknowledged: Mutex<BTreeMap<DirectoryId, (Vote, Option<LogId>)>>,
}

impl Network {
    pub(crate) fn new(config: &Config, cluster: Option<ClusterId>, problems: Problems) -> Self {
        Self(Arc::new(Settings {
            credentials: config.credentials.clone(),
            routes: config.routes.clone(),
            timing: config.timing,
            cluster: cluster.map(OnceLock::from).unwrap_or_default(),
            problems,
            acknowledged: Mutex::default(),
        }))
    }

    /// Checks that a member is reachable, and asks which version of the program it runs.
    pub(crate) async fn probe(&self, id: NodeId, peer: &Peer) -> io::Result<Welcome> {
        self.greet(id, &peer.address, Some(peer.directory)).await
    }

    /// Greets a new node, which then records this cluster as its own.
    pub(crate) async fn invite(&self, id: NodeId, address: &str) -> io::Result<Welcome> {
        self.greet(id, address, None).await
    }

    pub(super) fn credentials(&self) -> &Credentials {
        &self.0.credentials
    }

    pub(super) fn enter_cluster(&self, cluster: ClusterId) {
        self.0.cluster.get_or_init(|| cluster);
    }

    pub(super) fn link(&self, id: NodeId, peer: &Peer) -> Link {
        Link {
            network: self.clone(),
            id,
            peer: peer.clone(),
            idle: None,
            most_entries: usize::MAX,
        }
    }

    async fn greet(
        &self,
        id: NodeId,
        address: &str,
        directory: Option<DirectoryId>,
    ) -> io::Result<Welcome> {
        let connecting = self.connect(id, address, directory);
        Ok(within(self.0.timing.patience(), connecting).await?.1)
    }

    async fn connect(
        &self,
        to: NodeId,
        address: &str,
        directory: Option<DirectoryId>,
    ) -> io::Result<(Connection, Welcome)> {
        let cluster = self.0.cluster.get();
        let cluster = *cluster.ok_or_else(|| io::Error::other("this node is in no cluster"))?;
        let mut sockets = Vec::new();
        for socket in lookup_host(self.address_of(to, address)).await? {
            self.credentials().permit(socket.ip())?;
            sockets.push(socket);
        }
        let stream = TcpStream::connect(sockets.as_slice()).await?;
        stream.set_nodelay(true)?;
        let mut connection = Connection::new(self.credentials().connect(stream, to).await?);
        let hello = Hello {
            protocol: PROTOCOL,
            cluster,
            to,
            directory,
        };
        let welcome = connection.ask(&hello).await?;
        Ok((connection, welcome))
    }

    fn address_of<'a>(&'a self, id: NodeId, recorded: &'a str) -> &'a str {
        self.0.routes.get(&id).map_or(recorded, String::as_str)
    }
}

/// A connection to one member. The link connects on demand.
pub(crate) struct Link {
    network: Network,
    id: NodeId,
    peer: Peer,
    /// Each exchange takes the connection out of this field, so a failed or cancelled exchange
    /// leaves no half-used connection behind.
    idle: Option<Connection>,
    /// How many entries the next append may carry.
    pub(super) most_entries: usize,
}

impl Link {
    /// Sends a request that is safe to repeat. Connecting and the exchange may each take `limit`.
    pub(super) async fn call(
        &mut self,
        request: &Request,
        limit: Duration,
    ) -> io::Result<Response> {
        if let Some(connection) = self.idle.take() {
            match self.exchange(connection, request, limit).await {
                // The peer may have closed the connection while it was idle.
                Err(error) if error.kind() != io::ErrorKind::TimedOut => {}
                answer => return answer,
            }
        }
        let connection = self.connect(limit).await?;
        self.exchange(connection, request, limit).await
    }

    pub(super) async fn connect(&self, limit: Duration) -> io::Result<Connection> {
        let Peer { address, directory } = &self.peer;
        let connecting = self.network.connect(self.id, address, Some(*directory));
        Ok(within(limit, connecting).await?.0)
    }

    /// Shows the outcome of a call in the node's status.
    pub(super) fn record<T>(&self, subject: fn(NodeId) -> Subject, outcome: &io::Result<T>) {
        let address = self.network.address_of(self.id, &self.peer.address);
        let failure = outcome.as_ref().err();
        let problem = failure.map(|error| format!("at {address}: {error}"));
        self.network.0.problems.record(subject(self.id), problem);
    }

    /// The last entry that the member has acknowledged under this vote, on any of its links.
    pub(super) fn acknowledged(&self, vote: Vote) -> Option<LogId> {
        let (then, last) = *self
            .network
            .0
            .acknowledged
            .lock()
            .get(&self.peer.directory)?;
        last.filter(|_| then == vote)
    }

    pub(super) fn record_acknowledged(&self, vote: Vote, last: Option<LogId>) {
        let mut all = self.network.0.acknowledged.lock();
        let known = all.entry(self.peer.directory).or_insert((vote, last));
        if known.0 != vote || known.1 < last {
            *known = (vote, last);
        }
    }

    /// Shows in the node's status that the member no longer has an entry that it acknowledged.
    pub(super) fn record_reversion(&self) {
        let subject = Subject::Reversion(self.id, self.peer.directory);
        let advice = "its directory is an old copy or its disk loses writes, so `replace` it";
        self.network.0.problems.record(subject, Some(advice.into()));
    }

    async fn exchange(
        &mut self,
        mut connection: Connection,
        request: &Request,
        limit: Duration,
    ) -> io::Result<Response> {
        let response = within(limit, connection.ask(request)).await?;
        self.idle = Some(connection);
        Ok(response)
    }
}
