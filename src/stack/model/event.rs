//! The history of a stack.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::model::{Phase, Resource, Stack};
use crate::stack::template::name_of;
use crate::stack::{ResourceId, StackId};
use crate::store::{Record, Timestamp};

/// Records that a stack, or one of its resources, entered a state.
///
/// ```
/// use orchstate::{Outcome, ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new().resource("db", ResourceSpec::new("Server"));
/// let stack = state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
/// let actions = state.transact(|tx| tx.claim_actions(1))?;
/// state.transact(|tx| tx.report(actions[0].id(), Outcome::failed("no quota")))?;
///
/// let snapshot = state.snapshot();
/// let events = snapshot.stack_events(&stack)?.map(|e| format!("{} {}", e.name(), e.state()));
/// assert!(events.eq([
///     "web CREATE_IN_PROGRESS",
///     "db CREATE_IN_PROGRESS",
///     "db CREATE_FAILED",
///     "web CREATE_FAILED",
/// ]));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackEvent {
    pub(crate) stack: StackId,
    pub(crate) sequence: u64,
    pub(crate) time: Timestamp,
    pub(crate) name: SmolStr,
    pub(crate) resource: Option<ResourceId>,
    pub(crate) resource_type: Option<SmolStr>,
    pub(crate) physical_id: Option<SmolStr>,
    pub(crate) state: Phase,
    pub(crate) reason: SmolStr,
}

impl StackEvent {
    /// The root of the tree in which the event happened.
    #[must_use]
    pub fn stack(&self) -> &StackId {
        &self.stack
    }

    /// The event's position among the stack's events, counted from 0.
    #[must_use]
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// When the event happened.
    #[must_use]
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The name of the resource, or the stack's name for an event of the stack itself.
    #[must_use]
    pub fn name(&self) -> &str {
        name_of(&self.name)
    }

    /// The name prefixed with its owners' names, as in `web/0/disk`. The serialized `name` field
    /// holds this path.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.name
    }

    /// The record that changed, or `None` for an event of the stack itself.
    #[must_use]
    pub fn resource(&self) -> Option<&ResourceId> {
        self.resource.as_ref()
    }

    /// The record's type.
    #[must_use]
    pub fn resource_type(&self) -> Option<&str> {
        self.resource_type.as_deref()
    }

    /// The record's [physical id](crate::Resource::physical_id) at the time.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The state that was entered.
    #[must_use]
    pub fn state(&self) -> Phase {
        self.state
    }

    /// The reason for the new state, which may be empty.
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub(crate) fn of_stack(stack: &Stack) -> Self {
        Self {
            stack: stack.id,
            sequence: 0,
            time: stack.updated_at,
            name: stack.name.clone(),
            resource: None,
            resource_type: None,
            physical_id: None,
            state: stack.state,
            reason: stack.reason.clone(),
        }
    }

    pub(crate) fn of_record(record: &Resource) -> Self {
        Self {
            stack: record.stack,
            sequence: 0,
            time: record.updated_at,
            name: record.name.clone(),
            resource: Some(record.id),
            resource_type: Some(record.resource_type.clone()),
            physical_id: record.physical_id.clone(),
            state: record.state,
            reason: record.reason.clone(),
        }
    }
}

impl Record for StackEvent {
    const TABLE: &'static str = "stack_events";
    type Key = (StackId, u64);

    fn key(&self) -> Self::Key {
        (self.stack, self.sequence)
    }
}
