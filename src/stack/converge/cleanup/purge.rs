//! Dropping the records and stacks that nothing needs any more.

use std::collections::BTreeSet;

use crate::Error;
use crate::stack::model::{
    MemberIds, NestedStack, Object, Presence, Secret, Submission, WithheldReason, erase_owned,
};
use crate::stack::template::secrets_of;
use crate::stack::{Action, Resource, Stack, StackEvent, StackId, StackLimits, data};
use crate::store::{Row, Transaction};

/// The counter of deleted stacks.
pub(crate) const DELETIONS: &str = "stack_deletions";

/// Drops a stack's `DELETE_COMPLETE` records, and the objects that no record points at any more.
pub(crate) fn records(tx: &mut Transaction<'_>, stack: StackId) -> Result<(), Error> {
    let deleted = Resource::in_tree(tx, stack).filter(|record| !record.is_live());
    let deleted = Vec::from_iter(deleted.cloned());
    for record in &deleted {
        remember_member_id(tx, record)?;
        if record.notes.kind.is_owner() {
            data::erase::<NestedStack>(tx, &record.id)?;
            erase_owned::<MemberIds, _, _>(tx, &record.id)?;
        }
        tx.erase::<Resource>(&record.id)?;
    }
    // The row of a deleted object stays while creates are in flight, because one of them may have
    // found the object just before the delete.
    let is_creating = Action::creating(tx, stack).next().is_some();
    let is_kept = |object: &Row<Object>| {
        is_creating && object.presence == Presence::Gone && object.physical_id.is_some()
    };
    let gone = Object::identified(tx, stack).filter(|object| object.presence == Presence::Gone);
    let ended = (deleted.iter()).filter_map(|record| Object::get(tx, record.object()));
    let unlisted = (ended.chain(gone))
        .filter(|object| !is_kept(object) && Resource::of_object(tx, object.id).next().is_none());
    let unlisted = Vec::from_iter(unlisted.map(|object| object.id));
    (unlisted.iter()).try_for_each(|id| data::erase::<Object>(tx, &id.0).map(drop))
}

/// Remembers the id of a group member that was replaced or removed. If the member went because the
/// count shrank, forgets all its ids instead.
fn remember_member_id(tx: &mut Transaction<'_>, record: &Resource) -> Result<(), Error> {
    let Some(group) = record.group(tx).and_then(|id| tx.peek::<NestedStack>(&id)) else {
        return Ok(());
    };
    let (is_kept, group) = (group.keeps_name_of(tx, record), group.owner);
    if !is_kept {
        return (tx.erase::<MemberIds>(&(group, record.name().into()))).map(drop);
    }
    let id = Object::get(tx, record.object()).and_then(|object| object.listable_id().cloned());
    id.map_or(Ok(()), |id| MemberIds::add(tx, group, record.name(), id))
}

/// Keeps only the secrets of the stack's own two templates, and of its nested stacks.
pub(crate) fn secrets(tx: &mut Transaction<'_>, stack: &Stack) -> Result<(), Error> {
    let ids = stack.template.iter().chain(&stack.previous_template);
    let own = ids
        .filter_map(|id| tx.peek::<Submission>(id))
        .flat_map(|template| secrets_of(&template.hidden, &template.parameters));
    let nested = tx.lookup(NestedStack::WITH_SECRETS, &stack.id);
    let nested = nested.flat_map(|nested| secrets_of(&nested.hidden, &nested.parameters));
    let kept = BTreeSet::from_iter(own.chain(nested));
    Secret::retain(tx, stack.id, &kept)
}

/// If `stack` is deleted, drops its withheld reasons, and drops the oldest deleted stacks beyond
/// the limit.
pub(crate) fn deleted_stack(tx: &mut Transaction<'_>, stack: &Stack) -> Result<(), Error> {
    if stack.deletion.is_none() {
        return Ok(());
    }
    WithheldReason::purge(tx, stack)?;
    let kept = tx.setting::<StackLimits>().deleted_stacks;
    let oldest_kept = tx.issued(DELETIONS).saturating_sub(kept);
    let stale = tx.lookup_range(Stack::BY_DELETION, ..oldest_kept);
    for id in stale.map(|stack| stack.id).collect::<Vec<_>>() {
        erase_owned::<StackEvent, _, _>(tx, &id)?;
        tx.erase::<Stack>(&id)?;
    }
    Ok(())
}
