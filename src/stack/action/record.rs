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

/// Something for the host to do to one object, with all that it needs to do it.
///
/// Take actions with [`claim_actions`](crate::Transaction::claim_actions), and answer each with
/// one [`report`](crate::Transaction::report). An action serializes whole, secrets included, so
/// that it can be sent to a worker. `Debug` shows none of its values, and nor does a serialized
/// event. A typed row of [`watch_actions`](crate::State::watch_actions) has them all.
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
    /// Only the constructors set it, so that nothing else can make a delete.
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
    /// A check has it too, to leave its record `UPDATE_FAILED`.
    pub(crate) follows_failure: bool,
    pub(crate) attributes_read: AttributesRead,
    pub(crate) claimed_at: Option<Timestamp>,
    #[serde(default)]
    pub(crate) replaces: Option<Box<Replaced>>,
    /// What the record takes with the template.
    #[serde(default)]
    pub(crate) description: SmolStr,
    #[serde(default)]
    pub(crate) secrecy: Secrecy,
    #[serde(default)]
    pub(crate) attempt: Attempt,
    /// Whether its inputs still have functions in them, for the host to evaluate.
    #[serde(default)]
    pub(crate) is_unevaluated: bool,
    #[serde(default)]
    pub(crate) has_secret_type: bool,
    /// For a delete, its object.
    #[serde(default)]
    pub(crate) deletes: Option<ObjectId>,
}

/// The object whose place a create's object takes, from [`Action::replaces`].
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replaced {
    pub(crate) resource: ResourceId,
    pub(crate) resource_type: SmolStr,
    pub(crate) physical_id: Option<SmolStr>,
}

impl Replaced {
    /// Its record.
    #[must_use]
    pub fn resource(&self) -> &ResourceId {
        &self.resource
    }

    /// Its type, which may not be the new object's.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// Its id, unless its create reported none.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }
}

/// Shows neither type nor physical id, which may quote a secret.
impl fmt::Debug for Replaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replaced")
            .field("resource", &self.resource)
            .finish_non_exhaustive()
    }
}

impl Action {
    /// Those that can be claimed. Fewer attempts come first, so that a retry starves no other.
    pub(crate) const QUEUED: Index<Self, (StackId, u32)> = Index::optional("queued", |action| {
        (action.is_claimable()).then_some((action.stack, action.attempt.earlier))
    });

    pub(crate) const QUEUED_BY_TYPE: Index<Self, (SmolStr, StackId, u32)> =
        Index::optional("type", |a| {
            (a.is_claimable()).then(|| (a.resource_type.clone(), a.stack, a.attempt.earlier))
        });

    /// Those between two attempts that fail as soon as their request is over.
    pub(crate) const RETRYING: Index<Self, StackId> = Index::optional("retrying", |action| {
        (!action.attempt.custody.is_workers() && !action.must_be_answered()).then_some(action.stack)
    });

    /// From the first claim to the last report.
    pub(crate) const IN_FLIGHT: Index<Self, StackId> = Index::optional("in_flight", |action| {
        action.claimed_at.map(|_| action.stack)
    });

    /// The creates in flight, any of which may turn out to name an object that the stack has.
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

    /// The stack that it is for or, if that is nested, the root of its tree.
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
        name_of(&self.name)
    }

    /// That name after those of its owners, as in `web/0/disk`. It is what serializes as `name`.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.name
    }

    /// The resource's type, after an [environment](crate::Environment)'s registry.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// The object to act on. A create has none, nor has a record whose create reported none.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The properties to apply, with their references and functions evaluated. For a delete, those last applied.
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

    /// Whether this is an update of an object whose last update failed. It may then be anywhere
    /// between its previous properties and those that failed, so apply them all.
    #[must_use]
    pub fn follows_failure(&self) -> bool {
        self.follows_failure && self.kind == ActionKind::Update
    }

    /// For a create, the object that it replaces. That is deleted only later, unless it is missing
    /// or was [deleted first](crate::Outcome::delete_first).
    #[must_use]
    pub fn replaces(&self) -> Option<&Replaced> {
        self.replaces.as_deref()
    }

    /// The attributes that the template reads, which a successful outcome should include.
    #[must_use]
    pub fn attributes_read(&self) -> &AttributesRead {
        &self.attributes_read
    }

    /// Which attempt this is, from 1. The [id](Self::id) is the same in all of them.
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.attempt.earlier.saturating_add(1)
    }

    /// When it was last claimed. Only a row of [`watch_actions`](crate::State::watch_actions) may not
    /// have been.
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

    /// Its type as anyone may see it.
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

    /// A stack's actions that can be claimed, in their order.
    pub(crate) fn queued<'v>(
        view: &'v View,
        stack: &StackId,
    ) -> impl Iterator<Item = &'v Row<Self>> + use<'v> {
        view.lookup_range(Self::QUEUED, (*stack, 0)..=(*stack, u32::MAX))
    }

    pub(crate) fn is_with_worker(&self) -> bool {
        self.claimed_at.is_some() && self.attempt.custody.is_workers()
    }

    fn is_claimable(&self) -> bool {
        self.claimed_at.is_none() || self.attempt.custody == Custody::Offered
    }

    /// Whether it is tried again even if its request is over: it may have made an object, whose id
    /// only another attempt can tell.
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
