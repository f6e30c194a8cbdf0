//! Starting a node on threads of its own, and stopping it.
//!
//! The node has its own runtime, so that nothing a host does on its threads can delay a heartbeat.

use std::fs::File;
use std::io::BufReader;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread;

use openraft::StoredMembership;
use orchstate::{State, StateBuilder};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::leadership::Leadership;
use super::shared::{Shared, Standing};
use super::{compaction, membership};
use crate::config::Config;
use crate::consensus::{ImageMeta, LogId, Membership, Peer, Term};
use crate::encoding::invalid;
use crate::error::Error;
use crate::ids::ClusterId;
use crate::net::{Network, Server};
use crate::problems::Problems;
use crate::store::{Directory, Log, Machine, Purpose, Raft};

/// Where a node's state comes from.
pub(crate) enum Origin {
    /// The state comes from the node's directory, or from a leader if the directory is new.
    Existing,
    Empty,
    Backup(PathBuf),
}

/// A running node. Dropping this value stops the node.
pub(crate) struct Running {
    pub(crate) shared: Arc<Shared>,
    pub(crate) address: SocketAddr,
    stop: DropGuard,
    /// Holds the node's failure, if any. The sender is dropped once the node's files are closed.
    failure: watch::Receiver<Option<String>>,
}

impl Running {
    pub(crate) async fn start(
        config: Config,
        builder: StateBuilder,
        origin: Origin,
    ) -> Result<Self, Error> {
        let (node, stop) = (config.credentials.node(), CancellationToken::new());
        let cannot_run = move |reason: String| Error::Stopped { node, reason };
        let ((started, outcome), (failed, failure)) = (oneshot::channel(), watch::channel(None));
        let guard = stop.clone().drop_guard();
        let body = move || {
            let mut runtime = Builder::new_multi_thread();
            let runtime = runtime.worker_threads(2).thread_name("orchstate-raft");
            let runtime = match runtime.enable_all().build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(started.send(Err(cannot_run(error.to_string())))),
            };
            match runtime.block_on(Parts::assemble(config, builder, origin)) {
                Ok(parts) => {
                    let shared = Arc::clone(&parts.leadership.shared);
                    drop(started.send(Ok((shared, parts.address))));
                    let ended = runtime.block_on(runtime.spawn(parts.run(stop)));
                    drop(runtime);
                    failed.send_replace(ended.unwrap_or_else(|panic| Some(panic.to_string())));
                }
                // Drop the runtime first, so that the directory is unlocked before the caller can
                // try again.
                Err(error) => {
                    drop(runtime);
                    drop(started.send(Err(error)));
                }
            }
        };
        let thread = thread::Builder::new().name("orchstate-raft".into());
        (thread.spawn(body)).map_err(|error| cannot_run(error.to_string()))?;
        let outcome = outcome.await;
        let (shared, address) =
            outcome.map_err(|_| cannot_run("it panicked while starting".into()))??;
        Ok(Self {
            shared,
            address,
            stop: guard,
            failure,
        })
    }

    /// Resigns if the node is elected, and returns once its files are closed.
    pub(crate) async fn stop(&self) -> Result<(), Error> {
        // Resigning drops the host's tasks, and the caller may be one of those tasks. The shutdown
        // therefore runs in a task on the node's runtime.
        let (shared, stop) = (Arc::clone(&self.shared), self.stop.token().clone());
        self.shared.runtime.spawn(async move {
            membership::resign(&shared).await;
            stop.cancel();
        });
        let mut failure = self.failure.clone();
        while failure.changed().await.is_ok() {}
        let (node, failure) = (self.shared.id, failure.borrow().clone());
        failure.map_or(Ok(()), |reason| Err(Error::Stopped { node, reason }))
    }
}

/// The parts that only the node's main task holds, so that the files and sockets close when that
/// task ends.
struct Parts {
    leadership: Leadership,
    server: Server,
    listener: TcpListener,
    address: SocketAddr,
    log: Log,
    growth: Arc<AtomicU64>,
    log_bytes: u64,
}

