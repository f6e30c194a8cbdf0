//! Works out which members each group should have, given its removal lists so far.
//!
//! The rules leave the engine some choices, such as whether an entry of a cancelled request stays
//! bound. The model therefore separates the names that are certainly removed from those that may
//! be. Once the template is reached, the stack's listing resolves the doubt.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::{SmolStr, ToSmolStr};

use super::expected::{Evaluation, ExpectedGroup};
use super::listing::{Listing, Role, is_within};
use super::object::Ids;
use super::traversal::{Direction, Traversal};
use crate::ResourceId;
use crate::testing::design::{Group, TemplateModel};

/// The roster of each group's record.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rosters(BTreeMap<ResourceId, Roster>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Roster {
    /// The members of the last template that was reached, each with its present and earlier ids.
    members: BTreeMap<SmolStr, Ids>,
    /// Every name and id that may ever have stood for a member, with that member's name.
    aliases: BTreeSet<(SmolStr, SmolStr)>,
    removed: UncertainNames,
    /// The entries of the last list that was reached.
    bound: BTreeMap<SmolStr, UncertainNames>,
    /// The entries that were listed after that, which the engine may or may not remember.
    tried: BTreeMap<SmolStr, UncertainNames>,
    /// What `removed` and `bound` were when the current request was accepted.
    at_request: (UncertainNames, BTreeMap<SmolStr, UncertainNames>),
    was_reached: bool,
    proposal: Proposal,
}

/// The removals that the current traversal would apply to a group.
#[derive(Clone, Debug, Default)]
struct Proposal {
    traversal: Option<usize>,
    removed: UncertainNames,
    entries: BTreeMap<SmolStr, UncertainNames>,
    /// An entry that matches no member while the group shrinks.
    stray: Option<SmolStr>,
    may_fail: bool,
}

/// A set of members' names that is known only in part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct UncertainNames {
    surely: Ids,
    /// The names that may also be in the set. No name in `surely` is repeated here.
    maybe: Ids,
}

/// The range of members' names. No design has a member with a higher name.
const NAMES: std::ops::Range<u8> = 0..64;

impl Rosters {
    /// Binds a group's removal entries when a traversal first sees the group, and returns the
    /// group's roster.
    pub(crate) fn propose(
        &mut self,
        record: ResourceId,
        template: &TemplateModel,
        group: &Group,
        traversal: Traversal,
    ) -> &Roster {
        let roster = self.0.entry(record).or_default();
        if roster.proposal.traversal != Some(traversal.number) {
            let entries = (group.removals.iter()).filter_map(|removal| template.text_of(removal));
            roster.proposal = match traversal.direction {
                Direction::Forward => roster.forward(entries, group),
                direction => roster.back(entries, direction),
            };
            roster.proposal.traversal = Some(traversal.number);
        }
        roster
    }

    pub(crate) fn of(&self, group: &ExpectedGroup) -> Option<&Roster> {
        self.0.get(&group.record)
    }

    /// Whether a removal list gives a traversal a reason to fail.
    pub(crate) fn may_fail(&self, traversal: Traversal) -> bool {
        let proposals = self.0.values().map(|roster| &roster.proposal);
        (proposals.filter(|proposal| proposal.traversal == Some(traversal.number)))
            .any(|proposal| proposal.may_fail)
    }

    /// Records every name and id that the engine could match to a member.
    pub(crate) fn note_aliases(&mut self, listing: &Listing) {
        for record in &listing.records {
            let group = record.owner.and_then(|owner| listing.record(&owner));
            let Some(group) = group.filter(|owner| owner.role == Role::Group) else {
                continue;
            };
            let inside =
                (listing.records.iter()).filter(|inner| is_within(&inner.path, &record.path));
            let ids = inside.filter_map(|inner| inner.object.clone());
            let own = record.nested_stack.map(|id| id.to_smolstr());
            let aliases = ids.chain(own).chain([record.name().into()]);
            let roster = self.0.entry(group.id).or_default();
            (roster.aliases).extend(aliases.map(|alias| (alias, record.name().into())));
        }
    }

    pub(crate) fn begin_request(&mut self) {
        for roster in self.0.values_mut() {
            roster.at_request = (roster.removed.clone(), roster.bound.clone());
        }
    }

    /// Undoes the removals of a request that is rolled back after it may have reached its template.
    pub(crate) fn undo_request(&mut self) {
        for roster in self.0.values_mut() {
            let (removed, bound) = roster.at_request.clone();
            roster.removed = roster.removed.either(&removed);
            let is_new =
                |entry: &SmolStr, names: &mut UncertainNames| bound.get(entry) != Some(names);
            roster.tried.extend(roster.bound.extract_if(.., is_new));
        }
    }

    /// Records that the engine may count the template as reached, because every object is in place.
    pub(crate) fn mark_possibly_reached(&mut self, evaluation: &Evaluation) {
        for (record, roster) in &mut self.0 {
            let mut groups = evaluation.groups.iter();
            let group = groups.find(|group| group.record == *record && group.is_wanted);
            let stays =
                |name: &SmolStr| group.is_some_and(|group| group.members.contains_key(name));
            roster.members.retain(|name, _| stays(name));
            let listed = group.map(|_| &roster.proposal.entries);
            let is_dropped = |entry: &SmolStr| listed.is_none_or(|all| !all.contains_key(entry));
            (roster.tried).extend(roster.bound.extract_if(.., |entry, _| is_dropped(entry)));
            if group.is_some() {
                roster.removed = roster.removed.either(&roster.proposal.removed);
            }
        }
    }

