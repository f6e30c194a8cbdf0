//! The one place that decides whether an object may be deleted.
//!
//! [`fate`] reads a view and changes nothing. It runs when a delete is queued, at every claim of
//! the delete, in previews and in the invariant check. Only `fate` can make a [`Permit`], and
//! building a delete requires a permit.

use std::cmp::Reverse;

use smol_str::SmolStr;

use crate::stack::model::{
    Creating, Member, Object, Policy, Request, RunStage, SetKind, SlotSet, Submission, UseNode,
};
use crate::stack::{Action, DeletionPolicy, Phase, Resource, ResourceId, Stack};
use crate::store::{Row, View};

/// The gate's decision on an object that its stack no longer wants.
pub(crate) enum Fate {
    Delete(Permit),
    /// The object stays in the cloud, and its records end. `is_assumed` means that the policy could
    /// not be evaluated.
    Retain {
        is_assumed: bool,
    },
    /// There is no object to delete, so the records just end.
    Forget,
    /// The object stays listed for now.
    Hold(Hold),
}

#[derive(PartialEq)]
pub(crate) enum Hold {
    /// The uses of leftovers are not all known yet.
    Unplanned,
    /// An action is in flight on this record of the object.
    Busy(ResourceId),
    /// A rollback deletes nothing that is older than its request.
    Spared,
    Used,
    /// The object serves a name, or may be about to.
    Serves,
    /// The given record has failed, but another record has created the same object successfully.
    Healthy,
    /// The object is an owner whose nested stack is not empty yet.
    Contents,
    /// Another stack, named here, has adopted the object.
    Adopted(SmolStr),
    /// A create in flight may report this object's id.
    Creating,
}

/// Permission to delete one object.
pub(crate) struct Permit {
    record: Row<Resource>,
    object: Row<Object>,
    policy: DeletionPolicy,
}

impl Permit {
    /// The record whose state shows the delete.
    pub(crate) fn record(&self) -> &Resource {
        &self.record
    }

    pub(crate) fn object(&self) -> &Object {
        &self.object
    }

    pub(crate) fn policy(&self) -> DeletionPolicy {
        self.policy
    }
}

/// Decides the fate of a record's object. Before the template is reached, a call means that the
/// host wants the object deleted first, to make way for its replacement.
pub(crate) fn fate(view: &View, request: &Request, record: &Row<Resource>) -> Fate {
    decide(view, request, record).unwrap_or_else(Fate::Hold)
}

fn decide(view: &View, request: &Request, record: &Row<Resource>) -> Result<Fate, Hold> {
    let require = |holds: bool, or_else: Hold| holds.then_some(()).ok_or(or_else);
    require(request.run.stage != RunStage::Reached, Hold::Unplanned)?;
    let (id, is_delete_first) = (record.object(), !request.is_reached());
    // When a delete is claimed again, the record is busy with that same delete. Ignore it.
    let is_under_way = record.state == Phase::DELETE_IN_PROGRESS;
    let busy = Resource::busy_on(view, id).find(|busy| !is_under_way || busy.id != record.id);
    busy.map_or(Ok(()), |busy| Err(Hold::Busy(busy.id)))?;
    let object = Object::get(view, id).filter(|object| object.may_exist());
    if let Some(object) = object {
        require(!request.spares(object.created_in), Hold::Spared)?;
        let mut users = UseNode::using(view, id.into());
        require(is_delete_first || users.next().is_none(), Hold::Used)?;
    }
    let records = || Resource::of_object(view, id);
    let mut others = records().filter(|other| !is_delete_first || other.name != record.name);
    require(!others.any(|other| may_serve(view, other)), Hold::Serves)?;
    let Some(object) = object else {
        return Ok(Fate::Forget);
    };
    let is_whole = record.is_created() || is_under_way;
    let has_whole = || records().any(|other| other.is_created());
    require(!is_delete_first || is_whole || !has_whole(), Hold::Healthy)?;
    let is_empty = || (view.lookup(Resource::LIVE_BY_OWNER, &record.id).next()).is_none();
    require(!object.kind.is_owner() || is_empty(), Hold::Contents)?;

    let policy = policy_in_force(view, object);
    let creating = request.run.creating.get(&object.resource_type);
    if policy.in_force() == DeletionPolicy::Retain {
        // If the records ended now, a create that reported this object would treat it as new, and
        // the retention would be lost.
        require(creating.is_none(), Hold::Creating)?;
        let is_assumed = policy.value != DeletionPolicy::Retain;
        return Ok(Fate::Retain { is_assumed });
    }
    if !object.is_host_served() {
        return Ok(Fate::Forget);
    }
    adopter(view, object).map_or(Ok(()), |stack| Err(Hold::Adopted(stack)))?;
    let of_type = || (record.stack, object.resource_type.clone());
    let may_be_reported = match is_delete_first {
        true => view.lookup(Action::CREATING, &of_type()).next().is_some(),
        false => creating == Some(&Creating::ToKeep),
    };
    // A delete that has started may continue, because a create that reports its object is followed
    // by a check.
    require(!may_be_reported || is_under_way, Hold::Creating)?;
    let best = records().max_by_key(|other| (other.is_created(), Reverse(other.id)));
    Ok(Fate::Delete(Permit {
        record: best.filter(|_| !is_delete_first).unwrap_or(record).clone(),
        object: object.clone(),
        policy: policy.value,
    }))
}

/// Whether a record serves its name, or still may. A pending member can choose any of its records.
fn may_serve(view: &View, record: &Resource) -> bool {
    Member::of(view, record.stack, &record.name).is_some_and(|member| {
        member.serving == Some(record.id)
            || SlotSet::of(record.stack, SetKind::Pending).contains(view, member.slot)
    })
}

/// The safest among an object's own policy and the policies of its owners that are being removed.
pub(crate) fn policy_in_force(view: &View, object: &Object) -> Policy {
    let owners = Resource::of_object(view, object.id).flat_map(|record| record.owners(view));
    let protecting = owners.filter_map(|owner| {
        let policy = Object::get(view, owner.object())?.policy;
        (policy.in_force() != DeletionPolicy::Delete && !owner.is_serving(view)).then_some(policy)
    });
    protecting.fold(object.policy, Policy::or_safer)
}

/// The name of another stack that has adopted the object by `external_id`, or whose template is
/// about to.
pub(crate) fn adopter(view: &View, object: &Object) -> Option<SmolStr> {
    let name = (object.resource_type.clone(), object.physical_id.clone()?);
    let named = (view.lookup(Member::ADOPTING, &name)).map(|member| member.stack);
    let records = (view.lookup(Object::EXTERNAL, &name))
        .flat_map(|adopted| Resource::of_object(view, adopted.id))
        .filter(|record| record.notes.is_external);
    let adopting = (view.lookup(Submission::ADOPTING, &name)).filter_map(|template| {
        let stack = view.peek::<Stack>(&template.adopts.as_ref()?.0)?;
        let is_reached = view.peek::<Request>(&stack.id)?.is_reached();
        (stack.template == Some(template.id) && !is_reached).then_some(stack.id)
    });
    let mut stacks = (named.chain(adopting)).chain(records.map(|record| record.stack));
    let other = stacks.find(|stack| Some(*stack) != object.stack)?;
    Some((view.peek::<Stack>(&other)).map_or_else(SmolStr::default, |stack| stack.name.clone()))
}
