//! Actions that wait for the host, and claiming them. Stacks take turns.

use serde::{Deserialize, Serialize};

use super::resource::Requirements;
use super::step::{Step, required};
use super::stored::StoredDefinition;
use super::{Action, ActionKind, Progress, Resource, StackId, referred};
use crate::Error;
use crate::store::{Index, Indexes, Record, Transaction, View};

/// The place in line of a stack that has actions to claim.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    stack: StackId,
    place: u64,
}

impl Turn {
    const BY_PLACE: Index<Self, u64> = Index::new("place", |turn| turn.place);

    /// Sends a stack to the back of the line.
    fn wait(tx: &mut Transaction<'_>, stack: StackId) -> Result<(), Error> {
        let last = tx.lookup_range(Self::BY_PLACE, ..).next_back();
        let place = match last {
            Some(last) if last.stack == stack => return Ok(()),
            last => last.map_or(0, |last| last.place.saturating_add(1)),
        };
        tx.write(Self { stack, place })
    }
}

impl Record for Turn {
    const TABLE: &'static str = "stack_turns";
    const PRIVATE: bool = true;
    type Key = StackId;

    fn key(&self) -> StackId {
        self.stack
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_PLACE);
    }
}

pub(super) fn push(tx: &mut Transaction<'_>, action: Action) -> Result<Step, Error> {
    if tx.peek::<Turn>(&action.stack).is_none() {
        Turn::wait(tx, action.stack)?;
    }
    tx.write(action)?;
    Ok(Step::Queued)
}

/// Drops a stack's unclaimed actions. Their records show no trace of them.
pub(super) fn withdraw(tx: &mut Transaction<'_>, stack: &StackId) -> Result<(), Error> {
    let queued = tx.lookup(Action::QUEUED, stack).map(|action| action.id);
    for id in queued.collect::<Vec<_>>() {
        tx.erase::<Action>(&id)?;
    }
    tx.erase::<Turn>(stack).map(drop)
}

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
            let mut claimed = Vec::new();
            while claimed.len() < limit {
                let first = tx.lookup_range(Turn::BY_PLACE, ..).next();
                let Some(stack) = first.map(|turn| turn.stack) else {
                    break;
                };
                let mut queued = tx.lookup(Action::QUEUED, &stack);
                let (action, more) = (queued.next().cloned(), queued.next().is_some());
                drop(queued);
                if more {
                    Turn::wait(tx, stack)?;
                } else {
                    tx.erase::<Turn>(&stack)?;
                }
                if let Some(action) = action {
                    claimed.push(claim(tx, Action::clone(&action))?);
                }
            }
            Ok(claimed)
        })
    }
}

fn claim(tx: &mut Transaction<'_>, mut action: Action) -> Result<Action, Error> {
    if action.kind != ActionKind::Delete {
        let defined = referred::<StoredDefinition>(tx, &(action.template, action.name.clone()))?;
        let required = required(tx, action.stack, &defined.definition);
        Requirements::change(tx, action.resource, |row| row.pending = required)?;
    }
    let record = Resource::clone(&*referred(tx, &action.resource)?);
    record.enter(tx, action.kind.operation().at(Progress::InProgress), "")?;
    action.claimed_at = Some(tx.now());
    tx.write(action.clone())?;
    Ok(action)
}

impl View {
    /// Every action that was claimed and not yet reported, by stack and then by id. A host that
    /// has restarted does these again.
    pub fn actions_in_flight(&self) -> impl DoubleEndedIterator<Item = &Action> {
        self.lookup_range(Action::IN_FLIGHT, ..).map(|row| &**row)
    }

    /// Whether [`claim_actions`](Transaction::claim_actions) would give any.
    #[must_use]
    pub fn has_actions_to_claim(&self) -> bool {
        self.count::<Turn>() > 0
    }
}
