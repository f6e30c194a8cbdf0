//! The data that a node's handles share with its background tasks, and the check of the majority
//! that every acknowledged call must pass.

use openraft::async_runtime::WatchReceiver;
use orchstate::{Snapshot, State};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::writers::Writers;
use crate::config::Timing;
use crate::consensus::Metrics;
use crate::error::Error;
use crate::ids::NodeId;
use crate::net::Network;
use crate::problems::Problems;
use crate::store::{Images, Raft};

pub(crate) struct Shared {
    pub(crate) id: NodeId,
    pub(crate) state: State,
    pub(crate) raft: Raft,
    pub(crate) network: Network,
    pub(crate) images: Images,
    pub(crate) timing: Timing,
    pub(crate) problems: Problems,
    pub(crate) writers: Writers,
    pub(crate) runtime: Handle,
    pub(crate) standing: watch::Sender<Standing>,
    pub(crate) admissions: mpsc::UnboundedSender<Admission>,
    /// This lock is held during a change of membership or a hand-over.
    pub(crate) changing: Mutex<()>,
    /// This lock is held while an image is written.
    pub(crate) compacting: Mutex<()>,
}

/// One unbroken period in which a majority follows this node. A Raft term can contain several
/// tenures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tenure(u64);

impl Tenure {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Following,
    InOffice(Tenure, Duty),
    Stopped(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    /// The node must run its migrations first. Until then it accepts only changes of membership.
    Upgrading,
    Serving,
    /// The node finishes the transactions that it has begun, and then hands over to the successor,
    /// if there is one.
    Leaving(Option<NodeId>),
}

impl Standing {
    pub(crate) fn tenure(&self) -> Option<Tenure> {
        match self {
            Self::InOffice(tenure, _) => Some(*tenure),
            _ => None,
        }
    }

    pub(crate) fn serving(&self) -> Option<Tenure> {
        match self {
            Self::InOffice(tenure, Duty::Serving) => Some(*tenure),
            _ => None,
        }
    }

    pub(crate) fn is_serving(&self, tenure: Tenure) -> bool {
        self.serving() == Some(tenure)
    }
}

/// A caller that is waiting for a majority to confirm this node as its leader. Dropping the sender
/// refuses the caller.
pub(crate) type Admission = oneshot::Sender<Tenure>;

impl Shared {
    /// Returns once a majority has confirmed this node as leader at some moment after the call
    /// began, and the node has applied every entry that was committed by then.
    pub(crate) async fn admit(&self, request: &'static str) -> Result<Tenure, Error> {
        (self.request_admission().await).map_err(|_| self.refusal(request))
    }

    /// Sends the request that [`admit`](Self::admit) waits on. Requests are answered in the order
    /// in which they were sent.
    pub(crate) fn request_admission(&self) -> oneshot::Receiver<Tenure> {
        let (admission, admitted) = oneshot::channel();
        drop(self.admissions.send(admission));
        admitted
    }

    /// Returns a snapshot, unless the node has stopped, has not joined, or needs a migration. The
    /// snapshot would mislead a reader in those cases.
    pub(crate) fn readable(&self, request: &'static str) -> Result<Snapshot, Error> {
        let node = self.id;
        if let Some(stopped) = self.stop_error() {
            return Err(stopped);
        }
        let snapshot = self.joined(request)?;
        if snapshot.needs_migration() {
            return Err(Error::Upgrading {
                request,
                node,
                program: snapshot.program_version(),
                data: snapshot.data_version(),
            });
        }
        Ok(snapshot)
    }

    /// Returns a snapshot, unless no leader has sent this node the state yet. A cluster's first
    /// image includes a commit, so only a new node is at revision 0.
    pub(crate) fn joined(&self, request: &'static str) -> Result<Snapshot, Error> {
        let (node, snapshot) = (self.id, self.state.snapshot());
        let has_joined = snapshot.revision().get() > 0;
        (has_joined.then_some(snapshot)).ok_or(Error::NotJoined { request, node })
    }

    /// Returns the error for a request that only a serving leader can carry out.
    pub(crate) fn refusal(&self, request: &'static str) -> Error {
        let (node, leader) = (self.id, self.leader().filter(|leader| *leader != self.id));
        match self.readable(request) {
            Err(stopped @ Error::Stopped { .. }) => stopped,
            Err(unready) if leader.is_none() => unready,
            _ => Error::NotLeader {
                request,
                node,
                leader,
            },
        }
    }

    pub(crate) fn unconfirmed(&self, request: &'static str, reason: impl ToString) -> Error {
        Error::Unconfirmed {
            request,
            node: self.id,
            reason: reason.to_string(),
        }
    }

    /// Returns the leader, as far as this node knows. The node returns its own id only while it is
    /// serving.
    pub(crate) fn leader(&self) -> Option<NodeId> {
        match *self.standing.borrow() {
            Standing::InOffice(_, Duty::Serving) => return Some(self.id),
            Standing::Stopped(_) => return None,
            _ => {}
        }
        let known = self.raft.metrics().borrow_watched().current_leader;
        known.filter(|leader| *leader != self.id)
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    /// Waits until `pick` returns `Some` for the node's standing.
    pub(crate) async fn standing_where<T>(&self, pick: impl Fn(&Standing) -> Option<T>) -> T {
        let mut standing = self.standing.subscribe();
        loop {
            if let Some(found) = pick(&standing.borrow_and_update()) {
                return found;
            }
            // `self` holds the sender, so this cannot fail.
            drop(standing.changed().await);
        }
    }

    /// Switches to another duty, unless the tenure is over or the node is leaving already.
    pub(crate) fn switch_duty(&self, tenure: Tenure, next: Duty) {
        self.standing.send_if_modified(|standing| match standing {
            Standing::InOffice(current, duty @ (Duty::Upgrading | Duty::Serving))
                if *current == tenure =>
            {
                *duty = next;
                true
            }
            _ => false,
        });
    }

    pub(crate) async fn stopped(&self) -> Error {
        (self.standing_where(|standing| self.error_of(standing))).await
    }

    /// Runs `work` on the node's own runtime, so that the caller needs no Tokio runtime. Dropping
    /// the future cancels the work.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        request: &'static str,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        if let Some(stopped) = self.stop_error() {
            return Err(stopped);
        }
        let done = AbortOnDropHandle::new(self.runtime.spawn(work)).await;
        done.unwrap_or_else(|_| Err(self.unconfirmed(request, "the node has stopped")))
    }

    fn stop_error(&self) -> Option<Error> {
        self.error_of(&self.standing.borrow())
    }

    fn error_of(&self, standing: &Standing) -> Option<Error> {
        let Standing::Stopped(reason) = standing else {
            return None;
        };
        let (node, reason) = (self.id, reason.clone());
        Some(Error::Stopped { node, reason })
    }
}
