//! A relation's own row, and which units belong in it.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::RelationId;
use crate::Error;
use crate::fleet::{
    ApplicationName, Endpoint, EndpointId, FleetError, Life, Role, Scope, Unit, UnitId,
};
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};

/// A link between a requirer and a provider, or among the units of one application. It prints as
/// its endpoints, the requirer first.
///
/// ```
/// use orchstate::{ApplicationSpec, Endpoint, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| {
///     tx.add_application(ApplicationSpec::new("db").endpoint(Endpoint::provider("server", "sql")))?;
///     tx.add_application(ApplicationSpec::new("wiki").endpoint(Endpoint::requirer("data", "sql")))?;
///     tx.add_relation("db", "wiki")
/// })?;
/// assert_eq!(state.snapshot().relation(&id)?.to_string(), "wiki:data db:server");
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relation {
    pub(super) id: RelationId,
    pub(in crate::fleet) life: Life,
    /// When the relation entered its current stage of life. Format 1 did not store this.
    #[serde(default)]
    pub(in crate::fleet) life_since: Option<Timestamp>,
    pub(super) endpoints: Endpoints,
    pub(super) interface: SmolStr,
    pub(super) scope: Scope,
    /// In a container-scoped relation, the application that is not subordinate, if either is.
    pub(super) principal: Option<ApplicationName>,
    /// Whether the provider is the implicit `juju-info` endpoint.
    #[serde(default)]
    pub(super) implicit: bool,
}

/// The endpoints that a relation links. No two relations link the same endpoints.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Endpoints {
    Pair {
        requirer: EndpointId,
        provider: EndpointId,
    },
    Peer(EndpointId),
}

/// One scope of a relation: the units that can see each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum MemberScope {
    Global,
    Peers,
    /// The scope of one principal unit and its subordinates.
    Container(UnitId),
}

/// Some units of an application: all of them, or the subordinates of one principal application.
type UnitGroup = (ApplicationName, Option<ApplicationName>);

impl Relation {
    pub(super) const BY_ENDPOINTS: Index<Self, Endpoints> =
        Index::new("ends", |r: &Self| r.endpoints.clone()).unique();

    /// Lists relations by endpoint and role. The role is needed because a declared endpoint can
    /// have the implicit endpoint's name.
    pub(in crate::fleet) const BY_ENDPOINT: Index<Self, (EndpointId, Role)> =
        Index::multi("endpoint", |r| {
            let with_role = |end: &EndpointId| (end.clone(), r.role_of(end.application()));
            r.endpoints().map(with_role).collect()
        });

    const BY_APPLICATION: Index<Self, ApplicationName> =
        Index::multi("application", |r| r.applications().cloned().collect());

    /// The Alive relations, by the units that belong in them.
    pub(in crate::fleet) const BY_UNIT_GROUP: Index<Self, UnitGroup> =
        Index::multi("unit_group", |r| {
            let sides = r.applications().filter(|_| r.life.is_alive());
            let group = |side: &ApplicationName| (side.clone(), r.principal_of(side).cloned());
            sides.map(group).collect()
        });

    /// The relation's id.
    #[must_use]
    pub fn id(&self) -> &RelationId {
        &self.id
    }

    /// Whether the relation is Alive or Dying.
    #[must_use]
    pub fn life(&self) -> Life {
        self.life
    }

    /// The relation's requirer and then its provider, or its one peer endpoint.
    pub fn endpoints(&self) -> impl Iterator<Item = &EndpointId> {
        let (first, second) = match &self.endpoints {
            Endpoints::Pair { requirer, provider } => (requirer, Some(provider)),
            Endpoints::Peer(peer) => (peer, None),
        };
        std::iter::once(first).chain(second)
    }

    /// An application's endpoint in the relation, if the application takes part.
    #[must_use]
    pub fn endpoint_of(&self, application: &ApplicationName) -> Option<&EndpointId> {
        self.endpoints().find(|e| e.application() == application)
    }

    /// The name of the protocol, which both sides of a relation share.
    #[must_use]
    pub fn interface(&self) -> &str {
        &self.interface
    }

