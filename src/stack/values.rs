//! What a resource was given, and what the host said of it. Any of it may be a secret.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::template::{Shallow, Target, Traits};
use super::{ResourceId, StackError, StackLimits};
use crate::Error;
use crate::store::{Record, Row, Transaction, View};

/// A definition with every reference filled in. When any of it changes, an update is due.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Inputs {
    pub(super) properties: Map<String, Value>,
    pub(super) metadata: Map<String, Value>,
    pub(super) traits: Traits,
}

/// The properties, metadata and attributes of one [`Resource`](crate::Resource) record.
///
/// They may hold secrets, so only [`View::resource_values`] gives them, and `Debug` shows none.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ResourceValues {
    pub(super) resource: ResourceId,
    pub(super) physical_id: Option<SmolStr>,
    pub(super) inputs: Arc<Inputs>,
    pub(super) attributes: Map<String, Value>,
}

impl ResourceValues {
    /// The host's id for the object, never masked.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The properties of its create, or of the last update that succeeded.
    #[must_use]
    pub fn properties(&self) -> &Map<String, Value> {
        &self.inputs.properties
    }

    /// The metadata that went with those properties.
    #[must_use]
    pub fn metadata(&self) -> &Map<String, Value> {
        &self.inputs.metadata
    }

    /// Each attribute as the host last reported it.
    #[must_use]
    pub fn attributes(&self) -> &Map<String, Value> {
        &self.attributes
    }

    pub(super) fn target(&self) -> Target<'_> {
        Target {
            physical_id: self.physical_id(),
            attributes: &self.attributes,
        }
    }
}

impl Record for ResourceValues {
    const TABLE: &'static str = "resource_values";
    const PRIVATE: bool = true;
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.resource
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
pub(super) fn accept_attributes(
    view: &View,
    attributes: BTreeMap<String, Shallow>,
) -> Result<Map<String, Value>, StackError> {
    let limit = view.setting::<StackLimits>().depth;
    let accept = |(attribute, value): (String, Shallow)| match value.into_within(limit) {
        Some(value) => Ok((attribute, value)),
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
        Ok((self.get(id)).ok_or(StackError::NoValues { resource: *id })?)
    }
}

impl Transaction<'_> {
    /// Records an attribute outside any action: one that has drifted, or one that the next
    /// template is the first to read. Outputs see it at once, and resources at their next update.
    ///
    /// # Errors
    ///
    /// [`StackError::NoValues`] and [`StackError::AttributeTooDeep`].
    pub fn set_resource_attribute(
        &mut self,
        id: &ResourceId,
        name: impl Into<String>,
        value: impl Into<Value>,
    ) -> Result<(), Error> {
        let given = BTreeMap::from([(name.into(), Shallow::new(value.into()))]);
        let attributes = accept_attributes(self, given)?;
        let mut values = ResourceValues::clone(&*self.resource_values(id)?);
        values.attributes.extend(attributes);
        self.write(values)
    }
}
