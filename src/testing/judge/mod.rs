//! The judge of stacks. The judge knows the requests that it was told about and the actions that
//! the host has carried out. It checks a stack's public listings and later actions against that
//! knowledge.
//!
//! Where the rules leave the engine a choice, the judge tracks both what the engine must do and
//! what it may do. Only behaviour outside those bounds is a finding.

mod actions;
mod chains;
mod deletes;
mod listing;
mod policy;
mod preview;
mod progress;
mod removals;
mod requests;
mod rolling;
mod soundness;
mod wiring;

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

pub(super) use actions::Answer;
pub use preview::PreviewCheck;
pub(super) use progress::check_converged;
pub use requests::Request;

use super::design::Design;
use super::{Finding, Object};
use crate::{ActionId, ActionKind, Phase, ResourceId, Revision, StackId, Timestamp, View};
use listing::{Listing, is_within};
use policy::Protection;
use removals::Rosters;
use wiring::Wiring;

/// Physical ids, or members' names.
type Ids = BTreeSet<SmolStr>;

/// The objects that exist, by physical id.
type Objects = BTreeMap<String, Object>;

#[derive(Clone, Debug, Default)]
pub(super) struct Judge {
    stacks: BTreeMap<StackId, Case>,
    ledger: Ledger,
    /// The revision of the last view that was observed.
    observed: Option<Revision>,
}

/// What the judge knows of objects, records and actions, in all stacks.
#[derive(Clone, Debug, Default)]
struct Ledger {
    objects: BTreeMap<SmolStr, ObjectFacts>,
    records: BTreeMap<ResourceId, RecordFacts>,
    claims: BTreeMap<ActionId, Claim>,
    /// The objects that a stack lists under an `external_id`, with that stack.
    adopted: BTreeSet<(SmolStr, StackId)>,
}

/// What the judge knows of one object, from the first claim of its create.
#[derive(Clone, Debug, Default)]
struct ObjectFacts {
    /// The path that the object was last made for. `None` until the object has been made.
    made_at: Option<SmolStr>,
    /// The number of the request that made the object.
    request: usize,
    /// Every record that has referred to the object.
    records: BTreeSet<ResourceId>,
    /// The objects that must outlive this one.
    uses: Ids,
    /// The objects in `uses` that this object's values came from.
    reads: Ids,
    /// The objects that the engine may count as used by this one.
    may_use: Ids,
    /// The traversal in which the host answered "delete first" for this object.
    in_the_way: Option<usize>,
    /// The path of an object that this one read from, and that was then deleted first. The next
    /// update clears this.
    stale_from: Option<SmolStr>,
    /// Whether actions under two names have raced for the object, or it was lost. Either way the
    /// stack cannot know its properties.
    is_contested: bool,
    /// Whether the object was deleted without its stack's knowledge.
    is_lost: bool,
    was_adopted: bool,
    /// Whether the stack has forgotten the object, and a policy allowed that.
    is_let_go: bool,
}

#[derive(Clone, Debug, Default)]
struct RecordFacts {
    owner: Option<ResourceId>,
    /// The number of the last request during which the record was new or not yet started.
    request: usize,
    protection: Protection,
    /// Whether the host has claimed a create for the record.
    has_create: bool,
    /// Whether the stack has heard that the record's create succeeded.
    was_created: bool,
    /// Whether the record was ever marked for replacement, found missing or sent an ordinary
    /// delete. The engine need not use such a record again.
    is_given_up: bool,
    /// Whether the record has adopted its object by `external_id`.
    is_external: bool,
    /// For an owner: whether the stack may have reached a template that lacks this owner.
    has_gone: bool,
}

/// An action that the host has claimed.
#[derive(Clone, Debug)]
struct Claim {
    kind: ActionKind,
    stack: StackId,
    record: ResourceId,
    path: SmolStr,
    object: Option<SmolStr>,
    attempt: u32,
    at: Option<Timestamp>,
    traversal: Traversal,
    /// The object's policy once the action has succeeded. `uses` and `reads` likewise apply from
    /// then on.
    policy: crate::DeletionPolicy,
    uses: Ids,
    reads: Ids,
    /// Whether this is a delete that the host asked for by answering "delete first".
    is_first: bool,
    /// Whether this is a create whose id the cloud has given out before.
    reuses_id: bool,
    answer: Option<Answer>,
    /// Whether the stack still waits for the action.
    is_open: bool,
}

