//! The tables that only formats 1 and 2 have. Nothing is written to them, but a stack that has not
//! been converted must still encode to the same bytes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::data::LargeId;
use crate::stack::model::{Census, Creating, Findings, Request, Run, RunStage, is_default, tables};
use crate::stack::{ActionId, Operation, Phase, ResourceId, StackId};
use crate::store::Registry;

pub(in crate::stack::upgrade) fn register(schema: &mut impl Registry) {
    schema
        .register::<StoredRequest>()
        .register::<Requirements>()
        .register::<IdList>()
        .register::<Precedence>()
        .register::<Tombstone>()
        .register::<Secrets>();
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::stack::upgrade) struct StoredRequest {
    stack: StackId,
    state: Phase,
    reason: SmolStr,
    first_traversal: u64,
    is_reached: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_going_back: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    creating: BTreeMap<SmolStr, Creating>,
    #[serde(default, skip_serializing_if = "is_default")]
    findings: Findings,
    #[serde(default, skip_serializing_if = "is_default")]
    tree: Tree,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Tree {
    is_counted: bool,
    spent: usize,
    census: Option<Census>,
    last_update: u64,
}

impl StoredRequest {
    pub(in crate::stack::upgrade) fn converted(&self) -> Request {
        Request {
            reason: self.reason.clone(),
            last_update: self.tree.last_update,
            is_counted: self.tree.is_counted,
            // Format 2 ignored the policies that depend on attributes.
            policies_read_attributes: self.state.operation != Operation::Rollback,
            run: Run {
                stage: if self.is_reached {
                    RunStage::Reached
                } else {
                    RunStage::Updating
                },
                is_going_back: self.is_going_back,
                spent: self.tree.spent,
                census: self.tree.census,
                findings: self.findings.clone(),
                ..Run::default()
            },
            ..Request::new(self.stack, self.state, self.first_traversal)
        }
    }
}

/// The records that a record's object may be using.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Requirements {
    resource: ResourceId,
    /// The records that served its dependencies, and those of its owners.
    pub(super) settled: Vec<ResourceId>,
    /// Like `settled`, for the action in flight.
    pub(super) pending: Vec<ResourceId>,
    /// The other records whose physical ids were among its values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) held: Vec<ResourceId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pending_held: Vec<ResourceId>,
    /// The records that served its nested stack.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) inside: Vec<ResourceId>,
}

/// A large value with many ids in it, which took a record's place in [`Requirements`].
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct IdList {
    pub(super) id: ResourceId,
    pub(super) stack: StackId,
    value: LargeId,
}

/// The records that a record stopped requiring during the running traversal.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Precedence {
    stack: StackId,
    resource: ResourceId,
    pub(super) before: Vec<ResourceId>,
}

/// An object that was deleted while creates were in flight.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Tombstone {
    stack: StackId,
    action: ActionId,
    pub(super) resource_type: SmolStr,
    pub(super) physical_id: SmolStr,
    pub(super) next_action: ActionId,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Secrets {
    stack: StackId,
    pub(super) secrets: BTreeSet<SmolStr>,
}

tables! {
    StoredRequest in "orchstate.stack_requests" by StackId = |row| row.stack;
    Requirements in "resource_requirements" by ResourceId = |row| row.resource;
    IdList in "orchstate.id_lists" by ResourceId = |row| row.id;
    Precedence in "orchstate.delete_order" by (StackId, ResourceId) = |row| (row.stack, row.resource);
    Tombstone in "orchstate.tombstones" by (StackId, ActionId) = |row| (row.stack, row.action);
    Secrets in "orchstate.stack_secrets" by StackId = |row| row.stack;
}
