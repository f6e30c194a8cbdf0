//! What an update node must remember from one transaction to the next.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::data::holder;
use crate::stack::model::{is_default, tables};
use crate::stack::template::OwnerAttribute;
use crate::stack::{ActionId, ResourceId, StackId};
use crate::store::{Index, Timestamp};

/// The kind of the deadline that ends a group's pause. Its subject is the id of the group's record.
pub(crate) const PAUSE: &str = "stack pause";

/// The stored notes of an update node. Most nodes need no row, and all rows are removed when the
/// traversal stops.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct UpdateNode {
    pub(crate) stack: StackId,
    pub(crate) name: SmolStr,
    pub(crate) notes: NodeNotes,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeNotes {
    /// The number of unfinished dependencies. Only a node with many dependencies keeps this count.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) waiting: Option<usize>,
    /// The node runs again when an action on this record is reported.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) blocked_on: Option<ResourceId>,
    /// The node runs again when no create of this type is in flight.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) blocked_on_creates: Option<SmolStr>,
    /// The records whose updates were answered with "needs replacement", in the order of the
    /// answers.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) declined: Vec<ResourceId>,
    /// The records that must be deleted before the node creates a new object.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) delete_first: Vec<ResourceId>,
    /// The record whose attributes the node has requested with a check.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) checked: Option<ResourceId>,
    /// Whether an object that the node created has already gone missing once.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_remade: bool,
    /// The attributes that readers have requested since the node finished. A name may be a secret.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) asked: Vec<SmolStr>,
    /// Whether the check for the last of `asked` has yet to be reported.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_asking: bool,
    /// The progress of the node's nested stack, while that stack is open.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) inside: Option<NestedProgress>,
    /// An owner's attributes that were costly to read, kept for its other readers in this
    /// traversal.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) readings: Vec<OwnerAttribute>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct NestedProgress {
    /// The number of unfinished member nodes, not counting later batches.
    pub(crate) running: usize,
    pub(crate) batches: Option<Batches>,
}

/// The progress of a group's batches. The members yet to start have indexes from `next` to `last`.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Batches {
    /// The group's record.
    pub(crate) group: Option<ResourceId>,
    pub(crate) size: usize,
    pub(crate) next: u64,
    pub(crate) last: u64,
    /// Whether this is the first pass, which takes only the members that are out of service.
    pub(crate) is_mending: bool,
    pub(crate) pause_time: Duration,
    /// Whether the batch that is running has issued an action.
    pub(crate) has_acted: bool,
    /// When the last batch of an earlier request ended, if its pause is still owed.
    pub(crate) owed_since: Option<Timestamp>,
    pub(crate) pause: Option<Pause>,
}

/// A group's wait between two batches.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pause {
    /// The id that the pause shows as a blocker. No action has this id.
    pub(crate) id: ActionId,
    pub(crate) group: ResourceId,
    pub(crate) since: Timestamp,
}

impl UpdateNode {
    pub(crate) const BY_BLOCKER: Index<Self, (StackId, ResourceId)> =
        Index::optional("blocker", |node| Some((node.stack, node.notes.blocked_on?)));

    pub(crate) const BY_CREATES: Index<Self, (StackId, SmolStr)> =
        Index::optional("creates", |node| {
            Some((node.stack, node.notes.blocked_on_creates.clone()?))
        });

    pub(crate) const PAUSED: Index<Self, StackId> =
        Index::optional("paused", |node| node.pause().map(|_| node.stack));

    pub(crate) fn pause(&self) -> Option<Pause> {
        self.notes.inside?.batches?.pause
    }
}

impl NodeNotes {
    pub(crate) fn batches_mut(&mut self) -> Option<&mut Batches> {
        self.inside.as_mut()?.batches.as_mut()
    }
}

tables! {
    UpdateNode in "orchstate.stack_nodes" by (StackId, SmolStr) = |row| (row.stack, row.name.clone()), BY_BLOCKER, BY_CREATES, PAUSED;
}

holder!(UpdateNode: notes);
holder!(NodeNotes: readings);

impl Batches {
    /// The start of the pause that would be owed if the request stopped now.
    pub(crate) fn pause_owed(&self, now: Timestamp) -> Option<Timestamp> {
        let running = self.pause.map(|pause| pause.since);
        self.has_acted
            .then_some(now)
            .or(running)
            .or(self.owed_since)
    }
}
