//! Keeping the addresses in a unit's relation settings equal to its machine's.

use super::{Membership, RelationId, Writes};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{Agent, Machine, MachineId, Unit, UnitId};
use crate::store::View;

const KEYS: [&str; 2] = ["private-address", "ingress-address"];

impl View {
    fn address_of(&self, unit: &UnitId) -> Option<&str> {
        let machine = self.peek::<Machine>(self.peek::<Unit>(unit)?.machine()?)?;
        machine.private_address()
    }
}

impl Cascade<'_, '_> {
    /// Writes the address into the settings of a unit that is entering a relation.
    pub(super) fn publish_first_address(&mut self, member: &Membership) -> Result<(), Error> {
        match self.address_of(&member.unit) {
            Some(_) => self.publish_address_in(&member.unit, member.relation),
            None => Ok(()),
        }
    }

    /// Updates the units of a machine whose addresses have changed. An Alive unit with a charm runs
    /// `config-changed` before its new address is published, so that it is ready at that address. A
    /// unit that turns Dying before that hook keeps the address by which the other units know it.
    pub(in crate::fleet) fn propagate_addresses(
        &mut self,
        machine: &MachineId,
    ) -> Result<(), Error> {
        for unit in cloned_rows(self.units_on(machine)) {
            if unit.life.is_alive() && self.existing::<Agent>(unit.id())?.charm.is_some() {
                self.touch(unit.id());
                self.modify(unit.id(), |agent: &mut Agent| {
                    agent.has_moved = true;
                    (agent.charm.iter_mut()).for_each(|own| (own.told, own.telling) = (None, None));
                })?;
            } else {
                self.publish_address(unit.id())?;
            }
        }
        Ok(())
    }

    /// Publishes a unit's new address when its `config-changed` ends. If the address changed again
    /// while the hook ran, another `config-changed` is due, and publishing waits for that one.
    pub(in crate::fleet) fn publish_new_address(&mut self, unit: &UnitId) -> Result<(), Error> {
        let agent = self.existing::<Agent>(unit)?;
        if !agent.has_moved || agent.charm.is_some_and(|own| own.telling.is_none()) {
            return Ok(());
        }
        self.modify(unit, |agent: &mut Agent| agent.has_moved = false)?;
        self.publish_address(unit)
    }

    fn publish_address(&mut self, unit: &UnitId) -> Result<(), Error> {
        let relations = Vec::from_iter(self.entered_relations(unit).copied());
        (relations.into_iter()).try_for_each(|relation| self.publish_address_in(unit, relation))
    }

    fn publish_address_in(&mut self, unit: &UnitId, relation: RelationId) -> Result<(), Error> {
        let address = self.address_of(unit).unwrap_or_default();
        let writes = Writes::of(KEYS.map(|key| (key, address)));
        self.write_unit_settings(unit, relation, writes)
    }
}
