//! Storing what an owner's readers get of its nested stack.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::{self, Data, DataMap};
use crate::stack::model::nested::NestedStack;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::template::member::Member;
use crate::stack::template::owned::REMOVED;
use crate::stack::template::{Attributes, AttributesRead, Contents, Kind, Resolver};
use crate::stack::{Progress, Resource, ResourceId, ResourceValues, StackId, StackLimits};
use crate::store::{Row, Transaction};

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
    store(tx, member.stack, member.name(), owner, attributes).map(|()| spent)
}

/// Passes attributes that changed outside a request up to the outputs that read them. Each owner must
/// come before its own.
pub(in crate::stack::converge) fn refresh_owners(
    tx: &mut Transaction<'_>,
    owners: Vec<Row<Resource>>,
) -> Result<(), Error> {
    (owners
        .iter()
        .try_fold(0, |spent, owner| refresh(tx, owner, spent)))
    .map(drop)
}

pub(in crate::stack::converge) fn refresh_every_owner(
    tx: &mut Transaction<'_>,
    stack: StackId,
) -> Result<(), Error> {
    let records = tx.lookup(Resource::BY_STACK, &stack);
    let mut owners = Vec::from_iter(records.filter(|it| it.notes.kind.is_owner()).cloned());
    owners.sort_by(|a, b| b.name.cmp(&a.name));
    refresh_owners(tx, owners)
}

/// Works out the same attributes again, from the records with which the owner was last complete. The
/// current template is no guide: its request may have stopped anywhere, and may not have this owner.
fn refresh(tx: &mut Transaction<'_>, owner: &Resource, spent: usize) -> Result<usize, Error> {
    let view = &**tx;
    let (Some(nested), Some(before), Some(required)) = (
        view.peek::<NestedStack>(&owner.id),
        view.peek::<ResourceValues>(&owner.id),
        view.peek::<Requirements>(&owner.id),
    ) else {
        return Ok(spent);
    };
    let members = BTreeMap::from_iter(required.inside.iter().filter_map(|id| {
        let record = view.peek::<Resource>(id);
        let record = record.filter(|it| it.is_live() && it.notes.owner == Some(owner.id))?;
        Some((&record.name, view.peek::<ResourceValues>(id)?))
    }));
    let has_all = members.len() == required.inside.len();
    // In a group's lists, the others would move up.
    if members.is_empty() || (!has_all && owner.notes.kind == Kind::Group) {
        return Ok(spent);
    }
    let mut read = AttributesRead::default();
    let known = before.attributes.entries().iter().map(|(name, _)| name);
    (known.chain(before.failures.iter().map(|(name, _)| name)))
        .for_each(|name| read.add(Some(name.clone())));
    let stored = before.attributes.data();
    let removed = stored
        .get(REMOVED)
        .and_then(Data::items)
        .unwrap_or_default();
    let contents = Contents {
        owner: &owner.name,
        kind: owner.notes.kind,
        read: &read,
        members: members.keys().copied().collect(),
        outputs: &nested.outputs,
        removed: removed.iter().filter_map(Data::as_str).collect(),
    };
    let mut resolver = Resolver::new(view.setting::<StackLimits>(), |name: &SmolStr| {
        Some(members.get(name)?.target())
    });
    resolver.budget.spent = spent;
    let mut attributes = contents.attributes(&mut resolver);
    if !has_all || owner.state.progress != Progress::Complete {
        keep_unreadable(&mut attributes, stored);
    }
    let spent = resolver.budget.spent;
    store(tx, owner.stack, &owner.name, owner.id, attributes).map(|()| spent)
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
    stack: StackId,
    path: &SmolStr,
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
        Member::unsettle(tx, stack, path)?;
    }
    Ok(())
}
