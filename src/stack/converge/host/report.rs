//! Taking the host's answer to an action, and letting the stack go on.

use std::time::Duration;

use crate::Error;
use crate::stack::action::{ACTIONS, ActionResult, Custody};
use crate::stack::converge::cleanup::identity;
use crate::stack::converge::cleanup::precedence::Precedence;
use crate::stack::converge::host::answer::{self, Answer, MISSING};
use crate::stack::converge::host::retry::Setback;
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::update::node::{Step, UpdateNode, failure};
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::referred;
use crate::stack::model::template::member::Member;
use crate::stack::model::values::accept_attributes;
use crate::stack::{Action, ActionId, ActionKind, Outcome, Phase, Resource};
use crate::stack::{ResourceValues, StackError};
use crate::store::{Row, Timestamp, Transaction, View};

impl Transaction<'_> {
    /// Ends an action that is in flight. The outcome is stored even if the stack has failed or
    /// been given another template since, and whatever waited for the action goes on.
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

    /// [`report`](Self::report) for one [attempt](Action::attempt), as an action with a lease needs.
    ///
    /// # Errors
    ///
    /// [`StackError::StaleAttempt`] if its lease has ended, or it was reported or released. The others
    /// are those of `report`.
    pub fn report_attempt(
        &mut self,
        id: &ActionId,
        attempt: u32,
        outcome: Outcome,
    ) -> Result<(), Error> {
        let action = held(self, "report", id, attempt)?;
        self.accept_outcome(&action, outcome)
    }

    /// Makes the lease of an attempt last at least `length` from now, and gives its end. One that has
    /// no lease stays so.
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
        held(self, "extend", id, attempt)?;
        ACTIONS.extend(self, id, length)
    }

    fn accept_outcome(&mut self, action: &Action, outcome: Outcome) -> Result<(), Error> {
        check_fit(action, &outcome)?;
        let answer = Answer {
            attributes: accept_attributes(self, outcome.attributes)?,
            result: outcome.result,
            physical_id: outcome.physical_id,
        };
        self.atomically(|tx| {
            let mut traversal = Traversal::open(tx, &action.stack, "report to")?;
            match answer.result {
                ActionResult::Retry {
                    reason,
                    unanswered: true,
                    ..
                } => traversal.retry(&action.id, Setback::Unanswered(reason)),
                ActionResult::Retry {
                    reason,
                    after_seconds,
                    ..
                } => traversal.retry(
                    &action.id,
                    Setback::Asked(reason, after_seconds.map(|it| it.0)),
                ),
                _ => traversal.take(&action.id, answer),
            }?;
            traversal.advance()
        })
    }
}

fn held(
    tx: &Transaction<'_>,
    request: &'static str,
    id: &ActionId,
    attempt: u32,
) -> Result<Row<Action>, StackError> {
    let is_held =
        |it: &Action| it.is_with_worker() && it.attempt() == attempt && !ACTIONS.has_lapsed(tx, id);
    match in_flight(tx, id) {
        Ok(action) if is_held(&action) => Ok(action),
        Err(error @ StackError::NotClaimed { .. }) => Err(error),
        _ => Err(StackError::StaleAttempt {
            request,
            action: *id,
            attempt,
        }),
    }
}

fn in_flight(view: &View, id: &ActionId) -> Result<Row<Action>, StackError> {
    match view.get::<Action>(id) {
        Some(action) if action.claimed_at.is_some() => Ok(action),
        None if id.was_issued(view) => Err(StackError::NotInFlight { action: *id }),
        _ => Err(StackError::NotClaimed { action: *id }),
    }
}

fn check_fit(action: &Action, outcome: &Outcome) -> Result<(), StackError> {
    let renames = outcome.physical_id.is_some() && outcome.physical_id != action.physical_id;
    let misfit = if !outcome.result.fits(action) {
        outcome.result.quoted()
    } else if renames && action.kind != ActionKind::Create {
        "another physical id"
    } else if matches!(outcome.result, ActionResult::Retry { .. })
        && (renames || !outcome.attributes.is_empty())
    {
        // They would be dropped, and an object with them.
        r#""retry" with a physical id or attributes"#
    } else {
        return Ok(());
    };
    Err(StackError::OutcomeMismatch {
        action: action.id,
        kind: action.kind,
        outcome: misfit,
    })
}

