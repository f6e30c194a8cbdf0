//! Finding a nested stack by its id, and showing it as a stack.

use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::stack::model::{NestedStack, owned_by, referred};
use crate::stack::template::owners_of;
use crate::stack::{Resource, Stack, StackError, StackEvent, StackId, upgrade};
use crate::store::{Row, View};

/// A stack anywhere in a tree.
pub(super) struct StackLocation<'a> {
    pub(super) root: Row<Stack>,
    pub(super) nested: Option<(&'a NestedStack, Row<Resource>)>,
}

impl<'a> StackLocation<'a> {
    pub(super) fn find(view: &'a View, id: &StackId) -> Result<Self, Error> {
        if let Some(root) = view.get(id) {
            return Ok(Self { root, nested: None });
        }
        let nested =
            NestedStack::with_id(view, id).ok_or(StackError::StackNotFound { stack: *id })?;
        Ok(Self {
            root: referred(view, &nested.root)?,
            nested: Some((nested, referred(view, &nested.owner)?)),
        })
    }

    /// The prefix shared by every path in this stack.
    pub(super) fn prefix(&self) -> SmolStr {
        let owner = self.nested.as_ref().map(|(_, owner)| &owner.name);
        owner.map_or_else(SmolStr::default, |path| format_smolstr!("{path}/"))
    }

    /// How many levels below this stack a record is, or `None` if the record is outside it.
    pub(super) fn depth_of(&self, view: &View, record: &Resource) -> Option<usize> {
        match &self.nested {
            None => Some(owners_of(&record.name).count()),
            Some((_, owner)) => record.owners(view).position(|above| above.id == owner.id),
        }
    }
}

/// # Stacks: state and events
impl View {
    /// The stack with this id, even if it was [recently](crate::StackLimits::deleted_stacks)
    /// deleted. A [nested](crate::ListedResource::nested_stack) stack has its owner's state.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn stack(&self, id: &StackId) -> Result<Row<Stack>, Error> {
        let StackLocation { root, nested } = StackLocation::find(self, id)?;
        let Some((nested, owner)) = nested else {
            return Ok(root);
        };
        Ok(root.with_record(Stack {
            id: nested.id,
            name: nested.name.clone(),
            description: nested.description.clone(),
            state: super::status::shown_state(upgrade::current(self)?, &root, &owner),
            reason: owner.reason.clone(),
            created_at: owner.created_at,
            updated_at: owner.updated_at,
            ..Stack::clone(&root)
        }))
    }

    /// The events of a stack and its nested stacks that are still
    /// [kept](crate::StackLimits::events), oldest first.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn stack_events<'a>(
        &'a self,
        stack: &StackId,
    ) -> Result<impl DoubleEndedIterator<Item = &'a Row<StackEvent>> + use<'a>, Error> {
        let stack = StackLocation::find(self, stack)?;
        let prefix = stack.prefix();
        Ok(owned_by::<StackEvent, _, _>(self, &stack.root.id)
            .filter(move |event| event.path().starts_with(&*prefix)))
    }
}
