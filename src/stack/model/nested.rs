//! Nested stacks.
//!
//! A tree is stored under its root: every member and record has the root's id, and its path as its
//! name. So one traversal converges the whole tree, under one set of rules. The row in this module
//! holds the little that belongs to a nested stack itself.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::{DataMap, holder};
use crate::stack::model::{Member, Resource, Stack, is_default, tables};
use crate::stack::template::{BoundOutput, Removals};
use crate::stack::{ResourceId, StackError, StackId};
use crate::store::{Index, Row, Timestamp, Transaction, View};

/// A nested stack, which lasts as long as its owner's record.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NestedStack {
    pub(crate) owner: ResourceId,
    pub(crate) id: StackId,
    pub(crate) root: StackId,
    pub(crate) name: SmolStr,
    /// Changing `index_var` replaces the group.
    pub(crate) index_var: Option<SmolStr>,
    /// Whether the stack has ever been complete. This decides a group's batch size, and which
    /// record of a replaced owner is read, so it is set only for groups and replacements.
    pub(crate) is_created: bool,
    pub(crate) description: SmolStr,
    pub(crate) parameters: DataMap,
    pub(crate) immutable: Vec<SmolStr>,
    pub(crate) hidden: Vec<SmolStr>,
    /// Sorted by name.
    pub(crate) outputs: Vec<BoundOutput>,
    /// A group's permanent removals, from templates that were reached.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) removed: Removals,
    /// The removals under the current template, if they differ from `removed`. They replace
    /// `removed` once no rollback can undo the template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) proposed: Option<Removals>,
    /// The start of a pause that is still owed, because its request was stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) pause_owed: Option<Timestamp>,
}

/// The ids that a group's member has had, by which a removal list can still name it.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct MemberIds {
    group: ResourceId,
    name: SmolStr,
    /// Oldest first.
    pub(crate) ids: Vec<SmolStr>,
}

impl NestedStack {
    const BY_ID: Index<Self, StackId> = Index::new("id", |row| row.id);
    pub(crate) const WITH_SECRETS: Index<Self, StackId> = Index::optional("secrets", |row| {
        (!row.hidden.is_empty()).then_some(row.root)
    });

    pub(crate) const PROPOSING: Index<Self, StackId> =
        Index::optional("proposing", |row| row.proposed.as_ref().map(|_| row.root));

    /// A group's removals under the current template.
    pub(crate) fn removals(&self) -> &Removals {
        self.proposed.as_ref().unwrap_or(&self.removed)
    }

    /// Whether the group still knows a record's name after the record ends, as a member, a
    /// successor or a removed name.
    pub(crate) fn keeps_name_of(&self, view: &View, record: &Resource) -> bool {
        let is_successor = |new: &Row<Resource>| new.notes.owner == Some(self.owner);
        self.removals().names.contains(record.name())
            || Member::of(view, record.stack, &record.name).is_some()
            || Resource::named(view, record.stack, &record.name).any(is_successor)
    }

    pub(crate) fn with_id<'a>(view: &'a View, id: &StackId) -> Option<&'a Row<Self>> {
        view.lookup(Self::BY_ID, id).next()
    }
}

tables! {
    NestedStack in "orchstate.nested_stacks" by ResourceId = |row| row.owner, BY_ID, WITH_SECRETS, PROPOSING;
}

impl MemberIds {
    /// How many ids are kept per member. An older id matches no member, and so cannot make a group
    /// shrink.
    const KEPT: usize = 16;

    pub(crate) fn add(
        tx: &mut Transaction<'_>,
        group: ResourceId,
        name: &str,
        id: SmolStr,
    ) -> Result<(), Error> {
        let known = tx.peek::<Self>(&(group, name.into()));
        let mut ids = known.map(|row| row.ids.clone()).unwrap_or_default();
        if ids.contains(&id) {
            return Ok(());
        }
        ids.push(id);
        ids.drain(..ids.len().saturating_sub(Self::KEPT));
        let name = name.into();
        tx.write(Self { group, name, ids })
    }
}

tables! {
    MemberIds in "orchstate.member_ids" by (ResourceId, SmolStr) = |row| (row.group, row.name.clone());
}

holder!(NestedStack: parameters, outputs);

impl View {
    /// The root of the tree that a stack is in. Any id but a nested stack's is returned unchanged.
    pub(crate) fn root_of(&self, id: &StackId) -> StackId {
        NestedStack::with_id(self, id).map_or(*id, |nested| nested.root)
    }

    /// Returns a root stack. Fails if `id` is unknown or names a nested stack.
    pub(crate) fn root_stack(&self, id: &StackId) -> Result<Row<Stack>, Error> {
        let refusal = || match (*id, self.root_of(id)) {
            (stack, root) if stack == root => StackError::StackNotFound { stack },
            (stack, root) => StackError::Nested { stack, root },
        };
        Ok(self.get(id).ok_or_else(refusal)?)
    }
}
