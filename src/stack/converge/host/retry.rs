//! Retries an action, because the host asked for that or the worker never answered.
//!
//! The stack treats an action as in flight between its attempts. So the action's dependents keep
//! waiting, and the rules about objects need no special case for retries.

use smol_str::SmolStr;

use crate::Error;
use crate::stack::action::{ACTIONS, ActionBackoff, Answer, Custody, Setback, held_attempt, queue};
use crate::stack::converge::entry::operate;

use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{WithheldReason, referred};
use crate::stack::{Action, ActionId, data};
use crate::store::Transaction;
use crate::work::{LEASE_ENDED, Overdue};

const RELEASED: &str = "its worker was lost";

/// # Actions: releasing
impl Transaction<'_> {
    /// Releases every action [in flight](crate::View::actions_in_flight), and returns their number.
    /// Call this after a restart, when the workers are known to be gone.
    ///
    /// Each action can be claimed again at once, with the same id. If an action's request is over,
    /// a create is still offered again, but any other kind fails.
    ///
    /// # Errors
    ///
    /// Fails only if the stored rows are damaged.
    pub fn release_actions(&mut self) -> Result<usize, Error> {
        let ids: Vec<_> = self.actions_in_flight().map(|action| action.id).collect();
        self.atomically(|tx| {
            (ids.iter()).try_for_each(|id| revoke_attempt(tx, id, Setback::Released))
        })?;
        Ok(ids.len())
    }

    pub(super) fn release_actions_unless_received(&mut self, claimed: &[Action]) {
        let attempts = claimed.iter().map(|action| (action.id, action.attempt()));
        self.release_unless_received(attempts, |tx, (id, attempt)| {
            held_attempt(tx, "release", &id, attempt)?;
            revoke_attempt(tx, &id, Setback::Released)
        });
    }

    /// Ends the leases and backoffs that are due, and returns their number.
    pub(crate) fn expire_actions(&mut self) -> Result<usize, Error> {
        ACTIONS.expire(self, |tx, overdue| match overdue {
            Overdue::Lease(id) => revoke_attempt(tx, id, Setback::Unanswered),
            Overdue::Backoff(id) => queue::offer(tx, Action::clone(&*referred(tx, id)?)),
        })
    }
}

fn revoke_attempt(tx: &mut Transaction<'_>, id: &ActionId, setback: Setback) -> Result<(), Error> {
    let is_released = setback == Setback::Released;
    let reason = if is_released { RELEASED } else { LEASE_ENDED };
    let stack = referred::<Action>(tx, id)?.stack;
    operate(tx, &stack, "retry an action of", |traversal| {
        let action = referred::<Action>(traversal.tx, id)?;
        traversal.retry(&action, setback, reason.into(), None)
    })
}

impl Traversal<'_, '_> {
    /// Ends an attempt. Fails the action too if no further attempt is allowed.
    pub(super) fn retry(
        &mut self,
        action: &Action,
        setback: Setback,
        reason: String,
        summary: Option<SmolStr>,
    ) -> Result<(), Error> {
        let (mut action, is_own) = (action.clone(), self.owns(action));
        (action.attempt.first_claimed).get_or_insert(self.tx.revision());
        // The flag is never cleared, because a later answer says nothing about an earlier attempt.
        action.attempt.was_unanswered |= !matches!(setback, Setback::Asked(_));
        let ActionBackoff(backoff) = self.tx.setting();
        let is_spent =
            setback != Setback::Released && ACTIONS.is_last(self.tx, &action.id, backoff);
        if is_spent || !(is_own || action.must_be_answered()) {
            return self.apply_outcome(&action, Answer::failed(reason, summary));
        }
        let kept = self.store_setback(&action, (&reason, summary), is_own)?;
        let delay = match setback {
            Setback::Released => return queue::offer(self.tx, action),
            Setback::Asked(delay) => delay,
            Setback::Unanswered => None,
        };
        ACTIONS.fail(self.tx, &action.id, kept, backoff, delay)?;
        (action.attempt.custody, action.attempt.since) = (Custody::BackingOff, Some(self.tx.now()));
        data::write(self.tx, action)
    }

    /// Fails the actions that are between two attempts, because their request is over. Otherwise a
    /// delete could wait for ever on an unwanted create, or a cancelled delete could still run.
    pub(crate) fn give_up_retries(&mut self) -> Result<(), Error> {
        let retrying = self.tx.lookup(Action::RETRYING, &self.stack.id);
        for action in retrying.cloned().collect::<Vec<_>>() {
            let last = (ACTIONS.get(self.tx, &action.id)).and_then(|attempts| attempts.reason);
            let withheld = WithheldReason::newest(self.tx, &action.resource);
            let summary = withheld.and_then(|withheld| withheld.summary.clone());
            let mut answer = Answer::failed(last.unwrap_or_else(|| RELEASED.into()), summary);
            self.store_answer(&action, &mut answer, false)?;
        }
        Ok(())
    }
}
