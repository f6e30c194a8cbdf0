//! The settings that an application's leader shares with its other units.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{ApplicationName, UnitId};
use crate::Error;
use crate::fleet::Settings;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::hook::{Audience, Subject};
use crate::fleet::relation::Writes;
use crate::rows::{erase_owned, owned_by, tables};
use crate::store::{Transaction, View};

/// The version of an application's leader settings. The first write creates this row.
#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct LeaderSettings {
    application: ApplicationName,
    version: u64,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct LeaderSetting {
    application: ApplicationName,
    key: SmolStr,
    value: SmolStr,
}

tables! {
    LeaderSettings in "orchstate.leader_settings" by ApplicationName = |settings| settings.application.clone();
    LeaderSetting in "orchstate.leader_values" by (ApplicationName, SmolStr) = |setting| (setting.application.clone(), setting.key.clone());
}

/// # Leadership: leader settings
impl Transaction<'_> {
    /// Merges values into the leader settings of a leader's application. An empty value deletes its
    /// key. If anything changes, the other units run `leader-settings-changed`.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`](crate::FleetError::NotFound),
    /// [`FleetError::Empty`](crate::FleetError::Empty) for an empty key, and
    /// [`FleetError::NotLeader`](crate::FleetError::NotLeader) unless the unit holds an unexpired
    /// lease.
    pub fn set_leader_settings(
        &mut self,
        leader: &UnitId,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<(), Error> {
        self.cascade(|tx| tx.write_leader_settings(leader, Writes::of(values)))
    }

    pub(in crate::fleet) fn check_leader_settings(
        &self,
        leader: &UnitId,
        writes: &Writes,
    ) -> Result<(), Error> {
        self.require_leader("write the leader settings", leader)?;
        Ok(writes.check()?)
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn write_leader_settings(
        &mut self,
        leader: &UnitId,
        writes: Writes,
    ) -> Result<(), Error> {
        self.check_leader_settings(leader, &writes)?;
        let name = leader.application();
        let setting = |key, value| LeaderSetting {
            application: name.clone(),
            key,
            value,
        };
        if !writes.apply(self, setting, |setting| &setting.value)? {
            return Ok(());
        }
        let version = self
            .peek::<LeaderSettings>(name)
            .map_or(0, |settings| settings.version);
        self.write(LeaderSettings {
            application: name.clone(),
            version: version.wrapping_add(1),
        })?;
        let others = cloned_rows(self.units_of(name).filter(|unit| unit.id() != leader));
        (others.iter()).try_for_each(|unit| self.post_leader_settings_notice(unit.id()))
    }

    /// Makes a unit run `leader-settings-changed`, if its application has ever had leader settings.
    pub(super) fn post_leader_settings_notice(&mut self, unit: &UnitId) -> Result<(), Error> {
        match self.peek::<LeaderSettings>(unit.application()) {
            Some(_) => self.post_notice(Audience::Unit(unit.clone()), Subject::LeaderSettings),
            None => Ok(()),
        }
    }

    pub(in crate::fleet) fn erase_leader_settings(
        &mut self,
        name: &ApplicationName,
    ) -> Result<(), Error> {
        self.erase::<LeaderSettings>(name)?;
        erase_owned::<LeaderSetting, _, _>(self, name)
    }
}

/// # Leadership: leader settings
impl View {
    /// An application's leader settings, which all its units may read.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`](crate::FleetError::NotFound) if there is no such application.
    pub fn leader_settings(&self, application: &ApplicationName) -> Result<Settings, Error> {
        self.read_leader_settings(application, None)
    }

    /// Reads an application's leader settings, or with `only` just that key of them.
    pub(in crate::fleet) fn read_leader_settings(
        &self,
        application: &ApplicationName,
        only: Option<&str>,
    ) -> Result<Settings, Error> {
        self.application(application)?;
        let version = self
            .peek::<LeaderSettings>(application)
            .map_or(0, |settings| settings.version);
        let rows: Vec<_> = match only {
            Some(key) => self
                .peek::<LeaderSetting>(&(application.clone(), key.into()))
                .into_iter()
                .collect(),
            None => owned_by::<LeaderSetting, _, _>(self, application).collect(),
        };
        let values = rows.iter().map(|setting| (&setting.key, &setting.value));
        Ok(Settings::new(version, values))
    }
}
