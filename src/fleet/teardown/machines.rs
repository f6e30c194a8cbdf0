//! Destroying and removing machines. Unlike other entities, a machine is Dead for a while, until
//! its instance has stopped.

use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::machine::{Lifespan, Provision};
use crate::fleet::{Entity, FleetError, Life, Machine, MachineId};
use crate::store::{Transaction, View};

/// # Machines: destroying
impl Transaction<'_> {
    /// Makes a machine Dying. Once its units are gone, [reconciling](Self::reconcile_instances)
    /// marks it Dead and later removes it. This changes nothing if the machine is already Dying,
    /// Dead or removed.
    ///
    /// # Errors
    ///
    /// [`FleetError::MachineOccupied`] while it has a container or an Alive unit,
    /// [`FleetError::LastController`], and [`FleetError::NotFound`] for an id never issued.
    pub fn destroy_machine(&mut self, id: &MachineId) -> Result<(), Error> {
        const REQUEST: &str = "destroy";
        if self.machine_is_before(id, Life::Dying)? {
            self.require_no_container(REQUEST, id)?;
            self.require_another_controller(REQUEST, id)?;
            let alive = self.units_on(id).find(|unit| unit.life.is_alive());
            require_vacant(REQUEST, id, alive.map(|unit| unit.id()))?;
            self.advance_machine(id, Life::Dying)?;
        }
        Ok(())
    }

    /// Removes a machine's containers and units at once, without running a hook, and leaves it
    /// Dead, so that the provisioner's plan stops its instance. Repeating the call changes nothing.
    ///
    /// # Errors
    ///
    /// [`FleetError::LastController`], and [`FleetError::NotFound`] for an id never issued.
    pub fn force_machine(&mut self, id: &MachineId) -> Result<(), Error> {
        if !self.machine_is_before(id, Life::Dead)? {
            return Ok(());
        }
        self.require_another_controller("force", id)?;
        self.cascade(|tx| {
            for container in cloned_rows(tx.containers(id)) {
                tx.force_remove_units_on(container.id())?;
                tx.cancel_pending_work(container.id(), Life::Dead)?;
                tx.erase::<Machine>(container.id())?;
            }
            tx.force_remove_units_on(id)?;
            tx.advance_machine(id, Life::Dead)
        })
    }

    /// Makes an empty machine Dead. This changes nothing if the machine is already Dead or removed.
    ///
    /// # Errors
    ///
    /// [`FleetError::LastController`], [`FleetError::MachineOccupied`] while it has any unit or
    /// container, and [`FleetError::NotFound`] for an id never issued.
    pub fn mark_machine_dead(&mut self, id: &MachineId) -> Result<(), Error> {
        const REQUEST: &str = "mark as dead";
        if self.machine_is_before(id, Life::Dead)? {
            self.require_another_controller(REQUEST, id)?;
            require_vacant(REQUEST, id, self.units_on(id).next().map(|unit| unit.id()))?;
            self.require_no_container(REQUEST, id)?;
            self.advance_machine(id, Life::Dead)?;
        }
        Ok(())
    }

    fn advance_machine(&mut self, id: &MachineId, life: Life) -> Result<(), Error> {
        let now = Some(self.now());
        self.atomically(|tx| {
            tx.cancel_pending_work(id, life)?;
            tx.modify(id, |machine: &mut Machine| {
                (machine.life, machine.life_since) = (life, now);
                if machine.instance().is_none() {
                    machine.provision = Provision::ByHand;
                }
            })
        })
    }

    /// Removes a Dead machine. Repeating the call changes nothing.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotDead`], and [`FleetError::NotFound`] for an id never issued.
    pub fn remove_machine(&mut self, id: &MachineId) -> Result<(), Error> {
        if self.machine_is_before(id, Life::Dead)? {
            let machine = id.clone();
            return Err(FleetError::NotDead { machine }.into());
        }
        self.atomically(|tx| {
            tx.erase_counters(&id.counter_prefix(), |_, _| true)?;
            let parent = tx.erase::<Machine>(id)?.and(id.parent());
            parent.map_or(Ok(()), |parent| tx.destroy_machine_if_vacated(&parent))
        })
    }

    /// Destroys a machine that was added for units, if its last unit or container has gone.
    pub(in crate::fleet) fn destroy_machine_if_vacated(
        &mut self,
        id: &MachineId,
    ) -> Result<(), Error> {
        let goes = (self.peek::<Machine>(id))
            .is_some_and(|machine| machine.life.is_alive() && is_unneeded(machine))
            && self.containers(id).next().is_none()
            && self.require_another_controller("destroy", id).is_ok();
        if goes {
            self.advance_machine(id, Life::Dying)
        } else {
            Ok(())
        }
    }
}

impl Cascade<'_, '_> {
    fn force_remove_units_on(&mut self, id: &MachineId) -> Result<(), Error> {
        (cloned_rows(self.units_on(id)).iter())
            .try_for_each(|unit| self.force_remove_unit(unit.id()))
    }
}

impl View {
    /// Whether a machine that was added for units holds only containers, all of which are being
    /// removed.
    pub(in crate::fleet) fn is_being_vacated(&self, machine: &Machine) -> bool {
        // An empty machine that is still Alive was kept on purpose, for example as the last
        // controller.
        let only_holds_containers = |machine: &Machine| {
            is_unneeded(machine) && self.containers(machine.id()).next().is_some()
        };
        only_holds_containers(machine)
            && (self.containers(machine.id()))
                .all(|container| !container.life.is_alive() || only_holds_containers(container))
    }

    fn machine_is_before(&self, id: &MachineId, life: Life) -> Result<bool, FleetError> {
        let machine = self.machine_unless_removed(id)?;
        Ok(machine.is_some_and(|machine| machine.life < life))
    }

    fn require_no_container(
        &self,
        request: &'static str,
        id: &MachineId,
    ) -> Result<(), FleetError> {
        require_vacant(request, id, self.containers(id).next().map(|row| row.id()))
    }

    /// Fails if this machine, with its containers, includes every Alive controller.
    fn require_another_controller(
        &self,
        request: &'static str,
        id: &MachineId,
    ) -> Result<(), FleetError> {
        let mut controllers = self.lookup(Machine::ALIVE_CONTROLLERS, &()).peekable();
        if controllers.peek().is_some() && controllers.all(|other| other.id().is_within(id)) {
            let machine = id.clone();
            return Err(FleetError::LastController { request, machine });
        }
        Ok(())
    }
}

fn is_unneeded(machine: &Machine) -> bool {
    machine.lifespan == Lifespan::WhileOccupied && machine.units == 0
}

fn require_vacant(
    request: &'static str,
    id: &MachineId,
    occupant: Option<impl Into<Entity>>,
) -> Result<(), FleetError> {
    occupant.map_or(Ok(()), |occupant| {
        Err(FleetError::MachineOccupied {
            request,
            machine: id.clone(),
            occupant: occupant.into(),
        })
    })
}
