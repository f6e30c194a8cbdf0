//! The history of a stack.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::StackLimits;
use crate::stack::id::{ResourceId, StackId};
use crate::stack::model::phase::Phase;
use crate::stack::model::rows::owned_by;
use crate::stack::model::stack::Stack;
use crate::stack::template::owned::name_of;
use crate::store::{Record, Timestamp, Transaction};

/// A stack, or one of its resources, entered a state.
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
    pub(in crate::stack::model) stack: StackId,
    pub(in crate::stack::model) sequence: u64,
    pub(in crate::stack::model) time: Timestamp,
    pub(in crate::stack::model) name: SmolStr,
    pub(in crate::stack::model) resource: Option<ResourceId>,
    pub(in crate::stack::model) resource_type: Option<SmolStr>,
    pub(in crate::stack::model) physical_id: Option<SmolStr>,
    pub(in crate::stack::model) state: Phase,
    pub(in crate::stack::model) reason: SmolStr,
}

impl StackEvent {
    /// The root of the tree that it happened in.
    #[must_use]
    pub fn stack(&self) -> &StackId {
        &self.stack
    }

    /// Its place among the stack's events, counted from 0.
    #[must_use]
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// When it happened.
    #[must_use]
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The name of the resource, or else of the stack.
    #[must_use]
    pub fn name(&self) -> &str {
        name_of(&self.name)
    }

    /// That name after those of its owners, as in `web/0/disk`. It is what serializes as `name`.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.name
    }

    /// The record that changed, unless the stack itself did.
    #[must_use]
    pub fn resource(&self) -> Option<&ResourceId> {
        self.resource.as_ref()
    }

    /// That record's type.
    #[must_use]
    pub fn resource_type(&self) -> Option<&str> {
        self.resource_type.as_deref()
    }

    /// That record's [physical id](crate::Resource::physical_id) at the time.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The state that was entered.
    #[must_use]
    pub fn state(&self) -> Phase {
        self.state
    }

    /// The reason that went with it, which may be empty.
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

    /// Stores it as the stack's newest, and drops those that are then past the limit. It gives
    /// its sequence number.
    pub(crate) fn append(mut self, tx: &mut Transaction<'_>) -> Result<u64, Error> {
        let stack = self.stack;
        let newest = owned_by::<Self, _, _>(tx, &stack).next_back();
        self.sequence = newest.map_or(0, |event| event.sequence.saturating_add(1));
        let appended = self.sequence;
        let mut stale = appended.checked_sub(tx.setting::<StackLimits>().events);
        tx.write(self)?;
        while let Some(sequence) = stale {
            let erased = tx.erase::<Self>(&(stack, sequence))?;
            stale = erased.and(sequence.checked_sub(1));
        }
        Ok(appended)
    }
}

impl Record for StackEvent {
    const TABLE: &'static str = "stack_events";
    type Key = (StackId, u64);

    fn key(&self) -> Self::Key {
        (self.stack, self.sequence)
    }
}
