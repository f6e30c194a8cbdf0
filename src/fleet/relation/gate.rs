//! When a unit is told of the remote application's settings.

use super::membership::Delivery;
use super::{MemberScope, Membership, Owner, RelationId, StoredSettings};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{ApplicationName, Unit, UnitId};
use crate::store::{Row, View};

impl Membership {
    /// Whether a change to the remote application's settings is due or withheld. The change is
    /// withheld until the unit has joined one of that application's units, unless the application
    /// has none.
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

    /// A remote unit that would open the gate once it is joined, if one exists.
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

    /// Returns the membership as it is after being told of this version of the remote application's
    /// settings.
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

    /// Marks a change to an application's settings as undelivered for every member that was up to
    /// date.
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

    /// Rechecks the gates when an application gains its first Alive unit, or loses its last.
    pub(in crate::fleet) fn review_deliveries_of(
        &mut self,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        let at = |delivery, relation| (application.clone(), delivery, RelationId(relation));
        let undelivered = at(Delivery::Withheld, 0)..=at(Delivery::Due, u64::MAX);
        (cloned_rows(self.lookup_range(Membership::BY_DELIVERY, undelivered)).iter())
            .try_for_each(|member| self.store_member(Membership::clone(member)))
    }

    /// Stores a membership after rechecking its gate. Live code writes memberships only through
    /// this function, so no unit is told of settings too early.
    pub(in crate::fleet) fn store_member(&mut self, mut member: Membership) -> Result<(), Error> {
        if member.delivery != Delivery::Delivered {
            member.delivery = member.undelivered(self);
        }
        self.touch(&member.unit);
        self.write(member)
    }
}
