//! What a new application is to be, and the endpoints that it declares.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::id::endpoint_name;
use super::{ApplicationName, EndpointId};
use crate::fleet::FleetError;
use crate::text::{Syntax, from_str, worded_enum};

/// Inferring a relation compares every endpoint of one application with every one of the other.
const MAX_ENDPOINTS: usize = 256;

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
}

impl ApplicationSpec {
    /// A principal application without endpoints.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            subordinate: false,
            endpoints: Vec::new(),
        }
    }

    /// Makes it a subordinate application. Its units are not added by hand: one appears beside
    /// each principal unit that enters a container-scoped relation with it.
    pub fn subordinate(mut self) -> Self {
        self.subordinate = true;
        self
    }

    /// Declares one more endpoint, of at most 256.
    pub fn endpoint(mut self, endpoint: Endpoint) -> Self {
        self.endpoints.push(endpoint);
        self
    }

    pub(super) fn check(&self) -> Result<ApplicationName, FleetError> {
        const INTERFACE: Syntax = Syntax {
            what: "interface",
            expected: "any text",
        };
        let application: ApplicationName = self.name.parse()?;
        if self.endpoints.len() > MAX_ENDPOINTS {
            let limit = MAX_ENDPOINTS;
            return Err(FleetError::TooManyEndpoints { application, limit });
        }
        let mut names = BTreeSet::new();
        for declared in &self.endpoints {
            let endpoint = EndpointId::new(&application, &endpoint_name(&declared.name)?);
            INTERFACE.name(&declared.interface, |_| true)?;
            if !names.insert(&declared.name) {
                return Err(FleetError::RepeatedEndpoint { endpoint });
            }
            if (declared.role, declared.scope) == (Role::Peer, Scope::Container) {
                return Err(FleetError::ContainerScopedPeer { endpoint });
            }
        }
        Ok(application)
    }
}

/// A point at which an application can be related. A provider and a requirer match when their
/// interfaces are equal. It is global and unlimited unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    name: SmolStr,
    role: Role,
    interface: SmolStr,
    #[serde(default)]
    scope: Scope,
    #[serde(default)]
    limit: u32,
}

impl Endpoint {
    /// An endpoint that offers an interface.
    #[must_use]
    pub fn provider(name: &str, interface: &str) -> Self {
        Self::new(name, Role::Provider, interface)
    }

    /// An endpoint that uses an interface.
    #[must_use]
    pub fn requirer(name: &str, interface: &str) -> Self {
        Self::new(name, Role::Requirer, interface)
    }

    /// An endpoint that relates the application's units to each other. Its relation comes and
    /// goes with the application.
    #[must_use]
    pub fn peer(name: &str, interface: &str) -> Self {
        Self::new(name, Role::Peer, interface)
    }

    fn new(name: &str, role: Role, interface: &str) -> Self {
        Self {
            name: name.into(),
            role,
            interface: interface.into(),
            scope: Scope::Global,
            limit: 0,
        }
    }

    /// Gives its relations [`Scope::Container`].
    #[must_use]
    pub fn container_scoped(mut self) -> Self {
        self.scope = Scope::Container;
        self
    }

    /// Caps its relations, Dying ones included. Zero means no limit.
    #[must_use]
    pub fn with_limit(mut self, limit: u32) -> Self {
        self.limit = limit;
        self
    }

    /// Its name, which is unique in its application.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The part that it plays.
    #[must_use]
    pub fn role(&self) -> Role {
        self.role
    }

    /// The name of the protocol, which both sides of a relation share.
    #[must_use]
    pub fn interface(&self) -> &str {
        &self.interface
    }

    /// The scope that it asks for.
    #[must_use]
    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// The most relations that it takes, if there is a limit.
    #[must_use]
    pub fn limit(&self) -> Option<u32> {
        Some(self.limit).filter(|limit| *limit > 0)
    }
}

worded_enum! {
    /// The part that an endpoint plays in a relation.
    #[non_exhaustive]
    Role, "role" {
        /// It offers its interface to requirers.
        Provider = "provider",
        /// It uses a provider's interface.
        Requirer = "requirer",
        /// It joins the units of one application.
        Peer = "peer",
    }
}

worded_enum! {
    /// Which units of a relation see each other.
    #[non_exhaustive]
    #[derive(Default)]
    Scope, "scope" {
        /// Each unit sees all those on the other side.
        #[default]
        Global = "global",
        /// Each principal unit and its subordinates see only each other.
        Container = "container",
    }
}

from_str!(FleetError: Role, Scope);
