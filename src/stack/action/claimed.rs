//! Finds the claimed action that a worker's call names.

use super::{ACTIONS, Action};
use crate::stack::{ActionId, StackError};
use crate::store::{Row, Transaction, View};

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

/// Returns the action if it has been claimed and has not ended.
pub(crate) fn in_flight(view: &View, id: &ActionId) -> Result<Row<Action>, StackError> {
    match view.get::<Action>(id) {
        Some(action) if action.claimed_at.is_some() => Ok(action),
        None if id.was_issued(view) => Err(StackError::NotInFlight { action: *id }),
        _ => Err(StackError::NotClaimed { action: *id }),
    }
}
