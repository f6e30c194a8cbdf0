//! What a stack is waiting for.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::ToSmolStr;

use super::tree::StackLocation;
use crate::Error;
use crate::stack::action::{ACTIONS, Custody};
use crate::stack::model::{PAUSE, Pause, UpdateNode};
use crate::stack::{Action, ActionId, ActionKind, Operation, Resource, ResourceId, StackId};
use crate::store::{Timestamp, View};
use crate::work::{Due, Wait, Waiter};

/// An action or a pause that a stack is waiting for, from [`View::blockers`]. A blocker holds no
/// secret.
///
/// ```
/// use orchstate::{ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new().resource("db", ResourceSpec::new("Database"));
/// let stack = state.transact(|tx| tx.create_stack("shop", StackSpec::new(template)))?;
/// let blockers = state.snapshot().blockers(&stack)?;
/// assert_eq!(blockers[0].to_string(), r#"the create of "db" (Database) has not been claimed"#);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blocker {
    /// The action. A [pause](ActionStage::Paused) has an id that no action has.
    pub action: ActionId,
    /// The kind of action.
    pub kind: ActionKind,
    /// The record that the action works on.
    pub resource: ResourceId,
    /// The resource's [path](Resource::path).
    pub path: String,
    /// The resource's type.
    pub resource_type: String,
    /// How far the action has got.
    pub stage: ActionStage,
    /// The number of the attempt that is queued, is in flight or has just failed, counted from 1.
    pub attempt: u32,
    /// When the lease, backoff or pause ends.
    pub until: Option<Timestamp>,
    /// Why the last attempt failed, as the record shows it.
    pub reason: Option<String>,
}

/// How far the action of a [`Blocker`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ActionStage {
    /// The action waits to be claimed.
    Queued,
    /// A worker holds the action.
    InFlight,
    /// An attempt has failed, and it is too soon for the next.
    BackingOff,
    /// A group waits for its `pause_time` before its next batch. The blocker names the group.
    Paused,
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name, end) = (self.kind, &self.path, self.until.unwrap_or_default());
        let resource_type = self.resource_type.escape_debug();
        write!(f, "the {kind} of {name:?} ({resource_type}) ")?;
        match self.stage {
            ActionStage::Queued => f.write_str("has not been claimed"),
            ActionStage::InFlight if self.until.is_none() => {
                f.write_str("is in flight, with no lease")
            }
            ActionStage::InFlight => write!(f, "is in flight, with a lease until {end}"),
            ActionStage::BackingOff => write!(f, "is backing off until {end}"),
            ActionStage::Paused => write!(f, "is paused between batches until {end}"),
        }?;
        (self.reason.iter()).try_for_each(|reason| write!(f, "; the last attempt failed: {reason}"))
    }
}

/// A stack waits for its own actions, for those that an earlier request left in flight, and for
/// pauses.
impl Waiter for &StackId {
    type Blocker = Blocker;

    fn waits(self, view: &View) -> Result<Vec<Wait<Blocker>>, Error> {
        let stack = StackLocation::find(view, self)?;
        let (root, prefix) = (&stack.root.id, stack.prefix());
        let unclaimed = Action::unclaimed(view, root);
        let actions = view.lookup(Action::IN_FLIGHT, root).chain(unclaimed);
        let actions = actions.filter(|action| action.name.starts_with(&*prefix));
        let pauses = view.lookup(UpdateNode::PAUSED, root);
        let pauses = pauses.filter(|node| format!("{}/", node.name).starts_with(&*prefix));
        let pauses = pauses.filter_map(|node| paused(view, node.pause()?));
        let waits = actions.map(|action| wait(view, action));
        Ok(waits.chain(pauses).collect())
    }
}

fn wait(view: &View, action: &Action) -> Wait<Blocker> {
    let has_failed = action.attempt.first_claimed.is_some();
    let record = (view.peek::<Resource>(&action.resource)).filter(|_| has_failed);
    let blocker = Blocker {
        action: action.id,
        kind: action.kind(),
        resource: action.resource,
        path: action.name.to_string(),
        resource_type: action.shown_type().into(),
        stage: match action.attempt.custody {
            _ if action.is_with_worker() => ActionStage::InFlight,
            Custody::BackingOff => ActionStage::BackingOff,
            _ => ActionStage::Queued,
        },
        attempt: action.attempt(),
        until: (ACTIONS.get(view, &action.id)).and_then(|attempts| attempts.until),
        reason: record.map(|record| record.reason.to_string()),
    };
    let since = action.attempt.since.or(action.claimed_at);
    Wait { blocker, since }
}

fn paused(view: &View, pause: Pause) -> Option<Wait<Blocker>> {
    let group = view.peek::<Resource>(&pause.group)?;
    let due = Due::of(view, PAUSE, &pause.group.to_smolstr());
    let blocker = Blocker {
        action: pause.id,
        kind: match group.state.operation {
            Operation::Create => ActionKind::Create,
            _ => ActionKind::Update,
        },
        resource: group.id,
        path: group.name.to_string(),
        resource_type: group.resolved().to_string(),
        stage: ActionStage::Paused,
        attempt: 1,
        until: due.map(|due| view.read_time().time_of_day(due.end)),
        reason: None,
    };
    let since = Some(pause.since);
    Some(Wait { blocker, since })
}
