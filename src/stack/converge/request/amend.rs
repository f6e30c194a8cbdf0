//! What the host can say of a record outside any action.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Error;
use crate::stack::converge::nested::attributes::refresh_owners;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::rows::referred;
use crate::stack::model::template::member::Member;
use crate::stack::model::values::accept_attributes;
use crate::stack::template::Shallow;
use crate::stack::{Resource, ResourceId, ResourceValues, StackError};
use crate::store::Transaction;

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
        amend(self, id, |tx| {
            ResourceValues::change(tx, id, |values| values.attributes.extend(attributes))
        })
    }

    /// Sets whether the next request is to make a new object in the place of this record's, as for
    /// one that is broken. Nothing happens until then, not even in a rollback, and the old object goes
    /// last as ever.
    ///
    /// # Errors
    ///
    /// [`StackError::NoValues`] until its create is reported, and once the record is gone.
    pub fn mark_for_replacement(&mut self, id: &ResourceId, marked: bool) -> Result<(), Error> {
        amend(self, id, |tx| {
            let stack = tx.root_stack(&referred::<Resource>(tx, id)?.stack)?;
            tx.modify(id, |record: &mut Resource| {
                if record.marked_for_replacement != marked {
                    record.marked_for_replacement = marked;
                    record.notes.marked_in = if marked { stack.traversal } else { 0 };
                }
            })
        })
    }
}

fn amend(
    tx: &mut Transaction<'_>,
    id: &ResourceId,
    change: impl FnOnce(&mut Transaction<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let record = tx.peek::<ResourceValues>(id).and(tx.get::<Resource>(id));
    let record = record.ok_or(StackError::NoValues { resource: *id })?;
    tx.atomically(|tx| {
        Traversal::upgrade(tx, &record.stack)?;
        let before = referred::<ResourceValues>(tx, id)?;
        change(tx)?;
        if referred::<ResourceValues>(tx, id)?.attributes != before.attributes {
            refresh_owners(tx, record.owners(tx).cloned().collect())?;
        }
        Member::unsettle(tx, record.stack, &record.name)
    })
}
