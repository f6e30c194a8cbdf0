//! Changes that the host can make to a record outside any action.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Error;
use crate::stack::action::accept_attributes;
use crate::stack::converge::entry::operate;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Object, Policy, Presence, RunStage, referred};
use crate::stack::template::Shallow;
use crate::stack::{ObjectId, Phase, Resource, ResourceId, StackError};
use crate::store::Transaction;

/// # Stacks: changing a resource
impl Transaction<'_> {
    /// Records an attribute outside any action, such as one that has drifted. Outputs see it at
    /// once, and resources at their next update.
    ///
    /// # Errors
    ///
    /// [`StackError::NoValues`] and [`StackError::AttributeTooDeep`].
    pub fn set_resource_attribute(
        &mut self,
        id: &ResourceId,
        name: impl Into<String>,
        value: impl Into<Value>,
    ) -> Result<(), Error> {
        let given = BTreeMap::from([(name.into(), Shallow::new(value.into()))]);
        let attributes = accept_attributes(self, given)?;
        amend(self, id, |traversal, object| {
            Object::change(traversal.tx, object, |object| {
                object.attributes.extend(attributes)
            })
        })
    }

    /// Marks or unmarks a record, so that the next request replaces its object, for example because
    /// the object is broken. Nothing happens before that request, and a rollback ignores the mark.
    /// As usual, the old object is deleted last.
    ///
    /// # Errors
    ///
    /// [`StackError::NoValues`] if the record's create has not been reported, or the record is
    /// gone.
    pub fn mark_for_replacement(&mut self, id: &ResourceId, marked: bool) -> Result<(), Error> {
        amend(self, id, |traversal, _| {
            let marked_in = if marked { traversal.stack.traversal } else { 0 };
            traversal.tx.modify(id, |record: &mut Resource| {
                if record.marked_for_replacement != marked {
                    (record.marked_for_replacement, record.notes.marked_in) = (marked, marked_in);
                }
            })
        })
    }

    /// Retains a record's object, whatever the stack's templates say from now on. The stack forgets
    /// the object instead of deleting it. Retaining an owner also retains its contents when the
    /// owner is removed.
    ///
    /// Use this when a stack's delete fails because another stack has adopted an object, or because
    /// the object cannot be deleted. A delete that a worker has already claimed is not cancelled.
    ///
    /// # Errors
    ///
    /// [`StackError::NoValues`] if the record's create has not been reported, or the record is
    /// gone.
    pub fn retain_resource(&mut self, id: &ResourceId) -> Result<(), Error> {
        amend(self, id, |traversal, object| {
            let owner = referred::<Resource>(traversal.tx, id)?;
            for inner in Resource::under(traversal.tx, owner.stack, &owner.name) {
                traversal.reconsidered.push(inner.object());
                // Plan again, because a create whose object is now retained holds back other
                // deletes.
                let is_creating = inner.is_busy() && inner.state == Phase::CREATE_IN_PROGRESS;
                if is_creating && traversal.request.is_reached() {
                    traversal.request.run.stage = RunStage::Reached;
                }
            }
            traversal.reconsidered.push(object);
            Object::change(traversal.tx, object, |object| {
                object.policy = Policy::BY_HOST
            })
        })
    }
}

fn amend(
    tx: &mut Transaction<'_>,
    id: &ResourceId,
    change: impl FnOnce(&mut Traversal<'_, '_>, ObjectId) -> Result<(), Error>,
) -> Result<(), Error> {
    let no_values = || StackError::NoValues { resource: *id };
    let stack = tx.peek::<Resource>(id).ok_or_else(no_values)?.stack;
    operate(tx, &stack, "change a resource of", |traversal| {
        let object =
            Object::of(traversal.tx, id).filter(|object| object.presence != Presence::Expected);
        let object = object.ok_or_else(no_values)?.id;
        traversal.mark_object_dirty(object);
        change(traversal, object)
    })
}