impl Traversal<'_, '_> {
    /// Whether the traversal that queued an action is still running.
    pub(super) fn owns(&self, action: &Action) -> bool {
        self.stack.state.is_in_progress() && action.traversal == self.stack.traversal
    }

    pub(super) fn take(&mut self, id: &ActionId, mut answer: Answer) -> Result<(), Error> {
        let action = referred::<Action>(self.tx, id)?;
        let is_running = self.stack.state.is_in_progress();
        let is_own = self.owns(&action);
        let before = referred::<Resource>(self.tx, &action.resource)?;
        let required = Requirements::of(self.tx, &before.id);
        let alias = before.aliases(self.tx).next().map(|alias| alias.id);
        answer::end_action(self.tx, &action, &mut answer, is_own)?;

        let record = referred::<Resource>(self.tx, &action.resource)?;
        let member = Member::of(self.tx, record.stack, &record.name).cloned();
        if let Some(member) = member.as_ref().filter(|_| self.request.is_rollback())
            && record.template != before.template
        {
            self.moved.remove(self.tx, member.slot);
        }
        let failed = match answer.result {
            ActionResult::Failed(_) | ActionResult::Missing if is_own => {
                Some(failure(action.kind, &record.name, &record.reason))
            }
            _ => None,
        };
        if !is_running {
            return Ok(());
        }
        if self.stack.state == Phase::CHECK_IN_PROGRESS {
            failed
                .into_iter()
                .for_each(|finding| self.add_finding(finding));
            return if is_own { Ok(()) } else { self.check(&record) };
        }
        self.unblock(&record.id)?;
        if self.request.is_reached {
            // Others may still hold the id of a lost object, and only planning finds those.
            let is_free =
                action.kind != ActionKind::Create || !identity::was_lost(self.tx, &record);
            let own = is_free.then_some(record.id);
            (self.released).extend(own.into_iter().chain(required).chain(alias));
        } else if answer.result == ActionResult::Updated {
            Precedence::remember(self.tx, record.stack, record.id, required)?;
        }
        let is_pending = |member: &Row<Member>| self.pending.contains(self.tx, member.slot);
        match (member, failed) {
            _ if !is_own => Ok(()),
            (Some(member), _) if is_pending(&member) => {
                let step = self.go_on(&member, &action, &answer.result, &record)?;
                self.follow(&member, step)
            }
            (_, Some(reason)) => self.fail(reason),
            (Some(member), None) => {
                UpdateNode::note(self.tx, &member, |notes| notes.is_asking = false)
            }
            (None, None) => Ok(()),
        }
    }

    /// Takes an update node on from the answer to its own action.
    fn go_on(
        &mut self,
        member: &Member,
        action: &Action,
        result: &ActionResult,
        record: &Resource,
    ) -> Result<Step, Error> {
        let id = record.id;
        match result {
            ActionResult::Failed(_) => Ok(Step::failed(action.kind, &record.name, &record.reason)),
            ActionResult::Created | ActionResult::Updated | ActionResult::Checked => {
                if *result == ActionResult::Checked {
                    ResourceValues::change(self.tx, &id, |values| values.is_in_doubt = false)?;
                }
                self.serve(member, record, &*referred(self.tx, &id)?)
            }
            ActionResult::DeleteFirst if action.kind == ActionKind::Create => {
                self.make_way(member, action)
            }
            ActionResult::NeedsReplacement | ActionResult::DeleteFirst => {
                UpdateNode::note(self.tx, member, |notes| {
                    notes.declined.push(id);
                    (notes.delete_first)
                        .extend((*result == ActionResult::DeleteFirst).then_some(id));
                })?;
                self.run(member)
            }
            ActionResult::Missing => {
                let values = referred::<ResourceValues>(self.tx, &id)?;
                let is_new = values.created_in == self.stack.traversal;
                if values.is_external || (is_new && UpdateNode::notes(self.tx, member).is_remade) {
                    return Ok(Step::failed(action.kind, &record.name, MISSING));
                }
                UpdateNode::note(self.tx, member, |notes| notes.is_remade |= is_new)?;
                self.run(member)
            }
            ActionResult::Deleted
                if UpdateNode::notes(self.tx, member)
                    .delete_first
                    .contains(&id) =>
            {
                self.run(member)
            }
            // Format 1 began it, and the node does not wait for it as its own.
            ActionResult::Deleted | ActionResult::Retry { .. } => Ok(Step::Waiting),
        }
    }
}
