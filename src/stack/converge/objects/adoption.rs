//! Protecting the objects that a template adopts, before the nodes that adopt them have run.

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Object, Submission};
use crate::stack::template::Definition;
use crate::stack::{Action, DeletionPolicy, ObjectId, Stack, data};

impl Traversal<'_, '_> {
    pub(crate) fn may_adopt(&self) -> bool {
        (self.stack.submission(self.tx)).is_some_and(|template| template.library.may_adopt())
    }

    /// Why a definition cannot adopt its object.
    pub(crate) fn why_unadoptable(&self, adopter: &Definition) -> Option<String> {
        let mut deletes = self.tx.lookup(Action::REMOVING, &adopter.adopted()?);
        let other = deletes.find(|delete| delete.stack != self.stack.id)?.stack;
        let name = &self.tx.peek::<Stack>(&other)?.name;
        Some(format!("stack {name:?} is deleting its object"))
    }

    /// Holds the objects that these nested definitions may adopt, and no others, until the template is reached.
    pub(crate) fn foresee_adoptions<'d>(
        &mut self,
        definitions: impl Iterator<Item = &'d Definition>,
    ) -> Result<(), Error> {
        let adopts = Vec::from_iter(definitions.filter_map(Definition::adopted));
        self.release_foreseen()?;
        if let Some(template) =
            (self.stack.submission(self.tx)).filter(|old| old.adopted() != adopts)
        {
            let mut template = Submission::clone(template);
            template.adopts = Some((self.stack.id, adopts));
            data::put(self.tx, template)?;
        }
        for id in self.foreseen() {
            self.protect(id, None)?;
            // The hold of an earlier template passes to this one.
            Object::change(self.tx, id, |object| {
                object.policy.undecided_in = object.policy.undecided_in.and(self.stack.template);
            })?;
        }
        Ok(())
    }

    /// Ends those holds. An object that has been adopted meanwhile stays retained.
    pub(crate) fn release_foreseen(&mut self) -> Result<(), Error> {
        let weakest = Some(DeletionPolicy::Delete);
        (self.foreseen().into_iter()).try_for_each(|id| self.protect(id, weakest))
    }

    fn foreseen(&self) -> Vec<ObjectId> {
        let template = self.stack.submission(self.tx);
        let names = template.iter().flat_map(|template| template.adopted());
        let objects =
            names.filter_map(|(of_type, id)| Object::named(self.tx, self.stack.id, of_type, id));
        objects.map(|object| object.id).collect()
    }
}
