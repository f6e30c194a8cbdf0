//! One piece of work on one resource, for the host to do.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::ActionKind;
use super::attempt::{Attempt, Custody};
use crate::stack::data::holder;
use crate::stack::model::MASK;
use crate::stack::template::{AttributesRead, DeletionPolicy, Inputs, Secrecy, name_of};
use crate::stack::{ActionId, ObjectId, ResourceId, StackId, TemplateId};
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};

/// A piece of work for the host to do on one object, with all the data that the work needs.
///
/// Get actions from [`claim_actions`](crate::Transaction::claim_actions), and answer each with one
/// [`report`](crate::Transaction::report). An action serializes in full, secrets included, so that
/// it can be sent to a worker. `Debug` and serialized events omit its values. The typed rows of
/// [`watch_actions`](crate::State::watch_actions) include them.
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
    pub(crate) id: ActionId,
    /// Only the constructors set the kind, so that no other code can build a delete.
    pub(super) kind: ActionKind,
    pub(crate) stack: StackId,
    pub(crate) traversal: u64,
    pub(crate) template: TemplateId,
    pub(crate) resource: ResourceId,
    pub(crate) name: SmolStr,
    pub(crate) resource_type: SmolStr,
    pub(crate) physical_id: Option<SmolStr>,
    pub(crate) inputs: Inputs,
    pub(crate) previous: Option<Box<Inputs>>,
    /// Whether the object's last update failed. Checks carry the flag too, so that they leave the
    /// record `UPDATE_FAILED`.
    pub(crate) follows_failure: bool,
    pub(crate) attributes_read: AttributesRead,
    pub(crate) claimed_at: Option<Timestamp>,
    #[serde(default)]
    pub(crate) replaces: Option<Box<Replaced>>,
    /// The description that the record gets when it moves to this action's template.
    #[serde(default)]
    pub(crate) description: SmolStr,
    #[serde(default)]
    pub(crate) secrecy: Secrecy,
    #[serde(default)]
    pub(crate) attempt: Attempt,
    /// Whether the inputs still contain functions for the host to evaluate.
    #[serde(default)]
    pub(crate) is_unevaluated: bool,
    #[serde(default)]
    pub(crate) has_secret_type: bool,
    /// The object that a delete removes.
    #[serde(default)]
    pub(crate) deletes: Option<ObjectId>,
}

/// The old object that a create replaces, from [`Action::replaces`].
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replaced {
    pub(crate) resource: ResourceId,
    pub(crate) resource_type: SmolStr,
    pub(crate) physical_id: Option<SmolStr>,
}

impl Replaced {
    /// The old object's record.
    #[must_use]
    pub fn resource(&self) -> &ResourceId {
        &self.resource
    }

    /// The old object's type, which may differ from the new object's.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// The old object's id, or `None` if its create reported no id.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }
}

/// Omits the type and the physical id, which may contain a secret.
impl fmt::Debug for Replaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replaced")
            .field("resource", &self.resource)
            .finish_non_exhaustive()
    }
}

impl Action {
    /// The actions that can be claimed. Actions with fewer attempts come first, so that retries
    /// cannot starve new work.
    pub(crate) const QUEUED: Index<Self, (StackId, u32)> = Index::optional("queued", |action| {
        (action.is_claimable()).then_some((action.stack, action.attempt.earlier))
    });

    pub(crate) const QUEUED_BY_TYPE: Index<Self, (SmolStr, StackId, u32)> =
        Index::optional("type", |action| {
            let key = || {
                (
                    action.resource_type.clone(),
                    action.stack,
                    action.attempt.earlier,
                )
            };
            action.is_claimable().then(key)
        });

    /// The actions between two attempts that must fail as soon as their request is over.
    pub(crate) const RETRYING: Index<Self, StackId> = Index::optional("retrying", |action| {
        (!action.attempt.custody.is_with_worker() && !action.must_be_answered())
            .then_some(action.stack)
    });

    /// The actions that have been claimed at least once and have not ended.
    pub(crate) const IN_FLIGHT: Index<Self, StackId> = Index::optional("in_flight", |action| {
        action.claimed_at.map(|_| action.stack)
    });

    /// The creates in flight. Any of them may report the id of an object that the stack already
    /// has.
    pub(crate) const CREATING: Index<Self, (StackId, SmolStr)> =
        Index::optional("creating", |action| {
            let is_creating = action.claimed_at.is_some() && action.kind == ActionKind::Create;
            is_creating.then(|| (action.stack, action.resource_type.clone()))
        });

    const DELETING: Index<Self, ObjectId> = Index::optional("deleting", |action| action.deletes);

    /// The deletes in flight, by the type and id of their objects.
    pub(crate) const REMOVING: Index<Self, (SmolStr, SmolStr)> =
        Index::optional("removing", |action| {
            let id = action
                .claimed_at
                .and(action.deletes)
                .and(action.physical_id.as_ref())?;
            Some((action.resource_type.clone(), id.clone()))
        });

    /// The action's id. Report with this id, and use it as an idempotency key.
    #[must_use]
    pub fn id(&self) -> &ActionId {
        &self.id
    }

    /// What to do.
    #[must_use]
    pub fn kind(&self) -> ActionKind {
        self.kind
    }

    /// The action's stack. For a resource in a nested stack, this is the root of the tree.
    #[must_use]
    pub fn stack(&self) -> &StackId {
        &self.stack
    }

    /// The record that the action works on. Tag the object with this id, so that a delete can find
    /// the object even if its create failed without a physical id.
    #[must_use]
    pub fn resource(&self) -> &ResourceId {
        &self.resource
    }

