//! What a resource was given, and what the host said of it. Any of it may be a secret.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::{self, Data, DataMap, holder};
use crate::stack::id::{ResourceId, StackId};
use crate::stack::template::{AttributesRead, Inputs, Kind, Secrecy, Shallow, Target};
use crate::stack::{StackError, StackLimits};
use crate::store::{Index, Indexes, Record, Row, Transaction, View};

/// The properties, metadata and attributes of one [`Resource`](crate::Resource) record.
///
/// They may hold secrets, so they must be asked for by name, as with [`View::resource_values`].
/// `Debug` shows none, and nor does a serialized [`Row`] or event. To serialize them, deref the row.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ResourceValues {
    pub(crate) resource: ResourceId,
    pub(crate) physical_id: Option<SmolStr>,
    pub(crate) inputs: Inputs,
    pub(crate) attributes: DataMap,
    /// Only format 1 lacks it.
    #[serde(default)]
    pub(crate) stack: Option<StackId>,
    /// The traversal whose create made the object.
    #[serde(default)]
    pub(crate) created_in: u64,
    /// It never falls, since the object may remember what it was once given.
    #[serde(default)]
    pub(crate) secrecy: Secrecy,
    /// Whether the physical id is an `external_id`.
    #[serde(default)]
    pub(crate) is_external: bool,
    /// Whether the host has answered an action that asked for all attributes.
    #[serde(default)]
    pub(crate) has_all_attributes: bool,
    /// Whether a delete of the same object overlapped its create, so that only a check can tell
    /// whether it exists.
    #[serde(default)]
    pub(crate) is_in_doubt: bool,
    /// Whether an object that it holds the id of was lost. It then gets an update even if that
    /// is made again under the same id.
    #[serde(default)]
    pub(crate) is_outdated: bool,
    /// Whether its inputs are from a template of format 1, and so have functions in them.
    #[serde(default)]
    pub(crate) is_unevaluated: bool,
    /// What the engine serves is no object, so it neither has an object's id nor holds one.
    #[serde(default)]
    pub(crate) kind: Kind,
    /// The attributes that its nested stack could not give, and why.
    #[serde(default)]
    pub(crate) failures: Vec<(SmolStr, SmolStr)>,
}

impl ResourceValues {
    const BY_PHYSICAL_ID: Index<Self, (StackId, SmolStr)> = Index::optional("physical_id", |row| {
        row.stack
            .zip(row.physical_id.clone())
            .filter(|_| row.kind == Kind::Host)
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

    pub(crate) fn new(
        resource: ResourceId,
        stack: StackId,
        created_in: u64,
        inputs: Inputs,
    ) -> Self {
        Self {
            resource,
            physical_id: None,
            inputs,
            attributes: DataMap::default(),
            stack: Some(stack),
            created_in,
            secrecy: Secrecy::None,
            is_external: false,
            has_all_attributes: false,
            is_in_doubt: false,
            is_outdated: false,
            is_unevaluated: false,
            kind: Kind::Host,
            failures: Vec::new(),
        }
    }

    /// Those of a stack that have this id, of any type, oldest first.
    pub(crate) fn with_physical_id<'a>(
        view: &'a View,
        stack: StackId,
        id: &SmolStr,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Self>> + use<'a> {
        view.lookup(Self::BY_PHYSICAL_ID, &(stack, id.clone()))
    }

    /// Applies `change` to a record's values, if it has any.
    pub(crate) fn change(
        tx: &mut Transaction<'_>,
        resource: &ResourceId,
        change: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        let Some(mut values) = tx.peek(resource).map(|row| Self::clone(row)) else {
            return Ok(());
        };
        change(&mut values);
        data::put(tx, values)
    }

    pub(crate) fn raise_secrecy(
        tx: &mut Transaction<'_>,
        resource: &ResourceId,
        secrecy: Secrecy,
    ) -> Result<(), Error> {
        if secrecy == Secrecy::None {
            return Ok(());
        }
        Self::change(tx, resource, |values| {
            values.secrecy = values.secrecy.max(secrecy)
        })
    }

    pub(crate) fn external_id(&self) -> Option<&SmolStr> {
        self.physical_id.as_ref().filter(|_| self.is_external)
    }

    /// Whether the host has yet to give some of these attributes.
    pub(crate) fn lacks(&self, read: &AttributesRead) -> bool {
        (read.includes_all() && !self.has_all_attributes)
            || read
                .names()
                .any(|name| self.attributes.data().get(name).is_none())
    }

    pub(crate) fn target(&self) -> Target<'_> {
        Target {
            kind: self.kind,
            failures: &self.failures,
            physical_id: self.physical_id.as_ref(),
            attributes: Some(self.attributes.data()),
            secrecy: self.secrecy,
        }
    }
}

holder!(ResourceValues: inputs, attributes);

impl Record for ResourceValues {
    const TABLE: &'static str = "resource_values";
    const PRIVATE: bool = true;
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.resource
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_PHYSICAL_ID);
    }

    fn redacted(&self) -> Option<Self> {
        Some(Self {
            physical_id: None,
            inputs: Inputs::default(),
            attributes: DataMap::default(),
            failures: Vec::new(),
            ..*self
        })
    }
}

impl fmt::Debug for ResourceValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceValues")
            .field("resource", &self.resource)
            .finish_non_exhaustive()
    }
}

/// Attributes from the host, if none is too deep to store.
pub(crate) fn accept_attributes(
    view: &View,
    attributes: BTreeMap<String, Shallow>,
) -> Result<Vec<(SmolStr, Data)>, StackError> {
    let limit = view.setting::<StackLimits>().depth;
    let accept = |(attribute, value): (String, Shallow)| match value.to_data(limit) {
        Some(value) => Ok((attribute.into(), value)),
        None => Err(StackError::AttributeTooDeep { attribute, limit }),
    };
    attributes.into_iter().map(accept).collect()
}

impl View {
    /// The properties, metadata and attributes of a record.
    ///
    /// # Errors
    ///
    /// [`StackError::NoValues`] until its create is reported, and once the record is gone.
    pub fn resource_values(&self, id: &ResourceId) -> Result<Row<ResourceValues>, Error> {
        let stored = self.peek::<ResourceValues>(id);
        let stored = stored.ok_or(StackError::NoValues { resource: *id })?;
        // Reading a copy leaves no expanded JSON in the stored row.
        Ok(stored.with_record(ResourceValues::clone(stored)))
    }
}
