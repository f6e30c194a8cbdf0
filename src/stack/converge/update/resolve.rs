//! Filling in a member's references as its node runs.

use std::mem;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::{NodeStep, Traversal};
use crate::stack::model::{Member, Object, referred};
use crate::stack::template::{
    Kind, OwnerAttribute, Resolved, Resolver, Secrecy, Target, Targets, Tolerance, owner_of,
};
use crate::stack::{Action, Resource, ResourceId};

/// A reference reads the record that serves its target. The target's node is always done by then.
impl Targets for Traversal<'_, '_> {
    fn target(&self, path: &SmolStr) -> Option<Target<'_>> {
        if (self.preview.as_ref()).is_some_and(|preview| preview.unreadable.contains(path)) {
            return None;
        }
        let record = self.member(path)?.serving?;
        Some(Object::of(self.tx, &record)?.target(self.tx))
    }

    fn members(&self, group: &SmolStr) -> Vec<SmolStr> {
        let members = (self.member(group).into_iter()).flat_map(|group| group.inside(self.tx));
        members.map(|member| member.name().clone()).collect()
    }

    fn cached(&self, owner: &SmolStr, name: &str) -> Option<OwnerAttribute> {
        let notes = self.notes(owner);
        (notes.readings.iter().find(|reading| reading.name == name)).cloned()
    }
}

impl Traversal<'_, '_> {
    /// Resolves a member's values. If the node must wait or fail instead, returns that result as
    /// the inner `Err`.
    pub(super) fn resolve(&mut self, member: &Member) -> Result<Result<Resolved, NodeStep>, Error> {
        let tolerance = (self.preview.as_ref()).map_or(Tolerance::None, |_| Tolerance::NotReady);
        let mut resolver = Resolver::new(self.tx.setting(), self, tolerance);
        resolver.budget = self.budget();
        let resolved = resolver.definition(&member.definition);
        let (costly, awaited) = (mem::take(&mut resolver.costly), resolver.awaited.take());
        let (unreported, secrecy) = (resolver.unreported.take(), resolver.secrecy);
        self.request.run.spent = resolver.budget.spent;
        for (owner, reading) in costly {
            self.notes_mut(&owner).readings.push(reading);
        }
        let error = match resolved {
            Ok(resolved) => {
                if let Some(preview) = &mut self.preview
                    && !resolved.inputs.is_known()
                {
                    // If none of the member's own references is unknown, the unknown value is a
                    // parameter from its owner.
                    let awaited = awaited.or(owner_of(member.name()).map(SmolStr::from));
                    (preview.awaited)
                        .extend(awaited.map(|awaited| (member.name().clone(), awaited)));
                }
                return Ok(Ok(resolved));
            }
            Err(error) => error,
        };
        if let Some((provider, attribute)) = unreported
            && let Some(asked) = self.ask_for(provider, attribute, secrecy)?
        {
            return Ok(Err(self.block(member, asked)));
        }
        self.fail_record(member, error).map(Err)
    }

    /// Queues a check for an attribute whose name was not known when its resource's node ran.
    /// Returns the record to wait for, or `None` if asking the host cannot help.
    fn ask_for(
        &mut self,
        name: SmolStr,
        attribute: SmolStr,
        secrecy: Secrecy,
    ) -> Result<Option<ResourceId>, Error> {
        let provider = referred::<Member>(self.tx, &(self.stack.id, name))?;
        let mut read = provider.definition.attributes_read.clone();
        let may_ask = !read.contains(&attribute) && provider.definition.kind == Kind::Host;
        let Some(id) = provider.serving.filter(|_| may_ask) else {
            return Ok(None);
        };
        let record = referred::<Resource>(self.tx, &id)?;
        let notes = self.notes_mut(provider.name());
        if record.is_busy() || notes.is_asking {
            return Ok(Some(id));
        }
        if notes.asked.contains(&attribute) {
            return Ok(None);
        }
        read.add(Some(attribute.clone()));
        notes.asked.push(attribute);
        notes.is_asking = true;
        let object = record.object_row(self.tx)?;
        let mut action = Action::check(self.tx, &self.stack, &record, &object)?;
        (action.attributes_read, action.secrecy) = (read, action.secrecy.max(secrecy));
        self.queue(action).map(|()| Some(id))
    }
}
