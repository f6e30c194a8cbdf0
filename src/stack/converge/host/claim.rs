//! Handing actions to the host.

use crate::Error;
use crate::stack::action::queue;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data;
use crate::stack::model::held::IdSearch;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::referred;
use crate::stack::model::template::member::Member;
use crate::stack::{Action, ActionKind, Progress, Resource};
use crate::store::Transaction;

impl Transaction<'_> {
    /// Takes up to `limit` actions, which are in flight from now until each is
    /// [reported](Self::report). They can all be done at once, in any order.
    ///
    /// Stacks take turns, one action each and from one call to the next, so that a large stack
    /// starves no other. [`watch_actions`](crate::State::watch_actions) tells when there are more.
    ///
    /// # Errors
    ///
    /// None are expected in a state that only this crate's operations have written.
    pub fn claim_actions(&mut self, limit: usize) -> Result<Vec<Action>, Error> {
        self.atomically(|tx| {
            let (mut claimed, mut search) = (Vec::new(), IdSearch::default());
            while claimed.len() < limit
                && let Some(stack) = queue::next_stack(tx)
            {
                Traversal::upgrade(tx, &stack)?;
                if let Some(action) = queue::take_turn(tx, stack)? {
                    claimed.push(claim(tx, action, &mut search)?);
                }
            }
            Ok(claimed)
        })
    }
}

fn claim(
    tx: &mut Transaction<'_>,
    mut action: Action,
    search: &mut IdSearch,
) -> Result<Action, Error> {
    if matches!(action.kind, ActionKind::Create | ActionKind::Update) {
        let member = referred::<Member>(tx, &(action.stack, action.name.clone()))?;
        let required = member.required(tx).into_vec();
        let held = search.hold(tx, action.stack, &action.inputs, &required)?;
        Requirements::change(tx, action.resource, |row| {
            (row.pending, row.pending_held) = (required, held);
        })?;
    }
    let record = Resource::clone(&*referred(tx, &action.resource)?);
    record.enter(tx, action.kind.operation().at(Progress::InProgress), "")?;
    action.claimed_at = Some(tx.now());
    data::put(tx, action.clone())?;
    Ok(action)
}
