//! Deleting an object before its replacement is made, which only the host can ask for.

use smol_str::format_smolstr;

use crate::Error;
use crate::stack::converge::cleanup::run::TAKEN_OVER;
use crate::stack::converge::gate::{Fate, Hold};
use crate::stack::converge::traversal::{NodeStep, Traversal};
use crate::stack::model::{Member, Object};
use crate::stack::{Action, ActionKind, Resource};
use crate::store::{Row, View};

impl Traversal<'_, '_> {
    /// Handles a create that was answered with "delete first", by choosing the records to delete.
    pub(super) fn plan_delete_first(
        &mut self,
        member: &Member,
        create: &Action,
    ) -> Result<NodeStep, Error> {
        let view = &**self.tx;
        let records = Resource::named(view, member.stack, member.name());
        let records = Vec::from_iter(records.filter(|record| has_object(view, record)));
        let failed = records.iter().filter(|record| !record.is_created());
        let mut in_the_way = Vec::from_iter(failed.map(|record| record.id));
        if in_the_way.is_empty() {
            let replaced = create.replaces.as_ref().map(|replaced| replaced.resource);
            let replaced = replaced.filter(|id| !self.notes(member.name()).declined.contains(id));
            in_the_way.extend(replaced.filter(|id| records.iter().any(|record| record.id == *id)));
        }
        if in_the_way.is_empty() {
            let why = "the host asked to delete an old object first, but there is none that failed, \
                and none whose update was answered so";
            return Ok(NodeStep::Failed(ActionKind::Create, why.into()));
        }
        (self.notes_mut(member.name()).delete_first).extend(in_the_way);
        self.run_node(member)
    }

    /// Starts the next delete that a member's create waits for. Returns `Done` if no delete is
    /// left.
    pub(super) fn delete_first(&mut self, member: &Member) -> Result<NodeStep, Error> {
        for id in self.notes(member.name()).delete_first.clone() {
            let record = self.tx.get::<Resource>(&id);
            let Some(record) = record.filter(|record| has_object(self.tx, record)) else {
                continue;
            };
            if let Some(delete) = Action::deleting(self.tx, record.object()) {
                return Ok(self.block(member, delete.resource));
            }
            // The member is bound now, so its policy replaces one that could not be evaluated
            // earlier.
            let policy = member.definition.traits.deletion_policy;
            self.protect(record.object(), Some(policy))?;
            let refusal = match self.fate_of(&id)? {
                Fate::Delete(permit) => {
                    return self.queue_delete(&permit).map(|()| NodeStep::Waiting);
                }
                // A create that failed on a name conflict may have reported the id of the object
                // that has the name.
                Fate::Forget | Fate::Hold(Hold::Healthy) => {
                    self.end_record(Resource::clone(&record), TAKEN_OVER)?;
                    continue;
                }
                Fate::Hold(Hold::Busy(busy)) => return Ok(self.block(member, busy)),
                Fate::Hold(Hold::Creating) => {
                    let object = record.object_row(self.tx)?;
                    self.notes_mut(member.name()).blocked_on_creates =
                        Some(object.resource_type.clone());
                    return Ok(NodeStep::Waiting);
                }
                Fate::Retain { .. } => "it is retained".into(),
                Fate::Hold(Hold::Spared) => {
                    "it is older than the request that is being rolled back".into()
                }
                Fate::Hold(Hold::Adopted(by)) => format_smolstr!("stack {by:?} has adopted it"),
                Fate::Hold(_) => "it serves another name too".into(),
            };
            let why = format!("its object must be deleted first, but {refusal}");
            return Ok(NodeStep::Failed(ActionKind::Update, why));
        }
        Ok(NodeStep::Done)
    }
}

fn has_object(view: &View, record: &Row<Resource>) -> bool {
    let object = Object::get(view, record.object());
    record.is_live()
        && !record.missing
        && object.is_some_and(|object| object.is_host_served() && object.may_exist())
}
