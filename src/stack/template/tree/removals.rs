//! Binding the entries of a group's removal list to its members.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::group::Group;
use crate::stack::template::TemplateFault;

/// The names that a group does not use.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Removals {
    pub(crate) names: BTreeSet<SmolStr>,
    /// The member that each entry of a removal list was bound to when it was first listed.
    pub(crate) entries: BTreeMap<SmolStr, Option<SmolStr>>,
    /// The count that went with them.
    pub(crate) count: usize,
    /// The largest count since the last template that was reached. A group with fewer members shrinks.
    pub(crate) largest: usize,
}

/// The stored members of a group that each name, present id or earlier id could mean.
pub(crate) type Roll = BTreeMap<SmolStr, BTreeSet<SmolStr>>;

impl Group<'_> {
    /// What a new group removes. It takes any name.
    pub(crate) fn first_removals(&self) -> Removals {
        let listed = || self.removals.iter().flatten().cloned();
        Removals {
            names: listed().collect(),
            entries: listed().map(|entry| (entry.clone(), Some(entry))).collect(),
            count: self.count.unwrap_or_default(),
            largest: self.count.unwrap_or_default(),
        }
    }

    /// What a stored group removes, given what it has `removed` for good and what its last request
    /// `proposed`. An entry that is new is bound now. If that might remove the wrong member, the entry is
    /// bound to nothing and a fault is given too.
    pub(crate) fn next_removals(
        &self,
        removed: &Removals,
        proposed: &Removals,
        roll: impl FnOnce() -> Roll,
    ) -> (Removals, Option<TemplateFault>) {
        let Some(listed) = &self.removals else {
            return (proposed.clone(), None);
        };
        let (mut removals, mut fault, roll) = (Removals::default(), None, LazyCell::new(roll));
        removals.count = self.count.unwrap_or(proposed.count);
        removals.largest = removals.count.max(proposed.largest);
        let shrinks = self.count.is_some_and(|count| count < proposed.largest);
        for (entry, position) in listed.iter().zip(1..) {
            let proposed = proposed.entries.get(entry);
            // An entry that matched nothing in a request that was never reached still matches nothing, and
            // is refused if this request shrinks the group.
            let bound = (removed.entries.get(entry)).or(proposed.filter(|name| name.is_some()));
            let name = bound.cloned().unwrap_or_else(|| {
                let matches = roll.get(entry).filter(|_| proposed.is_none());
                match Vec::from_iter(matches.into_iter().flatten().take(2))[..] {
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
        if !self.resets_removals {
            removals.names.extend(removed.names.iter().cloned());
        }
        // An entry that is listed again means the same member for as long as that stays removed.
        let is_removed = |name: &SmolStr| removals.names.contains(name);
        let kept = (removed.entries.iter()).filter(|(_, name)| name.iter().any(is_removed));
        (removals.entries).extend(kept.map(|(entry, name)| (entry.clone(), name.clone())));
        (removals, fault)
    }
}
