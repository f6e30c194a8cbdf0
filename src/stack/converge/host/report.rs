//! Accepts the host's report on an action, and advances the stack.

use std::time::Duration;

use crate::Error;
use crate::stack::action::ActionResult::{Failed, Missing, Retry};
use crate::stack::action::{
    ACTIONS, Answer, Custody, Setback, accept_attributes, held_attempt, in_flight,
};
use crate::stack::converge::entry::operate;
use crate::stack::converge::traversal::{Traversal, failure_reason};
use crate::stack::model::{Member, RunStage, referred};
use crate::stack::{Action, ActionId, ActionKind, Outcome, Phase, Resource, StackError};
use crate::store::{Row, Timestamp, Transaction};

/// # Actions: reporting
impl Transaction<'_> {
    /// Reports the outcome of an action in flight, and starts the work that waited for it. The
    /// outcome is stored even if the stack has since failed or been given another template.
    ///
    /// # Errors
    ///
    /// [`StackError::NotClaimed`] or [`StackError::NotInFlight`] for an unknown or repeated report.
    /// [`StackError::AttemptNeeded`], [`StackError::OutcomeMismatch`] and
    /// [`StackError::AttributeTooDeep`] leave the action in flight.
    pub fn report(&mut self, id: &ActionId, outcome: Outcome) -> Result<(), Error> {
        let action = in_flight(self, id)?;
        match action.attempt.custody {
            Custody::Unleased => self.accept_outcome(&action, outcome),
            Custody::Leased => Err(StackError::AttemptNeeded { action: *id }.into()),
            _ => Err(StackError::NotInFlight { action: *id }.into()),
        }
    }

    /// Like [`report`](Self::report), for one [attempt](Action::attempt). An action with a lease
    /// must be reported this way.
    ///
    /// # Errors
    ///
    /// [`StackError::StaleAttempt`] if the attempt's lease has ended, or the attempt was already
    /// reported or released. Otherwise the same errors as `report`.
    pub fn report_attempt(
        &mut self,
        id: &ActionId,
        attempt: u32,
        outcome: Outcome,
    ) -> Result<(), Error> {
        let action = held_attempt(self, "report", id, attempt)?;
        self.accept_outcome(&action, outcome)
    }

    /// Extends an attempt's lease to at least `length` from now, and returns when the lease ends.
    /// Returns `None` and changes nothing if the attempt has no lease.
    ///
    /// # Errors
    ///
    /// [`StackError::StaleAttempt`] and [`StackError::NotClaimed`].
    pub fn extend_action(
        &mut self,
        id: &ActionId,
        attempt: u32,
        length: Duration,
    ) -> Result<Option<Timestamp>, Error> {
        held_attempt(self, "extend", id, attempt)?;
        ACTIONS.extend(self, id, length)
    }

    fn accept_outcome(&mut self, action: &Action, outcome: Outcome) -> Result<(), Error> {
        outcome.check_fit(action)?;
        let answer = Answer {
            attributes: Some(accept_attributes(self, outcome.attributes)?),
            result: outcome.result,
            physical_id: outcome.physical_id,
            summary: outcome.summary,
        };
        operate(self, &action.stack, "report to", |traversal| {
            let action = referred::<Action>(traversal.tx, &action.id)?;
            let Retry {
                reason,
                after_seconds,
                unanswered,
            } = answer.result
            else {
                return traversal.apply_outcome(&action, answer);
            };
            let setback = match unanswered {
                true => Setback::Unanswered,
                false => Setback::Asked(after_seconds.map(|seconds| seconds.0)),
            };
            traversal.retry(&action, setback, reason, answer.summary)
        })
    }
}

impl Traversal<'_, '_> {
    /// Whether the traversal that queued an action is still running.
    pub(super) fn owns(&self, action: &Action) -> bool {
        self.stack.state.is_in_progress() && action.traversal == self.stack.traversal
    }

    /// Ends an action, and resumes the nodes that waited for it.
    pub(crate) fn apply_outcome(
        &mut self,
        action: &Action,
        mut answer: Answer,
    ) -> Result<(), Error> {
        let is_own = self.owns(action);
        let before = referred::<Resource>(self.tx, &action.resource)?;
        self.store_answer(action, &mut answer, is_own)?;
        let record = referred::<Resource>(self.tx, &action.resource)?;
        let member = Member::of(self.tx, record.stack, &record.name).cloned();
        if let Some(member) = member.as_ref().filter(|_| self.request.is_rollback())
            && record.template != before.template
        {
            self.moved.remove(self.tx, member.slot);
        }
        if !self.stack.state.is_in_progress() {
            return Ok(());
        }
        let has_failed = is_own && matches!(answer.result, Failed(_) | Missing);
        let failed =
            has_failed.then(|| failure_reason(action.kind(), &record.name, &record.reason));
        if self.stack.state == Phase::CHECK_IN_PROGRESS {
            self.add_finding(failed);
            return if is_own { Ok(()) } else { self.check(&record) };
        }
        self.unblock(action)?;
        if self.request.is_reached() {
            self.release_after(action, &record);
        }
        let awaits_action = |member: &Row<Member>| {
            self.is_pending(member)
                && (action.kind() != ActionKind::Delete
                    || self.notes(member.name()).delete_first.contains(&record.id))
        };
        match (member, failed) {
            _ if !is_own => Ok(()),
            (Some(member), _) if awaits_action(&member) => {
                let step = self.resume_node(&member, action, &answer.result, &record)?;
                self.apply_step(&member, step)
            }
            (_, Some(reason)) => self.fail(reason),
            (_, None) if action.kind() == ActionKind::Check => {
                self.notes_mut(&record.name).is_asking = false;
                Ok(())
            }
            (_, None) => Ok(()),
        }
    }

    /// Queues a leftover for the gate again, now that its action is over.
    fn release_after(&mut self, action: &Action, record: &Resource) {
        let is_create = action.kind() == ActionKind::Create;
        // Other objects may contain a new id as a literal. Planning again after the last create
        // finds them all in one search.
        if !is_create || record.physical_id.is_none() {
            self.released.push_back(record.object());
        }
        if is_create && Action::creating(self.tx, self.stack.id).next().is_none() {
            self.request.run.stage = RunStage::Reached;
        }
    }
}
