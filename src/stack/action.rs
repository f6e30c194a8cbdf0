//! One piece of work on one resource, for the host to do.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::id::TemplateId;
use super::values::Inputs;
use super::{ActionId, AttributesRead, DeletionPolicy, Operation, ResourceId, StackId};
use crate::store::{Index, Indexes, Record, Timestamp};

/// Something for the host to do to one object, with all that it needs to do it.
///
/// Take actions with [`claim_actions`](crate::Transaction::claim_actions), and answer each with
/// one [`report`](crate::Transaction::report). An action serializes whole, secrets included, so
/// that it can be sent to a worker. `Debug` and watchers show none of its values.
///
/// ```
/// use orchstate::{ActionKind, Expr, Outcome, ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new()
///     .resource("disk", ResourceSpec::new("Volume"))
///     .resource("web", ResourceSpec::new("Server").property("volume", Expr::resource("disk")));
/// state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
///
/// let disk = state.transact(|tx| tx.claim_actions(10))?.remove(0);
/// assert_eq!((disk.kind(), disk.name()), (ActionKind::Create, "disk"));
/// state.transact(|tx| tx.report(disk.id(), Outcome::created("vol-7")))?;
///
/// let web = state.transact(|tx| tx.claim_actions(10))?.remove(0);
/// assert_eq!(web.properties()["volume"], "vol-7");
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub(super) id: ActionId,
    pub(super) kind: ActionKind,
    pub(super) stack: StackId,
    pub(super) traversal: u64,
    pub(super) template: TemplateId,
    pub(super) resource: ResourceId,
    pub(super) name: SmolStr,
    pub(super) resource_type: SmolStr,
    pub(super) physical_id: Option<SmolStr>,
    pub(super) inputs: Arc<Inputs>,
    pub(super) previous: Option<Arc<Inputs>>,
    pub(super) follows_failure: bool,
    pub(super) attributes_read: AttributesRead,
    pub(super) claimed_at: Option<Timestamp>,
}

/// What an [`Action`] asks for. Any of them can also be answered with
/// [`Outcome::failed`](crate::Outcome::failed).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    /// Make the object, and report [`created`](crate::Outcome::created).
    Create,
    /// Change the object and report [`updated`](crate::Outcome::updated), or leave it untouched
    /// and report [`needs_replacement`](crate::Outcome::needs_replacement).
    Update,
    /// Remove the object, and report [`deleted`](crate::Outcome::deleted), also if it was gone.
    Delete,
    /// Look up an object that has an `external_id`, and report [`checked`](crate::Outcome::checked)
    /// with its attributes. It is asked for only if the template reads some that are not known.
    Check,
}

impl Action {
    pub(crate) const QUEUED: Index<Self, StackId> = Index::optional("queued", |action| {
        action.claimed_at.is_none().then_some(action.stack)
    });

    pub(super) const IN_FLIGHT: Index<Self, StackId> = Index::optional("in_flight", |action| {
        action.claimed_at.map(|_| action.stack)
    });

    /// Its id, to report with and to use as an idempotency key.
    #[must_use]
    pub fn id(&self) -> &ActionId {
        &self.id
    }

    /// What to do.
    #[must_use]
    pub fn kind(&self) -> ActionKind {
        self.kind
    }

    /// The stack that it is for.
    #[must_use]
    pub fn stack(&self) -> &StackId {
        &self.stack
    }

    /// The record that it is for. Tag an object with this, and its delete can find it even if
    /// its create failed without a physical id.
    #[must_use]
    pub fn resource(&self) -> &ResourceId {
        &self.resource
    }

    /// The resource's name in the template.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The resource's type.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// The object to act on. A create has none, nor has a record whose create reported none.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The properties to apply, with their references filled in. For a delete, those last applied.
    #[must_use]
    pub fn properties(&self) -> &Map<String, Value> {
        &self.inputs.properties
    }

    /// For an update, the properties last applied with success.
    #[must_use]
    pub fn previous_properties(&self) -> Option<&Map<String, Value>> {
        self.previous.as_ref().map(|inputs| &inputs.properties)
    }

    /// The metadata that goes with the properties.
    #[must_use]
    pub fn metadata(&self) -> &Map<String, Value> {
        &self.inputs.metadata
    }

    /// The template's `update_policy`, which only the host interprets.
    #[must_use]
    pub fn update_policy(&self) -> &Map<String, Value> {
        &self.inputs.traits.update_policy
    }

    /// For a delete, whether to take a [snapshot](DeletionPolicy::Snapshot) first.
    #[must_use]
    pub fn deletion_policy(&self) -> DeletionPolicy {
        self.inputs.traits.deletion_policy
    }

    /// Whether this is an update of an object whose last update failed. It may then be anywhere
    /// between its previous properties and those that failed, so apply them all.
    #[must_use]
    pub fn follows_failure(&self) -> bool {
        self.follows_failure
    }

    /// The attributes that the template reads, which a successful outcome must include.
    #[must_use]
    pub fn attributes_read(&self) -> &AttributesRead {
        &self.attributes_read
    }

    /// When it was claimed. Only the rows of [`watch_actions`](crate::State::watch_actions) are not.
    #[must_use]
    pub fn claimed_at(&self) -> Option<Timestamp> {
        self.claimed_at
    }
}

impl Record for Action {
    const TABLE: &'static str = "actions";
    const PRIVATE: bool = true;
    type Key = ActionId;

    fn key(&self) -> ActionId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::QUEUED).add(Self::IN_FLIGHT);
    }

    fn redacted(&self) -> Option<Self> {
        Some(Self {
            physical_id: None,
            inputs: Arc::default(),
            previous: None,
            attributes_read: AttributesRead::default(),
            ..self.clone()
        })
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Action")
            .field("id", &self.id)
            .field("kind", &self.kind)
            .field("stack", &self.stack)
            .field("resource", &self.resource)
            .field("name", &self.name)
            .field("resource_type", &self.resource_type)
            .field("follows_failure", &self.follows_failure)
            .finish_non_exhaustive()
    }
}

impl ActionKind {
    pub(super) fn operation(self) -> Operation {
        match self {
            Self::Create => Operation::Create,
            Self::Update => Operation::Update,
            Self::Delete => Operation::Delete,
            Self::Check => Operation::Check,
        }
    }
}

impl fmt::Display for ActionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Check => "check",
        })
    }
}
