//! Units: adding them, and assigning them to machines.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{ApplicationName, OpenPort, Ports, UnitId};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::machine::Lifespan;
use crate::fleet::{
    Agent, AgentStatus, Constraints, FleetError, Job, Life, Machine, MachineId, MachineSpec,
    Status, WorkloadStatus,
};
use crate::rows::is_default;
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
    /// When the unit entered its current stage of life. Format 1 did not store this.
    #[serde(default)]
    pub(in crate::fleet) life_since: Option<Timestamp>,
    machine: Option<MachineId>,
    principal: Option<UnitId>,
    /// The status that the unit shows. `workload_status` is likewise the one shown.
    pub(super) agent_status: Status<AgentStatus>,
    pub(super) workload_status: Status<WorkloadStatus>,
    /// The statuses that the agent reported. They are stored only while `Error` or `Lost` hides
    /// them.
    #[serde(default)]
    pub(super) reported: Option<Box<Reported>>,
    #[serde(default)]
    constraints: Constraints,
    #[serde(default)]
    pub(in crate::fleet) placed: Option<Placed>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) ports: Ports,
    #[serde(default, skip_serializing_if = "is_default")]
    workload_version: SmolStr,
}

/// The statuses that a unit's agent has reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::fleet) struct Reported {
    pub(super) agent: Status<AgentStatus>,
    pub(super) workload: Status<WorkloadStatus>,
}

pub(in crate::fleet) fn checked_version(version: &str) -> Result<SmolStr, FleetError> {
    let (what, length, limit) = ("workload's version", version.len(), 255);
    (length <= limit)
        .then(|| version.into())
        .ok_or(FleetError::TooLong {
            what,
            length,
            limit,
        })
}

/// The placement for which a bundle added a unit. A later deployment uses this to find which units
/// are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::fleet) struct Placed {
    /// The unit's position among its application's placements.
    pub(in crate::fleet) slot: usize,
    /// The key of the bundle's machine that hosts the unit, directly or in a container.
    pub(in crate::fleet) machine: Option<u64>,
    /// The nesting depth of that machine, if the caller mapped the key to a container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::fleet) depth: Option<usize>,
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

    /// Whether the unit is Alive or Dying.
    #[must_use]
    pub fn life(&self) -> Life {
        self.life
    }

    /// The unit's machine, once it is assigned. A subordinate is on its principal's machine.
    #[must_use]
    pub fn machine(&self) -> Option<&MachineId> {
        self.machine.as_ref()
    }

    /// The unit's principal, if the unit is a subordinate.
    #[must_use]
    pub fn principal(&self) -> Option<&UnitId> {
        self.principal.as_ref()
    }

    /// The application's constraints merged over the model's, as they were when the unit was added.
    #[must_use]
    pub fn constraints(&self) -> &Constraints {
        &self.constraints
    }

    /// The ports that the unit's hooks have opened, in order.
    pub fn ports(&self) -> impl ExactSizeIterator<Item = &OpenPort> {
        self.ports.iter()
    }

    /// The version of the unit's software. It is empty until a hook sets it.
    #[must_use]
    pub fn workload_version(&self) -> &str {
        &self.workload_version
    }
}

impl Record for Unit {
    const TABLE: &'static str = "units";
    type Key = UnitId;

    fn key(&self) -> UnitId {
        self.id.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::BY_MACHINE)
            .add(Self::BY_PRINCIPAL)
            .add(Self::BY_STATUS);
    }
}

/// # Units: adding and assigning
impl Transaction<'_> {
    /// Adds a unit to a principal application. The unit runs no hooks until it is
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

    /// Places a unit on a machine permanently. The machine need not be provisioned yet, and may
    /// hold any number of units. Repeating the call changes nothing.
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
            tx.show_if_lost(id, Some(machine))?;
            tx.count_hosted_units(Some(machine), 1)
        })
    }

    /// Adds a machine or a container for a unit, and [assigns](Self::assign_unit) the unit to it.
    /// The machine gets the spec's constraints merged over the unit's. The machine is destroyed
    /// when its last unit or container is removed.
    ///
    /// # Errors
    ///
    /// The errors of [`add_machine`](Self::add_machine) and of `assign_unit`.
    pub fn add_machine_for(
        &mut self,
        unit: &UnitId,
        spec: MachineSpec,
    ) -> Result<MachineId, Error> {
        let needed = self.unit(unit)?.constraints.clone();
        self.atomically(|tx| {
            let machine = tx.add_machine_over(spec, &needed, Lifespan::WhileOccupied)?;
            tx.assign_unit(unit, &machine)?;
            Ok(machine)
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
            reported: None,
            placed: None,
            ports: Ports::new(),
            workload_version: SmolStr::default(),
            constraints: match principal {
                Some(_) => Constraints::default(),
                None => {
                    (self.application(application)?.constraints).over(&self.model_constraints())
                }
            },
        };
        self.count_hosted_units(unit.machine(), 1)?;
        self.count_alive_units(application, 1)?;
        self.add_memberships(&unit)?;
        self.write(unit)?;
        self.write(Agent::new(&id))?;
        self.post_leader_settings_notice(&id)?;
        self.show_if_lost(&id, principal.and_then(Unit::machine))?;
        self.touch(&id);
        self.touch(application);
        Ok(id)
    }

    pub(in crate::fleet) fn set_workload_version(
        &mut self,
        id: &UnitId,
        version: &str,
    ) -> Result<(), Error> {
        let version = checked_version(version)?;
        self.modify(id, |unit: &mut Unit| unit.workload_version = version)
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

/// # Units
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
