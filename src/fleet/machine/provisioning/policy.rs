//! How long provisioning waits for a provisioner, a cloud and an agent.

use std::time::Duration;

use crate::work::Backoff;

/// The timeouts and the backoff of provisioning, for
/// [`StateBuilder::provisioning`](crate::StateBuilder::provisioning).
///
/// ```
/// use std::time::Duration;
/// use orchstate::{State, fleet::ProvisioningPolicy};
///
/// let policy = ProvisioningPolicy::new().agent_timeout(Duration::from_secs(600));
/// State::builder().provisioning(policy).build()?;
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct ProvisioningPolicy {
    pub(in crate::fleet::machine) lease: Duration,
    pub(in crate::fleet::machine) backoff: Backoff,
    pub(in crate::fleet::machine) listing_lag: Duration,
    pub(in crate::fleet::machine) agent_timeout: Option<Duration>,
}

impl ProvisioningPolicy {
    /// The default policy. Each setter documents its default.
    pub const fn new() -> Self {
        Self {
            lease: Duration::from_secs(300),
            backoff: Backoff::DEFAULT,
            listing_lag: Duration::from_secs(300),
            agent_timeout: None,
        }
    }

    /// Sets how long a [start](crate::fleet::Start) may go unanswered before its machine gets
    /// another. The default is five minutes. Allow enough time for the cloud's call and for the lag
    /// of its listings.
    pub const fn lease(mut self, length: Duration) -> Self {
        self.lease = length;
        self
    }

    /// Sets how long a machine waits after a failed start, and how many starts it gets. The default
    /// is [`Backoff::DEFAULT`], which never gives up.
    pub const fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// Sets how long an instance may be absent from listings before it is missing; five minutes by
    /// default.
    pub const fn listing_lag(mut self, lag: Duration) -> Self {
        self.listing_lag = lag;
        self
    }

    /// Marks a machine as down unless its agent sends a [heartbeat](crate::Transaction::heartbeat)
    /// within this time after a start's instance is recorded. By default there is no timeout.
    pub const fn agent_timeout(mut self, timeout: Duration) -> Self {
        self.agent_timeout = Some(timeout);
        self
    }
}

impl Default for ProvisioningPolicy {
    fn default() -> Self {
        Self::new()
    }
}
