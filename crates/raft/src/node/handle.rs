//! The handle of a running node.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io, net::SocketAddr, thread};

use orchstate::{Revision, Snapshot, State, StateBuilder, Transaction, Watcher};
use tokio::sync::oneshot;

use super::lifecycle::{Origin, Running};
use super::membership::Change;
use super::shared::{Shared, Standing};
use super::status::Status;
use super::{compaction, transaction};
use crate::config::Config;
use crate::error::Error;
use crate::ids::NodeId;
use crate::{files, store};

/// One node of a cluster.
///
/// A `Node` is a handle, which is cheap to clone and to share between threads. The node runs on its
/// own threads, and its futures work on any async runtime. The node stops when its last handle is
/// dropped. Prefer [`shutdown`](Self::shutdown), which lets a leader hand over first.
#[derive(Clone)]
pub struct Node(Arc<Running>);

/// # Starting and stopping
impl Node {
    /// Starts a new cluster with an empty state, and returns once this node leads the cluster. Call
    /// `create` once in a cluster's life, and [`open`](Self::open) from then on. If the call is
    /// interrupted before the cluster exists, call `create` again.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Directory`] if the directory belongs to a cluster already, and the errors
    /// of `open`.
    pub async fn create(config: Config, builder: StateBuilder) -> Result<Self, Error> {
        Self::bootstrap(config, builder, Origin::Empty).await
    }

    /// Does the same as [`create`](Self::create), but starts from the state in a
    /// [backup](Self::backup). Restoring starts a new history, as [`State::restore_backup`]
    /// describes. No node of the old cluster can join the new cluster with its old directory.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if the backup cannot be read or does not fit the builder's tables,
    /// and the errors of `create`.
    pub async fn restore(
        backup: impl AsRef<Path>,
        config: Config,
        builder: StateBuilder,
    ) -> Result<Self, Error> {
        Self::bootstrap(config, builder, Origin::Backup(backup.as_ref().into())).await
    }

    /// Starts the node that a directory holds. If the directory is missing or empty, this is a new
    /// node, which waits until a leader [adds](Self::add_learner) it.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Directory`] if the directory is locked, belongs to another node, has
    /// unrelated files, or has lost a part of its log. Returns [`Error::File`] if a file is
    /// otherwise damaged, or is newer than this program. Also returns [`Error::Listen`],
    /// [`Error::Config`], and the builder's errors.
    pub async fn open(config: Config, builder: StateBuilder) -> Result<Self, Error> {
        let running = Running::start(config, builder, Origin::Existing).await?;
        Ok(Self(Arc::new(running)))
    }

    /// Stops the node, and returns once its files are closed. A leader first finishes the
    /// transactions that it has begun, and hands over to another voter if any can lead. Once the
    /// future has been polled, the node stops even if the future is dropped.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Stopped`] if the node had failed, or if its log cannot be synced.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.0.stop().await
    }

    /// Waits until the node stops, and returns the reason. A host should then exit, so that its
    /// supervisor notices.
    pub async fn stopped(&self) -> Error {
        self.shared().stopped().await
    }

    async fn bootstrap(
        config: Config,
        builder: StateBuilder,
        origin: Origin,
    ) -> Result<Self, Error> {
        let node = Self(Arc::new(Running::start(config, builder, origin).await?));
        node.while_leading(|| async {}).await?;
        Ok(node)
    }
}

