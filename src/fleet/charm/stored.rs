//! The charms that a state stores: each application's current charm, and earlier ones that units
//! still run.

use serde::{Deserialize, Serialize};

use super::{Charm, CharmId, CharmNumber, OptionsDigest};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::hook::{CharmHook, UnitCharm};
use crate::fleet::{Agent, Application, ApplicationName, HookKind, UnitId};
use crate::store::{Index, Indexes, Record, View};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct StoredCharm {
    pub(in crate::fleet) number: CharmNumber,
    application: ApplicationName,
    pub(in crate::fleet) charm: Charm,
}

impl StoredCharm {
    const BY_APPLICATION: Index<Self, ApplicationName> =
        Index::new("application", |stored| stored.application.clone());

    pub(in crate::fleet) fn is_used(&self, view: &View) -> bool {
        let latest = view
            .peek::<Application>(&self.application)
            .and_then(|application| application.charm());
        latest.is_some_and(|latest| latest.number == self.number)
            || view.lookup(Agent::BY_CHARM, &self.number).next().is_some()
    }
}

impl Record for StoredCharm {
    const TABLE: &'static str = "orchstate.charms";
    const PRIVATE: bool = true;
    type Key = CharmNumber;

    fn key(&self) -> CharmNumber {
        self.number
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_APPLICATION);
    }
}

impl Cascade<'_, '_> {
    /// Stores a charm for an application. If an equal charm is still stored, it keeps its number,
    /// so the units that still run it need no `upgrade-charm`.
    pub(in crate::fleet) fn store_charm(
        &mut self,
        application: &ApplicationName,
        charm: Charm,
    ) -> Result<CharmId, Error> {
        let (name, revision) = (charm.name().into(), charm.revision());
        let kept = (self.lookup(StoredCharm::BY_APPLICATION, application))
            .find_map(|stored| (stored.charm == charm).then_some(stored.number));
        let number = kept.map_or_else(|| CharmNumber::issue(self), Ok)?;
        self.write(StoredCharm {
            number,
            application: application.clone(),
            charm,
        })?;
        Ok(CharmId {
            name,
            revision,
            number,
        })
    }

    /// Updates a unit's record of its charm and options, for the hook that the unit is claiming.
    pub(in crate::fleet) fn hand_over_charm(
        &mut self,
        unit: &UnitId,
        kind: &HookKind,
    ) -> Result<(), Error> {
        let latest = |owes| {
            let application = self.peek::<Application>(unit.application())?;
            Some(UnitCharm {
                number: application.charm()?.number,
                owes: Some(owes),
                told: None,
                telling: None,
            })
        };
        let charm = match kind {
            HookKind::Install => latest(CharmHook::FirstConfig),
            HookKind::UpgradeCharm => latest(CharmHook::Upgrade),
            HookKind::ConfigChanged => self.existing::<Agent>(unit)?.charm.map(|own| UnitCharm {
                // Forget the old digest: a hook that fails may have applied only some of the
                // options.
                told: None,
                telling: Some(OptionsDigest::of(self, own.number)),
                ..own
            }),
            _ => None,
        };
        if charm.is_some() {
            self.touch(unit.application());
            self.modify(unit, |agent: &mut Agent| agent.charm = charm)?;
        }
        Ok(())
    }

    /// Erases the charms, with their options, that neither the application nor any of its units
    /// uses.
    pub(in crate::fleet) fn erase_unused_charms(
        &mut self,
        name: &ApplicationName,
    ) -> Result<(), Error> {
        let unused =
            (self.lookup(StoredCharm::BY_APPLICATION, name)).filter(|stored| !stored.is_used(self));
        for stored in cloned_rows(unused) {
            self.erase_options(stored.number)?;
            self.erase::<StoredCharm>(&stored.number)?;
        }
        Ok(())
    }
}

/// # Charms
impl View {
    /// An application's charm, if it has one.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`](crate::FleetError::NotFound) if there is no such application.
    pub fn charm(&self, application: &ApplicationName) -> Result<Option<&Charm>, Error> {
        Ok(self.stored_charm(application)?.map(|stored| &stored.charm))
    }

    /// The charm whose code a unit's hooks should run. This is the application's charm, unless the
    /// unit has not claimed `upgrade-charm` since a refresh.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`](crate::FleetError::NotFound) if there is no such unit.
    pub fn unit_charm(&self, unit: &UnitId) -> Result<Option<&Charm>, Error> {
        Ok(self.stored_charm_of(unit)?.map(|stored| &stored.charm))
    }

    /// Whether a unit's charm differs from its application's.
    pub(in crate::fleet) fn needs_upgrade(&self, unit: &UnitId) -> bool {
        let number = |stored: Result<Option<&StoredCharm>, _>| Some(stored.ok()??.number);
        number(self.stored_charm_of(unit)) != number(self.stored_charm(unit.application()))
    }

    pub(super) fn stored_charm(
        &self,
        application: &ApplicationName,
    ) -> Result<Option<&StoredCharm>, Error> {
        let number = self
            .application(application)?
            .charm()
            .map(|charm| charm.number);
        Ok(number.and_then(|number| Some(&**self.peek(&number)?)))
    }

    pub(in crate::fleet) fn stored_charm_of(
        &self,
        unit: &UnitId,
    ) -> Result<Option<&StoredCharm>, Error> {
        self.unit(unit)?;
        let agent = self.peek::<Agent>(unit);
        match agent.and_then(|agent| agent.charm) {
            Some(own) => Ok(self.peek(&own.number).map(|row| &**row)),
            None if agent.is_some_and(|agent| agent.has_claimed_any()) => Ok(None),
            None => self.stored_charm(unit.application()),
        }
    }
}
