//! The points at which applications are related.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::fleet::FleetError;
use crate::fleet::application::{ApplicationName, EndpointId, endpoint_name};
use crate::text::{Syntax, from_str, worded_enum};

/// Inferring a relation compares every endpoint of one application with every one of the other.
const MAX_ENDPOINTS: usize = 256;

/// What every application provides without declaring it, so that any can have subordinates.
pub(super) static IMPLICIT: Endpoint = Endpoint {
    name: SmolStr::new_static("juju-info"),
    role: Role::Provider,
    interface: SmolStr::new_static("juju-info"),
    scope: Scope::Global,
    limit: 0,
    optional: false,
};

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
    #[serde(default)]
    optional: bool,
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

    pub(crate) fn new(name: &str, role: Role, interface: &str) -> Self {
        Self {
            name: name.into(),
            role,
            interface: interface.into(),
            scope: Scope::Global,
            limit: 0,
            optional: false,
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

    /// Says that the application works without it. The engine enforces nothing either way.
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Whether it was declared [optional](Self::optional).
    #[must_use]
    pub fn is_optional(&self) -> bool {
        self.optional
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

    /// Checks all that one application declares.
    pub(in crate::fleet) fn check_all(
        application: &ApplicationName,
        all: &[Self],
    ) -> Result<(), FleetError> {
        const INTERFACE: Syntax = Syntax {
            what: "interface",
            expected: "any text",
        };
        if all.len() > MAX_ENDPOINTS {
            let (application, limit) = (application.clone(), MAX_ENDPOINTS);
            return Err(FleetError::TooManyEndpoints { application, limit });
        }
        let mut names = BTreeSet::new();
        for declared in all {
            let endpoint = EndpointId::new(application, &endpoint_name(&declared.name)?);
            INTERFACE.name(&declared.interface, |_| true)?;
            if !names.insert(&declared.name) {
                return Err(FleetError::RepeatedEndpoint { endpoint });
            }
            if (declared.role, declared.scope) == (Role::Peer, Scope::Container) {
                return Err(FleetError::ContainerScopedPeer { endpoint });
            }
        }
        Ok(())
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
