//! Stops an edit of a chain's list from giving a retained object to another member's template.
//!
//! A member is identified by its position. Adding or removing a type therefore updates each later
//! nested stack to its neighbour's template, whose policies then replace its own.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::stack::model::{NestedStack, Object};
use crate::stack::template::{Definition, DeletionPolicy, Kind, Scope, name_of};
use crate::stack::{Phase, Resource, TemplateFault};
use crate::store::View;

/// Finds the first member of a chain that has an object to keep, and either gets another member's
/// template or passes its own on.
pub(super) fn harmful_shift(
    view: &View,
    scope: &Scope<'_>,
    chain: &NestedStack,
    members: &[Definition],
) -> Option<TemplateFault> {
    let before = stored_templates(view, chain);
    let nested = members.iter().filter(|new| new.kind == Kind::Template);
    let after = BTreeMap::from_iter(nested.map(|new| (&new.name, new)));
    let stays = |path: &SmolStr, file: &SmolStr| {
        before.get(path) == Some(&file)
            && after
                .get(path)
                .is_some_and(|new| new.resource_type == *file)
    };
    let changed = || (after.values()).filter(|new| !stays(&new.name, &new.resource_type));
    let arriving = BTreeSet::from_iter(changed().map(|new| &new.resource_type));
    let leaving = before.iter().filter(|(path, file)| !stays(path, file));
    let leaving = BTreeSet::from_iter(leaving.map(|(_, file)| *file));
    let in_use = BTreeSet::from_iter(before.values().copied());

    let is_shifted = |new: &Definition, old: &SmolStr| {
        arriving.contains(old)
            || leaving.contains(&new.resource_type)
            // Members may take up a new version of their template one at a time.
            || (in_use.contains(&new.resource_type) && !declares_policy(scope, new))
    };
    let harmed = changed().find(|new| {
        (before.get(&new.name)).is_some_and(|old| is_shifted(new, old))
            && Resource::under(view, chain.root, &new.name).any(|record| is_kept(view, record))
    })?;
    let member = name_of(&harmed.name).to_owned();
    Some(TemplateFault::ShiftedMember { member })
}

/// The template of each member that has a nested stack, by path. The type is read from the object,
/// because the record masks a hidden one.
fn stored_templates<'v>(view: &'v View, chain: &NestedStack) -> BTreeMap<&'v SmolStr, &'v SmolStr> {
    (view.lookup(Resource::LIVE_BY_OWNER, &chain.owner))
        .filter(|record| record.notes.kind == Kind::Template)
        .filter(|record| record.state != Phase::INIT_COMPLETE)
        .filter_map(|record| {
            let object = Object::get(view, record.object())?;
            Some((&record.name, &object.resource_type))
        })
        .collect()
}

fn is_kept(view: &View, record: &Resource) -> bool {
    let exists = record.is_live() && (record.physical_id.is_some() || record.is_busy());
    let object = Object::get(view, record.object()).filter(|_| exists);
    object.is_some_and(|object| object.policy.in_force() != DeletionPolicy::Delete)
}

fn declares_policy(scope: &Scope<'_>, member: &Definition) -> bool {
    let file = member.nesting.as_ref().map(|nesting| &nesting.file);
    let template = file.and_then(|file| scope.library.template(file, scope.limits).ok());
    template.is_some_and(|template| template.may_keep_objects())
}
