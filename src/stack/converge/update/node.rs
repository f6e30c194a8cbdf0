//! What an update node must remember from one transaction to the next.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::model::rows::{debug_as_key, is_default};
use crate::stack::model::secrecy::secrets::short;
use crate::stack::model::template::member::Member;
use crate::stack::template::{Definition, Inputs, Resolver, Secrecy, Target};
use crate::stack::{ActionKind, ResolveError, ResourceId, StackId};
use crate::store::{Index, Indexes, Record, Transaction, View};
use crate::text::bounded;

/// A definition with its references filled in.
pub(crate) struct Resolved {
    pub(crate) inputs: Inputs,
    pub(crate) secrecy: Secrecy,
    /// Those into which a reference has brought a secret.
    pub(crate) secret_properties: Vec<SmolStr>,
}

impl Resolved {
    pub(crate) fn new<'t>(
        definition: &Definition,
        resolver: &mut Resolver<impl Fn(&SmolStr) -> Option<Target<'t>>>,
    ) -> Result<Self, ResolveError> {
        Ok(Self {
            inputs: resolver.inputs(definition)?,
            secrecy: resolver.secrecy,
            secret_properties: std::mem::take(&mut resolver.secret_properties),
        })
    }
}

/// What became of a node that ran.
pub(in crate::stack::converge) enum Step {
    Done,
    /// It waits for an action to be reported.
    Waiting,
    Failed(SmolStr),
}

impl Step {
    pub(in crate::stack::converge) fn failed(
        kind: ActionKind,
        name: &str,
        reason: impl Display,
    ) -> Self {
        Self::Failed(failure(kind, name, reason))
    }
}

/// The reason of a stack that fails at a resource.
pub(in crate::stack::converge) fn failure(
    kind: ActionKind,
    name: &str,
    reason: impl Display,
) -> SmolStr {
    bounded(&format!(
        "cannot {kind} resource {:?}: {reason}",
        short(name)
    ))
}

/// Most nodes need no row. Those that there are go when their traversal stops.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::stack) struct UpdateNode {
    stack: StackId,
    pub(in crate::stack::converge) name: SmolStr,
    pub(in crate::stack::converge) notes: Notes,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::stack::converge) struct Notes {
    /// How many dependencies are not done, if it has too many to look at each time.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) waiting: Option<usize>,
    /// It runs again when an action on this record is reported.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) blocked_on: Option<ResourceId>,
    /// The records that answered its update with "needs replacement", in that order.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) declined: Vec<ResourceId>,
    /// The records that must go before it creates another.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) delete_first: Vec<ResourceId>,
    /// The record that it has had checked.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) checked: Option<ResourceId>,
    /// Whether an object that it made itself has turned out to be missing.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) is_remade: bool,
    /// The attributes that its readers have asked for since it was done. One may be a secret.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) asked: Vec<SmolStr>,
    /// Whether the check for the last of those is yet to be reported.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) is_asking: bool,
    /// How far its nested stack has got, while that is open.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::stack::converge) inside: Option<Inside>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::stack::converge) struct Inside {
    /// How many of its members' nodes are not done, but for those of later batches.
    pub(in crate::stack::converge) running: usize,
    pub(in crate::stack::converge) batches: Option<Batches>,
}

/// The members of a group that have yet to start, which are among those from `next` to `last`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::stack::converge) struct Batches {
    pub(in crate::stack::converge) size: usize,
    pub(in crate::stack::converge) next: u64,
    pub(in crate::stack::converge) last: u64,
}

impl UpdateNode {
    pub(in crate::stack::converge) const BY_BLOCKER: Index<Self, ResourceId> =
        Index::optional("blocker", |node| node.notes.blocked_on);

    pub(in crate::stack::converge) fn notes(view: &View, member: &Member) -> Notes {
        let node = view.peek::<Self>(&member.key());
        node.map(|node| node.notes.clone()).unwrap_or_default()
    }

    pub(in crate::stack::converge) fn note(
        tx: &mut Transaction<'_>,
        member: &Member,
        change: impl FnOnce(&mut Notes),
    ) -> Result<(), Error> {
        let ((stack, name), mut notes) = (member.key(), Self::notes(tx, member));
        change(&mut notes);
        match is_default(&notes) {
            true => tx.erase::<Self>(&(stack, name)).map(drop),
            false => tx.write(Self { stack, name, notes }),
        }
    }
}

impl Record for UpdateNode {
    const TABLE: &'static str = "orchstate.stack_nodes";
    const PRIVATE: bool = true;
    type Key = (StackId, SmolStr);

    fn key(&self) -> Self::Key {
        (self.stack, self.name.clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_BLOCKER);
    }
}

debug_as_key!(UpdateNode);
