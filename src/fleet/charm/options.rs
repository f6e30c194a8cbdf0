//! The values that are set for an application's options.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use smol_str::SmolStr;

use super::{
    Charm, CharmNumber, OptionValue, OptionsDigest, StoredCharm, StoredDigest, StoredOption,
};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{Agent, ApplicationName, FleetError, UnitId};
use crate::rows::erase_owned;
use crate::store::{Record, Transaction, View};
use crate::text::cut;

/// An application's or a unit's options: the values that are set, merged over the charm's defaults.
///
/// Options often hold passwords, so `Debug` shows none of them. They serialize as a map of all the
/// values.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// Each value, with whether it was set explicitly.
    values: BTreeMap<SmolStr, (OptionValue, bool)>,
}

impl Options {
    /// The value of an option, unless it is unset and has no default.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<&OptionValue> {
        self.values.get(name).map(|(value, _)| value)
    }

    /// Whether an option has been set, even to its default.
    #[must_use]
    pub fn is_set(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|(_, is_set)| *is_set)
    }

    /// The options that have a value, by name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &OptionValue)> {
        (self.values.iter()).map(|(name, (value, _))| (name.as_str(), value))
    }

    fn of(view: &View, stored: Option<&StoredCharm>) -> Self {
        let values = stored.map(|stored| {
            let defaults = (stored.charm.options().iter()).filter_map(|(name, spec)| {
                Some((name.into(), (spec.kind().coerce(spec.default()?)?, false)))
            });
            let set = view.range_prefix::<StoredOption>(&stored.number);
            (defaults.chain(set.map(|option| (option.name.clone(), (option.value.clone(), true)))))
                .collect()
        });
        Self {
            values: values.unwrap_or_default(),
        }
    }
}

impl Serialize for Options {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").finish_non_exhaustive()
    }
}

/// # Charms: options
impl Transaction<'_> {
    /// Sets some of an application's options, and leaves the others unchanged. Text is parsed as
    /// the option's type. The application's units run `config-changed` if anything changes.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::NoCharm`],
    /// [`UnknownOption`](FleetError::UnknownOption) and [`UnfitOption`](FleetError::UnfitOption).
    /// After an error, no option is set.
    pub fn set_options(
        &mut self,
        application: &ApplicationName,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl Into<OptionValue>)>,
    ) -> Result<(), Error> {
        let values = (values.into_iter()).map(|(name, value)| (name, Some(value.into())));
        self.cascade(|tx| tx.write_options(application, values))
    }

    /// Resets some of an application's options to their defaults.
    ///
    /// # Errors
    ///
    /// As for [`set_options`](Self::set_options).
    pub fn reset_options(
        &mut self,
        application: &ApplicationName,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), Error> {
        let values = names.into_iter().map(|name| (name, None));
        self.cascade(|tx| tx.write_options(application, values))
    }
}

impl Charm {
    /// Checks a value for an option, and converts it to the option's type. `None` stands for a
    /// reset.
    pub(in crate::fleet) fn accept(
        &self,
        application: &ApplicationName,
        name: &str,
        value: Option<&OptionValue>,
    ) -> Result<Option<OptionValue>, FleetError> {
        let named = || (application.clone(), cut(name, 255).into());
        let Some(expected) = self.options().get(name).map(|spec| spec.kind()) else {
            let (application, option) = named();
            return Err(FleetError::UnknownOption {
                application,
                option,
            });
        };
        let unfit = || {
            let (application, option) = named();
            FleetError::UnfitOption {
                application,
                option,
                expected,
            }
        };
        (value.map(|value| expected.accept(value).ok_or_else(unfit))).transpose()
    }
}

impl Cascade<'_, '_> {
    /// Sets options, and resets those whose value is `None`.
    pub(in crate::fleet) fn write_options(
        &mut self,
        application: &ApplicationName,
        values: impl IntoIterator<Item = (impl AsRef<str>, Option<OptionValue>)>,
    ) -> Result<(), Error> {
        let stored = self.stored_charm(application)?.ok_or_else(|| {
            let application = application.clone();
            FleetError::NoCharm { application }
        })?;
        let accept = |(name, value): (_, Option<_>)| {
            let name: &str = AsRef::as_ref(&name);
            Ok((
                name.into(),
                stored.charm.accept(application, name, value.as_ref())?,
            ))
        };
        let values = values.into_iter().map(accept);
        let (number, values) = (stored.number, values.collect::<Result<_, FleetError>>()?);
        self.store_options(number, values)
    }

    pub(super) fn store_options(
        &mut self,
        charm: CharmNumber,
        values: BTreeMap<SmolStr, Option<OptionValue>>,
    ) -> Result<(), Error> {
        let (mut digest, mut is_changed) = (OptionsDigest::of(self, charm), false);
        for (name, value) in values {
            let old = self.get::<StoredOption>(&(charm, name.clone()));
            if old.as_ref().map(|old| &old.value) == value.as_ref() {
                continue;
            }
            is_changed = true;
            digest.0 ^= old.map_or(0, |old| old.digest());
            match value {
                Some(value) => {
                    let new = StoredOption { charm, name, value };
                    digest.0 ^= new.digest();
                    self.write(new)?;
                }
                None => self.erase::<StoredOption>(&(charm, name)).map(drop)?,
            }
        }
        if is_changed {
            self.write(StoredDigest { charm, digest })?;
            for agent in cloned_rows(self.lookup(Agent::BY_CHARM, &charm)) {
                // A hook in flight may read this value, so the unit needs another `config-changed`
                // even if the change is then undone.
                self.modify(&agent.key(), |agent: &mut Agent| {
                    (agent.charm.iter_mut()).for_each(|own| own.telling = None);
                })?;
                self.touch(&agent.key());
            }
        }
        Ok(())
    }

    pub(super) fn erase_options(&mut self, charm: CharmNumber) -> Result<(), Error> {
        erase_owned::<StoredOption, _, _>(self, &charm)?;
        self.erase::<StoredDigest>(&charm).map(drop)
    }
}

/// # Charms: options
impl View {
    /// An application's options. An application without a charm has none.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is no such application.
    pub fn options(&self, application: &ApplicationName) -> Result<Options, Error> {
        Ok(Options::of(self, self.stored_charm(application)?))
    }

    /// The options that a unit's hooks should read, which are those of [the unit's own
    /// charm](Self::unit_charm). After a refresh, the unit sees the old values until it upgrades.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is no such unit.
    pub fn unit_options(&self, unit: &UnitId) -> Result<Options, Error> {
        Ok(Options::of(self, self.stored_charm_of(unit)?))
    }
}