    /// The resource's name in the template.
    #[must_use]
    pub fn name(&self) -> &str {
        name_of(&self.name)
    }

    /// The resource's name prefixed with its owners' names, as in `web/0/disk`. The serialized
    /// `name` field holds this path.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.name
    }

    /// The resource's type, as mapped by the [environment](crate::Environment)'s registry.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// The id of the object to act on. This is `None` for a create, and for an object whose create
    /// reported no id.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The properties to apply, with their references and functions evaluated. A delete has the
    /// properties that were last applied.
    #[must_use]
    pub fn properties(&self) -> &Map<String, Value> {
        self.inputs.properties.json()
    }

    /// For an update, the properties last applied with success.
    #[must_use]
    pub fn previous_properties(&self) -> Option<&Map<String, Value>> {
        self.previous
            .as_ref()
            .map(|inputs| inputs.properties.json())
    }

    /// The metadata that goes with the properties.
    #[must_use]
    pub fn metadata(&self) -> &Map<String, Value> {
        self.inputs.metadata.json()
    }

    /// The template's `update_policy`, for the host to interpret.
    #[must_use]
    pub fn update_policy(&self) -> &Map<String, Value> {
        self.inputs.traits.update_policy.json()
    }

    /// For a delete, whether to take a [snapshot](DeletionPolicy::Snapshot) first.
    #[must_use]
    pub fn deletion_policy(&self) -> DeletionPolicy {
        self.inputs.traits.deletion_policy
    }

    /// Whether this action updates an object whose last update failed. The failed update may have
    /// been partly applied, so apply every property and not just those that differ.
    #[must_use]
    pub fn follows_failure(&self) -> bool {
        self.follows_failure && self.kind == ActionKind::Update
    }

    /// For a create, the object that it replaces. The old object is deleted later, unless it is
    /// missing or was [deleted first](crate::Outcome::delete_first).
    #[must_use]
    pub fn replaces(&self) -> Option<&Replaced> {
        self.replaces.as_deref()
    }

    /// The attributes that the template reads, which a successful outcome should include.
    #[must_use]
    pub fn attributes_read(&self) -> &AttributesRead {
        &self.attributes_read
    }

    /// The number of this attempt, counted from 1. Every attempt has the same [id](Self::id).
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.attempt.earlier.saturating_add(1)
    }

    /// When the action was last claimed. This is `None` only in the rows of
    /// [`watch_actions`](crate::State::watch_actions).
    #[must_use]
    pub fn claimed_at(&self) -> Option<Timestamp> {
        self.claimed_at
    }

    /// The delete of an object, if one is queued or in flight.
    pub(crate) fn deleting(view: &View, object: ObjectId) -> Option<&Row<Self>> {
        view.lookup(Self::DELETING, &object).next()
    }

    /// A stack's creates in flight, by type.
    pub(crate) fn creating(view: &View, stack: StackId) -> impl Iterator<Item = &Row<Self>> {
        let creates = view.lookup_range(Self::CREATING, (stack, SmolStr::default())..);
        creates.take_while(move |create| create.stack == stack)
    }

    /// The resource type, masked if it is a secret.
    pub(crate) fn shown_type(&self) -> &str {
        if self.has_secret_type {
            MASK
        } else {
            &self.resource_type
        }
    }

    /// Whether a stack has an action that is queued or in flight.
    pub(crate) fn any_of(view: &View, stack: &StackId) -> bool {
        Self::queued(view, stack)
            .chain(view.lookup(Self::IN_FLIGHT, stack))
            .next()
            .is_some()
    }

    /// A stack's actions that can be claimed, in claim order.
    pub(crate) fn queued<'v>(
        view: &'v View,
        stack: &StackId,
    ) -> impl Iterator<Item = &'v Row<Self>> + use<'v> {
        view.lookup_range(Self::QUEUED, (*stack, 0)..=(*stack, u32::MAX))
    }

    /// A stack's actions that have never been claimed.
    pub(crate) fn unclaimed<'v>(
        view: &'v View,
        stack: &StackId,
    ) -> impl Iterator<Item = &'v Row<Self>> + use<'v> {
        Self::queued(view, stack).filter(|action| action.claimed_at.is_none())
    }

    pub(crate) fn is_with_worker(&self) -> bool {
        self.claimed_at.is_some() && self.attempt.custody.is_with_worker()
    }

    fn is_claimable(&self) -> bool {
        self.claimed_at.is_none() || self.attempt.custody == Custody::Offered
    }

    /// Whether the action is retried even after its request is over. An unanswered create may have
    /// made an object, and only another attempt can learn that object's id.
    pub(crate) fn must_be_answered(&self) -> bool {
        self.attempt.was_unanswered && self.kind == ActionKind::Create
    }
}

holder!(Action: inputs, previous);

impl Record for Action {
    const TABLE: &'static str = "actions";
    const PRIVATE: bool = true;
    type Key = ActionId;

    fn key(&self) -> ActionId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::QUEUED)
            .add(Self::QUEUED_BY_TYPE)
            .add(Self::RETRYING)
            .add(Self::IN_FLIGHT)
            .add(Self::CREATING)
            .add(Self::DELETING)
            .add(Self::REMOVING);
    }

    fn redacted(&self) -> Option<Self> {
        Some(Self {
            resource_type: self.shown_type().into(),
            physical_id: None,
            inputs: Inputs::default(),
            replaces: None,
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
            .field("resource_type", &self.shown_type())
            .field("attempt", &self.attempt())
            .field("follows_failure", &self.follows_failure())
            .finish_non_exhaustive()
    }
}
