//! Writing and reading settings, and the rules on who may do so.

use super::{
    MemberState, Membership, Owner, Relation, RelationId, Setting, Settings, StoredSettings, Writes,
};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{ApplicationName, FleetError, UnitId};
use crate::rows::erase_owned;
use crate::store::{Record, Row, Transaction, View};

/// # Relations: settings
impl Transaction<'_> {
    /// Like [`View::application_settings`], but judges the lease by this transaction's time.
    ///
    /// # Errors
    ///
    /// As for [`View::application_settings`].
    pub fn application_settings(
        &self,
        reader: &UnitId,
        relation: &RelationId,
        owner: &ApplicationName,
    ) -> Result<Settings, Error> {
        self.read_application_settings(reader, relation, owner, None, || self.leads(reader))
    }

    /// Merges values into a unit's own settings, outside any hook. An empty value deletes its
    /// key, and a write that changes nothing causes no hook.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::Empty`] for an empty key, and
    /// [`FleetError::NotInScope`] unless the unit has [entered](View::entered_relations).
    pub fn set_unit_settings(
        &mut self,
        unit: &UnitId,
        relation: &RelationId,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<(), Error> {
        self.cascade(|tx| tx.write_unit_settings(unit, *relation, Writes::of(values)))
    }

    /// Merges values into the settings of a leader's application, as
    /// [`set_unit_settings`](Self::set_unit_settings) does for a unit.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::Empty`] for an empty key,
    /// [`FleetError::NotLeader`] unless the unit holds an unexpired lease, and
    /// [`FleetError::NotRelated`] if the relation is not its application's.
    pub fn set_application_settings(
        &mut self,
        leader: &UnitId,
        relation: &RelationId,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<(), Error> {
        self.cascade(|tx| tx.write_application_settings(leader, *relation, Writes::of(values)))
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn write_unit_settings(
        &mut self,
        unit: &UnitId,
        relation: RelationId,
        writes: Writes,
    ) -> Result<(), Error> {
        self.unit(unit)?;
        self.relation(&relation)?;
        let member = self.entered_member(unit, relation)?;
        if self.merge_settings(
            StoredSettings::of_unit(relation, unit, &member.scope),
            writes,
        )? {
            self.record_change(&member)?;
        }
        Ok(())
    }

    pub(in crate::fleet) fn write_application_settings(
        &mut self,
        leader: &UnitId,
        relation: RelationId,
        writes: Writes,
    ) -> Result<(), Error> {
        self.require_leader("write the application's settings", leader)?;
        let application = leader.application();
        self.relation_with(relation, application)?;
        let owner = Owner::Application(application.clone());
        if self.merge_settings(StoredSettings::empty(relation, owner, None), writes)? {
            self.mark_application_changed(relation, application)?;
        }
        Ok(())
    }

    /// Merges writes into one owner's settings, and returns whether anything changed. `empty` is
    /// the row to start from if the owner has none.
    fn merge_settings(&mut self, empty: StoredSettings, writes: Writes) -> Result<bool, Error> {
        writes.check()?;
        let setting = |key, value| Setting {
            of: empty.key(),
            key,
            value,
        };
        let changed = writes.apply(self, setting, |setting| &setting.value)?;
        if changed {
            let found = self.peek::<StoredSettings>(&empty.key());
            let mut stored = found.map_or(empty, |stored| StoredSettings::clone(stored));
            stored.version = stored.version.wrapping_add(1);
            self.write(stored)?;
        }
        Ok(changed)
    }

    pub(in crate::fleet) fn erase_settings(&mut self, relation: RelationId) -> Result<(), Error> {
        (cloned_rows(self.range_prefix::<StoredSettings>(&relation)).iter())
            .try_for_each(|stored| self.erase_values(&stored.key()))
    }

    pub(super) fn erase_unit_settings(
        &mut self,
        relation: RelationId,
        unit: &UnitId,
    ) -> Result<(), Error> {
        self.erase_values(&(relation, Owner::Unit(unit.clone())))
    }

    /// Erases a removed unit's settings in each relation where no unit still has it joined.
    pub(in crate::fleet) fn erase_unneeded_settings(&mut self, unit: &UnitId) -> Result<(), Error> {
        for stored in cloned_rows(self.lookup(StoredSettings::BY_UNIT, unit)) {
            if !stored.is_read(self, unit) {
                self.erase_values(&stored.key())?;
            }
        }
        Ok(())
    }

    fn erase_values(&mut self, of: &(RelationId, Owner)) -> Result<(), Error> {
        erase_owned::<Setting, _, _>(self, of)?;
        self.erase::<StoredSettings>(of).map(drop)
    }
}

/// # Relations: settings
impl View {
    /// A unit's membership of a relation. Fails unless the unit is in the relation's scope.
    pub(in crate::fleet) fn entered_member(
        &self,
        unit: &UnitId,
        relation: RelationId,
    ) -> Result<Row<Membership>, FleetError> {
        let member = self.get::<Membership>(&(unit.clone(), relation));
        member
            .filter(|member| member.state != MemberState::Outside)
            .ok_or_else(|| {
                let unit = unit.clone();
                FleetError::NotInScope { unit, relation }
            })
    }

    /// The settings of the unit `owner`, as read by `reader`. Any unit in the same scope may read
    /// them, on either side. The settings outlast their owner until every unit that joined it has
    /// run `departed`.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] for the reader or the relation, [`FleetError::NotRelated`] if the
    /// relation is not the reader's application's, and [`FleetError::SettingsNotFound`] if the
    /// owner never entered the reader's scope, as with a unit in another container, or they have
    /// gone.
    pub fn unit_settings(
        &self,
        reader: &UnitId,
        relation: &RelationId,
        owner: &UnitId,
    ) -> Result<Settings, Error> {
        self.read_unit_settings(reader, *relation, owner, None)
    }

    /// Reads a unit's settings, or with `only` just that key of them.
    pub(in crate::fleet) fn read_unit_settings(
        &self,
        reader: &UnitId,
        relation: RelationId,
        owner: &UnitId,
        only: Option<&str>,
    ) -> Result<Settings, Error> {
        let unit = self.unit(reader)?;
        let scope = (self.relation_with(relation, reader.application())?).scope_of(&unit);
        match self.peek::<StoredSettings>(&(relation, Owner::Unit(owner.clone()))) {
            Some(stored) if scope.is_some() && stored.scope == scope => {
                Ok(stored.settings(self, only))
            }
            _ => Err(Error::Fleet(FleetError::SettingsNotFound {
                reader: reader.clone(),
                relation,
                owner: owner.clone(),
            })),
        }
    }

    /// The settings of an application, as read by `reader`. Every unit may read the remote
    /// application's settings, and in a peer relation its own application's. In other relations,
    /// only the holder of an unexpired [lease](Self::lease) may read its own application's
    /// settings.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] for the reader or the relation, [`FleetError::NotRelated`] if
    /// either application takes no part in it, and [`FleetError::NotLeader`].
    pub fn application_settings(
        &self,
        reader: &UnitId,
        relation: &RelationId,
        owner: &ApplicationName,
    ) -> Result<Settings, Error> {
        self.read_application_settings(reader, relation, owner, None, || self.leads_now(reader))
    }

    /// Reads an application's settings, or with `only` just that key of them.
    pub(in crate::fleet) fn read_application_settings(
        &self,
        reader: &UnitId,
        relation: &RelationId,
        owner: &ApplicationName,
        only: Option<&str>,
        leads: impl FnOnce() -> bool,
    ) -> Result<Settings, Error> {
        self.unit(reader)?;
        self.relation_with(*relation, owner)?;
        let row = self.relation_with(*relation, reader.application())?;
        if row.remote_of(reader.application()) != owner && !leads() {
            let (request, unit) = ("read the application's settings", reader.clone());
            return Err(FleetError::NotLeader { request, unit }.into());
        }
        let stored = self.peek::<StoredSettings>(&(*relation, Owner::Application(owner.clone())));
        Ok(stored
            .map(|stored| stored.settings(self, only))
            .unwrap_or_default())
    }

    fn relation_with(
        &self,
        relation: RelationId,
        application: &ApplicationName,
    ) -> Result<Row<Relation>, Error> {
        let row = self.relation(&relation)?;
        if row.endpoint_of(application).is_some() {
            return Ok(row);
        }
        Err(Error::Fleet(FleetError::NotRelated {
            application: application.clone(),
            relation,
        }))
    }
}
