//! What the judge remembers of objects, records and actions.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::object::{Ids, Object, Objects};
use super::policy::Protection;
use super::traversal::Traversal;
use crate::{ActionId, ActionKind, DeletionPolicy, ResourceId, StackId, Timestamp};

/// What the judge knows of objects, records and actions, in all stacks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) objects: BTreeMap<SmolStr, ObjectFacts>,
    pub(crate) records: BTreeMap<ResourceId, RecordFacts>,
    pub(crate) claims: BTreeMap<ActionId, Claim>,
    /// The objects that a stack lists under an `external_id`, with that stack.
    pub(crate) adopted: BTreeSet<(SmolStr, StackId)>,
}

/// What the judge knows of one object, from the first claim of its create.
#[derive(Clone, Debug, Default)]
pub(crate) struct ObjectFacts {
    /// The path that the object was last made for. `None` until the object has been made.
    pub(crate) made_at: Option<SmolStr>,
    /// The number of the request that made the object.
    pub(crate) request: usize,
    /// Every record that has referred to the object.
    pub(crate) records: BTreeSet<ResourceId>,
    /// The objects that must outlive this one.
    pub(crate) uses: Ids,
    /// The objects in `uses` that this object's values came from.
    pub(crate) reads: Ids,
    /// The objects that the engine may count as used by this one.
    pub(crate) may_use: Ids,
    /// The traversal in which the host answered "delete first" for this object.
    pub(crate) delete_first_in: Option<usize>,
    /// The path of an object that this one read from, and that was then deleted first. The next
    /// update clears this.
    pub(crate) stale_from: Option<SmolStr>,
    /// Whether actions under two names have raced for the object, or it was lost. Either way the
    /// stack cannot know its properties.
    pub(crate) is_contested: bool,
    /// Whether the object was deleted without its stack's knowledge.
    pub(crate) is_lost: bool,
    pub(crate) was_adopted: bool,
    /// Whether the stack has forgotten the object, and a policy allowed that.
    pub(crate) is_released: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RecordFacts {
    pub(crate) owner: Option<ResourceId>,
    /// The number of the last request during which the record was new or not yet started.
    pub(crate) request: usize,
    pub(crate) protection: Protection,
    /// Whether the host has claimed a create for the record.
    pub(crate) has_create: bool,
    /// Whether the stack has heard that the record's create succeeded.
    pub(crate) was_created: bool,
    /// Whether the record was ever marked for replacement, found missing or sent an ordinary
    /// delete. The engine need not use such a record again.
    pub(crate) is_given_up: bool,
    /// Whether the record has adopted its object by `external_id`.
    pub(crate) is_external: bool,
    /// For an owner: whether the stack may have reached a template that lacks this owner.
    pub(crate) has_gone: bool,
}

/// An action that the host has claimed.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub(crate) kind: ActionKind,
    pub(crate) stack: StackId,
    pub(crate) record: ResourceId,
    pub(crate) path: SmolStr,
    pub(crate) object: Option<SmolStr>,
    pub(crate) attempt: u32,
    pub(crate) at: Option<Timestamp>,
    pub(crate) traversal: Traversal,
    /// The object's policy once the action has succeeded. `uses` and `reads` likewise apply from
    /// then on.
    pub(crate) policy: DeletionPolicy,
    pub(crate) uses: Ids,
    pub(crate) reads: Ids,
    /// Whether this is a delete that the host asked for by answering "delete first".
    pub(crate) is_delete_first: bool,
    /// Whether this is a create whose id the cloud has given out before.
    pub(crate) reuses_id: bool,
    pub(crate) answer: Option<Answer>,
    /// Whether the stack still waits for the action.
    pub(crate) is_open: bool,
}

/// How the cloud answered an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Done,
    /// The action failed, perhaps after doing part of its work.
    Failed,
    Busy,
    NeedsReplacement,
    DeleteFirst,
    Missing,
}

impl Ledger {
    pub(crate) fn object(&mut self, id: &str) -> &mut ObjectFacts {
        self.objects.entry(id.into()).or_default()
    }

    pub(crate) fn record(&mut self, id: ResourceId) -> &mut RecordFacts {
        self.records.entry(id).or_default()
    }

    pub(crate) fn was_made(&self, id: &str) -> bool {
        (self.objects.get(id)).is_some_and(|facts| facts.made_at.is_some())
    }

    /// Returns an object if it exists and is known to hold what its stack last asked for.
    pub(crate) fn trusted<'a>(&self, id: &str, objects: &'a Objects) -> Option<&'a Object> {
        let is_contested = (self.objects.get(id)).is_some_and(|facts| facts.is_contested);
        objects.get(id).filter(|_| !is_contested)
    }

    /// The owners of a record, from the innermost.
    pub(crate) fn owners_of(
        &self,
        record: &ResourceId,
    ) -> impl Iterator<Item = (ResourceId, &RecordFacts)> {
        let owner = |record: &ResourceId| {
            let owner = self.records.get(record)?.owner?;
            Some((owner, self.records.get(&owner)?))
        };
        let owners = std::iter::successors(owner(record), move |(inner, _)| owner(inner));
        owners.take(self.records.len())
    }

    /// The objects that the engine may count as used by any of `users`, directly or through other
    /// objects.
    pub(crate) fn may_be_used_by<'a>(
        &'a self,
        users: impl IntoIterator<Item = &'a str>,
    ) -> BTreeSet<&'a str> {
        let (mut used, mut next) = (BTreeSet::new(), Vec::from_iter(users));
        while let Some(user) = next.pop() {
            let direct = self.objects.get(user).into_iter();
            let direct = direct.flat_map(|facts| facts.may_use.iter().map(SmolStr::as_str));
            next.extend(direct.filter(|id| used.insert(*id)));
        }
        used
    }

    pub(crate) fn open_claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.values().filter(|claim| claim.is_open)
    }
}

impl Claim {
    pub(crate) fn writes(&self) -> bool {
        matches!(self.kind, ActionKind::Create | ActionKind::Update)
    }
}
