//! When a unit is told of the remote application's settings.

use super::membership::Delivery;
use super::{MemberScope, Membership, Owner, RelationId, StoredSettings};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{ApplicationName, Unit, UnitId};
use crate::store::{Row, View};

impl Membership {
    /// A change to an application's settings is held back until the unit has joined one of its
    /// units, unless it has none.
    fn undelivered(&self, view: &View) -> Delivery {
        let has_no_units = || (view.application(&self.remote)).is_ok_and(|a| a.alive_units() == 0);
        let is_open = match self.scope {
            MemberScope::Container(_) => self.joined > 0,
            MemberScope::Global => self.joined > 0 || has_no_units(),
            MemberScope::Peers => true,
        };
        if is_open {
            Delivery::Due
        } else {
            Delivery::Withheld
        }
    }

    /// Whether the gate is holding back a change to the remote application's settings.
    pub(in crate::fleet) fn is_at_gate(&self) -> bool {
        self.is_watching() && self.delivery == Delivery::Withheld
    }

    /// The remote unit that is to open the gate, if one exists. Among several, any would do.
    pub(in crate::fleet) fn gatekeeper<'v>(&self, view: &'v View) -> Option<&'v UnitId> {
        let is_counterpart =
            |unit: &&Row<Unit>| unit.life.is_alive() && *unit.id().application() == self.remote;
        let counterpart = match &self.scope {
            MemberScope::Container(principal) => view
                .subordinates(principal)
                .chain(view.peek(principal))
                .find(is_counterpart),
            _ => view.units_of(&self.remote).find(is_counterpart),
        };
        counterpart.map(|unit| unit.id())
    }

    /// Notes that it knows this version of the remote application's settings.
    pub(super) fn told_of_application(&self, view: &View, version: u64) -> Self {
        let owner = Owner::Application(self.remote.clone());
        let is_latest = version == StoredSettings::version(view, self.relation, owner);
        Self {
            delivery: match is_latest || self.is_implicit {
                true => Delivery::Delivered,
                false => Delivery::Due,
            },
            ..self.clone()
        }
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn record_application_changed(
        &mut self,
        member: &Membership,
        version: u64,
    ) -> Result<(), Error> {
        self.store_member(member.told_of_application(self, version))
    }

    /// An application's settings have changed. A member that already has one due needs no other.
    pub(super) fn mark_application_changed(
        &mut self,
        relation: RelationId,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        let told = (application.clone(), Delivery::Delivered, relation);
        for member in cloned_rows(self.lookup(Membership::BY_DELIVERY, &told)) {
            self.store_member(Membership {
                delivery: Delivery::Due,
                ..Membership::clone(&member)
            })?;
        }
        Ok(())
    }

    /// An application has gained its first Alive unit, or lost its last.
    pub(in crate::fleet) fn review_deliveries_of(
        &mut self,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        let at = |delivery, relation| (application.clone(), delivery, RelationId(relation));
        let undelivered = at(Delivery::Withheld, 0)..=at(Delivery::Due, u64::MAX);
        (cloned_rows(self.lookup_range(Membership::BY_DELIVERY, undelivered)).iter())
            .try_for_each(|member| self.store_member(Membership::clone(member)))
    }

    /// Every write of a member comes through here, so none is told of settings too early.
    pub(in crate::fleet) fn store_member(&mut self, mut member: Membership) -> Result<(), Error> {
        if member.delivery != Delivery::Delivered {
            member.delivery = member.undelivered(self);
        }
        self.touch(&member.unit);
        self.write(member)
    }
}
