//! A stack's newest request, and how far it has got.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::id::StackId;
use crate::stack::model::phase::{Operation, Phase};
use crate::stack::model::rows::is_default;
use crate::store::Record;

/// Every stack that is not deleted has one, unless it is still in format 1.
///
/// It is apart from the stack's row because it changes in the middle of a request, and because a
/// drift check takes over the stack's state without being a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) stack: StackId,
    pub(crate) state: Phase,
    pub(crate) reason: SmolStr,
    /// The traversal that it began with. A rollback keeps that of the request which it undoes.
    pub(crate) first_traversal: u64,
    /// Whether every update node is done, so that deletes may run.
    pub(crate) is_reached: bool,
    /// Whether its template says just what the previous one does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_going_back: bool,
    /// The types of the creates that were in flight when its deletes were last planned. Any of
    /// those may be answered with the id of a leftover.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) creating: BTreeMap<SmolStr, Creating>,
    /// What the running drift check has found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) findings: Findings,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) tree: Tree,
}

/// What nested stacks and functions need remembered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree {
    /// Whether the whole tree was known to be within the limit of resources when it was submitted.
    pub(crate) is_counted: bool,
    /// What nested stacks and functions have cost in this traversal, of the limit of bytes.
    pub(crate) spent: usize,
    /// Taken when a nested stack first needs it.
    pub(crate) census: Option<Census>,
    /// The first traversal of the last earlier update that reached its template.
    pub(crate) last_update: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Census {
    pub(crate) members: usize,
    /// No member of either template has a slot from this one on.
    pub(crate) next_slot: u32,
}

/// What is to become of the objects of superseded creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Creating {
    /// So no retained leftover of their type is forgotten yet.
    ToDelete,
    /// So no leftover of their type is deleted yet, either.
    ToKeep,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub(crate) first: SmolStr,
    pub(crate) count: u64,
}

impl Request {
    pub(crate) fn new(stack: StackId, state: Phase, first_traversal: u64) -> Self {
        Self {
            stack,
            state,
            reason: SmolStr::default(),
            first_traversal,
            is_reached: false,
            is_going_back: false,
            creating: BTreeMap::new(),
            findings: Findings::default(),
            tree: Tree::default(),
        }
    }

    pub(crate) fn is_update(&self) -> bool {
        matches!(
            self.state.operation,
            Operation::Update | Operation::Rollback
        )
    }

    pub(crate) fn is_rollback(&self) -> bool {
        self.state.operation == Operation::Rollback
    }

    /// Whether it must leave alone an object, given the traversal that made that.
    pub(crate) fn spares(&self, created_in: u64) -> bool {
        self.is_rollback() && created_in < self.first_traversal
    }
}

impl Record for Request {
    const TABLE: &'static str = "orchstate.stack_requests";
    const PRIVATE: bool = true;
    type Key = StackId;

    fn key(&self) -> StackId {
        self.stack
    }
}
