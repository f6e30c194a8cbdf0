//! Works out a record's status in the stack's request. The record's own row cannot say, because a
//! request does not write the records that it finds unchanged.

use crate::stack::model::{Member, Object, Request, SetKind, SlotSet};
use crate::stack::{Phase, Resource, Stack};
use crate::store::View;

/// Whether a record and all its owners are on the current template.
pub(super) fn is_current(view: &View, stack: &Stack, request: &Request, record: &Resource) -> bool {
    let owners = record.owners(view).map(|owner| &**owner);
    owners.chain([record]).all(|record| {
        let Some(member) = Member::of(view, stack.id, &record.name) else {
            return false;
        };
        let is_in = |set| SlotSet::of(stack.id, set).contains(view, member.slot);
        let template = Some(record.template);
        match member.serving == Some(record.id) {
            is_serving if !is_in(SetKind::Pending) => is_serving,
            true if request.is_rollback() && record.notes.kind.is_owner() => {
                record.state.is_in_progress()
            }
            true if request.is_rollback() => template <= stack.template && !is_in(SetKind::Moved),
            _ => template == stack.template,
        }
    })
}

/// The state to show for a record. Every update visits every nested stack, so an owner that an
/// update has visited shows as updated, even though its row was not written.
pub(super) fn shown_state(view: &View, stack: &Stack, record: &Resource) -> Phase {
    let is_updated = || {
        let request = view.peek::<Request>(&stack.id)?;
        let object = view.peek::<Object>(&record.id)?;
        let is_passed = || request.is_update() && is_current(view, stack, request, record);
        let is_older = object.created_in < request.first_traversal;
        Some(object.created_in < request.last_update || (is_older && is_passed()))
    };
    match record.state {
        Phase::CREATE_COMPLETE if record.notes.kind.is_owner() && is_updated() == Some(true) => {
            Phase::UPDATE_COMPLETE
        }
        state => state,
    }
}
