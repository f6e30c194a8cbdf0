//! Destroying and removing applications, units and relations.

use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::hook::Audience;
use crate::fleet::relation::Membership;
use crate::fleet::secret::Grantee;
use crate::fleet::{
    Agent, Application, ApplicationName, FleetError, Life, Relation, RelationId, Unit, UnitId,
};
use crate::store::{Record, Row, Transaction, View};

/// # Applications: destroying applications, units and relations
impl Transaction<'_> {
    /// Makes a unit and its subordinates Dying. The unit is removed once its subordinates are gone
    /// and it has no hook left to run, which may be at once. Its machine stays, unless the machine
    /// was added for units and is now empty. Repeating the call changes nothing.
    ///
    /// # Errors
    ///
    /// [`FleetError::Subordinate`] for a subordinate, and [`FleetError::NotFound`] for an id
    /// never issued.
    pub fn destroy_unit(&mut self, id: &UnitId) -> Result<(), Error> {
        match self.unit_unless_removed(id)? {
            Some(unit) if unit.principal().is_some() => {
                Err(FleetError::subordinate("destroy", id).into())
            }
            _ => self.cascade(|tx| tx.mark_unit_dying(id)),
        }
    }

    /// Removes a unit and its subordinates at once. They run no more hooks, and the report of a
    /// hook in flight is refused. Units that had joined them run `departed`. Repeating the call
    /// changes nothing.
    ///
    /// # Errors
    ///
    /// [`FleetError::Subordinate`] for a subordinate that is Alive, and [`FleetError::NotFound`]
    /// for an id never issued.
    pub fn force_unit(&mut self, id: &UnitId) -> Result<(), Error> {
        match self.unit_unless_removed(id)? {
            Some(unit) if unit.principal().is_some() && unit.life.is_alive() => {
                Err(FleetError::subordinate("force", id).into())
            }
            _ => self.cascade(|tx| tx.force_remove_unit(id)),
        }
    }

    /// Makes a relation Dying, with the subordinates that no other relation keeps alive. The
    /// relation is removed when the last unit has left it, which may be at once. Repeating the call
    /// changes nothing.
    ///
    /// # Errors
    ///
    /// [`FleetError::PeerRelation`], and [`FleetError::NotFound`] for an id never issued.
    pub fn destroy_relation(&mut self, id: &RelationId) -> Result<(), Error> {
        match self.get::<Relation>(id) {
            Some(row) if row.is_peer() => Err(FleetError::PeerRelation { relation: *id }.into()),
            Some(relation) => self.cascade(|tx| tx.mark_relation_dying(&relation)),
            None if id.was_issued(self) => Ok(()),
            None => Err(FleetError::not_found(id).into()),
        }
    }

    /// Makes an application Dying, with its units and relations. The application is removed with
    /// the last of them, which may be at once. Repeating the call changes nothing.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] for a name that no application ever had.
    pub fn destroy_application(&mut self, name: &ApplicationName) -> Result<(), Error> {
        self.cascade(|tx| tx.mark_application_dying(name))
    }

    /// Destroys an application and [forces](Self::force_unit) its units. The application stays
    /// Dying until the units of other applications have left its relations.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] for a name that no application ever had.
    pub fn force_application(&mut self, name: &ApplicationName) -> Result<(), Error> {
        self.cascade(|tx| {
            tx.mark_application_dying(name)?;
            (cloned_rows(tx.units_of(name)).iter())
                .try_for_each(|unit| tx.force_remove_unit(unit.id()))
        })
    }
}

impl Cascade<'_, '_> {
    fn mark_application_dying(&mut self, name: &ApplicationName) -> Result<(), Error> {
        match self.peek::<Application>(name) {
            Some(application) if application.life.is_alive() => {}
            None if self.issued(&name.deployment_counter()) == 0 => {
                return Err(FleetError::not_found(name).into());
            }
            _ => return Ok(()),
        }
        self.touch(name);
        let dying = (Life::Dying, Some(self.now()));
        self.modify(name, |row: &mut Application| {
            (row.life, row.life_since) = dying
        })?;
        for relation in cloned_rows(self.relations_of(name)) {
            self.mark_relation_dying(&relation)?;
        }
        (cloned_rows(self.units_of(name)).iter())
            .try_for_each(|unit| self.mark_unit_dying(unit.id()))
    }

