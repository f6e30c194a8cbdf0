//! The description of a new application.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ApplicationName;
use crate::fleet::{Charm, Constraints, Endpoint, FleetError, OptionValue};

/// Describes an application for [`add_application`](crate::Transaction::add_application).
///
/// ```
/// use orchstate::{ApplicationSpec, Endpoint, State};
///
/// let spec = ApplicationSpec::new("db")
///     .endpoint(Endpoint::provider("server", "pgsql").with_limit(3))
///     .endpoint(Endpoint::peer("replicas", "pgsql-replica"));
/// let state = State::new();
/// let db = state.transact(|tx| tx.add_application(spec))?;
/// assert_eq!(state.snapshot().application(&db)?.endpoints().len(), 2);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct ApplicationSpec {
    name: String,
    #[serde(default)]
    pub(super) subordinate: bool,
    #[serde(default)]
    pub(super) endpoints: Vec<Endpoint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) charm: Option<Charm>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) options: BTreeMap<String, OptionValue>,
    #[serde(default, skip_serializing_if = "Constraints::is_empty")]
    pub(super) constraints: Constraints,
}

impl ApplicationSpec {
    /// A principal application without endpoints.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            subordinate: false,
            endpoints: Vec::new(),
            charm: None,
            options: BTreeMap::new(),
            constraints: Constraints::default(),
        }
    }

    /// Sets the application's charm. The charm declares the endpoints, and whether the application
    /// is subordinate.
    pub fn charm(mut self, charm: Charm) -> Self {
        self.charm = Some(charm);
        self
    }

    /// Sets one of the charm's options.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<OptionValue>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// Sets the constraints for the machines of the application's units.
    pub fn constraints(mut self, constraints: Constraints) -> Self {
        self.constraints = constraints;
        self
    }

    /// Makes the application a subordinate. The engine then adds its units: one beside each
    /// principal unit that enters a container-scoped relation with it.
    pub fn subordinate(mut self) -> Self {
        self.subordinate = true;
        self
    }

    /// Declares an endpoint. An application can have at most 256.
    pub fn endpoint(mut self, endpoint: Endpoint) -> Self {
        self.endpoints.push(endpoint);
        self
    }

    /// Validates the spec, and copies in the endpoints and the subordinate flag from its charm.
    pub(super) fn complete(&mut self) -> Result<ApplicationName, FleetError> {
        let application: ApplicationName = self.name.parse()?;
        if let Some(charm) = &self.charm {
            if self.subordinate || !self.endpoints.is_empty() {
                return Err(FleetError::DeclaredBesideCharm { application });
            }
            (self.subordinate, self.endpoints) = (charm.is_subordinate(), charm.endpoints().into());
        }
        Endpoint::check_all(&application, &self.endpoints)?;
        if self.subordinate && !self.constraints.is_empty() {
            return Err(FleetError::subordinate("constrain", &application));
        }
        Ok(application)
    }
}
