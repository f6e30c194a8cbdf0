//! Units: adding them, assigning them to machines, and their statuses.

use serde::{Deserialize, Serialize};

use super::{ApplicationName, UnitId};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::{
    Agent, AgentStatus, FleetError, Job, Life, Machine, MachineId, Status, WorkloadStatus,
};
use crate::store::{Index, Indexes, Record, Row, Timestamp, Transaction, View};

/// One running copy of an application. Its hooks start once it is on a provisioned machine.
///
/// ```
/// use orchstate::{ApplicationSpec, MachineSpec, State};
///
/// let state = State::new();
/// let (unit, machine) = state.transact(|tx| {
///     let db = tx.add_application(ApplicationSpec::new("db"))?;
///     let (unit, machine) = (tx.add_unit(&db)?, tx.add_machine(MachineSpec::new("ubuntu"))?);
///     tx.assign_unit(&unit, &machine)?;
///     Ok((unit, machine))
/// })?;
/// assert_eq!(state.snapshot().unit(&unit)?.machine(), Some(&machine));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unit {
    id: UnitId,
    pub(in crate::fleet) life: Life,
    /// When it came to that stage of its life. Format 1 did not store it.
    #[serde(default)]
    pub(in crate::fleet) life_since: Option<Timestamp>,
    machine: Option<MachineId>,
    principal: Option<UnitId>,
    agent_status: Status<AgentStatus>,
    workload_status: Status<WorkloadStatus>,
}

impl Unit {
    const BY_MACHINE: Index<Self, MachineId> =
        Index::optional("machine", |unit| unit.machine.clone());

    const BY_PRINCIPAL: Index<Self, UnitId> =
        Index::optional("principal", |unit| unit.principal.clone());

    /// The unit's id.
    #[must_use]
    pub fn id(&self) -> &UnitId {
        &self.id
    }

    /// Whether it is Alive or Dying.
    #[must_use]
    pub fn life(&self) -> Life {
        self.life
    }

    /// Its machine, once it is assigned. A subordinate has its principal's.
    #[must_use]
    pub fn machine(&self) -> Option<&MachineId> {
        self.machine.as_ref()
    }

    /// The unit that it is a subordinate of.
    #[must_use]
    pub fn principal(&self) -> Option<&UnitId> {
        self.principal.as_ref()
    }

    /// The status of its agent. An agent in `Error` reads as `Idle`, since its error shows in the
    /// [workload's status](Self::workload_status).
    #[must_use]
    pub fn agent_status(&self) -> Status<AgentStatus> {
        match self.agent_status.value() {
            AgentStatus::Error => Status::new(AgentStatus::Idle, "", self.agent_status.since()),
            _ => self.agent_status.clone(),
        }
    }

    /// The status of its workload, or its agent's error while there is one.
    #[must_use]
    pub fn workload_status(&self) -> Status<WorkloadStatus> {
        let agent = &self.agent_status;
        match agent.value() {
            AgentStatus::Error => {
                Status::new(WorkloadStatus::Error, agent.message(), agent.since())
            }
            _ => self.workload_status.clone(),
        }
    }
}

impl Record for Unit {
    const TABLE: &'static str = "units";
    type Key = UnitId;

    fn key(&self) -> UnitId {
        self.id.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_MACHINE).add(Self::BY_PRINCIPAL);
    }
}

