//! The queue of actions that wait for the host. Stacks are served round-robin.

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{ACTIONS, Action, Custody};
use crate::Error;
use crate::stack::{StackId, data};
use crate::store::{Index, Indexes, Record, Row, Transaction, View};

/// A stack's position in the round-robin. Only stacks with actions to claim have a row.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StackTurn {
    stack: StackId,
    place: u64,
}

impl StackTurn {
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

impl Record for StackTurn {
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

/// The round-robin cursor for claims that ask for one resource type. These claims visit stacks in
/// id order, because the main line may be full of stacks with no action of that type.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TypeTurn {
    resource_type: SmolStr,
    last_stack: StackId,
    /// Greater for a type that was served later.
    served: u64,
}

impl Record for TypeTurn {
    const TABLE: &'static str = "orchstate.type_turns";
    const PRIVATE: bool = true;
    type Key = SmolStr;

    fn key(&self) -> SmolStr {
        self.resource_type.clone()
    }
}

pub(crate) fn push(tx: &mut Transaction<'_>, action: Action) -> Result<(), Error> {
    if tx.peek::<StackTurn>(&action.stack).is_none() {
        StackTurn::wait(tx, action.stack)?;
    }
    data::write(tx, action)
}

/// Queues an action again, for its next attempt.
pub(crate) fn offer(tx: &mut Transaction<'_>, mut action: Action) -> Result<(), Error> {
    ACTIONS.release(tx, &action.id)?;
    action.attempt.earlier = action.attempt.earlier.saturating_add(1);
    (action.attempt.custody, action.attempt.since) = (Custody::Offered, Some(tx.now()));
    push(tx, action)
}

/// Removes a stack's actions that were never claimed. Their records need no change, because only a
/// claim writes to a record.
pub(crate) fn withdraw_all(tx: &mut Transaction<'_>, stack: &StackId) -> Result<(), Error> {
    let unclaimed = Action::unclaimed(tx, stack);
    for id in Vec::from_iter(unclaimed.map(|action| action.id)) {
        data::erase::<Action>(tx, &id)?;
    }
    leave_line_if_idle(tx, stack)
}

/// Takes a stack out of the line if it has no action to claim.
pub(crate) fn leave_line_if_idle(tx: &mut Transaction<'_>, stack: &StackId) -> Result<(), Error> {
    if Action::queued(tx, stack).next().is_none() {
        tx.erase::<StackTurn>(stack)?;
    }
    Ok(())
}

/// Returns the next action of the stack whose turn it is. If no other stack is waiting and no types
/// are given, returns up to `limit` actions.
pub(crate) fn next(view: &View, types: Option<&[SmolStr]>, limit: usize) -> Vec<Row<Action>> {
    if let Some(types) = types {
        return Vec::from_iter(next_of_types(view, types).filter(|_| limit > 0));
    }
    let share = if view.count::<StackTurn>() == 1 {
        limit
    } else {
        limit.min(1)
    };
    let line = view.lookup_range(StackTurn::BY_PLACE, ..);
    let actions = line.flat_map(|turn| Action::queued(view, &turn.stack));
    actions.take(share).cloned().collect()
}

fn next_of_types(view: &View, types: &[SmolStr]) -> Option<Row<Action>> {
    let next_of = |name: &SmolStr| {
        let turn = view.peek::<TypeTurn>(name);
        let end = Bound::Included((name.clone(), StackId(u64::MAX), u32::MAX));
        let from = |start| {
            view.lookup_range(Action::QUEUED_BY_TYPE, (start, end.clone()))
                .next()
        };
        let later =
            turn.and_then(|turn| from(Bound::Excluded((name.clone(), turn.last_stack, u32::MAX))));
        let action = later.or_else(|| from(Bound::Included((name.clone(), StackId(0), 0))))?;
        Some((turn.map(|turn| turn.served), action))
    };
    let first = types
        .iter()
        .filter_map(next_of)
        .min_by_key(|(served, _)| *served);
    first.map(|(_, action)| action.clone())
}

/// Ends the turn that began with `action`, and sends its stack to the back of the line.
pub(crate) fn end_turn(
    tx: &mut Transaction<'_>,
    action: &Action,
    is_by_type: bool,
) -> Result<(), Error> {
    if is_by_type {
        let served = tx.issue(TypeTurn::TABLE)?;
        let (resource_type, last_stack) = (action.resource_type.clone(), action.stack);
        tx.write(TypeTurn {
            resource_type,
            last_stack,
            served,
        })?;
    }
    let has_more = Action::queued(tx, &action.stack).next().is_some();
    match has_more {
        true => StackTurn::wait(tx, action.stack),
        false => tx.erase::<StackTurn>(&action.stack).map(drop),
    }
}

/// # Actions: listing
impl View {
    /// Lists the actions that workers have claimed and not yet reported, by stack and then by id.
    /// After a restart, the host either runs these again or
    /// [releases](Transaction::release_actions) them.
    pub fn actions_in_flight(&self) -> impl DoubleEndedIterator<Item = &Action> {
        let claimed = self.lookup_range(Action::IN_FLIGHT, ..).map(|row| &**row);
        claimed.filter(|action| action.is_with_worker())
    }

    /// Whether [`claim_actions`](Transaction::claim_actions) would return any action.
    #[must_use]
    pub fn has_actions_to_claim(&self) -> bool {
        self.count::<StackTurn>() > 0
    }
}
