//! Dropping the records, templates and stacks that nothing needs any more.

use std::collections::BTreeSet;

use super::stored::StoredTemplate;
use super::{Action, Resource, ResourceValues, Stack, StackEvent, StackLimits, erase_owned};
use crate::Error;
use crate::store::Transaction;

/// The counter of deleted stacks.
pub(super) const DELETIONS: &str = "stack_deletions";

/// Drops a stack's `DELETE_COMPLETE` records.
pub(super) fn records(tx: &mut Transaction<'_>, stack: &Stack) -> Result<(), Error> {
    let records = tx.lookup(Resource::BY_STACK, &stack.id);
    let deleted = records.filter(|record| !record.is_live());
    for id in deleted.map(|record| record.id).collect::<Vec<_>>() {
        tx.erase::<ResourceValues>(&id)?;
        tx.erase::<Resource>(&id)?;
    }
    Ok(())
}

/// Drops the templates that neither the stack, a record nor an action in flight names.
pub(super) fn templates(tx: &mut Transaction<'_>, stack: &Stack) -> Result<(), Error> {
    let stored = tx.lookup(StoredTemplate::BY_STACK, &stack.id);
    let mut unused: BTreeSet<_> = stored.map(|template| template.id).collect();
    let used = (stack.template.into_iter().chain(stack.previous_template))
        .chain(tx.lookup(Action::IN_FLIGHT, &stack.id).map(|a| a.template))
        .chain(tx.lookup(Resource::BY_STACK, &stack.id).map(|r| r.template));
    for id in used {
        unused.remove(&id);
        if unused.is_empty() {
            break;
        }
    }
    (unused.iter()).try_for_each(|id| StoredTemplate::erase(tx, id))
}

/// Drops the deleted stacks that are past the limit, with their events.
pub(super) fn deleted_stacks(tx: &mut Transaction<'_>) -> Result<(), Error> {
    let kept = tx.setting::<StackLimits>().deleted_stacks;
    let oldest_kept = tx.issued(DELETIONS).saturating_sub(kept);
    let stale = tx.lookup_range(Stack::BY_DELETION, ..oldest_kept);
    for id in stale.map(|stack| stack.id).collect::<Vec<_>>() {
        erase_owned::<StackEvent, _, _>(tx, &id)?;
        tx.erase::<Stack>(&id)?;
    }
    Ok(())
}
