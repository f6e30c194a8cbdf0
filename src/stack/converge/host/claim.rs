//! Handing actions to the host.

use crate::Error;
use crate::stack::action::{ACTIONS, Custody, queue};
use crate::stack::converge::traversal::Traversal;
use crate::stack::data;
use crate::stack::model::held::IdSearch;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::referred;
use crate::stack::model::template::member::Member;
use crate::stack::{Action, ActionKind, ClaimSpec, Progress, Resource};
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
        self.claim_actions_with(&ClaimSpec::new(), limit)
    }

    /// [`claim_actions`](Self::claim_actions) with a lease, or of some resource types only.
    ///
    /// # Errors
    ///
    /// [`WorkError::ZeroLease`](crate::work::WorkError::ZeroLease).
    pub fn claim_actions_with(
        &mut self,
        spec: &ClaimSpec,
        limit: usize,
    ) -> Result<Vec<Action>, Error> {
        ACTIONS.check_lease(spec.lease)?;
        self.atomically(|tx| {
            tx.expire_actions()?;
            let (mut claimed, mut search) = (Vec::new(), IdSearch::default());
            while claimed.len() < limit
                && let Some(next) = queue::next(tx, spec.resource_types.as_deref())
            {
                if Traversal::upgrade(tx, &next.stack)? {
                    continue;
                }
                queue::take_turn(tx, &next, spec.resource_types.is_some())?;
                if next.claimed_at.is_none() {
                    start(tx, &next, &mut search)?;
                }
                claimed.push(hand_out(tx, Action::clone(&next), spec)?);
            }
            Ok(claimed)
        })
    }
}

fn hand_out(
    tx: &mut Transaction<'_>,
    mut action: Action,
    spec: &ClaimSpec,
) -> Result<Action, Error> {
    ACTIONS.begin(tx, &action.id, spec.lease)?;
    action.attempt.custody = spec.lease.map_or(Custody::Unleased, |_| Custody::Leased);
    (action.claimed_at, action.attempt.since) = (Some(tx.now()), Some(tx.now()));
    data::put(tx, action.clone()).map(|()| action)
}

/// Notes on its record that an action is under way.
fn start(tx: &mut Transaction<'_>, action: &Action, search: &mut IdSearch) -> Result<(), Error> {
    if matches!(action.kind, ActionKind::Create | ActionKind::Update) {
        let member = referred::<Member>(tx, &(action.stack, action.name.clone()))?;
        let required = member.required(tx).into_vec();
        let held = search.hold(tx, action.stack, &action.inputs, &required)?;
        Requirements::change(tx, action.resource, |row| {
            (row.pending, row.pending_held) = (required, held);
        })?;
    }
    let record = Resource::clone(&*referred(tx, &action.resource)?);
    record
        .enter(tx, action.kind.operation().at(Progress::InProgress), "")
        .map(drop)
}
