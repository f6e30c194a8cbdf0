//! Protecting the objects that a template adopts, before the nodes that adopt them have run.

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Object, Submission};
use crate::stack::template::Definition;
use crate::stack::{Action, DeletionPolicy, Stack, data};

impl Traversal<'_, '_> {
    /// Why a definition cannot adopt its object.
    pub(crate) fn why_unadoptable(&self, adopter: &Definition) -> Option<String> {
        let mut deletes = self.tx.lookup(Action::REMOVING, &adopter.adopted()?);
        let other = deletes.find(|delete| delete.stack != self.stack.id)?.stack;
        let name = &self.tx.peek::<Stack>(&other)?.name;
        Some(format!("stack {name:?} is deleting its object"))
    }

    /// Holds the objects that these nested definitions may adopt, until the template is reached.
    pub(crate) fn foresee_adoptions<'d>(
        &mut self,
        definitions: impl Iterator<Item = &'d Definition>,
    ) -> Result<(), Error> {
        let adopts = Vec::from_iter(definitions.filter_map(Definition::adopted));
        if let Some(template) = (self.stack.submission(self.tx)).filter(|_| !adopts.is_empty()) {
            let mut template = Submission::clone(template);
            template.adopts = Some((self.stack.id, adopts));
            data::put(self.tx, template)?;
        }
        self.protect_foreseen(None)
    }

    /// Gives a policy to the stack's own objects that its nested stacks were expected to adopt.
    pub(crate) fn protect_foreseen(&mut self, policy: Option<DeletionPolicy>) -> Result<(), Error> {
        let template = self.stack.submission(self.tx).cloned();
        for (of_type, id) in template.iter().flat_map(|template| template.adopted()) {
            if let Some(object) = Object::named(self.tx, self.stack.id, of_type, id) {
                self.protect(object.id, policy)?;
            }
        }
        Ok(())
    }
}
