//! Forces an update of the objects that read from an object which was lost.
//!
//! The replacement may have the same id and attributes, so the readers' values may not change. They
//! still need an update, because the cloud may have removed some of their state along with the lost
//! object.

use std::mem;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data::{Found, IdSearch};
use crate::stack::model::{Link, Object, UseId, UseNode};
use crate::stack::template::Kind;
use crate::stack::{ObjectId, Resource, ResourceId};
use crate::store::Row;

impl Traversal<'_, '_> {
    /// Marks as outdated each object whose values came from the lost object.
    pub(crate) fn outdate_readers(&mut self, lost: ObjectId) -> Result<(), Error> {
        let subject = lost.into();
        let has_read =
            |node: &&Row<UseNode>| node.edges_to(subject).any(|(_, link)| *link > Link::Order);
        let readers = UseNode::using(self.tx, subject).filter(has_read);
        let mut left = Vec::from_iter(readers.map(|node| node.id));
        while let Some(id) = left.pop() {
            // The users of a spoiled node have already been marked.
            let Some(node) = self.tx.get::<UseNode>(&id).filter(|node| !node.is_spoiled) else {
                continue;
            };
            (self.tx).modify(&id, |node: &mut UseNode| node.is_spoiled = true)?;
            let record = ResourceId::row_numbered::<Resource>(self.tx, id.0).cloned();
            let is_host_served =
                (record.as_ref()).is_none_or(|record| record.notes.kind == Kind::Host);
            if let Some(record) = record.filter(|_| node.is_held) {
                self.mark_dirty(&record.name);
                Object::change(self.tx, record.object(), |object| {
                    object.is_outdated |= is_host_served
                })?;
            }
            // The id of a host's object does not depend on what the object has read, so only
            // readers of its attributes are affected.
            let weakest = if is_host_served {
                Link::Values
            } else {
                Link::Id
            };
            let reads = |(target, link): &(UseId, Link)| *target == id && *link >= weakest;
            let above = UseNode::above(self.tx, id).filter(|up| up.edge_to(id).is_some_and(reads));
            left.extend(above.map(|node| node.id));
        }
        Ok(())
    }

    /// Marks as outdated the objects that contain a lost object's id as a literal, unless they were
    /// written after the loss.
    pub(crate) fn outdate_literal_users(&mut self) -> Result<(), Error> {
        if !mem::take(&mut self.request.has_losses) {
            return Ok(());
        }
        let (view, mut search, mut changed) = (&**self.tx, IdSearch::default(), Vec::new());
        let lost = Object::identified(view, self.stack.id).filter(|object| object.was_lost);
        let lost = Vec::from_iter(lost.cloned());
        for object in &lost {
            let index = search.add(object.physical_id.as_ref().unwrap_or(&SmolStr::default()));
            // Objects of different types can share an id, and the latest of their losses counts.
            changed.resize(changed.len().max(index + 1), 0);
            changed[index] = changed[index].max(object.last_change.next_action);
        }
        let (mut in_parts, mut outdated) = (Vec::new(), Vec::new());
        for object in (self.records()).filter_map(|record| Object::get(view, record.object())) {
            let found = search.search(object.inputs.values().filter(|_| object.is_host_served()));
            let latest = |found: &Found, in_parts: &[Option<u64>]| {
                let own = found.ids.iter().map(|at| changed.get(*at).copied());
                let inner = found.parts.iter().map(|at| *in_parts.get(*at)?);
                own.chain(inner).max().flatten()
            };
            while let Some(part) = search.parts.get(in_parts.len()) {
                in_parts.push(latest(part, &in_parts));
            }
            if !object.was_lost && latest(&found, &in_parts) >= Some(object.last_change.next_action)
            {
                outdated.push(object.id);
            }
        }
        for id in outdated {
            self.mark_object_dirty(id);
            Object::change(self.tx, id, |object| object.is_outdated = true)?;
        }
        (lost.iter())
            .try_for_each(|lost| Object::change(self.tx, lost.id, |object| object.was_lost = false))
    }
}
