//! Adding relations: which endpoints match, and which pair a caller means.

use super::endpoint::IMPLICIT;
use super::record::Endpoints;
use super::{Relation, RelationId};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::{
    Application, ApplicationName, Endpoint, EndpointId, FleetError, Life, Role, Scope,
};
use crate::store::{Row, Transaction, View};

/// # Relations: adding
impl Transaction<'_> {
    /// Relates two applications, each given as `application` or `application:endpoint`, in either
    /// order. Endpoints that are left out are inferred, and the implicit `juju-info` is taken only
    /// if nothing else matches.
    ///
    /// # Errors
    ///
    /// A [`FleetError`] for a malformed name or an application that is missing or not Alive, and
    /// [`UnknownEndpoint`](FleetError::UnknownEndpoint),
    /// [`NoMatchingEndpoints`](FleetError::NoMatchingEndpoints),
    /// [`AmbiguousRelation`](FleetError::AmbiguousRelation) with the candidates,
    /// [`RelationExists`](FleetError::RelationExists) even if it is Dying,
    /// [`EndpointFull`](FleetError::EndpointFull) or
    /// [`NoSubordinate`](FleetError::NoSubordinate).
    pub fn add_relation(
        &mut self,
        one: impl AsRef<str>,
        other: impl AsRef<str>,
    ) -> Result<RelationId, Error> {
        let stored = |name: &ApplicationName| Party::stored(self, name);
        let sides = NamedSide::read_both(stored, one.as_ref(), other.as_ref())?;
        let pair = EndpointPair::infer(&sides)?;
        pair.check(self)?;
        let relation = pair.relation();
        self.cascade(|tx| {
            let id = RelationId::issue(tx)?;
            tx.create_relation(Relation {
                id,
                life_since: Some(tx.now()),
                ..relation
            })?;
            Ok(id)
        })
    }
}

impl Cascade<'_, '_> {
    /// Adds a relation for each peer endpoint of an Alive application. An endpoint that still has a
    /// relation, even a Dying one, is skipped.
    pub(in crate::fleet) fn add_peer_relations(
        &mut self,
        name: &ApplicationName,
    ) -> Result<(), Error> {
        let application = self.application(name)?;
        let is_wanted =
            |endpoint: &&Endpoint| endpoint.role() == Role::Peer && application.life.is_alive();
        for peer in application.endpoints().iter().filter(is_wanted) {
            let endpoints = Endpoints::Peer(EndpointId::new(name, peer.name()));
            if (self.lookup(Relation::BY_ENDPOINTS, &endpoints).next()).is_none() {
                let id = RelationId::issue(self)?;
                self.create_relation(Relation {
                    id,
                    life: Life::Alive,
                    life_since: Some(self.now()),
                    endpoints,
                    interface: peer.interface().into(),
                    scope: Scope::Global,
                    principal: None,
                    implicit: false,
                })?;
            }
        }
        Ok(())
    }

    fn create_relation(&mut self, relation: Relation) -> Result<(), Error> {
        self.add_members(&relation)?;
        self.write(relation)
    }
}

/// The facts about an application that matching needs. The application need not be stored yet.
#[derive(Clone, Copy)]
pub(in crate::fleet) struct Party<'a> {
    pub(in crate::fleet) name: &'a ApplicationName,
    pub(in crate::fleet) life: Life,
    pub(in crate::fleet) is_subordinate: bool,
    pub(in crate::fleet) endpoints: &'a [Endpoint],
}

impl<'a> Party<'a> {
    fn stored(view: &'a View, name: &ApplicationName) -> Option<Self> {
        view.peek::<Application>(name).map(|application| Self {
            name: application.name(),
            life: application.life,
            is_subordinate: application.is_subordinate(),
            endpoints: application.endpoints(),
        })
    }
}

#[cfg(feature = "yaml")]
impl Relation {
    /// The relation that [`Transaction::add_relation`] would make between two applications as
    /// `find` gives them, and whether it exists already. Its id is a placeholder.
    pub(in crate::fleet) fn planned<'a>(
        view: &View,
        find: impl Fn(&ApplicationName) -> Option<Party<'a>>,
        [one, other]: [&'a str; 2],
    ) -> Result<(Self, bool), Error> {
        let sides = NamedSide::read_both(find, one, other)?;
        let pair = EndpointPair::infer(&sides)?;
        Ok((pair.relation(), pair.existing(view).is_some()))
    }
}

fn require_alive(applications: [Party<'_>; 2]) -> Result<(), FleetError> {
    (applications.iter()).try_for_each(|party| party.life.require_alive("relate", party.name))
}

/// One side of a relation, as a caller names it.
struct NamedSide<'a> {
    text: &'a str,
    application: Party<'a>,
    named: Option<EndpointId>,
}

impl<'a> NamedSide<'a> {
    fn read_both(
        find: impl Fn(&ApplicationName) -> Option<Party<'a>>,
        one: &'a str,
        other: &'a str,
    ) -> Result<[Self; 2], Error> {
        let sides = [Self::read(&find, one)?, Self::read(&find, other)?];
        if let Some(endpoint) = sides.iter().find_map(Self::unknown_endpoint) {
            require_alive(sides.each_ref().map(|side| side.application))?;
            return Err(FleetError::UnknownEndpoint { endpoint }.into());
        }
        Ok(sides)
    }

    fn read(
        find: impl Fn(&ApplicationName) -> Option<Party<'a>>,
        text: &'a str,
    ) -> Result<Self, Error> {
        let named: Option<EndpointId> = text.contains(':').then(|| text.parse()).transpose()?;
        let name = match &named {
            Some(endpoint) => endpoint.application().clone(),
            None => text.parse()?,
        };
        Ok(Self {
            text,
            application: find(&name).ok_or_else(|| FleetError::not_found(&name))?,
            named,
        })
    }