impl Parts {
    async fn assemble(
        config: Config,
        builder: StateBuilder,
        origin: Origin,
    ) -> Result<Self, Error> {
        let (id, raft_config) = (config.credentials.node(), Arc::new(config.for_raft()?));
        let (state, outbox) = builder.replica().build_with_outbox()?;
        let (listener, address) = listen(&config).await?;
        let directory = match origin {
            Origin::Existing => Directory::open(&config.directory, id, Purpose::AnyCluster).await?,
            Origin::Empty => {
                commit_first(&state)?;
                bootstrap_cluster(&config, address, &state).await?
            }
            Origin::Backup(path) => {
                let backup = File::open(&path).map_err(Error::file("read", &path))?;
                let restored = state.restore_backup(BufReader::new(backup));
                (restored.map_err(invalid)).map_err(Error::file("restore", &path))?;
                bootstrap_cluster(&config, address, &state).await?
            }
        };

        let (log, images) = (directory.log.clone(), directory.images.clone());
        let machine = Machine::recover(state.clone(), images.clone());
        let machine = machine.map_err(Error::file("load", images.path()))?;
        let (growth, problems) = (machine.growth(), Problems::default());
        let network = Network::new(&config, directory.identity.cluster, problems.clone());
        let raft = Raft::new(id, raft_config, network.clone(), log.clone(), machine).await;
        let raft =
            (raft.map_err(invalid)).map_err(Error::file("replay the log in", &config.directory))?;

        let version = state.snapshot().program_version();
        let server = Server::new(
            raft.clone(),
            network.clone(),
            &directory,
            version,
            config.timing,
        );
        let (admit, admissions) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            id,
            state,
            raft,
            network,
            images,
            timing: config.timing,
            problems,
            writers: Default::default(),
            runtime: Handle::current(),
            standing: watch::Sender::new(Standing::Following),
            admissions: admit,
            changing: Default::default(),
            compacting: Default::default(),
        });
        Ok(Self {
            leadership: Leadership {
                shared,
                outbox,
                admissions,
            },
            server,
            listener,
            address,
            log,
            growth,
            log_bytes: config.log_bytes,
        })
    }

    /// Runs the node until it is told to stop or fails. Returns the failure, if any.
    async fn run(mut self, stop: CancellationToken) -> Option<String> {
        let shared = Arc::clone(&self.leadership.shared);
        // The leader's work sometimes blocks, so the server has its own task to accept peers
        // meanwhile.
        let server = tokio::spawn(self.server.run(self.listener));
        let failure = tokio::select! {
            () = stop.cancelled() => None,
            failure = raft_failure(&shared.raft) => Some(failure),
            halted = self.leadership.run() => Some(halted),
            never = compaction::run(&shared, &self.growth, self.log_bytes) => match never {},
        };
        // Prefer the log's own message, since Raft's message for a failed write names no path.
        let failure = failure.map(|failure| self.log.failure().unwrap_or(failure));
        let reason = failure.clone().unwrap_or_else(|| "it was shut down".into());
        (shared.standing).send_replace(Standing::Stopped(reason.clone()));
        server.abort();
        drop(self.leadership.admissions);
        self.leadership.outbox.halt(reason);
        drop(shared.raft.shutdown().await);
        let synced = self.log.sync().await;
        failure.or(synced.err().and_then(|_| self.log.failure()))
    }
}

async fn listen(config: &Config) -> Result<(TcpListener, SocketAddr), Error> {
    let address = config.listen;
    let bound = async {
        config.credentials.permit(address.ip())?;
        let listener = TcpListener::bind(address).await?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    (bound.await).map_err(|cause| Error::Listen { address, cause })
}

/// Makes the state's first commit, which records the program's version. The first node makes that
/// commit while it is alone, so that the version does not depend on which node leads later.
fn commit_first(state: &State) -> Result<(), orchstate::Error> {
    let (_, changes) = state.prepare(|tx| tx.next_id("orchstate.raft"))?;
    (changes.iter()).try_for_each(|changes| state.apply(changes).map(drop))
}

/// Creates a directory whose image is `state`, with this node as the only voter. The image takes
/// the place of the log's first entry, so every node that is added later begins by loading an
/// image.
async fn bootstrap_cluster(
    config: &Config,
    bound: SocketAddr,
    state: &State,
) -> Result<Directory, Error> {
    let address = match &config.advertised {
        Some(address) => address.clone(),
        None if bound.ip().is_unspecified() => {
            return Err(Error::Config {
                setting: "address",
                reason: format!("peers cannot connect to {bound}, so it must advertise another"),
            });
        }
        None => bound.to_string(),
    };
    let (id, path) = (config.credentials.node(), &config.directory);
    let mut directory = Directory::open(path, id, Purpose::NewCluster).await?;
    let first = Some(LogId::new(
        Term {
            term: 0,
            node_id: id,
        },
        0,
    ));
    let peer = Peer {
        address,
        directory: directory.identity.directory,
    };
    let members = Membership::from(std::collections::BTreeMap::from([(id, peer)]));
    let meta = ImageMeta {
        last_log_id: first,
        last_membership: StoredMembership::new(first, members),
    };
    let written = directory.images.write(&state.snapshot(), &meta);
    written.map_err(Error::file("write", directory.images.path()))?;
    directory.identity.cluster = Some(ClusterId::random());
    let saved = directory.log.save_identity(directory.identity).await;
    saved.map_err(Error::file("write the log in", path))?;
    Ok(directory)
}

async fn raft_failure(raft: &Raft) -> String {
    let wait = raft.wait(None);
    match wait
        .metrics(|now| now.running_state.is_err(), "a failure")
        .await
    {
        Ok(metrics) => metrics
            .running_state
            .err()
            .map(|fatal| fatal.to_string())
            .unwrap_or_default(),
        Err(error) => error.to_string(),
    }
}
