//! Records which objects each resource used when it completed.

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Edges, Link, Member, Object, Subject, UseId, UseNode};
use crate::stack::{ObjectId, Resource, ResourceId};
use crate::store::View;

impl Traversal<'_, '_> {
    /// Adds a member's current dependencies to a record's uses. Returns the use node if a new one
    /// was made.
    pub(crate) fn add_uses(
        &mut self,
        member: &Member,
        record: &Resource,
    ) -> Result<Option<UseId>, Error> {
        let edges = self.edges_of(member, record)?;
        UseNode::hold(self.tx, &record.id, record.object().into(), edges)
    }

    /// Replaces a record's uses with the member's current dependencies.
    pub(crate) fn replace_uses(&mut self, member: &Member, record: &Resource) -> Result<(), Error> {
        self.add_uses(member, record)?;
        self.keep_newest_uses(&record.id, record.object().into())
    }

    pub(crate) fn keep_newest_uses(
        &mut self,
        record: &ResourceId,
        subject: Subject,
    ) -> Result<(), Error> {
        self.release_uses(UseNode::superseded(self.tx, record, subject))
    }

    /// Releases the given use nodes, and queues for the gate each object that loses a user.
    pub(crate) fn release_uses(&mut self, held: Vec<UseId>) -> Result<(), Error> {
        let freed = UseNode::release(self.tx, held)?;
        if self.request.is_reached() {
            let row = |subject: Subject| ResourceId::row_numbered::<Object>(self.tx, subject.0);
            (self.released).extend(freed.into_iter().filter_map(row).map(|object| object.id));
        }
        Ok(())
    }

    /// Records an owner's dependencies, which everything inside the owner uses. Returns whether
    /// they changed.
    pub(crate) fn replace_surroundings(
        &mut self,
        member: &Member,
        owner: &Resource,
    ) -> Result<bool, Error> {
        let before = UseNode::current(self.tx, &owner.id, Subject::SURROUNDINGS);
        if member.definition.requires.is_empty() {
            // The contents then use the surroundings of the next owner up.
            self.release_uses(Vec::from_iter(before))?;
            return Ok(before.is_some());
        }
        let edges = self.edges_of(member, owner)?;
        let added = UseNode::hold(self.tx, &owner.id, Subject::SURROUNDINGS, edges)?;
        self.keep_newest_uses(&owner.id, Subject::SURROUNDINGS)?;
        Ok(added.is_some())
    }

    /// Updates the use node for an owner's contents, if a dependent has ever needed that node.
    pub(crate) fn refresh_contents(
        &mut self,
        member: &Member,
        owner: &ResourceId,
    ) -> Result<(), Error> {
        match UseNode::current(self.tx, owner, ObjectId(*owner).into()) {
            Some(_) => self.replace_contents(member, owner),
            None => Ok(()),
        }
    }

    fn replace_contents(&mut self, member: &Member, owner: &ResourceId) -> Result<(), Error> {
        let members = Vec::from_iter(member.inside(self.tx).cloned());
        let mut edges = Edges::from_iter(surroundings(self.tx, Some(*owner)));
        for inner in members {
            edges.extend(self.node_of(&inner)?.map(|node| (node, Link::Values)));
        }
        let subject = ObjectId(*owner).into();
        UseNode::hold(self.tx, owner, subject, edges)?;
        self.keep_newest_uses(owner, subject)
    }

    fn edges_of(&mut self, member: &Member, record: &Resource) -> Result<Edges, Error> {
        let definition = &member.definition;
        let mut links =
            smallvec::SmallVec::<[_; 8]>::from_elem(Link::Order, definition.requires.len());
        for (name, reads_attribute) in definition.references() {
            let index = definition.requires.binary_search(name).ok();
            if let Some(link) = index.and_then(|at| links.get_mut(at)) {
                *link = match reads_attribute {
                    true => Link::Values,
                    false => Link::Id.max(*link),
                };
            }
        }
        let mut edges = Edges::from_iter(surroundings(self.tx, record.notes.owner));
        for (name, link) in definition.requires.iter().zip(links) {
            if let Some(dependency) = self.member(name).cloned() {
                edges.extend(self.node_of(&dependency)?.map(|node| (node, link)));
            }
        }
        Ok(edges)
    }

    /// Returns the use node that a member's users point at. The member's update node must be done.
    fn node_of(&mut self, member: &Member) -> Result<Option<UseId>, Error> {
        let object = (member.serving).and_then(|record| Object::of(self.tx, &record));
        let Some((record, object)) = member.serving.zip(object) else {
            return Ok(None);
        };
        let (subject, is_owner) = (object.id.into(), object.kind.is_owner());
        let mut node = UseNode::current(self.tx, &record, subject);
        if node.is_none() && is_owner {
            self.replace_contents(member, &record)?;
            node = UseNode::current(self.tx, &record, subject);
        }
        Ok(Some(node.unwrap_or(UseId::bare(subject))))
    }
}

/// Returns the edge to the dependencies of the nearest owner that has any.
fn surroundings(view: &View, owner: Option<ResourceId>) -> Option<(UseId, Link)> {
    let nearest = view.peek::<Resource>(&owner?)?;
    let mut owners = std::iter::once(nearest).chain(nearest.owners(view));
    let node = owners.find_map(|owner| UseNode::current(view, &owner.id, Subject::SURROUNDINGS));
    Some((node?, Link::Values))
}
