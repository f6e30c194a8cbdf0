//! Moving an application to another charm.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Charm, OptionValue, StoredOption};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{
    Application, ApplicationName, EndpointId, FleetError, RefreshFault, Relation, Role, Scope,
};
use crate::store::{Transaction, View};

/// Describes a refresh for [`refresh_application`](Transaction::refresh_application). A [`Charm`]
/// converts into one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct RefreshSpec {
    charm: Charm,
    /// `None` resets its option.
    #[serde(default)]
    pub(in crate::fleet) options: BTreeMap<String, Option<OptionValue>>,
    #[serde(default)]
    force: bool,
}

impl RefreshSpec {
    /// A refresh that keeps the values of all the options that the charm still has.
    pub fn new(charm: Charm) -> Self {
        Self {
            charm,
            options: BTreeMap::new(),
            force: false,
        }
    }

    /// Also sets one of the new charm's options.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<OptionValue>) -> Self {
        self.options.insert(name.into(), Some(value.into()));
        self
    }

    /// Also resets one of the new charm's options to its default.
    pub fn reset(mut self, name: impl Into<String>) -> Self {
        self.options.insert(name.into(), None);
        self
    }

    /// Lets endpoints keep more relations than their new limits.
    pub fn force(mut self) -> Self {
        self.force = true;
        self
    }
}

impl From<Charm> for RefreshSpec {
    fn from(charm: Charm) -> Self {
        Self::new(charm)
    }
}

/// # Charms: refreshing
impl Transaction<'_> {
    /// Moves an application to another charm, or gives it its first charm. Each unit runs
    /// `upgrade-charm` and then `config-changed`. New peer endpoints get their relations, and the
    /// relations of dropped peer endpoints end.
    ///
    /// Returns the names of the options that the old charm had and the new one lacks. Their values
    /// are dropped.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], a [`CharmError`](super::CharmError), the errors of
    /// [`set_options`](Self::set_options), and [`FleetError::RefreshRefused`] if the refresh would
    /// break a relation or lose the value of an option that stays.
    pub fn refresh_application(
        &mut self,
        name: &ApplicationName,
        spec: impl Into<RefreshSpec>,
    ) -> Result<Vec<String>, Error> {
        let (spec, application) = (spec.into(), self.application(name)?);
        spec.charm.check()?;
        (check_relations(self, &application, &spec)).map_err(|fault| refuse(name, fault))?;
        let values = carried_options(self, name, &spec)?;
        let old_options = self
            .charm(name)?
            .into_iter()
            .flat_map(|charm| charm.options().keys());
        let gone = old_options.filter(|option| !spec.charm.options().contains_key(*option));
        let gone = gone.cloned().collect();
        self.cascade(|tx| tx.refresh(name, spec.charm, values))?;
        Ok(gone)
    }
}

impl Cascade<'_, '_> {
    fn refresh(
        &mut self,
        name: &ApplicationName,
        charm: Charm,
        values: BTreeMap<SmolStr, Option<OptionValue>>,
    ) -> Result<(), Error> {
        let endpoints = charm.endpoints().into();
        let charm = self.store_charm(name, charm)?;
        self.store_options(charm.number, values)?;
        self.modify(name, |application: &mut Application| {
            (application.charm, application.endpoints) = (Some(charm), endpoints);
        })?;
        let application = self.application(name)?;
        let dropped = (self.relations_of(name)).filter(|relation| {
            relation.is_peer() && relation.served_by(name, application.endpoints()).is_none()
        });
        (cloned_rows(dropped).iter())
            .try_for_each(|relation| self.mark_relation_dying(relation))?;
        self.add_peer_relations(name)?;
        for unit in cloned_rows(self.units_of(name)) {
            self.touch(unit.id());
        }
        self.touch(name);
        Ok(())
    }
}

fn refuse(application: &ApplicationName, fault: RefreshFault) -> FleetError {
    let (application, fault) = (application.clone(), fault.into());
    FleetError::RefreshRefused { application, fault }
}

fn check_relations(
    view: &View,
    application: &Application,
    spec: &RefreshSpec,
) -> Result<(), RefreshFault> {
    let (name, endpoints) = (application.name(), spec.charm.endpoints());
    if spec.charm.is_subordinate() != application.is_subordinate() {
        return Err(RefreshFault::Subordinate);
    }
    for row in view.relations_of(name) {
        let (relation, endpoints_text) = (*row.id(), || row.to_string());
        match row
            .served_by(name, endpoints)
            .map(|endpoint| endpoint.scope())
        {
            _ if row.is_peer() || row.is_implicit_for(name) => {}
            None => {
                return Err(RefreshFault::EndpointDropped {
                    relation,
                    endpoints: endpoints_text(),
                });
            }
            Some(Scope::Container) if row.scope() == Scope::Global => {
                return Err(RefreshFault::ScopeNarrowed {
                    relation,
                    endpoints: endpoints_text(),
                });
            }
            Some(_) => {}
        }
    }
    // Check only the endpoints that change. An unchanged endpoint can be over its limit only
    // because an earlier refresh was forced.
    let is_new = |endpoint: &&_| !spec.force && !application.endpoints().contains(endpoint);
    for declared in endpoints
        .iter()
        .filter(is_new)
        .filter(|endpoint| endpoint.role() != Role::Peer)
    {
        let endpoint = EndpointId::new(name, declared.name());
        let relations = view.lookup(Relation::BY_ENDPOINT, &(endpoint.clone(), declared.role()));
        let relations = relations.count();
        if let Some(limit) = declared.limit().filter(|limit| relations > *limit as usize) {
            return Err(RefreshFault::OverLimit {
                endpoint,
                limit,
                relations,
            });
        }
    }
    Ok(())
}

/// The value for each of the new charm's options: from the spec, or else carried over from the old
/// charm.
fn carried_options(
    view: &View,
    name: &ApplicationName,
    spec: &RefreshSpec,
) -> Result<BTreeMap<SmolStr, Option<OptionValue>>, Error> {
    let mut values = BTreeMap::new();
    for (option, value) in &spec.options {
        values.insert(
            option.into(),
            spec.charm.accept(name, option, value.as_ref())?,
        );
    }
    let old_charm = view.stored_charm(name)?.map(|stored| stored.number);
    for (option, declared) in spec.charm.options() {
        if !spec.options.contains_key(option) {
            let old =
                old_charm.and_then(|charm| view.peek::<StoredOption>(&(charm, option.into())));
            let unfit = || {
                let (option, expected) = (option.clone(), declared.kind());
                refuse(name, RefreshFault::UnfitValue { option, expected })
            };
            let kept = old.map(|old| declared.kind().coerce(&old.value).ok_or_else(unfit));
            values.insert(option.into(), kept.transpose()?);
        }
    }
    Ok(values)
}
