//! The one place that decides whether an object may be deleted.
//!
//! [`fate`] reads a view and changes nothing. It is asked when a delete is queued, again at every claim
//! of that, by previews and by the check of invariants. Only it can make a [`Permit`], and only a permit
//! can make a delete.

use std::cmp::Reverse;

use smol_str::SmolStr;

use crate::stack::model::{
    Creating, Member, Object, Policy, Request, SetKind, SlotSet, Stage, Submission, UseNode,
};
use crate::stack::{Action, DeletionPolicy, Phase, Resource, ResourceId, Stack};
use crate::store::{Row, View};

/// What is to become of an object that its stack does not want.
pub(crate) enum Fate {
    Delete(Permit),
    /// It stays in the cloud, and its records end. It is assumed if its policy cannot be evaluated.
    Retain {
        is_assumed: bool,
    },
    /// There is nothing to delete, and its records end.
    Forget,
    /// It stays listed for now.
    Hold(Hold),
}

#[derive(PartialEq)]
pub(crate) enum Hold {
    /// The uses of leftovers are not all known yet.
    Unplanned,
    /// An action on this record of it is in flight.
    Busy(ResourceId),
    /// A rollback deletes nothing that is older than its request.
    Spared,
    Used,
    /// It serves a name, or may be about to.
    Serves,
    /// The record that asks has failed, and another record has the object whole.
    Healthy,
    /// It is an owner, and something is left inside it.
    Contents,
    /// The other stack of this name has adopted it.
    Adopted(SmolStr),
    /// A create in flight may be answered with its id.
    Creating,
}

/// Leave to delete one object.
pub(crate) struct Permit {
    record: Row<Resource>,
    object: Row<Object>,
    policy: DeletionPolicy,
}

impl Permit {
    /// The record that shows the delete.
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

/// The fate of a record's object. Until the template is reached, the only reason to ask is that the host
/// wants the object deleted first, to make way for a new one of the record's name.
pub(crate) fn fate(view: &View, request: &Request, record: &Row<Resource>) -> Fate {
    decide(view, request, record).unwrap_or_else(Fate::Hold)
}

fn decide(view: &View, request: &Request, record: &Row<Resource>) -> Result<Fate, Hold> {
    let require = |holds: bool, or_else: Hold| holds.then_some(()).ok_or(or_else);
    require(request.run.stage != Stage::Reached, Hold::Unplanned)?;
    let (id, goes_first) = (record.object(), !request.is_reached());
    // Between two attempts, the record is busy with the very delete that is being asked about.
    let is_under_way = record.state == Phase::DELETE_IN_PROGRESS;
    let busy = Resource::busy_on(view, id).find(|busy| !is_under_way || busy.id != record.id);
    busy.map_or(Ok(()), |busy| Err(Hold::Busy(busy.id)))?;
    let object = Object::get(view, id).filter(|object| object.may_exist());
    if let Some(object) = object {
        require(!request.spares(object.created_in), Hold::Spared)?;
        let mut users = UseNode::using(view, id.into());
        require(goes_first || users.next().is_none(), Hold::Used)?;
    }
    let records = || Resource::of_object(view, id);
    let mut others = records().filter(|other| !goes_first || other.name != record.name);
    require(!others.any(|other| may_serve(view, other)), Hold::Serves)?;
    let Some(object) = object else {
        return Ok(Fate::Forget);
    };
    let is_whole = record.is_created() || is_under_way;
    let has_whole = || records().any(|other| other.is_created());
    require(!goes_first || is_whole || !has_whole(), Hold::Healthy)?;
    let is_empty = || (view.lookup(Resource::LIVE_BY_OWNER, &record.id).next()).is_none();
    require(!object.kind.is_owner() || is_empty(), Hold::Contents)?;

    let policy = policy_in_force(view, object);
    let creating = request.run.creating.get(&object.resource_type);
    if policy.in_force() == DeletionPolicy::Retain {
        // Once its records have ended, a create that finds the object would take it for its own.
        require(creating.is_none(), Hold::Creating)?;
        let is_assumed = policy.value != DeletionPolicy::Retain;
        return Ok(Fate::Retain { is_assumed });
    }
    if !object.is_hosts() {
        return Ok(Fate::Forget);
    }
    adopter(view, object).map_or(Ok(()), |stack| Err(Hold::Adopted(stack)))?;
    let of_type = || (record.stack, object.resource_type.clone());
    let may_be_named = match goes_first {
        true => view.lookup(Action::CREATING, &of_type()).next().is_some(),
        false => creating == Some(&Creating::ToKeep),
    };
    // A delete that is under way goes on, since a create that names its object is followed by a check.
    require(!may_be_named || is_under_way, Hold::Creating)?;
    let best = records().max_by_key(|other| (other.is_created(), Reverse(other.id)));
    Ok(Fate::Delete(Permit {
        record: best.filter(|_| !goes_first).unwrap_or(record).clone(),
        object: object.clone(),
        policy: policy.value,
    }))
}

/// A name whose node is not done may still choose any of its records.
fn may_serve(view: &View, record: &Resource) -> bool {
    Member::of(view, record.stack, &record.name).is_some_and(|member| {
        member.serving == Some(record.id)
            || SlotSet::of(record.stack, SetKind::Pending).contains(view, member.slot)
    })
}

/// The safest of an object's own policy and the policies of its owners that are going.
pub(crate) fn policy_in_force(view: &View, object: &Object) -> Policy {
    let owners = Resource::of_object(view, object.id).flat_map(|record| record.owners(view));
    let protecting = owners.filter_map(|owner| {
        let policy = Object::get(view, owner.object())?.policy;
        (policy.in_force() != DeletionPolicy::Delete && !owner.is_serving(view)).then_some(policy)
    });
    protecting.fold(object.policy, Policy::or_safer)
}

/// Another stack that has the object by `external_id`, or whose template says that it is to.
pub(crate) fn adopter(view: &View, object: &Object) -> Option<SmolStr> {
    let name = (object.resource_type.clone(), object.physical_id.clone()?);
    let named = (view.lookup(Member::ADOPTING, &name)).map(|member| member.stack);
    let records = (view.lookup(Object::EXTERNAL, &name))
        .flat_map(|adopted| Resource::of_object(view, adopted.id))
        .filter(|record| record.notes.is_external);
    let foreseen = (view.lookup(Submission::ADOPTING, &name)).filter_map(|template| {
        let stack = view.peek::<Stack>(&template.adopts.as_ref()?.0)?;
        let is_reached = view.peek::<Request>(&stack.id)?.is_reached();
        (stack.template == Some(template.id) && !is_reached).then_some(stack.id)
    });
    let mut stacks = (named.chain(foreseen)).chain(records.map(|record| record.stack));
    let other = stacks.find(|stack| Some(*stack) != object.stack)?;
    Some((view.peek::<Stack>(&other)).map_or_else(SmolStr::default, |stack| stack.name.clone()))
}
