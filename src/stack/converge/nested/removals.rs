//! Binding the entries of a group's removal list to its members.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data;
use crate::stack::model::{InService, MemberIds, NestedStack, Object, Removals, owned_by};
use crate::stack::template::{Group, Kind, Resolver, Tolerance};
use crate::stack::{Resource, TemplateFault};
use crate::store::{Record, View};

/// What a group has removed once its list is applied. An entry that is new is bound now. If that might
/// remove the wrong member, the entry is bound to nothing and a fault is given too.
pub(super) fn bind(
    view: &View,
    nested: Option<&NestedStack>,
    group: &Group<'_>,
) -> (Removals, Option<TemplateFault>) {
    let (Some(listed), Some(nested)) = (&group.removals, nested) else {
        // A new group takes any name.
        let listed = || group.removals.iter().flatten().cloned();
        let taken = Removals {
            names: listed().collect(),
            entries: listed().map(|entry| (entry.clone(), Some(entry))).collect(),
        };
        let kept = nested.map(|nested| nested.removals().clone());
        return (kept.unwrap_or(taken), None);
    };
    let (mut removals, mut fault, mut roll) = (Removals::default(), None, None);
    for (entry, position) in listed.iter().zip(1..) {
        let bound = nested.removed.entries.get(entry);
        // A request that was never reached cannot excuse a later shrink.
        let proposed = nested.removals().entries.get(entry);
        let name = bound
            .or(proposed.filter(|name| name.is_some()))
            .cloned()
            .unwrap_or_else(|| {
                let roll = roll.get_or_insert_with(|| Roll::call(view, nested));
                let shrinks = group.count.is_some_and(|count| count < roll.size);
                let matches = roll.members.get(entry).filter(|_| proposed.is_none());
                let matches = Vec::from_iter(matches.into_iter().flatten());
                match matches[..] {
                    [name] => return Some(name.clone()),
                    [] if !shrinks => {}
                    [] => _ = fault.get_or_insert(TemplateFault::UnmatchedRemoval { position }),
                    _ => _ = fault.get_or_insert(TemplateFault::AmbiguousRemoval { position }),
                }
                None
            });
        removals.names.extend(name.clone());
        removals.entries.insert(entry.clone(), name);
    }
    if !group.resets_removals {
        removals.names.extend(nested.removed.names.iter().cloned());
    }
    // An entry that is listed again means the same member for as long as that stays removed.
    let is_removed = |name: &SmolStr| removals.names.contains(name);
    let kept = (nested.removed.entries.iter()).filter(|(_, name)| name.iter().any(is_removed));
    (removals.entries).extend(kept.map(|(entry, name)| (entry.clone(), name.clone())));
    (removals, fault)
}

/// The stored members of a group.
struct Roll {
    /// How many there are that have not been removed.
    size: usize,
    /// The members that each name, present id or earlier id could mean.
    members: BTreeMap<SmolStr, BTreeSet<SmolStr>>,
}

impl Roll {
    fn call(view: &View, group: &NestedStack) -> Self {
        let mut members = BTreeMap::<SmolStr, BTreeSet<SmolStr>>::new();
        let mut add = |entry: &str, name: &str| {
            _ = members.entry(entry.into()).or_default().insert(name.into())
        };
        let mut names = BTreeSet::new();
        for record in view.lookup(Resource::LIVE_BY_OWNER, &group.owner) {
            names.insert(record.name());
            let stored = InService::new(view, group.root, Some(record));
            let Some(object) = Object::get(view, record.object()) else {
                continue;
            };
            let mut resolver = Resolver::new(view.setting(), &stored, Tolerance::None);
            let referred =
                (object.kind == Kind::Template).then(|| resolver.physical_id(&record.name));
            let referred = referred.and_then(|id| id.ok()?.as_text().map(SmolStr::from));
            let referred = referred.filter(|id| object.physical_id.as_ref() != Some(id));
            (object.listable_id().into_iter().chain(&referred))
                .for_each(|id| add(id, record.name()));
        }
        for earlier in owned_by::<MemberIds, _, _>(view, &group.owner) {
            earlier.ids.iter().for_each(|id| add(id, &earlier.key().1));
        }
        let removed = group.removed.names.iter().map(SmolStr::as_str);
        (removed.chain(names.iter().copied())).for_each(|name| add(name, name));
        names.retain(|name| !group.removed.names.contains(*name));
        let size = names.len();
        Self { size, members }
    }
}

impl Traversal<'_, '_> {
    /// Makes for good the removals of a template that was reached, now that no rollback can undo it.
    pub(crate) fn commit_removals(&mut self) -> Result<(), Error> {
        let groups = self.tx.lookup(NestedStack::PROPOSING, &self.stack.id);
        for mut group in Vec::from_iter(groups.map(|group| NestedStack::clone(group))) {
            let owner = self.tx.peek::<Resource>(&group.owner);
            let is_in_template = owner.is_some_and(|owner| owner.is_serving(self.tx));
            if let Some(proposed) = group.proposed.take().filter(|_| is_in_template) {
                // A name that is free again starts without the ids of its old member.
                for name in group.removed.names.difference(&proposed.names) {
                    self.tx.erase::<MemberIds>(&(group.owner, name.clone()))?;
                }
                group.removed = proposed;
            }
            data::put(self.tx, group)?;
        }
        Ok(())
    }
}
