//! Merges the values that format 2 stored per record into one row per object.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::{Requirements, Tombstone};
use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data::{self, DataMap};
use crate::stack::model::{NestedStack, Object, Policy, Presence, erase_owned, owned_by, referred};
use crate::stack::{
    Action, ActionKind, ObjectId, Operation, Phase, Progress, Resource, ResourceId, StackEvent,
};
use crate::store::{Row, Transaction};

/// The reason that formats 1 and 2 gave a record whose update was declined.
const NEEDS_REPLACEMENT: &str = "needs replacement";

pub(super) fn convert(
    traversal: &mut Traversal<'_, '_>,
    records: &[Row<Resource>],
) -> Result<(), Error> {
    let mut objects = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        let Some(values) = traversal.tx.get::<Object>(&record.id) else {
            continue;
        };
        let name = values
            .physical_id
            .clone()
            .filter(|_| values.is_host_served());
        let name = name
            .map(|id| (record.resolved().clone(), id))
            .ok_or(record.id);
        objects.entry(name).or_default().push((record, values));
    }
    for of_object in objects.into_values() {
        merge(traversal.tx, traversal.stack.traversal, of_object)?;
    }
    actions(traversal)?;
    note_deletes_that_made_way(traversal, records)?;
    for record in records {
        (traversal.tx).modify(&record.id, |record: &mut Resource| {
            record.notes.policy_is_newer = None
        })?;
    }
    tombstones(traversal)
}

/// Stores one object for the records that share it. `traversal` is the running traversal.
fn merge(
    tx: &mut Transaction<'_>,
    traversal: u64,
    mut records: Vec<(&Row<Resource>, Row<Object>)>,
) -> Result<(), Error> {
    // Sort the record with the most reliable view of the object last.
    records.sort_by_key(|(record, values)| {
        (
            record.is_live(),
            !record.missing,
            record.state != Phase::CREATE_FAILED,
            values.modified_revision(),
        )
    });
    let Some((last, values)) = records.last() else {
        return Ok(());
    };
    let mut object = Object {
        stack: Some(last.stack),
        resource_type: last.resolved().clone(),
        presence: match last.state {
            Phase::DELETE_COMPLETE if last.reason.is_empty() => Presence::Gone,
            _ if last.missing => Presence::Missing,
            _ => Presence::Present,
        },
        attributes: DataMap::default(),
        is_in_doubt: None,
        failures: None,
        ..Object::clone(values)
    };
    let is_alike =
        |record: &Resource| (record.is_live(), record.missing) == (last.is_live(), last.missing);
    for (record, values) in records.iter().filter(|(record, _)| is_alike(record)) {
        object.policy = object.policy.or_safer(policy_of(record, traversal));
        object.created_in = object.created_in.min(values.created_in);
        object.secrecy = object.secrecy.max(values.secrecy);
        object.is_external |= values.is_external;
        object.is_outdated |= values.is_outdated;
        // An owner's attributes are now read from its contents.
        if !object.kind.is_owner() {
            object
                .attributes
                .extend(values.attributes.entries().to_vec());
        }
        let is_in_doubt = values.is_in_doubt == Some(true) || record.state == Phase::DELETE_FAILED;
        if is_in_doubt && object.is_host_served() && object.presence == Presence::Present {
            object.presence = Presence::Doubtful;
        }
    }
    let id = object.id;
    // The object is stored first, so that the large values which it shares with the others stay
    // stored.
    data::write(tx, object)?;
    for (record, values) in &records {
        tx.modify(&record.id, |record: &mut Resource| {
            record.notes.object = Some(id).filter(|id| id.0 != record.id);
            record.notes.is_external = values.is_external;
            record.deletion_policy = values.inputs.traits.deletion_policy;
        })?;
        if record.id != id.0 {
            data::erase::<Object>(tx, &record.id)?;
        }
    }
    let was_complete = last.state.progress == Progress::Complete
        || tx
            .peek::<Requirements>(&last.id)
            .is_some_and(|required| !required.inside.is_empty());
    match tx
        .get::<NestedStack>(&last.id)
        .filter(|_| was_complete && last.replaces.is_some())
    {
        Some(nested) => data::write(
            tx,
            NestedStack {
                is_created: true,
                ..NestedStack::clone(&nested)
            },
        ),
        None => Ok(()),
    }
}