    /// The relation's scope. A relation is container-scoped if either endpoint is.
    #[must_use]
    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// Whether the relation joins the units of one application.
    #[must_use]
    pub fn is_peer(&self) -> bool {
        matches!(self.endpoints, Endpoints::Peer(_))
    }

    /// The role of one of the relation's applications.
    pub(in crate::fleet) fn role_of(&self, side: &ApplicationName) -> Role {
        match &self.endpoints {
            Endpoints::Pair { requirer, .. } if requirer.application() == side => Role::Requirer,
            Endpoints::Pair { .. } => Role::Provider,
            Endpoints::Peer(_) => Role::Peer,
        }
    }

    /// Whether an application takes part through its implicit endpoint.
    pub(in crate::fleet) fn is_implicit_for(&self, side: &ApplicationName) -> bool {
        self.implicit && self.role_of(side) == Role::Provider
    }

    /// The endpoint among `endpoints` that has the name, role and interface which `side` uses in
    /// this relation.
    pub(in crate::fleet) fn served_by<'a>(
        &self,
        side: &ApplicationName,
        endpoints: &'a [Endpoint],
    ) -> Option<&'a Endpoint> {
        let wanted = (self.endpoint_of(side)?.name(), self.role_of(side));
        (endpoints.iter()).find(|endpoint| {
            (endpoint.name(), endpoint.role()) == wanted && endpoint.interface() == self.interface
        })
    }

    pub(in crate::fleet) fn applications(&self) -> impl Iterator<Item = &ApplicationName> {
        self.endpoints().map(EndpointId::application)
    }

    /// The application whose units the units of `side` see. In a peer relation this is `side`
    /// itself.
    pub(super) fn remote_of<'a>(&'a self, side: &'a ApplicationName) -> &'a ApplicationName {
        (self.applications().find(|other| *other != side)).unwrap_or(side)
    }

    /// The principal application, if this relation makes the units of `side` its subordinates.
    pub(in crate::fleet) fn principal_of(
        &self,
        side: &ApplicationName,
    ) -> Option<&ApplicationName> {
        self.principal.as_ref().filter(|name| *name != side)
    }

    /// The scope of a unit in this relation, if it belongs in it.
    pub(in crate::fleet) fn scope_of(&self, unit: &Unit) -> Option<MemberScope> {
        let side = unit.id().application();
        self.endpoint_of(side)?;
        let container = unit.principal().unwrap_or(unit.id());
        let in_container = || MemberScope::Container(container.clone());
        match (self.scope, self.principal_of(side)) {
            (Scope::Global, _) if self.is_peer() => Some(MemberScope::Peers),
            (Scope::Global, _) => Some(MemberScope::Global),
            (Scope::Container, None) => Some(in_container()),
            (Scope::Container, Some(name)) => (name == container.application()).then(in_container),
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.endpoints {
            Endpoints::Pair { requirer, provider } => f.pad(&format!("{requirer} {provider}")),
            Endpoints::Peer(peer) => peer.fmt(f),
        }
    }
}

impl Record for Relation {
    const TABLE: &'static str = "relations";
    type Key = RelationId;

    fn key(&self) -> RelationId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::BY_ENDPOINTS)
            .add(Self::BY_ENDPOINT)
            .add(Self::BY_APPLICATION)
            .add(Self::BY_UNIT_GROUP);
    }
}

/// # Relations
impl View {
    /// The relation with this id.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is none.
    pub fn relation(&self, id: &RelationId) -> Result<Row<Relation>, Error> {
        Ok(self.get(id).ok_or_else(|| FleetError::not_found(id))?)
    }

    /// All relations, in the order of their ids.
    pub fn relations(&self) -> impl DoubleEndedIterator<Item = &Row<Relation>> {
        self.rows()
    }

    /// An application's relations, its peer relations included, in the order of their ids.
    pub fn relations_of<'a>(
        &'a self,
        application: &ApplicationName,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Relation>> + use<'a> {
        self.lookup(Relation::BY_APPLICATION, application)
    }
}
