//! Binding the entries of a group's removal list to its members.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::group::Group;
use crate::stack::template::TemplateFault;

/// A group's removed members, whose names it skips.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Removals {
    pub(crate) names: BTreeSet<SmolStr>,
    /// The member that each entry of a removal list was bound to when it was first listed.
    pub(crate) entries: BTreeMap<SmolStr, Option<SmolStr>>,
    /// The group's count when these removals were computed.
    pub(crate) count: usize,
    /// The largest count since the stack last reached a template. A request with a lower count
    /// shrinks the group.
    pub(crate) largest: usize,
}

/// Maps each name, current id and earlier id to the stored group members that it could mean.
pub(crate) type MembersByAlias = BTreeMap<SmolStr, BTreeSet<SmolStr>>;

impl Group<'_> {
    /// The removals of a new group, which treats every entry as a member's name.
    pub(crate) fn first_removals(&self) -> Removals {
        let listed = || self.removals.iter().flatten().cloned();
        Removals {
            names: listed().collect(),
            entries: listed().map(|entry| (entry.clone(), Some(entry))).collect(),
            count: self.count.unwrap_or_default(),
            largest: self.count.unwrap_or_default(),
        }
    }

    /// Computes the removals of a stored group from its permanent removals (`removed`) and those of
    /// its last request (`proposed`). New entries are bound to members now. An entry that might
    /// remove the wrong member is left unbound, and a fault is returned as well.
    pub(crate) fn next_removals(
        &self,
        removed: &Removals,
        proposed: &Removals,
        roll: impl FnOnce() -> MembersByAlias,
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
            // An entry that matched nothing in an unfinished request stays unmatched, and is
            // refused if this request shrinks the group.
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
        // Keep an entry's binding while its member stays removed, so that listing it again means
        // the same member.
        let is_removed = |name: &SmolStr| removals.names.contains(name);
        let kept = (removed.entries.iter()).filter(|(_, name)| name.iter().any(is_removed));
        (removals.entries).extend(kept.map(|(entry, name)| (entry.clone(), name.clone())));
        (removals, fault)
    }
}
