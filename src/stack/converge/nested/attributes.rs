//! Storing what an owner's readers get of its nested stack.

use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::{self, Data, DataMap};
use crate::stack::model::nested::NestedStack;
use crate::stack::model::rows::owned_by;
use crate::stack::model::template::member::Member;
use crate::stack::template::{Attributes, Kind, Resolver};
use crate::stack::{Operation, Progress, Resource, ResourceId, ResourceValues};
use crate::stack::{StackId, StackLimits};
use crate::store::{Transaction, View};

/// For an owner whose members are all done. `spent` is what the request's functions have cost so far, and
/// it gives what they have afterwards.
pub(super) fn store_attributes(
    tx: &mut Transaction<'_>,
    member: &Member,
    spent: usize,
) -> Result<usize, Error> {
    let view = &**tx;
    let Some(nested) = member.serving.and_then(|id| view.peek::<NestedStack>(&id)) else {
        return Ok(spent);
    };
    let mut resolver = Resolver::new(view.setting::<StackLimits>(), |name: &SmolStr| {
        Member::target(view, member.stack, name)
    });
    resolver.budget.spent = spent;
    let attributes = (member.contents(view, &nested.outputs)).attributes(&mut resolver);
    let (owner, spent) = (nested.owner, resolver.budget.spent);
    store(tx, member, owner, attributes).map(|()| spent)
}

/// Passes attributes that changed outside a request up to the outputs that read them. `paths` are the
/// owners', each before its own.
pub(in crate::stack::converge) fn refresh_owners<'p>(
    tx: &mut Transaction<'_>,
    stack: StackId,
    paths: impl Iterator<Item = &'p str>,
) -> Result<(), Error> {
    let mut spent = 0;
    for path in paths.map(SmolStr::from) {
        let Some(member) = Member::of(tx, stack, &path).cloned() else {
            continue;
        };
        // After a failed replacement, outputs read the owner that was to go.
        let owners = Resource::named(tx, stack, &path)
            .filter(|owner| owner.notes.kind == member.definition.kind);
        for owner in Vec::from_iter(owners.cloned()) {
            spent = refresh(tx, &member, &owner, spent)?;
        }
    }
    Ok(())
}

pub(in crate::stack::converge) fn refresh_every_owner(
    tx: &mut Transaction<'_>,
    stack: StackId,
) -> Result<(), Error> {
    let owners = owned_by::<Member, _, _>(tx, &stack)
        .rev()
        .filter(|it| it.definition.kind.is_owner());
    let paths: Vec<_> = owners.map(|it| it.name().clone()).collect();
    refresh_owners(tx, stack, paths.iter().map(SmolStr::as_str))
}

/// For one record of an owner, whose request may have stopped anywhere.
fn refresh(
    tx: &mut Transaction<'_>,
    member: &Member,
    owner: &Resource,
    spent: usize,
) -> Result<usize, Error> {
    let view = &**tx;
    let Some((nested, before)) =
        (view.peek::<NestedStack>(&owner.id)).zip(view.peek::<ResourceValues>(&owner.id))
    else {
        return Ok(spent);
    };
    let is_serving = member.serving == Some(owner.id);
    let mut contents = member.contents(view, &nested.outputs);
    if !is_serving {
        let inside = view.lookup(Resource::LIVE_BY_OWNER, &owner.id);
        contents.members = inside.map(|record| &record.name).collect();
        contents.members.sort_unstable();
        contents.members.dedup();
    }
    if owner.notes.kind == Kind::Group {
        (contents.members).retain(|name| last_in_service(view, owner, name).is_some());
    }
    let mut resolver = Resolver::new(view.setting::<StackLimits>(), |name: &SmolStr| {
        Some(last_in_service(view, owner, name)?.target())
    });
    resolver.budget.spent = spent;
    let mut attributes = contents.attributes(&mut resolver);
    if !is_serving || owner.state.progress != Progress::Complete {
        keep_unreadable(&mut attributes, before.attributes.data());
    }
    let spent = resolver.budget.spent;
    store(tx, member, owner.id, attributes).map(|()| spent)
}

/// An object that is missing or going still counts, for want of a better: a removal policy finds its
/// member by the id.
fn last_in_service<'a>(
    view: &'a View,
    owner: &Resource,
    name: &SmolStr,
) -> Option<&'a ResourceValues> {
    let serving = Member::of(view, owner.stack, name).and_then(|member| member.serving);
    let record = Resource::named(view, owner.stack, name)
        .filter(|it| it.notes.owner == Some(owner.id))
        .filter(|it| it.is_created() || it.state.operation == Operation::Delete)
        .max_by_key(|it| (it.is_created(), !it.missing, Some(it.id) == serving, it.id))?;
    view.peek(&record.id).map(|values| &**values)
}

/// A template that was not reached may read what was never made. Such an attribute stays as it was.
fn keep_unreadable(attributes: &mut Attributes, before: &Data) {
    let mut values = attributes.values.entries().unwrap_or_default().to_vec();
    attributes.failures.retain(|(name, _)| {
        let kept = before.get(name);
        values.extend(kept.map(|value| (name.clone(), value.clone())));
        kept.is_none()
    });
    attributes.values = Data::unsorted_map(values);
}

fn store(
    tx: &mut Transaction<'_>,
    member: &Member,
    owner: ResourceId,
    attributes: Attributes,
) -> Result<(), Error> {
    let Some(before) = tx.get::<ResourceValues>(&owner) else {
        return Ok(());
    };
    let values = ResourceValues {
        attributes: DataMap::new(attributes.values),
        failures: attributes.failures,
        secrecy: before.secrecy.max(attributes.secrecy),
        ..ResourceValues::clone(&before)
    };
    if values != *before {
        data::put(tx, values)?;
        Member::unsettle(tx, member.stack, member.name())?;
    }
    Ok(())
}
