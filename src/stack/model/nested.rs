//! Nested stacks.
//!
//! A tree is stored as its root: every member and record in it has the root's id, and its path for a
//! name. So one traversal converges all of it, under one set of rules. What is left of a nested stack is
//! this row.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::data::{DataMap, holder};
use crate::stack::id::{ResourceId, StackId};
use crate::stack::model::rows::debug_as_key;
use crate::stack::template::BoundOutput;
use crate::store::{Index, Indexes, Record, Row, View};

/// It lasts as long as its owner's record.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NestedStack {
    pub(crate) owner: ResourceId,
    pub(crate) id: StackId,
    pub(crate) root: StackId,
    pub(crate) name: SmolStr,
    /// A group with another is another group.
    pub(crate) index_var: Option<SmolStr>,
    /// Whether it is a group whose members have once all been done.
    pub(crate) is_created: bool,
    pub(crate) description: SmolStr,
    pub(crate) parameters: DataMap,
    pub(crate) immutable: Vec<SmolStr>,
    pub(crate) hidden: Vec<SmolStr>,
    /// Sorted by name.
    pub(crate) outputs: Vec<BoundOutput>,
}

impl NestedStack {
    const BY_ID: Index<Self, StackId> = Index::new("id", |row| row.id);
    pub(crate) const WITH_SECRETS: Index<Self, StackId> = Index::optional("secrets", |row| {
        (!row.hidden.is_empty()).then_some(row.root)
    });

    pub(crate) fn with_id<'a>(view: &'a View, id: &StackId) -> Option<&'a Row<Self>> {
        view.lookup(Self::BY_ID, id).next()
    }
}

impl Record for NestedStack {
    const TABLE: &'static str = "orchstate.nested_stacks";
    const PRIVATE: bool = true;
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.owner
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_ID).add(Self::WITH_SECRETS);
    }
}

holder!(NestedStack: parameters, outputs);
debug_as_key!(NestedStack);
