//! Tracks the attempts at an action: how many were made, and who holds the current one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::stack::model::UseId;
use crate::stack::{Action, ActionId, StackError};
use crate::store::{Revision, Row, Timestamp, Transaction, View};
use crate::work::{Attempts, Backoff};

pub(crate) const ACTIONS: Attempts<ActionId> = Attempts::new("actions");

#[derive(Clone, Copy, Default)]
pub(crate) struct ActionBackoff(pub(crate) Backoff);

/// Why an attempt did not end its action.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Setback {
    /// The host asked for a retry, and may have given a delay.
    Asked(Option<Duration>),
    /// The host's call timed out, or the lease ended.
    Unanswered,
    Released,
}

/// The state of an action's current attempt. The default describes an action not yet tried.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    /// The number of earlier attempts.
    pub(crate) earlier: u32,
    pub(crate) custody: Custody,
    /// When the action was queued, or its custody last changed.
    pub(crate) since: Option<Timestamp>,
    /// Whether an earlier attempt got no answer, and so may have succeeded.
    pub(crate) was_unanswered: bool,
    /// The revision at which an attempt first failed.
    pub(crate) first_claimed: Option<Revision>,
    /// The use node that the first claim added. The node is released if the action turns out to
    /// leave the object untouched.
    #[serde(default)]
    pub(crate) added_use: Option<UseId>,
}

/// Who holds a claimed action. The stack treats the action as in flight in all of these states.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Custody {
    #[default]
    Unleased,
    Leased,
    BackingOff,
    /// The action can be claimed again.
    Offered,
}

impl Custody {
    pub(crate) fn is_with_worker(self) -> bool {
        matches!(self, Self::Unleased | Self::Leased)
    }
}

/// Returns the action if its worker still holds this attempt. `request` names the call in the
/// error.
pub(crate) fn held_attempt(
    view: &Transaction<'_>,
    request: &'static str,
    id: &ActionId,
    attempt: u32,
) -> Result<Row<Action>, StackError> {
    let is_held = |action: &Action| {
        action.is_with_worker() && action.attempt() == attempt && !ACTIONS.has_lapsed(view, id)
    };
    match in_flight(view, id) {
        Ok(action) if is_held(&action) => Ok(action),
        Err(error @ StackError::NotClaimed { .. }) => Err(error),
        _ => Err(StackError::StaleAttempt {
            request,
            action: *id,
            attempt,
        }),
    }
}

pub(crate) fn in_flight(view: &View, id: &ActionId) -> Result<Row<Action>, StackError> {
    match view.get::<Action>(id) {
        Some(action) if action.claimed_at.is_some() => Ok(action),
        None if id.was_issued(view) => Err(StackError::NotInFlight { action: *id }),
        _ => Err(StackError::NotClaimed { action: *id }),
    }
}
