//! Converting a stack of format 2, at any moment of any request.

mod objects;
mod removals;
pub(super) mod rows;
mod uses;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Member, RunStage, Secret, SetKind, SlotSet};
use crate::stack::{Action, ActionKind, Phase, Resource};

pub(super) fn convert(traversal: &mut Traversal<'_, '_>) -> Result<(), Error> {
    let stack = traversal.stack.id;
    let records = Vec::from_iter(Resource::in_tree(traversal.tx, stack).cloned());
    traversal.request.run.records = records.len() as u64;
    if let Some(stored) = traversal.tx.erase::<rows::Secrets>(&stack)? {
        Secret::add(traversal.tx, stack, stored.secrets.clone())?;
    }
    let (view, mut changed) = (&**traversal.tx, SlotSet::of(stack, SetKind::Changed));
    for member in Member::in_tree(view, stack).filter(|member| changed.contains(view, member.slot))
    {
        traversal.dirty.insert(view, member.slot);
    }
    changed.clear(traversal.tx)?;
    removals::convert(traversal, &records)?;
    objects::convert(traversal, &records)?;
    uses::convert(traversal)?;
    // Withdraw the queued deletes, because the gate has not approved them.
    let unclaimed = Action::unclaimed(traversal.tx, &stack);
    let deletes = unclaimed.filter(|action| action.kind() == ActionKind::Delete);
    (Vec::from_iter(deletes.cloned()).iter())
        .try_for_each(|delete| traversal.withdraw_delete(delete))?;
    // Format 2 ignored the policies of the members that a request removes. Reaching the template
    // once more puts those in force before any further delete is queued.
    let is_applying =
        [Phase::CREATE_IN_PROGRESS, Phase::UPDATE_IN_PROGRESS].contains(&traversal.stack.state);
    if is_applying && traversal.pending.is_empty(traversal.tx) {
        traversal.request.run.stage = RunStage::Updating;
    }
    Ok(())
}
