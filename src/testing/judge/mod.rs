//! The judge of stacks. It knows the requests that it was told of and the actions that it saw the host do, and
//! holds a stack's public listings and later actions against those.
//!
//! Where the rules leave an engine a choice, the judge keeps two bounds: what an engine has to do, and what it may
//! do. A finding needs the engine to be outside both.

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
    /// The path that it was last made for, once it has been made.
    made_at: Option<SmolStr>,
    /// The number of the request that made it.
    request: usize,
    /// Every record that has stood for it.
    records: BTreeSet<ResourceId>,
    /// The objects that have to outlive it.
    uses: Ids,
    /// Those of them that its values came from.
    reads: Ids,
    /// The objects that an engine may take it to use.
    may_use: Ids,
    /// The traversal in which the host asked to have it deleted first.
    in_the_way: Option<usize>,
    /// The path of an object that it read from and that was deleted first, until it gets an update.
    stale_from: Option<SmolStr>,
    /// Whether actions under two names have raced for it, so that the stack cannot know its properties.
    is_contested: bool,
    /// Whether it was deleted behind its stack's back.
    is_lost: bool,
    was_adopted: bool,
    /// Whether its stack has forgotten it, and was allowed to.
    is_let_go: bool,
}

#[derive(Clone, Debug, Default)]
struct RecordFacts {
    owner: Option<ResourceId>,
    /// The number of the last request in which it had yet to be created.
    request: usize,
    protection: Protection,
    /// Whether the host was seen to be asked for its object.
    has_create: bool,
    /// Whether the stack has heard that its create succeeded.
    was_created: bool,
    /// Whether it was ever marked, missing or due for an ordinary delete, so that it need not serve again.
    is_given_up: bool,
    /// Whether it has adopted its object by `external_id`.
    is_external: bool,
    /// For an owner, whether a template without it may have been reached.
    has_gone: bool,
}

/// An action that the host was seen to take on.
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
    /// The policy, the uses and the reads that the object has once this has succeeded.
    policy: crate::DeletionPolicy,
    uses: Ids,
    reads: Ids,
    /// Whether it is the delete of an object that is in the way.
    is_first: bool,
    /// Whether it is a create whose id the cloud has given out before.
    reuses_id: bool,
    answer: Option<Answer>,
    /// Whether the stack still waits for it.
    is_open: bool,
}

/// One stack's tree.
#[derive(Clone, Debug, Default)]
struct Case {
    /// What the current traversal goes to. There is none if the judge was not told of the stack.
    target: Option<Design>,
    /// The design of the last request, for a retry.
    requested: Design,
    traversal: Traversal,
    /// The designs that may be the last one reached. The first surely was reached.
    reached: Vec<Design>,
    /// What `reached` was when the current request was accepted.
    fallbacks: Vec<Design>,
    reach: Reach,
    /// The last state that was not a drift check's.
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
    /// The number of its request. A rollback has that of the request that it undoes.
    request: usize,
    course: Course,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Course {
    #[default]
    Forward,
    /// The rollback of a request that did not reach its template.
    Back,
    /// The rollback of one that may have.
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
    /// Takes in what has changed, and checks every stack.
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

    /// An object is deleted behind its stack's back.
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

    /// An object that exists, and holds what its stack last asked for.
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

    /// The objects that an engine may take any of `users` to use, directly or through others.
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
