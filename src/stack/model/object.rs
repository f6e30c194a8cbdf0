//! The row of one object. Records point at this row, so an object with several names is stored
//! once.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::{self, Data, DataMap, holder, is_small_number};
use crate::stack::model::{NestedStack, Resource, is_default, referred};
use crate::stack::template::{AttributesRead, Inputs, Kind, Secrecy, Target};
use crate::stack::{Action, ActionId, DeletionPolicy, ObjectId, ResourceId, StackId, TemplateId};
use crate::store::{Index, Indexes, Record, Row, Transaction, View};

/// The properties, metadata and attributes of the object of a [`Resource`] record.
///
/// These values may hold secrets, so only explicit calls such as [`View::resource_values`] return
/// them. `Debug`, a serialized [`Row`] and a serialized event all omit the values. To serialize
/// them, deref the row.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Object {
    #[serde(rename = "resource")]
    pub(crate) id: ObjectId,
    /// `None` only in a row of an earlier format that has not been upgraded.
    pub(crate) stack: Option<StackId>,
    /// Who serves the object. A resource that the engine serves also has a row, which holds its
    /// policy and age.
    pub(crate) kind: Kind,
    /// The type, as mapped by the registry.
    pub(crate) resource_type: SmolStr,
    pub(crate) physical_id: Option<SmolStr>,
    pub(crate) presence: Presence,
    pub(crate) policy: Policy,
    /// The traversal that created the object.
    pub(crate) created_in: u64,
    pub(crate) last_change: LastChange,
    pub(crate) inputs: Inputs,
    /// The values that failed actions may have applied since the last successful one.
    pub(crate) attempted: Vec<Data>,
    pub(crate) attributes: DataMap,
    /// Whether the host has answered an action that asked for all attributes.
    pub(crate) has_all_attributes: bool,
    /// Secrecy never decreases, because the object may still hold a value that it was once given.
    pub(crate) secrecy: Secrecy,
    /// Whether some record has adopted the object by `external_id`.
    pub(crate) is_external: bool,
    /// Whether the object needs an update even if its values are unchanged.
    pub(crate) is_outdated: bool,
    /// Whether the object's last update failed, or went unanswered and was then declined.
    pub(crate) is_half_updated: bool,
    /// Whether the object was lost, and the objects that contain its id as a literal have yet to be
    /// marked outdated.
    pub(crate) was_lost: bool,
    /// Whether the inputs still contain functions, which the host evaluated.
    pub(crate) is_unevaluated: bool,
    /// Only the upgrade reads this field and the next, and it clears both.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_in_doubt: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) failures: Option<Vec<(SmolStr, SmolStr)>>,
}

/// Whether an object exists.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Presence {
    /// The object's create is in flight.
    Expected,
    #[default]
    Present,
    /// A delete may have removed the object, so only a check can tell whether it exists.
    Doubtful,
    /// The host looked for the object and did not find it.
    Missing,
    /// The object has been deleted. Its row stays while creates are in flight, because one of them
    /// may have found the object just before the delete.
    Gone,
}

/// The deletion policy in force. The policy may come from a template that has not yet been applied
/// to the object.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub(crate) value: DeletionPolicy,
    /// The traversal that was running when the policy was set. A late report from that traversal or
    /// an earlier one cannot weaken the policy.
    pub(crate) set_in: u64,
    /// The template whose policy for the object cannot be evaluated. While this is set, the policy
    /// counts as `Retain`.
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

/// The last action that wrote to an object, deleted it or found it missing.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastChange {
    /// The traversal that issued the action.
    pub(crate) traversal: u64,
    /// The number of the first action issued after this action's report.
    pub(crate) next_action: u64,
}

impl LastChange {
    /// The change by an action that is being reported now.
    pub(crate) fn by(view: &View, action: &Action) -> Self {
        Self {
            traversal: action.traversal,
            next_action: ActionId::next(view).number(),
        }
    }

    /// Whether `action` may have been in flight at the same time as this change.
    pub(crate) fn overlaps(self, action: ActionId) -> bool {
        action.number() < self.next_action
    }
}

impl Object {
    /// The host's objects, by physical id and type.
    const BY_NAME: Index<Self, (StackId, SmolStr, SmolStr)> = Index::optional("name", |object| {
        let id = object
            .physical_id
            .as_ref()
            .filter(|_| object.is_host_served())?;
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

    /// The properties of the object's create, or of the last update that succeeded.
    #[must_use]
    pub fn properties(&self) -> &Map<String, Value> {
        self.inputs.properties.json()
    }

    /// The metadata that went with the properties.
    #[must_use]
    pub fn metadata(&self) -> &Map<String, Value> {
        self.inputs.metadata.json()
    }

    /// Each attribute as the host last reported it.
    #[must_use]
    pub fn attributes(&self) -> &Map<String, Value> {
        self.attributes.json()
    }

    /// Builds the first object row for a record. `created_in` is the traversal that creates the
    /// object.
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

    /// Returns a record's object. The row exists from the first claim of an action on the record.
    pub(crate) fn of<'a>(view: &'a View, record: &ResourceId) -> Option<&'a Row<Self>> {
        // Most records created their own objects, and so share their keys.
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
        data::write(tx, object)
    }

    /// The id by which a removal list can name the object. A nested stack whose id is a small
    /// number has no such id.
    pub(crate) fn listable_id(&self) -> Option<&SmolStr> {
        (self.physical_id.as_ref()).filter(|id| !(self.kind.is_owner() && is_small_number(id)))
    }

    pub(crate) fn is_host_served(&self) -> bool {
        self.kind == Kind::Host
    }

    pub(crate) fn may_exist(&self) -> bool {
        !matches!(self.presence, Presence::Missing | Presence::Gone)
    }

    /// Whether the host has yet to report some of these attributes.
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

impl Resource {
    /// The row of the record's object, for a caller that knows the row exists.
    pub(crate) fn object_row(&self, view: &View) -> Result<Row<Object>, Error> {
        referred(view, &self.object().0)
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
