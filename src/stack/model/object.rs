//! The row of one object. Records point at it, so an object that several names have is stored once.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::{self, Data, DataMap, holder, is_small_number};
use crate::stack::model::{NestedStack, Resource, is_default};
use crate::stack::template::{AttributesRead, Inputs, Kind, Secrecy, Target};
use crate::stack::{Action, ActionId, DeletionPolicy, ObjectId, ResourceId, StackId, TemplateId};
use crate::store::{Index, Indexes, Record, Row, Transaction, View};

/// The properties, metadata and attributes of the object of a [`Resource`] record.
///
/// They may hold secrets, so they must be asked for by name, as with [`View::resource_values`].
/// `Debug` shows none, and nor does a serialized [`Row`] or event. To serialize them, deref the row.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Object {
    #[serde(rename = "resource")]
    pub(crate) id: ObjectId,
    /// Only a row that awaits its upgrade can lack it.
    pub(crate) stack: Option<StackId>,
    /// A resource that the engine serves has a row too, for its policy and its age.
    pub(crate) kind: Kind,
    /// Its type after the registry.
    pub(crate) resource_type: SmolStr,
    pub(crate) physical_id: Option<SmolStr>,
    pub(crate) presence: Presence,
    pub(crate) policy: Policy,
    /// The traversal whose create made it.
    pub(crate) created_in: u64,
    pub(crate) last_change: Change,
    pub(crate) inputs: Inputs,
    /// The values that failed actions may have given it since its inputs were last applied.
    pub(crate) attempted: Vec<Data>,
    pub(crate) attributes: DataMap,
    /// Whether the host has answered an action that asked for all attributes.
    pub(crate) has_all_attributes: bool,
    /// It never falls, since the object may remember what it was once given.
    pub(crate) secrecy: Secrecy,
    /// Whether some record has adopted it by `external_id`.
    pub(crate) is_external: bool,
    /// Whether it needs an update even if its values are unchanged.
    pub(crate) is_outdated: bool,
    /// Whether its last update failed.
    pub(crate) is_half_updated: bool,
    /// Whether it was lost, and the objects that spell out its id have not been outdated yet.
    pub(crate) was_lost: bool,
    /// Whether its inputs still have functions in them, which the host evaluated.
    pub(crate) is_unevaluated: bool,
    /// Only the upgrade reads the last two fields, and it clears them.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_in_doubt: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) failures: Option<Vec<(SmolStr, SmolStr)>>,
}

/// Whether an object exists.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Presence {
    /// Its create is in flight.
    Expected,
    #[default]
    Present,
    /// A delete may have removed it, so only a check can tell whether it exists.
    Doubtful,
    /// The host has looked for it, and it was not there.
    Missing,
    /// It has been deleted. The row outlasts the creates in flight, since one of them may have been
    /// answered with this object just before.
    Gone,
}

/// The deletion policy in force, which may be that of a template that the object has not been brought to.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub(crate) value: DeletionPolicy,
    /// The traversal that was running when it was set. No action of that one or an earlier one
    /// weakens it by succeeding late.
    pub(crate) set_in: u64,
    /// The template that has a policy for it which cannot be evaluated. That counts as `Retain`.
    pub(crate) undecided_in: Option<TemplateId>,
}

impl Policy {
    /// A `Retain` that the host has asked for, which no template takes away.
    pub(crate) const BY_HOST: Self = Self {
        value: DeletionPolicy::Retain,
        set_in: u64::MAX,
        undecided_in: None,
    };

    /// The policy that protects at least as well as both.
    pub(crate) fn or_safer(self, other: Self) -> Self {
        Self {
            value: self.value.or_safer(other.value),
            set_in: self.set_in.max(other.set_in),
            undecided_in: self.undecided_in.or(other.undecided_in),
        }
    }

    pub(crate) fn is_by_host(self) -> bool {
        self.set_in == Self::BY_HOST.set_in
    }

    pub(crate) fn in_force(self) -> DeletionPolicy {
        (self.undecided_in).map_or(self.value, |_| DeletionPolicy::Retain)
    }
}

/// The last action that wrote to an object or lost it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    /// The traversal that issued the action.
    pub(crate) traversal: u64,
    /// The number of the first action that was issued after its report.
    pub(crate) next_action: u64,
}

impl Change {
    /// The change by an action that is being reported now.
    pub(crate) fn by(view: &View, action: &Action) -> Self {
        Self {
            traversal: action.traversal,
            next_action: ActionId::next(view).number(),
        }
    }

    /// Whether an action may have been in flight at the same time.
    pub(crate) fn overlaps(self, action: ActionId) -> bool {
        action.number() < self.next_action
    }
}

impl Object {
    /// The host's objects, by physical id and type.
    const BY_NAME: Index<Self, (StackId, SmolStr, SmolStr)> = Index::optional("name", |object| {
        let id = object.physical_id.as_ref().filter(|_| object.is_hosts())?;
        Some((object.stack?, id.clone(), object.resource_type.clone()))
    });

