//! Stops an edit of a chain's list from giving a retained object to another member's template.
//!
//! A member is identified by its position. Adding or removing a type therefore updates each later
//! nested stack to its neighbour's template, whose policies then replace its own.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::stack::model::{MASK, NestedStack};
use crate::stack::template::{Definition, DeletionPolicy, Kind, Scope, name_of};
use crate::stack::{Phase, Resource, TemplateFault};
use crate::store::View;

/// Finds the first member of a chain that moves to another template, and has an object to keep.
pub(super) fn harmful_shift(
    view: &View,
    scope: &Scope<'_>,
    chain: &NestedStack,
    members: &[Definition],
) -> Option<TemplateFault> {
    let stored = view.lookup(Resource::LIVE_BY_OWNER, &chain.owner);
    let before = BTreeMap::from_iter(stored.map(|record| (&record.name, &**record)));
    let after = BTreeMap::from_iter(members.iter().map(|member| (&member.name, member)));
    let keeps_type = |path: &SmolStr| match (before.get(path), after.get(path)) {
        (Some(old), Some(new)) => *old.resolved() == new.resource_type || old.resolved() == MASK,
        _ => false,
    };
    let changed = || members.iter().filter(|new| !keeps_type(&new.name));
    let arriving = BTreeMap::from_iter(changed().map(|new| (&new.resource_type, new)));
    let leaving = before.values().filter(|old| !keeps_type(&old.name));
    let leaving = BTreeSet::from_iter(leaving.map(|old| old.resolved()));

    let is_harmed = |new: &&Definition| {
        let Some(old) = before.get(&new.name) else {
            return false;
        };
        let moved = arriving.get(old.resolved());
        if (old.notes.kind, new.kind) != (Kind::Template, Kind::Template)
            || (moved.is_none() && !leaving.contains(&new.resource_type))
        {
            return false;
        }
        // This request may be the one that adds a policy to the member's former template.
        let gains_policy = moved.is_some_and(|moved| declares_policy(scope, moved));
        Resource::under(view, chain.root, &new.name)
            .filter(|record| record.is_live() && record.state != Phase::INIT_COMPLETE)
            .any(|record| gains_policy || record.deletion_policy != DeletionPolicy::Delete)
    };
    let member = name_of(&changed().find(is_harmed)?.name).to_owned();
    Some(TemplateFault::ShiftedMember { member })
}

fn declares_policy(scope: &Scope<'_>, member: &Definition) -> bool {
    let file = member.nesting.as_ref().map(|nesting| &nesting.file);
    let template = file.and_then(|file| scope.library.template(file, scope.limits).ok());
    template.is_some_and(|template| template.may_keep_objects())
}
