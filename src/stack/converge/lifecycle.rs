//! Starting and ending traversals.

use std::collections::BTreeSet;

use smol_str::{SmolStr, ToSmolStr};

use crate::Error;
use crate::stack::action::queue;
use crate::stack::converge::cleanup::purge;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{NestedStack, Object, PAUSE, Presence, Run, UpdateNode, owned_by};
use crate::stack::{Operation, Phase, Progress, Resource, StackEvent, data};
use crate::store::Record;

/// The kind of a stack's deadline, whose subject is the stack's id.
pub(crate) const TIMEOUT: &str = "stack";

impl Traversal<'_, '_> {
    /// Starts a traversal to the current template, superseding any that is running.
    pub(super) fn start_traversal(
        &mut self,
        operation: Operation,
        reason: SmolStr,
    ) -> Result<(), Error> {
        let is_rollback = operation == Operation::Rollback;
        if self.request.is_update() && self.request.is_reached() {
            self.request.last_update = self.request.first_traversal;
        }
        self.request.run = Run {
            is_going_back: is_rollback || self.templates_agree(),
            records: self.review_records(),
            ..Run::default()
        };
        (self.request.state, self.request.reason) = (operation.at(Progress::InProgress), reason);
        self.evaluate_policies()?;
        self.supersede(self.request.state, self.request.reason.clone())?;
        if !is_rollback {
            self.request.first_traversal = self.stack.traversal;
        }
        let deadline = (self.stack.timeout).map(|timeout| self.tx.own_time_after(timeout));
        (self.tx).set_due(TIMEOUT, &self.stack.id.to_smolstr(), deadline)?;
        self.find_pending()
    }

    /// Returns the number of records in the tree. Also marks dirty the names whose shared object
    /// another record may have changed. If every record of an object is serving, the names are left
    /// alone, or they would take turns to update the object.
    fn review_records(&mut self) -> u64 {
        let view = &**self.tx;
        let (mut count, mut shared) = (0, BTreeSet::new());
        for record in self.records() {
            count += 1;
            shared.extend(record.notes.object);
        }
        shared.retain(|id| {
            let is_suspect =
                |object: &Object| object.is_outdated || object.presence != Presence::Present;
            Object::get(view, *id).is_some_and(|object| is_suspect(object))
                || Resource::of_object(view, *id).any(|record| !record.is_serving(view))
        });
        shared.into_iter().for_each(|id| self.mark_object_dirty(id));
        count
    }

    /// Increments the traversal number, so that the actions in flight count as superseded, and
    /// enters `state`.
    pub(super) fn supersede(&mut self, state: Phase, reason: SmolStr) -> Result<(), Error> {
        self.stack.traversal = self.stack.traversal.saturating_add(1);
        self.enter_state(state, reason)
    }

    /// Fails the request. Starts a rollback if the request asked for one and has not reached its
    /// template.
    pub(super) fn fail(&mut self, reason: SmolStr) -> Result<(), Error> {
        self.end_request(Progress::Failed, reason)?;
        if self.stack.rollback && !self.request.is_reached() && !self.request.is_rollback() {
            self.reevaluate_policies()?;
            return self.roll_back(self.request.reason.clone());
        }
        purge::records(self.tx, self.stack.id)
    }

    /// Completes the request. `remark` describes a leftover that stays, or that was retained
    /// because its policy could not be evaluated.
    pub(super) fn complete(&mut self, remark: SmolStr) -> Result<(), Error> {
        let reason = match self.request.is_rollback() {
            true => self.request.reason.clone(),
            false => self.forget_previous().map(|()| remark)?,
        };
        if self.request.state.operation == Operation::Delete {
            self.dirty.clear(self.tx)?;
            self.request.run.records = 0;
            self.stack.deletion = Some(self.tx.issue(purge::DELETIONS)?);
        }
        self.end_request(Progress::Complete, reason)?;
        purge::records(self.tx, self.stack.id)?;
        // An object that a rollback has spared may hold the secrets of the template that it undid.
        if !self.request.is_rollback() {
            purge::secrets(self.tx, &self.stack)?;
        }
        purge::deleted_stack(self.tx, &self.stack)
    }

    /// Ends the request, without a rollback or a purge.
    pub(super) fn end_request(&mut self, progress: Progress, reason: SmolStr) -> Result<(), Error> {
        (self.request.state.progress, self.request.reason) = (progress, reason);
        self.enter_state(self.request.state, self.request.reason.clone())
    }

    /// Stores the stack in a new state. Drops the queued actions, the retries and the update nodes.
    /// Actions in flight continue.
    pub(super) fn enter_state(&mut self, state: Phase, reason: SmolStr) -> Result<(), Error> {
        self.give_up_retries()?;
        queue::withdraw_all(self.tx, &self.stack.id)?;
        self.interrupt_owners(state, &reason)?;
        self.drop_nodes()?;
        self.outdate_literal_users()?;
        (self.tx).set_due(TIMEOUT, &self.stack.id.to_smolstr(), None)?;
        let stack = &mut self.stack;
        (stack.state, stack.reason, stack.updated_at) = (state, reason, self.tx.now());
        self.mask_stored_text()?;
        self.log(StackEvent::of_stack(&self.stack))?;
        self.tx.write(self.stack.clone())
    }

    fn drop_nodes(&mut self) -> Result<(), Error> {
        self.ready.clear();
        self.released.clear();
        self.save_nodes()?;
        for node in Vec::from_iter(owned_by::<UpdateNode, _, _>(self.tx, &self.stack.id).cloned()) {
            if let Some(pause) = node.pause() {
                self.tx.set_due(PAUSE, &pause.group.to_smolstr(), None)?;
            }
            if let Some(batches) = node.notes.inside.and_then(|inside| inside.batches)
                && let Some(group) = batches.group
            {
                let since = batches.pause_owed(self.tx.now());
                (self.tx).modify(&group, |group: &mut NestedStack| group.pause_owed = since)?;
            }
            data::erase::<UpdateNode>(self.tx, &node.key())?;
        }
        Ok(())
    }
}
