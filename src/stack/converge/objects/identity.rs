//! Identifies objects. A type and a physical id name one object, however many records point at it.

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Object, Presence, Secret, UseNode};
use crate::stack::template::Secrecy;
use crate::stack::{Action, ActionId, Resource, data};

impl Traversal<'_, '_> {
    /// Gives a record and its new object their physical id. If the stack already has an object with
    /// that type and id, points the record at the existing object. Returns the record's object,
    /// which the caller must store.
    ///
    /// `since` is the action that began to create or look up the object.
    pub(crate) fn identify(
        &mut self,
        record: &mut Resource,
        mut new: Object,
        id: Option<SmolStr>,
        since: ActionId,
    ) -> Result<Object, Error> {
        record.physical_id = (id.as_ref()).map(|id| Secret::mask_id(self.tx, record.stack, id));
        if record.physical_id != id {
            new.secrecy = Secrecy::PhysicalId;
        }
        (new.physical_id, new.presence) = (id, Presence::Present);
        let known = (new.physical_id.as_ref())
            .and_then(|id| Object::named(self.tx, record.stack, &new.resource_type, id));
        let Some(known) = known.cloned() else {
            return Ok(new);
        };
        self.point_at(record, &known)?;
        let is_being_deleted =
            Action::deleting(self.tx, known.id).is_some_and(|delete| delete.claimed_at.is_some());
        let may_have_been_deleted = known.last_change.overlaps(since)
            && matches!(known.presence, Presence::Gone | Presence::Doubtful);
        let is_listed =
            known.may_exist() && Resource::of_object(self.tx, known.id).next().is_some();
        let mut object = match is_listed {
            true => Object {
                policy: known.policy.or_safer(new.policy),
                created_in: known.created_in.min(new.created_in),
                secrecy: known.secrecy.max(new.secrecy),
                is_external: known.is_external || new.is_external,
                ..Object::clone(&known)
            },
            false => Object {
                id: known.id,
                was_lost: known.was_lost,
                ..new
            },
        };
        let is_only_named = record.notes.is_external && known.presence != Presence::Present;
        object.presence = match is_being_deleted || may_have_been_deleted || is_only_named {
            true => Presence::Doubtful,
            false => Presence::Present,
        };
        self.reconsidered.push(known.id);
        Ok(object)
    }

    /// Points a record and its uses at an existing object, and removes the row of the object that
    /// the record was expected to create.
    fn point_at(&mut self, record: &mut Resource, known: &Object) -> Result<(), Error> {
        let expected = record.object();
        record.notes.object = Some(known.id);
        let held = UseNode::held_by(self.tx, record.id).cloned();
        let held = Vec::from_iter(held.filter(|node| node.id.subject() == expected.into()));
        for node in &held {
            UseNode::hold(self.tx, &record.id, known.id.into(), node.edges.clone())?;
        }
        self.release_uses(held.iter().map(|node| node.id).collect())?;
        data::erase::<Object>(self.tx, &expected.0).map(drop)
    }
}
