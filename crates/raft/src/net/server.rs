//! Answering peers.

use std::convert::Infallible;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use openraft::raft::SnapshotResponse;
use orchstate::store::SchemaVersion;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::link::Network;
use super::protocol::{Answer, Connection, Hello, PROTOCOL, Request, Response, Welcome, within};
use crate::config::Timing;
use crate::consensus::{Types, Vote};
use crate::encoding::invalid;
use crate::files::Draft;
use crate::ids::Identity;
use crate::store::{Directory, Image, Images, Log, Raft};

pub(crate) struct Server {
    raft: Raft,
    network: Network,
    identity: Mutex<Identity>,
    log: Log,
    images: Images,
    version: SchemaVersion,
    timing: Timing,
}

/// The progress of the image that a connection is receiving. Dropping this value removes the
/// received bytes.
#[derive(Default)]
enum Incoming {
    #[default]
    Nothing,
    Receiving(Draft),
    Installing(AbortOnDropHandle<io::Result<SnapshotResponse<Types>>>),
}

impl Server {
    pub(crate) fn new(
        raft: Raft,
        network: Network,
        directory: &Directory,
        version: SchemaVersion,
        timing: Timing,
    ) -> Self {
        Self {
            raft,
            network,
            identity: Mutex::new(directory.identity),
            log: directory.log.clone(),
            images: directory.images.clone(),
            version,
            timing,
        }
    }

    /// Accepts and serves connections. Dropping the future closes the listener and every
    /// connection.
    pub(crate) async fn run(self, listener: TcpListener) -> Infallible {
        let (server, mut connections) = (Arc::new(self), JoinSet::new());
        loop {
            match listener.accept().await {
                // If a connection fails, the connecting peer sees the error and shows it in its own
                // status.
                Ok((stream, _)) => drop(connections.spawn(Arc::clone(&server).serve(stream))),
                // The process may be out of file descriptors, so wait for other connections to end.
                Err(_) => sleep(server.timing.beat()).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let mut connection = within(self.timing.patience(), self.admit(stream)).await?;
        let (longest_silence, mut image) = (self.timing.patience() * 30, Incoming::default());
        loop {
            let request = within(longest_silence, connection.receive()).await?;
            let answer: Answer<_> =
                (self.answer(request, &mut image).await).map_err(|error| error.to_string());
            within(longest_silence, connection.send(&answer)).await?;
            answer.map_err(io::Error::other)?;
        }
    }

    /// Authenticates a connection and checks its greeting. No request is read before these checks
    /// pass.
    async fn admit(&self, stream: TcpStream) -> io::Result<Connection> {
        stream.set_nodelay(true)?;
        let mut connection = Connection::new(self.network.credentials().accept(stream).await?);
        let answer = self.welcome(connection.receive().await?).await;
        connection.send(&answer).await?;
        answer.map(|_| connection).map_err(io::Error::other)
    }

    async fn welcome(&self, hello: Hello) -> Answer<Welcome> {
        let mut identity = self.identity.lock().await;
        if hello.protocol != PROTOCOL {
            return Err(format!(
                "it speaks protocol {PROTOCOL}, not {}",
                hello.protocol
            ));
        }
        if hello.to != identity.node {
            return Err(format!("it is node {}", identity.node));
        }
        if hello
            .directory
            .is_some_and(|known| known != identity.directory)
        {
            return Err("it has lost its directory, and must be removed and added again".into());
        }
        match identity.cluster {
            Some(cluster) if cluster == hello.cluster => {}
            Some(_) => return Err("its directory belongs to another cluster".into()),
            None => {
                let joined = Identity {
                    cluster: Some(hello.cluster),
                    ..*identity
                };
                let saved = self.log.save_identity(joined).await;
                saved.map_err(|error| format!("it cannot write its log: {error}"))?;
                self.network.enter_cluster(hello.cluster);
                *identity = joined;
            }
        }
        Ok(Welcome {
            directory: identity.directory,
            version: self.version,
        })
    }

    async fn answer(&self, request: Request, image: &mut Incoming) -> io::Result<Response> {
        let raft = &self.raft;
        Ok(match request {
            Request::Append(request) => {
                let result = raft
                    .append_entries(request)
                    .await
                    .map_err(io::Error::other)?;
                Response::Appended(result.map_err(Into::into))
            }
            Request::Vote(request) => {
                Response::Voted(raft.vote(request).await.map_err(io::Error::other)?)
            }
            Request::PreVote(request) => {
                Response::Voted(raft.pre_vote(request).await.map_err(io::Error::other)?)
            }
            Request::HandOver(request) => {
                let response = raft.handle_transfer_leader(request).await;
                Response::HandedOver(response.map_err(io::Error::other)?)
            }
            Request::ImageChunk(bytes) => {
                block_in_place(|| self.receive_chunk(&bytes, image))?;
                Response::Pending
            }
            Request::Install {
                vote,
                answer_within,
            } => self.install(vote, answer_within, image).await?,
        })
    }

    fn receive_chunk(&self, bytes: &[u8], image: &mut Incoming) -> io::Result<()> {
        let mut draft = match std::mem::take(image) {
            Incoming::Nothing => self.images.draft()?,
            Incoming::Receiving(draft) => draft,
            Incoming::Installing(_) => {
                return Err(invalid("it got bytes after the end of an image"));
            }
        };
        draft.write_all(bytes)?;
        *image = Incoming::Receiving(draft);
        Ok(())
    }

    async fn install(
        &self,
        vote: Vote,
        limit: Duration,
        image: &mut Incoming,
    ) -> io::Result<Response> {
        let mut installing = match std::mem::take(image) {
            Incoming::Nothing => return Err(invalid("it got no image to install")),
            Incoming::Receiving(draft) => {
                AbortOnDropHandle::new(tokio::spawn(install(self.raft.clone(), vote, draft)))
            }
            Incoming::Installing(installing) => installing,
        };
        let Ok(installed) = timeout(limit, &mut installing).await else {
            *image = Incoming::Installing(installing);
            return Ok(Response::Pending);
        };
        installed?.map(Response::Installed)
    }
}

async fn install(raft: Raft, vote: Vote, draft: Draft) -> io::Result<SnapshotResponse<Types>> {
    let image = block_in_place(|| Image::received(draft))?.with_meta();
    (raft.install_full_snapshot(vote, image).await).map_err(io::Error::other)
}
