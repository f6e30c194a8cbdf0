//! Handing actions to the host.

use crate::Error;
use crate::stack::action::{ACTIONS, Answer, Custody, queue};
use crate::stack::converge::entry::operate;
use crate::stack::converge::gate::Fate;

use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Member, Object, Presence, referred};
use crate::stack::{Action, ActionKind, ClaimSpec, Phase, Progress, Resource, data, upgrade};
use crate::store::Transaction;

/// # Actions: claiming
impl Transaction<'_> {
    /// Claims up to `limit` actions. Each is in flight until it is [reported](Self::report). The
    /// host may run them concurrently and in any order.
    ///
    /// Stacks are served round-robin, one action at a time and across calls, so that a large stack
    /// cannot starve the others. [`watch_actions`](crate::State::watch_actions) signals when there
    /// are more actions.
    ///
    /// # Errors
    ///
    /// Fails only if the stored rows are damaged.
    pub fn claim_actions(&mut self, limit: usize) -> Result<Vec<Action>, Error> {
        self.claim_actions_with(&ClaimSpec::new(), limit)
    }

    /// Like [`claim_actions`](Self::claim_actions), with a lease or for some resource types only.
    ///
    /// # Errors
    ///
    /// [`WorkError::ZeroLease`](crate::work::WorkError::ZeroLease).
    pub fn claim_actions_with(
        &mut self,
        spec: &ClaimSpec,
        limit: usize,
    ) -> Result<Vec<Action>, Error> {
        ACTIONS.check_lease(spec.lease)?;
        self.atomically(|tx| {
            upgrade::ensure(tx)?;
            tx.expire_actions()?;
            let (mut claimed, types) = (Vec::new(), spec.resource_types.as_deref());
            loop {
                let turn = queue::next(tx, types, limit - claimed.len());
                let Some(first) = turn.first() else {
                    tx.release_actions_unless_received(&claimed);
                    return Ok(claimed);
                };
                operate(tx, &first.stack, "claim an action of", |traversal| {
                    for action in &turn {
                        match traversal.claim(Action::clone(action), spec)? {
                            Some(action) => claimed.push(action),
                            // Cancelling a delete may have changed the other actions of this turn.
                            None => break,
                        }
                    }
                    queue::end_turn(traversal.tx, first, types.is_some())
                })?;
            }
        })
    }
}

impl Traversal<'_, '_> {
    /// Queues an action for the host.
    pub(crate) fn queue(&mut self, action: Action) -> Result<(), Error> {
        self.note_batch_action(&action.name);
        queue::push(self.tx, action)
    }

    /// Puts an action in flight, unless it is a delete that the gate no longer permits.
    pub(crate) fn claim(
        &mut self,
        mut action: Action,
        spec: &ClaimSpec,
    ) -> Result<Option<Action>, Error> {
        if action.kind() == ActionKind::Delete {
            match self.fate_of(&action.resource)? {
                Fate::Delete(permit) => action.apply_permit(&permit),
                _ if action.claimed_at.is_none() => {
                    return self.withdraw_delete(&action).map(|()| None);
                }
                _ => {
                    let reason = "an attempt failed, and the object is now to be kept".into();
                    self.apply_outcome(&action, Answer::failed(reason, None))?;
                    return queue::leave_line_if_idle(self.tx, &action.stack).map(|()| None);
                }
            }
        }
        if action.claimed_at.is_none() {
            self.start_action(&mut action)?;
        }
        ACTIONS.begin(self.tx, &action.id, spec.lease)?;
        action.attempt.custody = spec.lease.map_or(Custody::Unleased, |_| Custody::Leased);
        (action.claimed_at, action.attempt.since) = (Some(self.tx.now()), Some(self.tx.now()));
        data::write(self.tx, action.clone()).map(|()| Some(action))
    }

    /// Updates the record and the object for an action's first claim.
    fn start_action(&mut self, action: &mut Action) -> Result<(), Error> {
        let mut record = Resource::clone(&*referred(self.tx, &action.resource)?);
        let is_first = record.state == Phase::INIT_COMPLETE;
        if is_first {
            let mut object = self.expected_object(&record, action);
            if record.notes.is_external {
                let id = action.physical_id.clone();
                object = self.identify(&mut record, object, id, action.id)?;
            }
            data::write(self.tx, object)?;
        }
        if is_first || action.kind() == ActionKind::Update {
            let member = referred::<Member>(self.tx, &(action.stack, action.name.clone()))?;
            action.attempt.added_use = self.add_uses(&member, &record)?;
        }
        if action.kind() == ActionKind::Delete {
            record.notes.made_way = !self.request.is_reached() && record.is_created();
            // Clear the doubt, so that any new doubt means a create reported the object during this
            // delete.
            if record.object_row(self.tx)?.presence == Presence::Doubtful {
                Object::change(self.tx, record.object(), |object| {
                    object.presence = Presence::Present
                })?;
            }
        }
        let state = action.kind().operation().at(Progress::InProgress);
        self.enter_record(record, state, "").map(drop)
    }

    /// Builds the row for the object that a record's first action will create or adopt. The row has
    /// no values until the report.
    pub(crate) fn expected_object(&self, record: &Resource, action: &Action) -> Object {
        Object {
            presence: Presence::Expected,
            secrecy: action.secrecy,
            is_external: record.notes.is_external,
            is_unevaluated: action.is_unevaluated,
            ..Object::new(record, &action.resource_type, action.traversal)
        }
    }
}
