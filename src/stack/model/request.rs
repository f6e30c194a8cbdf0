//! A stack's newest request, and how far it has got.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::StackId;
use crate::stack::model::{Operation, Phase, is_default, tables};

/// The newest request of a stack. Every stack that is not deleted has one.
///
/// The request has its own row because it changes while the stack's row does not, and because a
/// drift check overwrites the stack's state without being a request.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) stack: StackId,
    pub(crate) state: Phase,
    pub(crate) reason: SmolStr,
    /// The request's first traversal. A rollback keeps the value of the request that it undoes.
    pub(crate) first_traversal: u64,
    /// The first traversal of the last earlier update that reached its template.
    pub(crate) last_update: u64,
    /// Whether the whole tree was known to be within the resource limit when the request was
    /// submitted.
    pub(crate) is_counted: bool,
    /// Whether some deletion policy in a nested stack depends on an attribute.
    pub(crate) policies_read_attributes: bool,
    /// Whether some object has [been lost](super::object::Object::was_lost).
    pub(crate) has_losses: bool,
    /// Whether some value has become hidden since the listings were last masked.
    pub(crate) has_new_secrets: bool,
    pub(crate) run: Run,
}

/// The state that is reset at the start of each traversal.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub(crate) stage: RunStage,
    /// The number of records that the tree had at the start, plus those added since.
    pub(crate) records: u64,
    /// Whether the traversal returns to an earlier template: in a rollback, or in an update whose
    /// template matches the previous one.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_going_back: bool,
    /// The types of the creates that were in flight when deletes were last planned. Any such create
    /// may report the id of a leftover.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) creating: BTreeMap<SmolStr, Creating>,
    /// The bytes of the memory budget that nested stacks and functions have used.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) spent: usize,
    /// The count of members, taken when a nested stack first needs it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) census: Option<Census>,
    /// Whether some group pauses between its batches.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) has_pauses: bool,
    /// The reason that the stack will show when the request completes.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) remark: SmolStr,
    /// What the running drift check has found.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) findings: Findings,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RunStage {
    /// Some update node is not done.
    #[default]
    Updating,
    /// The template is reached, and the deletes have yet to be planned.
    Reached,
    /// Leftovers are being deleted, except those whose deletes have failed before.
    Deleting,
    /// The deletes that have failed before are being tried too.
    DeletingAgain,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Census {
    pub(crate) members: usize,
    /// Neither template uses this slot or any higher one.
    pub(crate) next_slot: u32,
}

/// What is to become of the objects of superseded creates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Creating {
    /// The new objects will all be deleted. Until they are reported, no retained leftover of their
    /// type is forgotten.
    ToDelete,
    /// At least one new object will be kept. Meanwhile no leftover of its type is forgotten or
    /// deleted.
    ToKeep,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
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
            last_update: 0,
            is_counted: false,
            policies_read_attributes: false,
            has_losses: false,
            has_new_secrets: false,
            run: Run::default(),
        }
    }

    /// Whether every update node is done.
    pub(crate) fn is_reached(&self) -> bool {
        self.run.stage != RunStage::Updating
    }

    pub(crate) fn is_update(&self) -> bool {
        self.state.operation == Operation::Update || self.is_rollback()
    }

    pub(crate) fn is_rollback(&self) -> bool {
        self.state.operation == Operation::Rollback
    }

    /// Whether the request is a rollback that must not delete an object created in traversal
    /// `created_in`.
    pub(crate) fn spares(&self, created_in: u64) -> bool {
        self.is_rollback() && created_in < self.first_traversal
    }
}

tables! {
    Request in "orchstate.requests" by StackId = |row| row.stack;
}