fn policy_of(record: &Resource, traversal: u64) -> Policy {
    Policy {
        value: record.deletion_policy,
        set_in: if record.notes.policy_is_newer == Some(true) {
            traversal
        } else {
            0
        },
        undecided_in: None,
    }
}

/// Gives each action in flight an object row. In format 2, a create or an adoption had no row until
/// its report.
fn actions(traversal: &mut Traversal<'_, '_>) -> Result<(), Error> {
    let stack = traversal.stack.id;
    let unclaimed = Action::unclaimed(traversal.tx, &stack);
    let actions = traversal
        .tx
        .lookup(Action::IN_FLIGHT, &stack)
        .chain(unclaimed);
    for action in Vec::from_iter(actions.cloned()) {
        let mut record = Resource::clone(&*referred(traversal.tx, &action.resource)?);
        let is_first = Object::get(traversal.tx, record.object()).is_none();
        record.notes.is_external |= is_first && action.kind() == ActionKind::Check;
        if is_first && action.claimed_at.is_some() {
            let mut object = traversal.expected_object(&record, &action);
            object.policy = policy_of(&record, traversal.stack.traversal);
            if record.notes.is_external {
                object = traversal.identify(
                    &mut record,
                    object,
                    action.physical_id.clone(),
                    action.id,
                )?;
            }
            data::write(traversal.tx, object)?;
        }
        if action.kind() == ActionKind::Delete && action.claimed_at.is_some() {
            let mut delete = Action::clone(&action);
            delete.deletes = Some(record.object());
            data::write(traversal.tx, delete)?;
        }
        traversal.tx.write(record)?;
    }
    Ok(())
}

/// Flags the records of delete-first deletes, so that their objects can serve again if the delete
/// fails. Format 2 did not record these deletes. Each is recognised because it followed a declined
/// update, and left its name with no other object.
fn note_deletes_that_made_way(
    traversal: &mut Traversal<'_, '_>,
    records: &[Row<Resource>],
) -> Result<(), Error> {
    let (tx, stack) = (&mut *traversal.tx, traversal.stack.id);
    let mut declined = BTreeSet::new();
    for event in owned_by::<StackEvent, _, _>(tx, &stack) {
        match (event.resource, event.state.operation) {
            (None, _) | (_, Operation::Delete | Operation::Check) => {}
            (Some(id), _) if event.reason == NEEDS_REPLACEMENT => _ = declined.insert(id),
            (Some(id), _) => _ = declined.remove(&id),
        }
    }
    let created = records.iter().filter(|record| record.is_created());
    let served = BTreeSet::from_iter(created.map(|record| &record.name));
    for record in records.iter().filter(|record| {
        [Phase::DELETE_IN_PROGRESS, Phase::DELETE_FAILED].contains(&record.state)
            && declined.contains(&record.id)
            && !served.contains(&record.name)
    }) {
        tx.modify(&record.id, |record: &mut Resource| {
            record.notes.made_way = true
        })?;
    }
    Ok(())
}

fn tombstones(traversal: &mut Traversal<'_, '_>) -> Result<(), Error> {
    let (tx, stack) = (&mut *traversal.tx, traversal.stack.id);
    for tombstone in Vec::from_iter(owned_by::<Tombstone, _, _>(tx, &stack).cloned()) {
        let known = Object::named(tx, stack, &tombstone.resource_type, &tombstone.physical_id);
        let mut object = match known {
            Some(known) => Object::clone(known),
            None => Object {
                id: ObjectId(ResourceId::issue(tx)?),
                stack: Some(stack),
                resource_type: tombstone.resource_type.clone(),
                physical_id: Some(tombstone.physical_id.clone()),
                presence: Presence::Gone,
                ..Object::default()
            },
        };
        object.last_change.next_action = tombstone.next_action.number();
        data::write(tx, object)?;
    }
    erase_owned::<Tombstone, _, _>(tx, &stack)
}
