//! Dropping the records and stacks that nothing needs any more.

use crate::Error;
use crate::stack::data;
use crate::stack::model::nested::NestedStack;
use crate::stack::model::rows::erase_owned;
use crate::stack::model::secrecy::withheld::WithheldReason;
use crate::stack::{Resource, ResourceValues, Stack, StackEvent, StackId, StackLimits};
use crate::store::Transaction;

/// The counter of deleted stacks.
pub(in crate::stack::converge) const DELETIONS: &str = "stack_deletions";

/// Drops a stack's `DELETE_COMPLETE` records.
pub(in crate::stack::converge) fn records(
    tx: &mut Transaction<'_>,
    stack: &StackId,
) -> Result<(), Error> {
    let deleted = tx.lookup(Resource::DELETED, stack);
    for id in deleted.map(|record| record.id).collect::<Vec<_>>() {
        data::remove::<ResourceValues>(tx, &id)?;
        data::remove::<NestedStack>(tx, &id)?;
        tx.erase::<Resource>(&id)?;
    }
    Ok(())
}

/// If `stack` is deleted, drops its last secrets, and the deleted stacks that it pushes past the
/// limit.
pub(in crate::stack::converge) fn deleted_stack(
    tx: &mut Transaction<'_>,
    stack: &Stack,
) -> Result<(), Error> {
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
