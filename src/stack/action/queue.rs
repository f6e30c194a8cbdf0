//! Actions that wait for the host. Stacks take turns.

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Action;
use crate::Error;
use crate::stack::{StackId, data};
use crate::store::{Index, Indexes, Record, Row, Transaction, View};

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

/// How far the claims that ask for one type have got. They go round the stacks in the order of their
/// ids, since the line may be long with stacks that have none of that type.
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
    if tx.peek::<Turn>(&action.stack).is_none() {
        Turn::wait(tx, action.stack)?;
    }
    data::put(tx, action)
}

/// Drops a stack's actions that were never claimed. Their records show no trace of them.
pub(crate) fn withdraw_all(tx: &mut Transaction<'_>, stack: &StackId) -> Result<(), Error> {
    let unclaimed = Action::queued(tx, stack).filter(|action| action.claimed_at.is_none());
    for id in Vec::from_iter(unclaimed.map(|action| action.id)) {
        data::remove::<Action>(tx, &id)?;
    }
    leave_line_if_idle(tx, stack)
}

/// Takes a stack out of the line if it has no action to claim.
pub(crate) fn leave_line_if_idle(tx: &mut Transaction<'_>, stack: &StackId) -> Result<(), Error> {
    let is_idle = Action::queued(tx, stack).next().is_none();
    is_idle
        .then(|| tx.erase::<Turn>(stack))
        .transpose()
        .map(drop)
}

/// The action whose turn it is, of any type or of some.
pub(crate) fn next(view: &View, types: Option<&[SmolStr]>) -> Option<Row<Action>> {
    let Some(types) = types else {
        let mut line = view.lookup_range(Turn::BY_PLACE, ..);
        return line.find_map(|turn| Action::queued(view, &turn.stack).next().cloned());
    };
    let next_of = |name: &SmolStr| {
        let turn = view.peek::<TypeTurn>(name);
        let end = Bound::Included((name.clone(), StackId(u64::MAX), u32::MAX));
        let from = |start| {
            view.lookup_range(Action::QUEUED_BY_TYPE, (start, end.clone()))
                .next()
        };
        let later =
            turn.and_then(|it| from(Bound::Excluded((name.clone(), it.last_stack, u32::MAX))));
        let action = later.or_else(|| from(Bound::Included((name.clone(), StackId(0), 0))))?;
        Some((turn.map(|turn| turn.served), action))
    };
    let first = types
        .iter()
        .filter_map(next_of)
        .min_by_key(|(served, _)| *served);
    first.map(|(_, action)| action.clone())
}

/// Uses up the turn of an action that is about to be claimed.
pub(crate) fn take_turn(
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
    let has_more = Action::queued(tx, &action.stack).nth(1).is_some();
    match has_more {
        true => Turn::wait(tx, action.stack),
        false => tx.erase::<Turn>(&action.stack).map(drop),
    }
}

impl View {
    /// Every action that was claimed and not yet reported, by stack and then by id. A host that
    /// has restarted does these again, or [releases](Transaction::release_actions) them.
    pub fn actions_in_flight(&self) -> impl DoubleEndedIterator<Item = &Action> {
        let claimed = self.lookup_range(Action::IN_FLIGHT, ..).map(|row| &**row);
        claimed.filter(|action| action.is_with_worker())
    }

    /// Whether [`claim_actions`](Transaction::claim_actions) would give any.
    #[must_use]
    pub fn has_actions_to_claim(&self) -> bool {
        self.count::<Turn>() > 0
    }
}