/// # Reading and writing
impl Node {
    /// Runs `work` as one transaction, and returns once a majority has the commit on disk. Any
    /// number of tasks may call this at once, and their commits then share syncs and round trips.
    ///
    /// The result of `work` is returned only once a majority has confirmed, during this call, that
    /// this node leads. So even an error, or a result that wrote nothing, reflects every
    /// transaction that was acknowledged before the call.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Unconfirmed`] if the transaction may still take effect. After any other
    /// error, the transaction has had no effect. The other errors are [`Error::State`] from `work`,
    /// [`Error::NotLeader`], [`Error::Upgrading`], [`Error::NotJoined`] and [`Error::Stopped`].
    pub async fn transact<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, orchstate::Error>,
    ) -> Result<T, Error> {
        self.transact_with(|tx| Ok(work(tx)?)).await
    }

    /// Does the same as [`transact`](Self::transact), with an error type of your own.
    ///
    /// # Errors
    ///
    /// Returns the same errors as `transact`.
    pub async fn transact_with<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        transaction::run(self.shared(), work).await
    }

    /// Makes a linearizable read. The snapshot includes every transaction that was acknowledged
    /// before this call. The read costs one round trip to a majority, and no sync.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NotLeader`], and the errors of [`snapshot`](Self::snapshot).
    pub async fn read(&self) -> Result<Snapshot, Error> {
        const REQUEST: &str = "read the latest state";
        self.shared().admit(REQUEST).await?;
        self.shared().readable(REQUEST)
    }

    /// Returns a snapshot of the commits that this node has applied so far. This works on any node
    /// and contacts no other node, so the snapshot may be out of date.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NotJoined`], [`Error::Upgrading`] or [`Error::Stopped`]. In each of these
    /// cases, a snapshot would lack rows that the cluster has.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        self.shared().readable("take a snapshot")
    }

    /// Waits until this node has applied `revision`, and returns a snapshot that is at least that
    /// new. With a revision from the leader, a client can read its own writes on a follower.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Upgrading`] or [`Error::Stopped`].
    pub async fn wait_for(&self, revision: Revision) -> Result<Snapshot, Error> {
        match self.shared().state.wait_for_async(revision).await {
            Ok(_) => self.snapshot(),
            Err(_halted) => Err(self.stopped().await),
        }
    }

    /// Starts a watcher, on any node. `select` must call one of the state's `watch_…` methods and
    /// nothing else, since a transaction in `select` would not be checked against a majority. The
    /// watcher ends when the node stops.
    ///
    /// # Errors
    ///
    /// Returns the errors of `select` and of [`snapshot`](Self::snapshot).
    pub fn watch(
        &self,
        select: impl FnOnce(&State) -> Result<Watcher, orchstate::Error>,
    ) -> Result<Watcher, Error> {
        self.shared().readable("start a watcher")?;
        Ok(select(&self.shared().state)?)
    }

    /// Calls `start` each time this node becomes the leader, and drops the resulting future as soon
    /// as the node stops leading. If such a future finishes while the node still leads, this
    /// returns its output.
    ///
    /// A leader that is cut off from its peers finds out late, so its future can briefly overlap
    /// with the next leader's future. The old leader's transactions are refused meanwhile.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Stopped`] if the node stops.
    pub async fn while_leading<F: Future>(
        &self,
        mut start: impl FnMut() -> F,
    ) -> Result<F::Output, Error> {
        let shared = self.shared();
        loop {
            let serving = shared.standing_where(Standing::serving);
            let tenure = tokio::select! {
                tenure = serving => tenure,
                stopped = shared.stopped() => return Err(stopped),
            };
            let deposed =
                shared.standing_where(|standing| (!standing.is_serving(tenure)).then_some(()));
            let output = tokio::select! {
                biased;
                () = deposed => continue,
                output = start() => output,
            };
            // The task may have failed only because the node stopped leading. In that case, discard
            // its output and start it again in the next tenure.
            if shared.standing.borrow().is_serving(tenure) {
                return Ok(output);
            }
        }
    }
}

/// # Changing the membership
///
/// Only the leader accepts these calls, and it runs them one at a time. Each call is safe to
/// repeat.
impl Node {
    /// Adds the new node that listens at this `host:port`, as a learner. A learner receives the
    /// state and every commit, but has no vote.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Membership`] if the node cannot be reached, is in another cluster, runs a
    /// program that is older than the data, or has another member's number. Also returns
    /// [`Error::NotLeader`] and [`Error::Unconfirmed`].
    pub async fn add_learner(&self, id: NodeId, address: impl ToString) -> Result<(), Error> {
        self.change(Change::AddLearner(id, address.to_string()))
            .await
    }