impl Transaction<'_> {
    /// Adds a unit to a principal application. It waits until it is
    /// [assigned](Self::assign_unit).
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::NotAlive`], and [`FleetError::Subordinate`] for a
    /// subordinate application.
    pub fn add_unit(&mut self, application: &ApplicationName) -> Result<UnitId, Error> {
        const REQUEST: &str = "add a unit to";
        let row = self.application(application)?;
        row.life.require_alive(REQUEST, application)?;
        if row.subordinate {
            return Err(FleetError::subordinate(REQUEST, application).into());
        }
        self.cascade(|tx| tx.create_unit(application, None))
    }

    /// Places a unit on a machine, for good. The machine need not be provisioned yet, and may
    /// hold any number of units. Repeating it changes nothing.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] or [`FleetError::NotAlive`] for either of them,
    /// [`FleetError::AlreadyAssigned`] if the unit is on another machine, and
    /// [`FleetError::NotAUnitHost`] if the machine lacks [`Job::HostUnits`].
    pub fn assign_unit(&mut self, id: &UnitId, machine: &MachineId) -> Result<(), Error> {
        let unit = self.unit(id)?;
        unit.life.require_alive("assign", id)?;
        if let Some(current) = unit.machine() {
            if current == machine {
                return Ok(());
            }
            let (unit, machine) = (id.clone(), current.clone());
            return Err(FleetError::AlreadyAssigned { unit, machine }.into());
        }
        let host = self.machine(machine)?;
        host.life.require_alive("assign a unit to", machine)?;
        if !host.has_job(Job::HostUnits) {
            let machine = machine.clone();
            return Err(FleetError::NotAUnitHost { machine }.into());
        }
        self.cascade(|tx| {
            tx.touch(id);
            tx.modify(id, |unit: &mut Unit| unit.machine = Some(machine.clone()))?;
            tx.count_hosted_units(Some(machine), 1)
        })
    }

    /// Sets the status of a unit's agent, whatever the unit's life.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::InvalidStatus`] for `Error` without a message,
    /// `Allocating` on an assigned unit, or any other value on an unassigned one.
    pub fn set_agent_status(
        &mut self,
        id: &UnitId,
        status: AgentStatus,
        message: &str,
    ) -> Result<(), Error> {
        let assigned = self.unit(id)?.machine.is_some();
        let refusal = match status {
            AgentStatus::Error => message.is_empty().then_some("it needs a message"),
            AgentStatus::Allocating => assigned.then_some("the unit is assigned"),
            _ => (!assigned).then_some("the unit is not assigned"),
        };
        if let Some(reason) = refusal {
            return Err(FleetError::invalid_status(id, status.word(), reason).into());
        }
        let now = self.now();
        self.modify(id, |unit: &mut Unit| {
            unit.agent_status.set(status, message, now);
        })
    }

    /// Sets the status of a unit's workload, whatever the unit's life.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::InvalidStatus`] for `Error`.
    pub fn set_workload_status(
        &mut self,
        id: &UnitId,
        status: WorkloadStatus,
        message: &str,
    ) -> Result<(), Error> {
        self.unit(id)?;
        status.require_settable(id)?;
        let now = self.now();
        self.modify(id, |unit: &mut Unit| {
            unit.workload_status.set(status, message, now);
        })
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn create_unit(
        &mut self,
        application: &ApplicationName,
        principal: Option<&Unit>,
    ) -> Result<UnitId, Error> {
        let id = UnitId::new(application, self.issue(&application.unit_counter())?);
        let now = self.now();
        let unit = Unit {
            id: id.clone(),
            life: Life::Alive,
            life_since: Some(now),
            machine: principal.and_then(|principal| principal.machine.clone()),
            principal: principal.map(Unit::key),
            agent_status: Status::new(AgentStatus::Allocating, "", now),
            workload_status: Status::new(WorkloadStatus::Waiting, "", now),
        };
        self.count_hosted_units(unit.machine(), 1)?;
        self.count_alive_units(application, 1)?;
        self.add_memberships(&unit)?;
        self.write(unit)?;
        self.write(Agent::new(&id))?;
        self.touch(&id);
        Ok(id)
    }

    pub(in crate::fleet) fn count_hosted_units(
        &mut self,
        machine: Option<&MachineId>,
        change: i64,
    ) -> Result<(), Error> {
        machine.map_or(Ok(()), |id| {
            self.modify(id, |machine: &mut Machine| {
                machine.units = machine.units.saturating_add_signed(change);
            })
        })
    }
}

impl View {
    /// The unit with this id.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is none.
    pub fn unit(&self, id: &UnitId) -> Result<Row<Unit>, Error> {
        Ok(self.get(id).ok_or_else(|| FleetError::not_found(id))?)
    }

    /// All units, by application and then by number.
    pub fn units(&self) -> impl DoubleEndedIterator<Item = &Row<Unit>> {
        self.rows()
    }

    /// An application's units, by number.
    pub fn units_of<'a>(
        &'a self,
        application: &ApplicationName,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Unit>> + use<'a> {
        self.prefixed(UnitId::application, application)
    }

    /// The units on a machine, subordinates included, but not those in its containers.
    pub fn units_on<'a>(
        &'a self,
        machine: &MachineId,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Unit>> + use<'a> {
        self.lookup(Unit::BY_MACHINE, machine)
    }

    /// A principal unit's subordinates: at most one of each application.
    pub fn subordinates<'a>(
        &'a self,
        principal: &UnitId,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Unit>> + use<'a> {
        self.lookup(Unit::BY_PRINCIPAL, principal)
    }

    pub(in crate::fleet) fn subordinate_from(
        &self,
        principal: &UnitId,
        application: &ApplicationName,
    ) -> Option<&Row<Unit>> {
        (self.subordinates(principal)).find(|unit| unit.id.application() == application)
    }
}