    pub(in crate::fleet) fn mark_relation_dying(
        &mut self,
        relation: &Relation,
    ) -> Result<(), Error> {
        if !relation.life.is_alive() {
            return Ok(());
        }
        let id = relation.id();
        self.touch(id);
        let dying = (Life::Dying, Some(self.now()));
        self.modify(id, |row: &mut Relation| (row.life, row.life_since) = dying)?;
        let members = cloned_rows(Membership::of_relation(self, *id));
        (members.iter()).try_for_each(|member| self.start_leaving(member))?;

        // Subordinates live while some Alive relation ties them to their principal's application.
        let untied = relation.applications().find(|side| {
            relation.principal_of(side).is_some_and(|principal| {
                let tie = ((*side).clone(), Some(principal.clone()));
                self.lookup(Relation::BY_UNIT_GROUP, &tie).next().is_none()
            })
        });
        (members.iter())
            .filter(|member| Some(member.unit.application()) == untied)
            .try_for_each(|member| self.mark_unit_dying(&member.unit))
    }

    fn mark_unit_dying(&mut self, id: &UnitId) -> Result<(), Error> {
        (self.with_subordinates(id).iter()).try_for_each(|unit| self.mark_one_dying(unit))
    }

    pub(super) fn force_remove_unit(&mut self, id: &UnitId) -> Result<(), Error> {
        self.with_subordinates(id).iter().try_for_each(|unit| {
            self.mark_one_dying(unit)?;
            self.remove_unit(unit)
        })
    }

    /// A unit's subordinates and then the unit, if it still exists.
    fn with_subordinates(&self, id: &UnitId) -> Vec<Row<Unit>> {
        cloned_rows(self.subordinates(id).chain(self.peek(id)))
    }

    fn mark_one_dying(&mut self, unit: &Unit) -> Result<(), Error> {
        if !unit.life.is_alive() {
            return Ok(());
        }
        let id = unit.id();
        self.touch(id);
        let dying = (Life::Dying, Some(self.now()));
        self.modify(id, |row: &mut Unit| (row.life, row.life_since) = dying)?;
        self.count_alive_units(id.application(), -1)?;
        (cloned_rows(Membership::of_unit(self, id)).iter())
            .try_for_each(|member| self.start_leaving(member))
    }

    pub(in crate::fleet) fn remove_unit_if_done(&mut self, id: &UnitId) -> Result<(), Error> {
        let is_done = |unit: &Row<Unit>| {
            !unit.life.is_alive()
                && !Agent::is_busy(self, id)
                && self.subordinates(id).next().is_none()
        };
        (self.get(id).filter(is_done)).map_or(Ok(()), |unit| self.remove_unit(&unit))
    }

    fn remove_unit(&mut self, unit: &Unit) -> Result<(), Error> {
        let id = unit.id();
        self.forget_secrets_of(Grantee::Unit(id.clone()))?;
        self.erase_hooks_of(id)?;
        for member in cloned_rows(Membership::of_unit(self, id)) {
            self.leave(&member)?;
        }
        if self.lease_held_by(id).is_some() {
            self.end_lease(id.application())?;
        }
        self.erase::<Unit>(id)?;
        self.erase_unneeded_settings(id)?;
        self.touch(id.application());
        if let Some(principal) = unit.principal() {
            self.touch(principal);
        }
        unit.machine()
            .into_iter()
            .for_each(|machine| self.touch(machine));
        self.count_hosted_units(unit.machine(), -1)
    }

    pub(in crate::fleet) fn remove_relation_if_done(
        &mut self,
        id: RelationId,
    ) -> Result<(), Error> {
        let is_done = |relation: &Row<Relation>| {
            !relation.life.is_alive() && Membership::of_relation(self, id).next().is_none()
        };
        if let Some(relation) = self.get(&id).filter(is_done) {
            relation.applications().for_each(|name| self.touch(name));
            self.drop_grants_in(id)?;
            self.erase_settings(id)?;
            self.erase_presences(id)?;
            self.erase::<Relation>(&id)?;
            // A later refresh may have declared the endpoint again.
            (relation.applications().filter(|_| relation.is_peer()))
                .try_for_each(|name| self.add_peer_relations(name))?;
        }
        Ok(())
    }

    pub(in crate::fleet) fn remove_application_if_done(
        &mut self,
        name: &ApplicationName,
    ) -> Result<(), Error> {
        let is_done = |application: &Row<Application>| {
            !application.life.is_alive()
                && self.units_of(name).next().is_none()
                && self.relations_of(name).next().is_none()
        };
        if let Some(application) = self.get(name).filter(is_done) {
            self.forget_secrets_of(Grantee::Application(name.clone()))?;
            self.erase_notices(&Audience::Leader(name.clone()))?;
            self.erase_leader_settings(name)?;
            self.erase::<Application>(&application.key())?;
        }
        self.erase_unused_charms(name)
    }
}

impl View {
    /// The unit, or `None` if it has been removed. An id that was never issued is an error.
    pub(in crate::fleet) fn unit_unless_removed(
        &self,
        id: &UnitId,
    ) -> Result<Option<Row<Unit>>, FleetError> {
        match self.get(id) {
            None if id.number() >= self.issued(&id.application().unit_counter()) => {
                Err(FleetError::not_found(id))
            }
            unit => Ok(unit),
        }
    }
}