    /// The endpoint that the caller names, if the application does not have it.
    fn unknown_endpoint(&self) -> Option<EndpointId> {
        self.named.clone().filter(|_| self.ends().next().is_none())
    }

    /// The endpoints that the caller may mean.
    fn ends(&self) -> impl Iterator<Item = Candidate<'_>> {
        let application = &self.application;
        let declared = application.endpoints.iter();
        // A declared `juju-info` hides the implicit endpoint if it is a provider, or if the caller
        // names it.
        let hides = |endpoint: &Endpoint| {
            endpoint.name() == IMPLICIT.name()
                && (self.named.is_some() || endpoint.role() == Role::Provider)
        };
        let implicit = (!declared.clone().any(hides)).then_some((&IMPLICIT, true));
        (declared.map(|endpoint| (endpoint, false)).chain(implicit))
            .filter(|(endpoint, _)| {
                (self.named.as_ref()).is_none_or(|id| id.name() == endpoint.name())
            })
            .map(move |(endpoint, is_implicit)| Candidate {
                application,
                endpoint,
                is_implicit,
            })
    }
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    application: &'a Party<'a>,
    endpoint: &'a Endpoint,
    is_implicit: bool,
}

impl Candidate<'_> {
    fn id(self) -> EndpointId {
        EndpointId::new(self.application.name, self.endpoint.name())
    }

    fn require_room(self, view: &View) -> Result<(), FleetError> {
        let Some(limit) = self.endpoint.limit() else {
            return Ok(());
        };
        let endpoint = self.id();
        let relations = view.lookup(Relation::BY_ENDPOINT, &(self.id(), self.endpoint.role()));
        if relations.count() < limit as usize {
            return Ok(());
        }
        Err(FleetError::EndpointFull { endpoint, limit })
    }
}

/// Two endpoints that match.
#[derive(Clone, Copy)]
struct EndpointPair<'a> {
    requirer: Candidate<'a>,
    provider: Candidate<'a>,
}

impl<'a> EndpointPair<'a> {
    fn of(one: Candidate<'a>, other: Candidate<'a>) -> Option<Self> {
        let (requirer, provider) = match (one.endpoint.role(), other.endpoint.role()) {
            (Role::Requirer, Role::Provider) => (one, other),
            (Role::Provider, Role::Requirer) => (other, one),
            _ => return None,
        };
        let matches = one.application.name != other.application.name
            && one.endpoint.interface() == other.endpoint.interface();
        matches.then_some(Self { requirer, provider })
    }

    fn infer([one, other]: &'a [NamedSide<'_>; 2]) -> Result<Self, FleetError> {
        let (impossible, mut possible): (Vec<_>, Vec<_>) = (one.ends())
            .flat_map(|end| other.ends().filter_map(move |facing| Self::of(end, facing)))
            .partition(|pair| pair.lacks_subordinate());
        if possible.iter().any(|pair| !pair.provider.is_implicit) {
            possible.retain(|pair| !pair.provider.is_implicit);
        }
        match (possible.as_slice(), impossible.as_slice()) {
            // If only impossible pairs match, return one, so that `check` refuses it with a clearer
            // error.
            ([pair], _) | ([], [pair, ..]) => Ok(*pair),
            ([], []) => Err(FleetError::NoMatchingEndpoints {
                one: one.text.into(),
                other: other.text.into(),
            }),
            (several, _) => Err(FleetError::AmbiguousRelation {
                candidates: several.iter().map(|pair| pair.ids()).collect(),
            }),
        }
    }

    fn check(self, view: &View) -> Result<(), FleetError> {
        require_alive(self.ends().map(|end| *end.application))?;
        if let Some(existing) = self.existing(view) {
            return Err(FleetError::RelationExists {
                relation: existing.id,
                endpoints: existing.to_string(),
                life: existing.life,
            });
        }
        (self.ends().into_iter()).try_for_each(|end| end.require_room(view))?;
        if self.lacks_subordinate() {
            let (requirer, provider) = self.ids();
            return Err(FleetError::NoSubordinate { requirer, provider });
        }
        Ok(())
    }

    /// Builds the pair's relation, with a placeholder id and no time.
    fn relation(self) -> Relation {
        let (requirer, provider) = self.ids();
        Relation {
            id: RelationId(0),
            life: Life::Alive,
            life_since: None,
            endpoints: Endpoints::Pair { requirer, provider },
            interface: self.provider.endpoint.interface().into(),
            scope: self.scope(),
            principal: self.principal().cloned(),
            implicit: self.provider.is_implicit,
        }
    }

    fn existing(self, view: &View) -> Option<&Row<Relation>> {
        let (requirer, provider) = self.ids();
        let ends = Endpoints::Pair { requirer, provider };
        view.lookup(Relation::BY_ENDPOINTS, &ends).next()
    }

    fn ends(self) -> [Candidate<'a>; 2] {
        [self.requirer, self.provider]
    }

    fn ids(self) -> (EndpointId, EndpointId) {
        (self.requirer.id(), self.provider.id())
    }

    fn scope(self) -> Scope {
        match self.ends().map(|end| end.endpoint.scope()) {
            [Scope::Global, Scope::Global] => Scope::Global,
            _ => Scope::Container,
        }
    }

    fn lacks_subordinate(self) -> bool {
        self.scope() == Scope::Container
            && !(self.ends().iter()).any(|end| end.application.is_subordinate)
    }

    fn principal(self) -> Option<&'a ApplicationName> {
        let mut applications = self.ends().into_iter().map(|end| end.application);
        let principal = applications.find(|application| !application.is_subordinate);
        (principal.filter(|_| self.scope() == Scope::Container)).map(|party| party.name)
    }
}
