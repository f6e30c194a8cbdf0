//! Actions that wait for the host. Stacks take turns.

use serde::{Deserialize, Serialize};

use super::Action;
use crate::Error;
use crate::stack::data;
use crate::stack::id::StackId;
use crate::store::{Index, Indexes, Record, Transaction, View};

/// The place in line of a stack that has actions to claim.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn {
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

pub(crate) fn push(tx: &mut Transaction<'_>, action: Action) -> Result<(), Error> {
    if tx.peek::<Turn>(&action.stack).is_none() {
        Turn::wait(tx, action.stack)?;
    }
    data::put(tx, action)
}

/// Drops a stack's unclaimed actions. Their records show no trace of them.
pub(crate) fn withdraw(tx: &mut Transaction<'_>, stack: &StackId) -> Result<(), Error> {
    let queued = tx.lookup(Action::QUEUED, stack).map(|action| action.id);
    for id in queued.collect::<Vec<_>>() {
        data::remove::<Action>(tx, &id)?;
    }
    tx.erase::<Turn>(stack).map(drop)
}

/// The stack whose turn it is.
pub(crate) fn next_stack(view: &View) -> Option<StackId> {
    let first = view.lookup_range(Turn::BY_PLACE, ..).next();
    first.map(|turn| turn.stack)
}

/// A stack's oldest unclaimed action, which the caller must claim. That uses up its turn.
pub(crate) fn take_turn(tx: &mut Transaction<'_>, stack: StackId) -> Result<Option<Action>, Error> {
    let mut queued = tx.lookup(Action::QUEUED, &stack);
    let (action, more) = (
        queued.next().map(|row| Action::clone(row)),
        queued.next().is_some(),
    );
    drop(queued);
    if more {
        Turn::wait(tx, stack)?;
    } else {
        tx.erase::<Turn>(&stack)?;
    }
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
