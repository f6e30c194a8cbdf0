//! The stored record of one resource, and which other records it requires.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::id::TemplateId;
use super::{Operation, Phase, Progress, ResourceId, ResourceValues, Stack, StackEvent, StackId};
use crate::Error;
use crate::store::{Index, Indexes, Record, Timestamp, Transaction, View};

/// The record of one object that a stack has, had or is about to have. While a resource is being
/// replaced, several records share its name.
///
/// It holds no properties or attributes: those are its [`ResourceValues`](crate::ResourceValues).
/// [`View::resources`](crate::View::resources) lists records.
///
/// ```
/// use orchstate::{Outcome, Phase, ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new().resource("disk", ResourceSpec::new("Volume").property("size", 20));
/// let stack = state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
/// let action = state.transact(|tx| tx.claim_actions(1))?.remove(0);
/// state.transact(|tx| tx.report(action.id(), Outcome::created("vol-7")))?;
///
/// let snapshot = state.snapshot();
/// let disk = snapshot.resource(&stack, "disk")?;
/// assert_eq!((disk.state(), disk.physical_id()), (Phase::CREATE_COMPLETE, Some("vol-7")));
/// assert_eq!(snapshot.resource_values(disk.id())?.properties()["size"], 20);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    pub(super) id: ResourceId,
    pub(super) stack: StackId,
    pub(super) name: SmolStr,
    pub(super) resource_type: SmolStr,
    pub(super) state: Phase,
    pub(super) reason: SmolStr,
    /// As it may be shown. The one that actions and references use is among its values.
    pub(super) physical_id: Option<SmolStr>,
    pub(super) template: TemplateId,
    pub(super) replaces: Option<ResourceId>,
    pub(super) replaced_by: Option<ResourceId>,
    pub(super) created_at: Timestamp,
    pub(super) updated_at: Timestamp,
}

impl Resource {
    pub(crate) const BY_STACK: Index<Self, StackId> = Index::new("stack", |record| record.stack);

    pub(super) const BY_NAME: Index<Self, (StackId, SmolStr)> =
        Index::new("name", |record| (record.stack, record.name.clone()));

    /// The record's id.
    #[must_use]
    pub fn id(&self) -> &ResourceId {
        &self.id
    }

    /// The stack that it belongs to.
    #[must_use]
    pub fn stack(&self) -> &StackId {
        &self.stack
    }

    /// Its name in the template.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type, which never changes once an action on it is claimed.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// What was last done to it, and how far that got.
    #[must_use]
    pub fn state(&self) -> Phase {
        self.state
    }

    /// Why it failed, is replaced or went without a delete; otherwise empty.
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The host's id for the object, with any [hidden](crate::ParameterSpec::hidden) value masked.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The record that it was made to replace, which may be gone.
    #[must_use]
    pub fn replaces(&self) -> Option<&ResourceId> {
        self.replaces.as_ref()
    }

    /// The record that was made to replace it.
    #[must_use]
    pub fn replaced_by(&self) -> Option<&ResourceId> {
        self.replaced_by.as_ref()
    }

    /// When the record was made.
    #[must_use]
    pub fn created_at(&self) -> Timestamp {
        self.created_at
    }

    /// When its state last changed.
    #[must_use]
    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    pub(super) fn is_live(&self) -> bool {
        self.state != Phase::DELETE_COMPLETE
    }

    /// Whether it is past use as it is. A failed update leaves an object that can still be mended.
    pub(super) fn is_spoiled(&self) -> bool {
        self.state.operation == Operation::Delete
            || (self.state.progress == Progress::Failed && self.state != Phase::UPDATE_FAILED)
    }

    /// The host's id for the object, never masked.
    pub(super) fn object<'a>(&self, view: &'a View) -> Option<&'a str> {
        view.peek::<ResourceValues>(&self.id)?.physical_id()
    }

    pub(super) fn shares_object_with(&self, view: &View, other: &Self) -> bool {
        let object = self.object(view);
        object.is_some()
            && (object, &self.resource_type) == (other.object(view), &other.resource_type)
    }

    pub(super) fn is_on_template_of(&self, stack: &Stack) -> bool {
        Some(self.template) == stack.template
    }

    /// Stores the record in a new state, with the event that tells of it.
    pub(super) fn enter(
        mut self,
        tx: &mut Transaction<'_>,
        state: Phase,
        reason: &str,
    ) -> Result<(), Error> {
        (self.state, self.reason, self.updated_at) = (state, reason.into(), tx.now());
        if !self.is_live() {
            tx.erase::<Requirements>(&self.id)?;
        }
        StackEvent::of_resource(&self).append(tx)?;
        tx.write(self)
    }
}

impl Record for Resource {
    const TABLE: &'static str = "resources";
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_STACK).add(Self::BY_NAME);
    }
}

/// The records that a live record's object may be using, which must outlive it.
///
/// They never form a cycle: a record gains one only when that one, and all that it requires in
/// turn, has exactly the requirements of the current template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Requirements {
    pub(super) resource: ResourceId,
    pub(super) settled: Vec<ResourceId>,
    /// What it requires once the action in flight succeeds.
    pub(super) pending: Vec<ResourceId>,
}

impl Requirements {
    pub(super) const BY_REQUIRED: Index<Self, ResourceId> = Index::multi("required", Self::all);

    /// Applies `change`. A record that requires nothing has no row.
    pub(super) fn change(
        tx: &mut Transaction<'_>,
        resource: ResourceId,
        change: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        let none = Self {
            resource,
            settled: Vec::new(),
            pending: Vec::new(),
        };
        let mut row = tx.peek(&resource).map_or(none, |row| Self::clone(row));
        change(&mut row);
        if row.settled.is_empty() && row.pending.is_empty() {
            return tx.erase::<Self>(&resource).map(drop);
        }
        tx.write(row)
    }

    pub(super) fn all(&self) -> Vec<ResourceId> {
        let mut all = [self.settled.as_slice(), &self.pending].concat();
        all.sort_unstable();
        all.dedup();
        all
    }
}

impl Record for Requirements {
    const TABLE: &'static str = "resource_requirements";
    const PRIVATE: bool = true;
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.resource
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_REQUIRED);
    }
}
