//! Protecting the objects that a template adopts, before the nodes that adopt them have run.

use std::collections::BTreeSet;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Object, Submission};
use crate::stack::template::Definition;
use crate::stack::{Action, DeletionPolicy, ObjectId, Stack, data};

impl Traversal<'_, '_> {
    /// Whether any nested stack of the current template could adopt an object.
    pub(crate) fn may_adopt(&self) -> bool {
        (self.stack.submission(self.tx)).is_some_and(|template| template.library.may_adopt())
    }

    /// Returns the reason why a definition cannot adopt its object, if there is one.
    pub(crate) fn why_unadoptable(&self, adopter: &Definition) -> Option<String> {
        let mut deletes = self.tx.lookup(Action::REMOVING, &adopter.adopted()?);
        let other = deletes.find(|delete| delete.stack != self.stack.id)?.stack;
        let name = &self.tx.peek::<Stack>(&other)?.name;
        Some(format!("stack {name:?} is deleting its object"))
    }

    /// Protects the objects that these nested definitions may adopt, until the template is reached.
    pub(crate) fn protect_possible_adoptions<'d>(
        &mut self,
        definitions: impl Iterator<Item = &'d Definition>,
    ) -> Result<(), Error> {
        let mut adopts = BTreeSet::from_iter(definitions.filter_map(Definition::adopted));
        if let Some(template) = (self.stack.submission(self.tx)).filter(|_| !adopts.is_empty()) {
            let mut template = Submission::clone(template);
            adopts.extend(template.adopted().iter().cloned());
            template.adopts = Some((self.stack.id, adopts.into_iter().collect()));
            data::write(self.tx, template)?;
        }
        (self.possible_adoptions().into_iter()).try_for_each(|id| self.protect(id, None))
    }

    /// Transfers protection from the previous template to the current one, for the objects in
    /// `earlier` that the current template may also adopt.
    pub(crate) fn inherit_possible_adoptions(
        &mut self,
        earlier: &BTreeSet<ObjectId>,
    ) -> Result<(), Error> {
        self.possible_adoptions()
            .intersection(earlier)
            .try_for_each(|id| {
                Object::change(self.tx, *id, |object| {
                    object.policy.undecided_in =
                        object.policy.undecided_in.and(self.stack.template);
                })
            })
    }

    /// Lifts the protection of possible adoptions. An object that was adopted meanwhile stays
    /// retained.
    pub(crate) fn release_possible_adoptions(&mut self) -> Result<(), Error> {
        (self.possible_adoptions().iter())
            .try_for_each(|id| self.protect(*id, Some(DeletionPolicy::Delete)))
    }

    /// Whether the current template may still adopt an object. If so, the object stays protected
    /// whatever policy its names have.
    pub(crate) fn may_yet_adopt(&self, object: &Object) -> bool {
        let template = (self.stack.submission(self.tx)).filter(|_| !self.request.is_reached());
        let name = (object.physical_id.clone()).map(|id| (object.resource_type.clone(), id));
        (template.zip(name)).is_some_and(|(own, name)| own.adopted().binary_search(&name).is_ok())
    }

    pub(crate) fn possible_adoptions(&self) -> BTreeSet<ObjectId> {
        let template = self.stack.submission(self.tx);
        let names = template.iter().flat_map(|template| template.adopted());
        let own = names.filter_map(|(kind, id)| Object::named(self.tx, self.stack.id, kind, id));
        own.map(|object| object.id).collect()
    }
}
