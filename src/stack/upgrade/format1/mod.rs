//! Bringing a stack of format 1 to format 2, from which it is converted further.

mod convert;
pub(super) mod rows;

use std::collections::BTreeSet;

pub(super) use convert::convert;

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::Member;
use crate::stack::{Action, ActionKind};

/// Retains the objects that the template adopts, and requeues the work that had not been claimed.
pub(super) fn resume(traversal: &mut Traversal<'_, '_>) -> Result<(), Error> {
    let (id, own) = (traversal.stack.id, traversal.stack.traversal);
    let members = Member::in_tree(traversal.tx, id);
    for member in Vec::from_iter(
        members
            .filter(|member| member.definition.external_id.is_some())
            .cloned(),
    ) {
        traversal.protect_definition(&member.definition)?;
    }
    let running = traversal.tx.lookup(Action::IN_FLIGHT, &id);
    let running =
        running.filter(|action| action.traversal == own && action.kind() != ActionKind::Delete);
    let running = BTreeSet::from_iter(running.map(|action| &action.name));
    let members = Member::in_root(traversal.tx, id).filter(|member| traversal.is_ready(member));
    let idle = members.filter(|member| !running.contains(member.name()));
    traversal.ready = idle.cloned().collect();
    Ok(())
}
