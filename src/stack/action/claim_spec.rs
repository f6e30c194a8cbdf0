//! Options for claiming actions.

use std::time::Duration;

use smol_str::SmolStr;

/// Options for [`claim_actions_with`](crate::Transaction::claim_actions_with): a lease, and which
/// resource types to claim.
///
/// ```
/// use std::time::Duration;
/// use orchstate::stack::ClaimSpec;
/// use orchstate::{Outcome, ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new()
///     .resource("disk", ResourceSpec::new("Volume"))
///     .resource("web", ResourceSpec::new("Server"));
/// state.transact(|tx| tx.create_stack("shop", StackSpec::new(template)))?;
///
/// let servers = ClaimSpec::new().lease(Duration::from_secs(60)).resource_types(["Server"]);
/// let action = state.transact(|tx| tx.claim_actions_with(&servers, 10))?.remove(0);
/// assert_eq!((action.name(), action.attempt()), ("web", 1));
/// state.transact(|tx| tx.report_attempt(action.id(), action.attempt(), Outcome::created("vm-1")))?;
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct ClaimSpec {
    pub(crate) lease: Option<Duration>,
    pub(crate) resource_types: Option<Vec<SmolStr>>,
}

impl ClaimSpec {
    /// Claims actions of any type, with no lease.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leases each action for `length`, unless the lease is
    /// [extended](crate::Transaction::extend_action). When a lease ends, the attempt fails and the
    /// action is offered again after a backoff. Answer with
    /// [`report_attempt`](crate::Transaction::report_attempt).
    pub fn lease(mut self, length: Duration) -> Self {
        self.lease = Some(length);
        self
    }

    /// Claims only actions on these resource types, which are served in turn. An empty list matches
    /// no action.
    pub fn resource_types(mut self, types: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.resource_types = Some(types.into_iter().map(SmolStr::new).collect());
        self
    }
}