/// What the judge knows of one root stack and the stacks nested in it.
#[derive(Clone, Debug, Default)]
struct Case {
    /// The design that the current traversal converges on. `None` if the judge is not told about
    /// the stack's requests.
    target: Option<Design>,
    /// The design of the last request, for a retry.
    requested: Design,
    traversal: Traversal,
    /// The candidates for the last design that was reached. The first one was certainly reached.
    reached: Vec<Design>,
    /// What `reached` was when the current request was accepted.
    fallbacks: Vec<Design>,
    reach: Reach,
    /// The stack's last state, ignoring drift checks.
    phase: Option<Phase>,
    listing: Listing,
    wiring: Wiring,
    rosters: Rosters,
    health: rolling::Health,
}

/// One run of a request, or of its rollback.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Traversal {
    number: usize,
    /// The number of the request. A rollback has the number of the request that it undoes.
    request: usize,
    course: Course,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Course {
    #[default]
    Forward,
    /// The rollback of a request that did not reach its template.
    Back,
    /// The rollback of a request that may have reached its template.
    BackFromReached,
}

/// How far a traversal is known to have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    #[default]
    NotYet,
    /// Every object is in place.
    Possibly,
    /// The engine has also begun to clean up.
    Surely,
    Complete,
}

impl Judge {
    /// Reads the current listings, and checks every stack.
    pub(super) fn observe(&mut self, view: &View, objects: &Objects) -> Result<(), Finding> {
        self.observed = Some(view.revision());
        for stack in view.stacks() {
            self.stacks.entry(*stack.id()).or_default();
        }
        self.ledger.adopted.clear();
        for (stack, case) in &mut self.stacks {
            case.read(view, stack, &mut self.ledger)?;
            self.ledger.take_listing(stack, case, objects)?;
        }
        for case in self.stacks.values_mut() {
            case.evaluate(&self.ledger, objects);
        }
        self.check_leaks(view, objects)?;
        for (stack, case) in &mut self.stacks {
            case.check_progress(view, stack, &mut self.ledger, objects)?;
        }
        Ok(())
    }

    /// Records that an object was deleted without its stack's knowledge.
    pub(super) fn lose(&mut self, id: &str) {
        let facts = self.ledger.object(id);
        (facts.is_lost, facts.is_contested) = (true, true);
    }

    /// The ids of the objects that were ever made for a path, or inside it.
    pub(super) fn ids_made_at(&self, path: &str) -> impl Iterator<Item = SmolStr> {
        let objects = self.ledger.objects.iter();
        let made = objects.filter_map(|(id, facts)| Some((id, facts.made_at.as_ref()?)));
        made.filter(|(_, own)| is_within(own, path))
            .map(|(id, _)| id.clone())
    }

    pub(super) fn was_made(&self, id: &str) -> bool {
        self.ledger.was_made(id)
    }
}

impl Ledger {
    fn object(&mut self, id: &str) -> &mut ObjectFacts {
        self.objects.entry(id.into()).or_default()
    }

    fn record(&mut self, id: ResourceId) -> &mut RecordFacts {
        self.records.entry(id).or_default()
    }

    fn was_made(&self, id: &str) -> bool {
        (self.objects.get(id)).is_some_and(|facts| facts.made_at.is_some())
    }

    /// Returns an object if it exists and is known to hold what its stack last asked for.
    fn trusted<'a>(&self, id: &str, objects: &'a Objects) -> Option<&'a Object> {
        let is_contested = (self.objects.get(id)).is_some_and(|facts| facts.is_contested);
        objects.get(id).filter(|_| !is_contested)
    }

    /// The owners of a record, from the innermost.
    fn owners_of(&self, record: &ResourceId) -> impl Iterator<Item = (ResourceId, &RecordFacts)> {
        let owner = |record: &ResourceId| {
            let owner = self.records.get(record)?.owner?;
            Some((owner, self.records.get(&owner)?))
        };
        let owners = std::iter::successors(owner(record), move |(inner, _)| owner(inner));
        owners.take(self.records.len())
    }

    /// The objects that the engine may count as used by any of `users`, directly or through other
    /// objects.
    fn may_be_used_by<'a>(&'a self, users: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let (mut used, mut next) = (BTreeSet::new(), Vec::from_iter(users));
        while let Some(user) = next.pop() {
            let direct = self.objects.get(user).into_iter();
            let direct = direct.flat_map(|facts| facts.may_use.iter().map(SmolStr::as_str));
            next.extend(direct.filter(|id| used.insert(*id)));
        }
        used
    }

    fn open_claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.values().filter(|claim| claim.is_open)
    }
}

impl Claim {
    fn writes(&self) -> bool {
        matches!(self.kind, ActionKind::Create | ActionKind::Update)
    }
}
