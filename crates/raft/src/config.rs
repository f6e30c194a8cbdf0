//! A node's configuration.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use openraft::SnapshotPolicy;

use crate::error::Error;
use crate::ids::NodeId;
use crate::security::Credentials;

/// A node's directory, address and credentials.
#[derive(Clone, Debug)]
#[must_use = "a configuration does nothing until a node is started with it"]
pub struct Config {
    pub(crate) directory: PathBuf,
    pub(crate) listen: SocketAddr,
    pub(crate) credentials: Credentials,
    pub(crate) advertised: Option<String>,
    pub(crate) routes: BTreeMap<NodeId, String>,
    pub(crate) timing: Timing,
    pub(crate) log_bytes: u64,
}

impl Config {
    /// Configures a node that keeps its files in `directory`, and listens for its peers on
    /// `listen`. With port 0 the system chooses a port, which
    /// [`Node::address`](crate::Node::address) returns.
    pub fn new(
        directory: impl Into<PathBuf>,
        listen: SocketAddr,
        credentials: Credentials,
    ) -> Self {
        Self {
            directory: directory.into(),
            listen,
            credentials,
            advertised: None,
            routes: BTreeMap::new(),
            timing: Timing(Duration::from_millis(500)),
            log_bytes: 64 << 20,
        }
    }

    /// Sets the `host:port` at which peers reach the first node of a cluster. The default is the
    /// address on which the node listens. Every other node gets its address from
    /// [`add_learner`](crate::Node::add_learner).
    pub fn advertise(mut self, address: impl ToString) -> Self {
        self.advertised = Some(address.to_string());
        self
    }

    /// Makes this node connect to `peer` at this `host:port`, instead of the address that the
    /// membership records. Use a route for a tunnel, or for a peer that has moved.
    pub fn route(mut self, peer: NodeId, address: impl ToString) -> Self {
        self.routes.insert(peer, address.to_string());
        self
    }

    /// Sets the election timeout, from which all of a node's other timeouts are derived. The
    /// default is 500 ms, and the allowed range is 50 ms to a minute. Give every node the same
    /// value.
    ///
    /// A lost leader is replaced after about three timeouts. Half a timeout must be long enough to
    /// send 64 KiB to a peer and for the peer to sync it.
    pub fn election_timeout(mut self, timeout: Duration) -> Self {
        self.timing = Timing(timeout);
        self
    }

    /// Sets how much the log grows before the node takes an image and drops the entries that the
    /// image covers. The default is 64 MiB. The log may always grow by the size of the last image,
    /// so that a large state is not rewritten all the time.
    pub fn compact_after_bytes(mut self, bytes: u64) -> Self {
        self.log_bytes = bytes;
        self
    }

    pub(crate) fn for_raft(&self) -> Result<openraft::Config, Error> {
        const ALLOWED: RangeInclusive<u64> = 50..=60_000;
        let unfit = |reason| Error::Config {
            setting: "election timeout",
            reason,
        };
        let timeout = u64::try_from(self.timing.0.as_millis()).unwrap_or(u64::MAX);
        if !ALLOWED.contains(&timeout) {
            return Err(unfit("it must be from 50 ms to a minute".into()));
        }
        let config = openraft::Config {
            election_timeout_min: timeout,
            election_timeout_max: timeout * 3 / 2,
            // Openraft also uses this interval as the deadline of an append, so it is set as high
            // as possible. The real heartbeats come from the leader, which checks its majority at
            // every beat.
            heartbeat_interval: timeout * 9 / 10,
            // The transport applies this timeout to each chunk of an image, and not to the whole
            // image.
            install_snapshot_timeout: timeout * 20,
            snapshot_policy: SnapshotPolicy::Never,
            max_payload_entries: 1024,
            enable_pre_vote: Some(true),
            // If followers can hear the leader but cannot answer it, the leader must stop sending.
            // Otherwise they would never elect another leader.
            quorum_loss_probe_interval: Some(timeout * 4),
            // A node refuses to open a log that is shorter than its note, but cannot detect an old
            // copy of its whole directory. With this option off, a leader that meets such a member
            // panics in a debug build, and in a release build counts entries that the member lacks.
            // With the option on, the leader sends those entries again, and the transport reports
            // the member in the leader's status.
            allow_log_reversion: Some(true),
            backoff: Some(format!("{}ms ...{}ms", timeout / 20, timeout)),
            ..openraft::Config::default()
        };
        config.validate().map_err(|error| unfit(error.to_string()))
    }
}

/// The election timeout, and the durations that are derived from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing(Duration);

impl Timing {
    /// The time between heartbeats, and between retries.
    pub(crate) fn beat(self) -> Duration {
        self.0 / 5
    }

    /// How long a node waits for an answer before it concludes that none is coming.
    pub(crate) fn patience(self) -> Duration {
        self.0 * 4
    }
}
