//! Deploying a bundle into a state.

use std::collections::{BTreeMap, BTreeSet};

use super::check::{Checked, blame_file};
use super::read::application_of;
use super::size::check_size;
use super::units::add_units;
use super::{Bundle, BundleChange, BundleError, BundleFault};
use crate::Error;
use crate::fleet::file::document;
use crate::fleet::{Application, ApplicationSpec, FleetError, Life, OptionValue, RefreshSpec};
use crate::store::{Transaction, View};

/// # Bundles
impl Transaction<'_> {
    /// Deploys a bundle atomically, and returns the changes. Deploying removes nothing. An existing
    /// application is refreshed if its charm differs, gets the constraints and options that the
    /// bundle names, and grows to the bundle's number of units. So deploying the same bundle again
    /// changes nothing.
    ///
    /// # Errors
    ///
    /// A [`BundleError`] with the file and the application that are at fault. A bundle that would
    /// add too much to this state is refused with [`BundleFault::TooLarge`] before anything is
    /// written.
    pub fn deploy_bundle(&mut self, bundle: &Bundle) -> Result<Vec<BundleChange>, Error> {
        let applications = bundle.check()?;
        check_size(self, bundle, &applications)?;
        self.atomically(|tx| {
            let mut changes = Vec::new();
            for application in &applications {
                changes.extend(application.deploy(tx)?);
            }
            add_units(tx, bundle, &applications, &mut changes)?;
            add_relations(tx, bundle, &mut changes)?;
            Ok(changes)
        })
    }
}

/// # Bundles
impl View {
    /// Returns the changes that [`deploy_bundle`](Transaction::deploy_bundle) would make on this
    /// view, with the ids that it would issue. A preview takes no lock.
    ///
    /// # Errors
    ///
    /// As for `deploy_bundle`.
    pub fn preview_bundle(&self, bundle: &Bundle) -> Result<Vec<BundleChange>, Error> {
        self.scratch_transaction(|tx| tx.deploy_bundle(bundle))
    }
}

impl Checked<'_> {
    /// Adds or updates the application itself.
    fn deploy(self, tx: &mut Transaction<'_>) -> Result<Vec<BundleChange>, Error> {
        let (name, options) = (self.name, self.options()?);
        let at_charm = blame_file(&self.spec.location.file, Some(name.as_str()));
        // Exported bundles give constraints to subordinates. Ignore those, since a subordinate has
        // no machines of its own.
        let constraints = Some(&self.spec.constraints.value)
            .filter(|constraints| !constraints.is_empty() && !self.charm.is_subordinate());
        let Some(existing) = tx.get::<Application>(name) else {
            let spec = ApplicationSpec::new(name.as_str())
                .charm(self.charm.clone())
                .constraints(constraints.cloned().unwrap_or_default());
            let set = options
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)));
            let spec = set.fold(spec, |spec, (name, value)| spec.option(name, value));
            let application = tx.add_application(spec).map_err(at_charm)?;
            return Ok(vec![BundleChange::AddApplication { application }]);
        };
        (existing.life.require_alive("deploy to", name)).map_err(|error| at_charm(error.into()))?;
        let (mut changes, before) = (Vec::new(), tx.options(name)?);
        let differs = |(option, value): &(&String, &Option<OptionValue>)| {
            before.get(option).filter(|_| before.is_set(option)) != value.as_ref()
        };
        let changed = Vec::from_iter(options.iter().filter(differs).map(|(name, _)| name.clone()));
        if tx.charm(name)? == Some(self.charm) {
            tx.cascade(|tx| tx.write_options(name, options))?;
        } else {
            let mut spec = RefreshSpec::new(self.charm.clone());
            spec.options = options;
            let options_gone = tx.refresh_application(name, spec).map_err(at_charm)?;
            let application = name.clone();
            changes.push(BundleChange::Refresh {
                application,
                options_gone,
            });
        }
        if !changed.is_empty() {
            let (application, options) = (name.clone(), changed);
            changes.push(BundleChange::SetOptions {
                application,
                options,
            });
        }
        let constraints = constraints.map(|new| new.keeping_arch_of(existing.constraints()));
        if let Some(constraints) = constraints.filter(|new| new != existing.constraints()) {
            (tx.set_constraints(name, constraints.clone()))
                .map_err(blame_file(&self.spec.constraints.file, Some(name.as_str())))?;
            let application = name.clone();
            changes.push(BundleChange::SetConstraints {
                application,
                constraints,
            });
        }
        Ok(changes)
    }

    /// The options that the bundle gives, converted to the charm's types. `None` resets an option.
    fn options(self) -> Result<BTreeMap<String, Option<OptionValue>>, BundleError> {
        let mut options = BTreeMap::new();
        for (name, sourced) in &self.spec.options {
            let kind = self
                .charm
                .options()
                .get(name.as_str())
                .map(|spec| spec.kind());
            // No option type accepts NaN, so a list or a map is refused like any other unfit value.
            let unfit = OptionValue::Float(f64::NAN);
            let given = document::option_value(&sourced.value, kind.unwrap_or_default());
            let given = (!sourced.value.is_null()).then(|| given.unwrap_or(unfit));
            let value = (self.charm.accept(self.name, name, given.as_ref())).map_err(|error| {
                BundleError::new(&sourced.file, Some(self.name.as_str()), error)
            })?;
            options.insert(name.to_string(), value);
        }
        Ok(options)
    }
}

fn add_relations(
    tx: &mut Transaction<'_>,
    bundle: &Bundle,
    changes: &mut Vec<BundleChange>,
) -> Result<(), Error> {
    let mut listed = BTreeSet::new();
    for sourced in &bundle.relations {
        let [one, other] = &sourced.value;
        let application = Some(application_of(one));
        let relation = match tx.add_relation(one, other) {
            Ok(relation) => {
                let endpoints = tx.relation(&relation)?.to_string();
                changes.push(BundleChange::AddRelation {
                    relation,
                    endpoints,
                });
                relation
            }
            Err(Error::Fleet(FleetError::RelationExists {
                relation,
                life: Life::Alive,
                ..
            })) => relation,
            Err(error) => return Err(blame_file(&sourced.file, application)(error)),
        };
        if !listed.insert(relation) {
            let endpoints = tx.relation(&relation)?.to_string();
            let fault = BundleFault::RepeatedRelation { endpoints };
            return Err(BundleError::new(&sourced.file, application, fault).into());
        }
    }
    Ok(())
}
