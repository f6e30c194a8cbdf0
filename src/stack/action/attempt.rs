//! How far the attempts at an action have got.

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
    /// The host asked for another, perhaps after a delay of its own.
    Asked(Option<Duration>),
    /// The host's call timed out, or the lease ended.
    Unanswered,
    Released,
}

/// The default is that of an action that has not been tried yet.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    /// How many came before this one.
    pub(crate) earlier: u32,
    pub(crate) custody: Custody,
    /// When the action was queued, or its custody last changed.
    pub(crate) since: Option<Timestamp>,
    /// Whether the worker of an earlier attempt said nothing, so that it may have succeeded.
    pub(crate) was_unanswered: bool,
    /// The revision at which an attempt first failed.
    pub(crate) first_claimed: Option<Revision>,
    /// The node of uses that its first claim added, which goes again if the object is left untouched.
    #[serde(default)]
    pub(crate) added_use: Option<UseId>,
}

/// Who has an action that has been claimed. To its stack it is in flight in all of these.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Custody {
    #[default]
    Unleased,
    Leased,
    BackingOff,
    /// It can be claimed again.
    Offered,
}

impl Custody {
    pub(crate) fn is_workers(self) -> bool {
        matches!(self, Self::Unleased | Self::Leased)
    }
}

/// An action, if this attempt at it is still with its worker. `request` names the call, to refuse it.
pub(crate) fn held(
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
