//! Stops an edit of a chain's list from costing an object that is to be kept.
//!
//! A member is identified by its position. Adding or removing a type therefore updates each later
//! nested stack to its neighbour's template, whose policies then replace its own. Such a shift does
//! not always show in the types, so no change of template may weaken a policy.

use smol_str::SmolStr;

use crate::stack::converge::objects::policies_under;
use crate::stack::model::{NestedStack, Object, Policy};
use crate::stack::template::{Definition, DeletionPolicy, Kind, Purpose, Scope, name_of};
use crate::stack::{Resource, TemplateFault};
use crate::store::View;

/// Finds the first member of a chain that has an object to keep, and is either shifted or gets a
/// template that would weaken the object's policy.
pub(super) fn harmful_change(
    view: &View,
    scope: &Scope<'_>,
    chain: &NestedStack,
    members: &[Definition],
) -> Option<TemplateFault> {
    let kept_under = |member: &str| {
        Resource::under(view, chain.root, member)
            .filter_map(|record| Some((&record.name, keeping_policy(view, record)?)))
    };
    let has_kept = |member: &str| kept_under(member).next().is_some();
    let nested = members.iter().filter(|new| new.kind == Kind::Template);
    let listed = (nested.clone()).map(|new| (new.name.clone(), new.resource_type.clone()));
    let shifted = chain.shifted_members(view, &listed.collect());
    if let Some(harmed) = shifted.iter().find(|member| has_kept(member)) {
        let member = name_of(harmed).to_owned();
        return Some(TemplateFault::ShiftedMember { member });
    }

    let stored = chain.member_templates(view);
    let is_changed =
        |new: &Definition| (stored.get(&new.name)).is_some_and(|old| *old != new.resource_type);
    let at_risk = Vec::from_iter(nested.filter(|new| is_changed(new) && has_kept(&new.name)));
    let coming = policies_under(view, chain.root, scope.library, at_risk.iter().copied());
    let is_weakened = |path: &SmolStr, policy: Policy| match coming.get(path) {
        // An object that leaves its template is removed under the policy that it has.
        None => false,
        Some(Some(new)) => new.or_safer(policy.in_force()) != *new,
        Some(None) => {
            policy.value != DeletionPolicy::Delete && scope.purpose == Purpose::Deployment
        }
    };
    at_risk.iter().find_map(|new| {
        let (path, _) = kept_under(&new.name)
            .find(|(path, policy)| !policy.is_by_host() && is_weakened(path, *policy))?;
        Some(TemplateFault::WeakenedPolicy {
            member: name_of(&new.name).to_owned(),
            resource: path.to_string(),
        })
    })
}

/// The policy of a record's object, if the object may exist and a delete would keep it.
fn keeping_policy(view: &View, record: &Resource) -> Option<Policy> {
    let exists = record.is_live() && (record.physical_id.is_some() || record.is_busy());
    let policy = Object::get(view, record.object())
        .filter(|_| exists)?
        .policy;
    (policy.in_force() != DeletionPolicy::Delete).then_some(policy)
}