    pub(crate) const EXTERNAL: Index<Self, (SmolStr, SmolStr)> =
        Index::optional("external", |object| {
            let id = object.physical_id.as_ref().filter(|_| object.is_external)?;
            Some((object.resource_type.clone(), id.clone()))
        });

    /// The host's id for the object, never masked.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The properties of its create, or of the last update that succeeded.
    #[must_use]
    pub fn properties(&self) -> &Map<String, Value> {
        self.inputs.properties.json()
    }

    /// The metadata that went with those properties.
    #[must_use]
    pub fn metadata(&self) -> &Map<String, Value> {
        self.inputs.metadata.json()
    }

    /// Each attribute as the host last reported it.
    #[must_use]
    pub fn attributes(&self) -> &Map<String, Value> {
        self.attributes.json()
    }

    /// The object of a record that has none yet, made by the given traversal.
    pub(crate) fn new(record: &Resource, resource_type: &SmolStr, created_in: u64) -> Self {
        Self {
            id: record.object(),
            stack: Some(record.stack),
            kind: record.notes.kind,
            resource_type: resource_type.clone(),
            created_in,
            policy: Policy {
                value: record.deletion_policy,
                ..Policy::default()
            },
            ..Self::default()
        }
    }

    pub(crate) fn get(view: &View, id: ObjectId) -> Option<&Row<Self>> {
        view.peek(&id.0)
    }

    /// The object of a record, which it has from the first claim of an action on it.
    pub(crate) fn of<'a>(view: &'a View, record: &ResourceId) -> Option<&'a Row<Self>> {
        // Most records have made their own objects.
        (view.peek(record))
            .or_else(|| Self::get(view, view.peek::<Resource>(record)?.notes.object?))
    }

    pub(crate) fn named<'a>(
        view: &'a View,
        stack: StackId,
        resource_type: &SmolStr,
        physical_id: &SmolStr,
    ) -> Option<&'a Row<Self>> {
        let name = (stack, physical_id.clone(), resource_type.clone());
        view.lookup(Self::BY_NAME, &name).next()
    }

    /// The objects of a tree that have ids from the host, by id.
    pub(crate) fn identified(view: &View, stack: StackId) -> impl Iterator<Item = &Row<Self>> {
        let first = (stack, SmolStr::default(), SmolStr::default());
        (view.lookup_range(Self::BY_NAME, first..))
            .take_while(move |object| object.stack == Some(stack))
    }

    /// Applies `change` to an object, if its row exists.
    pub(crate) fn change(
        tx: &mut Transaction<'_>,
        id: ObjectId,
        change: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        let Some(mut object) = Self::get(tx, id).map(|row| Self::clone(row)) else {
            return Ok(());
        };
        change(&mut object);
        data::put(tx, object)
    }

    /// The id by which a removal list can name it. A nested stack whose id is a small number has none.
    pub(crate) fn listable_id(&self) -> Option<&SmolStr> {
        (self.physical_id.as_ref()).filter(|id| !(self.kind.is_owner() && is_small_number(id)))
    }

    pub(crate) fn is_hosts(&self) -> bool {
        self.kind == Kind::Host
    }

    pub(crate) fn may_exist(&self) -> bool {
        !matches!(self.presence, Presence::Missing | Presence::Gone)
    }

    /// Whether the host has yet to give some of these attributes.
    pub(crate) fn lacks(&self, read: &AttributesRead) -> bool {
        let attributes = self.attributes.data();
        let lacks_some = (read.includes_all() && !self.has_all_attributes)
            || read.names().any(|name| attributes.get(name).is_none());
        lacks_some && *attributes != Data::Unknown
    }

    /// Notes the values of an action that failed, since the object may have been given any of them.
    pub(crate) fn add_attempt(&mut self, inputs: &Inputs) {
        for value in inputs.values() {
            if !(self.inputs.values().chain(&self.attempted)).any(|known| known == value) {
                self.attempted.push(value.clone());
            }
        }
    }

    pub(crate) fn target<'a>(&'a self, view: &'a View) -> Target<'a> {
        let owner = Some(&self.id.0).filter(|_| self.kind.is_owner());
        let nested = owner.and_then(|owner| view.peek::<NestedStack>(owner));
        Target {
            kind: self.kind,
            physical_id: self.physical_id.as_ref(),
            attributes: self.attributes.data(),
            secrecy: self.secrecy,
            outputs: nested.map_or(&[], |nested| &nested.outputs),
            removed: nested.map(|nested| &nested.removals().names),
        }
    }
}

holder!(Object: inputs, attempted, attributes);

impl Record for Object {
    const TABLE: &'static str = "resource_values";
    const PRIVATE: bool = true;
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.id.0
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_NAME).add(Self::EXTERNAL);
    }

    fn redacted(&self) -> Option<Self> {
        Some(Self {
            resource_type: SmolStr::default(),
            physical_id: None,
            inputs: Inputs::default(),
            attempted: Vec::new(),
            attributes: DataMap::default(),
            failures: None,
            ..*self
        })
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceValues")
            .field("resource", &self.id.0)
            .finish_non_exhaustive()
    }
}