    pub(crate) fn mark_reached(&mut self, evaluation: &Evaluation) {
        for group in evaluation.groups.iter().filter(|group| group.is_wanted) {
            self.0.entry(group.record).or_default().mark_reached(group);
        }
    }
}

impl Roster {
    /// The first `count` names that are not removed. A name that may be removed counts if the stack
    /// lists it as current.
    pub(crate) fn members(&self, count: u8, current: &BTreeSet<&str>) -> Vec<SmolStr> {
        let UncertainNames { surely, maybe } = &self.proposal.removed;
        let names = (0..=u8::MAX).map(|number| number.to_smolstr());
        let is_left = |name: &SmolStr| !maybe.contains(name) || current.contains(name.as_str());
        let names = names.filter(|name| !surely.contains(name) && is_left(name));
        names.take(count.into()).collect()
    }

    /// Whether the model knows the members without looking at the stack.
    pub(crate) fn is_exact(&self) -> bool {
        self.proposal.removed.maybe.is_empty()
    }

    pub(crate) fn was_reached(&self) -> bool {
        self.was_reached
    }

    /// An entry that matches no member while the group shrinks. Such a request must fail.
    pub(crate) fn stray(&self) -> Option<&SmolStr> {
        self.proposal.stray.as_ref()
    }

    fn forward(&mut self, entries: impl Iterator<Item = SmolStr>, group: &Group) -> Proposal {
        let mut proposal = Proposal::default();
        if !group.resets {
            proposal.removed = self.removed.clone();
        }
        let mut is_doubtful = false;
        for entry in entries {
            let names = self.bound.get(&entry).cloned().unwrap_or_else(|| {
                let (now, before) = (self.bind(&entry), self.tried.get(&entry));
                let is_stray = now == UncertainNames::default() && before.is_none();
                if is_stray && usize::from(group.count) < self.members.len() {
                    proposal.stray = Some(entry.clone());
                }
                let names = before.map_or_else(|| now.clone(), |before| now.either(before));
                is_doubtful |= names.surely.is_empty();
                names
            });
            proposal.removed.add(&names);
            proposal.entries.insert(entry, names);
        }
        proposal.may_fail = is_doubtful;
        // A request that has to fail binds nothing, so the same request fails again.
        if proposal.stray.is_none() {
            let new =
                (proposal.entries.iter()).filter(|(entry, _)| !self.bound.contains_key(*entry));
            (self.tried).extend(new.map(|(entry, names)| (entry.clone(), names.clone())));
        }
        proposal
    }

    fn back(&self, entries: impl Iterator<Item = SmolStr>, direction: Direction) -> Proposal {
        let any = UncertainNames {
            surely: Ids::new(),
            maybe: NAMES.map(|number| number.to_smolstr()).collect(),
        };
        let is_known = self.was_reached && direction == Direction::Back;
        let bind = |entry: SmolStr| {
            let names = self.bound.get(&entry).filter(|_| is_known).unwrap_or(&any);
            (entry, names.clone())
        };
        Proposal {
            entries: entries.map(bind).collect(),
            removed: if is_known { &self.removed } else { &any }.clone(),
            ..Proposal::default()
        }
    }

    /// The members that a new entry may mean.
    fn bind(&self, entry: &SmolStr) -> UncertainNames {
        let as_name = Ids::from_iter(entry.parse::<u8>().ok().map(|_| entry.clone()));
        if self.proposal.traversal.is_none() && self.aliases.is_empty() {
            return UncertainNames {
                surely: as_name,
                maybe: Ids::new(),
            };
        }
        let meant = self.aliases.iter().filter(|(alias, _)| alias == entry);
        let mut maybe = Ids::from_iter(meant.map(|(_, name)| name.clone()));
        if self.members.is_empty() || self.removed.has(entry) {
            maybe.extend(as_name);
        }
        let mut members = self.members.iter();
        let member = members.find(|(name, ids)| *name == entry || ids.contains(entry));
        match member {
            Some(_) if maybe.len() == 1 => UncertainNames {
                surely: maybe,
                maybe: Ids::new(),
            },
            _ => UncertainNames {
                surely: Ids::new(),
                maybe,
            },
        }
    }

    fn mark_reached(&mut self, group: &ExpectedGroup) {
        let number = |name: &SmolStr| name.parse::<u8>().ok();
        let highest = group.members.keys().filter_map(number).max();
        let is_member = |name: &SmolStr| group.members.contains_key(name);
        self.removed = self.proposal.removed.clone();
        self.removed.maybe.retain(|name| !is_member(name));
        let skipped = (self.removed.maybe).extract_if(.., |name| number(name) < highest);
        self.removed.surely.extend(skipped);
        self.bound = self.proposal.entries.clone();
        for names in self.bound.values_mut() {
            names.maybe.retain(|name| !is_member(name));
        }
        self.tried.clear();
        self.was_reached = true;
        for (name, id) in &group.members {
            self.members
                .entry(name.clone())
                .or_default()
                .extend(id.clone());
        }
    }
}

impl UncertainNames {
    fn has(&self, name: &str) -> bool {
        self.surely.contains(name) || self.maybe.contains(name)
    }

    fn add(&mut self, other: &Self) {
        self.surely = &self.surely | &other.surely;
        self.maybe = &(&self.maybe | &other.maybe) - &self.surely;
    }

    /// Combines two alternatives, of which only one is the real set.
    fn either(&self, other: &Self) -> Self {
        let surely = &self.surely & &other.surely;
        let all = [&self.surely, &self.maybe, &other.surely, &other.maybe];
        let maybe = &Ids::from_iter(all.into_iter().flatten().cloned()) - &surely;
        Self { surely, maybe }
    }
}
