//! What a worker asks for.

use std::time::Duration;

use smol_str::SmolStr;

/// What a worker asks of [`claim_actions_with`](crate::Transaction::claim_actions_with).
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
    /// Any action, with no lease.
    pub fn new() -> Self {
        Self::default()
    }

    /// Holds each action only for this long, unless it is [extended](crate::Transaction::extend_action).
    /// Then the attempt has failed, and the action goes to another worker after a backoff. Answer with
    /// [`report_attempt`](crate::Transaction::report_attempt).
    pub fn lease(mut self, length: Duration) -> Self {
        self.lease = Some(length);
        self
    }

    /// Takes only actions on these types, which take turns. An empty list takes none.
    pub fn resource_types(mut self, types: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.resource_types = Some(types.into_iter().map(SmolStr::new).collect());
        self
    }
}
