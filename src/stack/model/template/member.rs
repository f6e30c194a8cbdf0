//! The resources of a stack's current template.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::data::holder;
use crate::stack::model::{MemberSlot, Resource, TemplateItem, is_default, owned_by, tables};
use crate::stack::template::{Definition, owner_of, paths_under};
use crate::stack::upgrade::fields::StoredRemovals;
use crate::stack::{ResourceId, StackId};
use crate::store::{Index, Record, Row, View};

/// One name of the template: its definition, and the record that serves it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) stack: StackId,
    pub(crate) slot: MemberSlot,
    /// The record that serves the name. Until the update node is done, this is only the likeliest
    /// record, and it may be gone.
    pub(crate) serving: Option<ResourceId>,
    pub(crate) definition: Arc<Definition>,
    /// Only the upgrade reads this field, and it clears it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) removals: Option<Arc<StoredRemovals>>,
}

impl Member {
    const BY_REQUIRED: Index<Self, (StackId, SmolStr)> = Index::multi("required", |member| {
        let requires = member.definition.requires.iter();
        requires.map(|name| (member.stack, name.clone())).collect()
    });

    const BY_OWNER: Index<Self, (StackId, SmolStr)> = Index::optional("owner", |member| {
        Some((member.stack, owner_of(member.name())?.into()))
    });

    /// The members that adopt an object, across all stacks, by the object's type and id.
    pub(crate) const ADOPTING: Index<Self, (SmolStr, SmolStr)> =
        Index::optional("adopting", |member| member.definition.adopted());

    /// The direct members of this owner's nested stack, by name.
    pub(crate) fn inside<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a Row<Self>> {
        view.lookup(Self::BY_OWNER, &self.key())
    }

    /// The members of a tree, by path.
    pub(crate) fn in_tree(
        view: &View,
        stack: StackId,
    ) -> impl DoubleEndedIterator<Item = &Row<Self>> {
        owned_by::<Self, _, _>(view, &stack)
    }

    /// The members of a tree's root, by name.
    pub(crate) fn in_root(view: &View, stack: StackId) -> impl Iterator<Item = &Row<Self>> {
        Self::in_tree(view, stack).filter(|member| owner_of(member.name()).is_none())
    }

    /// The members beneath this owner, at any depth.
    pub(crate) fn under<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a Row<Self>> {
        let paths = paths_under(self.name());
        view.range::<Self>((self.stack, paths.start)..(self.stack, paths.end))
    }

    /// The record that serves this member.
    pub(crate) fn record<'a>(&self, view: &'a View) -> Option<&'a Row<Resource>> {
        view.peek(&self.serving?)
    }

    /// The member whose nested stack a path is in.
    pub(crate) fn owning<'a>(view: &'a View, stack: StackId, path: &str) -> Option<&'a Row<Self>> {
        Self::of(view, stack, &owner_of(path)?.into())
    }

    /// The record that serves the owner of a path.
    pub(crate) fn serving_owner(view: &View, stack: StackId, path: &str) -> Option<ResourceId> {
        Self::owning(view, stack, path)?.serving
    }

    pub(crate) fn of<'a>(view: &'a View, stack: StackId, name: &SmolStr) -> Option<&'a Row<Self>> {
        view.peek(&(stack, name.clone()))
    }

    pub(crate) fn name(&self) -> &SmolStr {
        &self.definition.name
    }

    /// The members that depend on this member directly, by name.
    pub(crate) fn dependents<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a Row<Self>> {
        view.lookup(Self::BY_REQUIRED, &self.key())
    }

    /// The members that this member depends on directly, by name.
    pub(crate) fn dependencies<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a Row<Self>> {
        (self.definition.requires.iter()).filter_map(|name| Self::of(view, self.stack, name))
    }
}

impl Resource {
    /// Whether this record is the one that serves its name.
    pub(crate) fn is_serving(&self, view: &View) -> bool {
        let member = Member::of(view, self.stack, &self.name);
        member.is_some_and(|member| member.serving == Some(self.id))
    }
}

tables! {
    Member in "orchstate.members" by (StackId, SmolStr) = |row| (row.stack, row.name().clone()), BY_REQUIRED, BY_OWNER, ADOPTING;
}

impl TemplateItem for Member {
    const PREVIOUS_TABLE: &'static str = "orchstate.previous_members";

    fn name(&self) -> &SmolStr {
        &self.definition.name
    }
}

holder!(Member: definition);