    /// Waits until a learner has caught up, and makes it a voter.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Membership`] if the node is not a member or stops answering. Also returns
    /// [`Error::NotLeader`] and [`Error::Unconfirmed`].
    pub async fn promote(&self, id: NodeId) -> Result<(), Error> {
        self.change(Change::Promote(id)).await
    }

    /// [Promotes](Self::promote) the learner `new` and [removes](Self::remove) the voter `old`, in
    /// one change.
    ///
    /// # Errors
    ///
    /// Returns the errors of `promote` and `remove`.
    pub async fn replace(&self, old: NodeId, new: NodeId) -> Result<(), Error> {
        self.change(Change::Replace { old, new }).await
    }

    /// Removes a voter or a learner, which need not be running.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Membership`] if the node is the leader, or if no majority of the remaining
    /// voters answers. Also returns [`Error::NotLeader`] and [`Error::Unconfirmed`].
    pub async fn remove(&self, id: NodeId) -> Result<(), Error> {
        self.change(Change::Remove(id)).await
    }

    /// Finishes the transactions that have begun, and transfers the leadership to the voter `to`.
    /// Returns once that voter is elected.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Membership`] if the node is not a voter, cannot be reached, or needs a
    /// migration. Also returns [`Error::NotLeader`] and [`Error::Unconfirmed`].
    pub async fn hand_over(&self, to: NodeId) -> Result<(), Error> {
        self.change(Change::HandOver(to)).await
    }

    async fn change(&self, change: Change) -> Result<(), Error> {
        let shared = Arc::clone(&self.0.shared);
        self.shared()
            .run(change.request(), change.make(shared))
            .await
    }
}

/// # Backups, compaction and status
impl Node {
    /// Writes this node's state to a file that only its owner can read, and returns the file's
    /// revision. Commits continue meanwhile. A backup also works on a node that has no majority,
    /// and on a node that has stopped.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if the file cannot be written or is one of the node's own files, and
    /// [`Error::NotJoined`] if the node has no state yet. An existing file at `path` is then left
    /// unchanged.
    pub async fn backup(&self, path: impl AsRef<Path>) -> Result<Revision, Error> {
        let (path, snapshot) = (path.as_ref(), self.shared().joined("take a backup")?);
        let own = files::parent(self.shared().images.path()).to_owned();
        if store::is_own_file(&own, path) {
            let reason = "the node keeps its own files there";
            let cause = io::Error::new(io::ErrorKind::InvalidInput, reason);
            return Err(Error::file("back up to", path)(cause));
        }
        let (target, revision) = (path.to_owned(), snapshot.revision());
        let (done, written) = oneshot::channel();
        let write = move || {
            let image =
                |file: &mut dyn io::Write| snapshot.write_image(file).map_err(io::Error::other);
            drop(done.send(files::replace(&target, Some(&own), image)));
        };
        let written = async {
            thread::Builder::new().spawn(write)?;
            written.await.map_err(io::Error::other)?
        };
        written.await.map_err(Error::file("write", path))?;
        Ok(revision)
    }

    /// Takes an image now, and drops the log entries that the image covers. The node also compacts
    /// by itself as its log grows.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if the image cannot be written, and the node then continues with its
    /// old image. Returns [`Error::Stopped`] if the node has stopped.
    pub async fn compact(&self) -> Result<(), Error> {
        let shared = Arc::clone(&self.0.shared);
        let compact = async move { compaction::compact(&shared).await };
        self.shared().run("compact its log", compact).await
    }

    /// Returns this node's view of itself and of its cluster, without contacting any other node.
    #[must_use]
    pub fn status(&self) -> Status {
        Status::of(self.shared())
    }

    /// This node's number.
    #[must_use]
    pub fn id(&self) -> NodeId {
        self.shared().id
    }

    /// The address on which this node listens for its peers.
    #[must_use]
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    fn shared(&self) -> &Shared {
        &self.0.shared
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("id", &self.id())
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
