//! The points at which applications are related.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::fleet::FleetError;
use crate::fleet::application::{ApplicationName, EndpointId, endpoint_name};
use crate::text::{Syntax, from_str, worded_enum};

/// Bounds the cost of inferring a relation, which compares every pair of endpoints of two
/// applications.
const MAX_ENDPOINTS: usize = 256;

/// The endpoint that every application provides without declaring it, so that any application can
/// have subordinates.
pub(super) static IMPLICIT: Endpoint = Endpoint {
    name: SmolStr::new_static("juju-info"),
    role: Role::Provider,
    interface: SmolStr::new_static("juju-info"),
    scope: Scope::Global,
    limit: 0,
    optional: false,
};

/// A point at which an application can be related. A provider and a requirer match when their
/// interfaces are equal. By default an endpoint has global scope and no limit.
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

    /// An endpoint that relates the application's units to each other. The peer relation is added
    /// and removed with the application.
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

    /// Gives the endpoint's relations [`Scope::Container`].
    #[must_use]
    pub fn container_scoped(mut self) -> Self {
        self.scope = Scope::Container;
        self
    }

    /// Limits how many relations the endpoint can have, Dying ones included. Zero means no limit.
    #[must_use]
    pub fn with_limit(mut self, limit: u32) -> Self {
        self.limit = limit;
        self
    }

    /// Records that the application works without a relation at this endpoint. The engine does not
    /// act on this flag.
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Whether the endpoint was declared [optional](Self::optional).
    #[must_use]
    pub fn is_optional(&self) -> bool {
        self.optional
    }

    /// The endpoint's name, which is unique in its application.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the endpoint is a provider, a requirer or a peer.
    #[must_use]
    pub fn role(&self) -> Role {
        self.role
    }

    /// The name of the protocol, which both sides of a relation share.
    #[must_use]
    pub fn interface(&self) -> &str {
        &self.interface
    }

    /// The scope that the endpoint asks for.
    #[must_use]
    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// The most relations that the endpoint can have, if there is a limit.
    #[must_use]
    pub fn limit(&self) -> Option<u32> {
        Some(self.limit).filter(|limit| *limit > 0)
    }

    /// Checks all the endpoints that one application declares.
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
        /// The endpoint offers its interface to requirers.
        Provider = "provider",
        /// The endpoint uses a provider's interface.
        Requirer = "requirer",
        /// The endpoint joins the units of one application.
        Peer = "peer",
    }
}

worded_enum! {
    /// Which units of a relation see each other.
    #[non_exhaustive]
    #[derive(Default)]
    Scope, "scope" {
        /// Each unit sees every unit on the other side.
        #[default]
        Global = "global",
        /// Each principal unit and its subordinates see only each other.
        Container = "container",
    }
}

from_str!(FleetError: Role, Scope);
