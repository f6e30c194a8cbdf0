//! The status of the whole model, as `juju status` gives it.

use serde::{Deserialize, Serialize};

use crate::fleet::{
    Address, AgentStatus, ApplicationName, CharmId, Constraints, EndpointId, Hardware, HookKind,
    InstanceId, InstanceStatus, Life, MachineId, MachineStatus, OpenPort, Relation, RelationId,
    Scope, Status, Tags, Unit, UnitId, WorkloadStatus,
};
use crate::store::View;

/// The status of the whole model, from [`View::model_status`]. It serializes, and prints as tables.
/// It includes no settings, no options and no reasons for failed hooks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelStatus {
    /// The applications, by name.
    pub applications: Vec<ApplicationEntry>,
    /// The principals by id, each followed by its subordinates.
    pub units: Vec<UnitEntry>,
    /// The machines by id, each followed by its containers.
    pub machines: Vec<MachineEntry>,
    /// The relations, by provider and then by requirer.
    pub relations: Vec<RelationEntry>,
}

/// An application in a [`ModelStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApplicationEntry {
    /// The application's name.
    pub name: ApplicationName,
    /// Whether the application is Alive or Dying.
    pub life: Life,
    /// The application's [status](View::application_status).
    pub status: Status<WorkloadStatus>,
    /// The application's charm, if it has one.
    pub charm: Option<CharmId>,
    /// Whether the application is subordinate.
    pub subordinate: bool,
    /// How many of the application's units are Alive.
    pub units: u64,
    /// The application's own constraints.
    pub constraints: Constraints,
}

/// A unit in a [`ModelStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UnitEntry {
    /// The unit's id.
    pub id: UnitId,
    /// Whether the unit is Alive or Dying.
    pub life: Life,
    /// The status of the unit's workload, or its error.
    pub workload: Status<WorkloadStatus>,
    /// The status of the unit's agent.
    pub agent: Status<AgentStatus>,
    /// The unit's machine, once it is assigned.
    pub machine: Option<MachineId>,
    /// The unit's principal, if the unit is a subordinate.
    pub principal: Option<UnitId>,
    /// Whether the unit holds a lease that has not ended by the state's clock.
    pub leader: bool,
    /// The hook that the unit is running.
    pub hook: Option<HookKind>,
    /// Whether the unit has yet to move to its application's charm.
    pub needs_upgrade: bool,
    /// The ports that the unit has opened.
    #[serde(default)]
    pub ports: Vec<OpenPort>,
    /// The version of the unit's software, which may be empty.
    #[serde(default)]
    pub workload_version: String,
}

/// A machine or a container in a [`ModelStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MachineEntry {
    /// The machine's id.
    pub id: MachineId,
    /// Whether the machine is Alive, Dying or Dead.
    pub life: Life,
    /// The status of the machine's agent.
    pub status: Status<MachineStatus>,
    /// The machine's instance, once it is provisioned.
    pub instance: Option<InstanceId>,
    /// The status of the machine's instance.
    pub instance_status: Status<InstanceStatus>,
    /// The machine's operating system.
    pub base: String,
    /// The machine's constraints.
    pub constraints: Constraints,
    /// The machine's addresses, the preferred ones first.
    pub addresses: Vec<Address>,
    /// The instance's hardware.
    pub hardware: Option<Hardware>,
    /// The availability zone of the machine's instance.
    pub zone: Option<String>,
    /// The host's own tags.
    pub tags: Tags,
}

/// A relation in a [`ModelStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RelationEntry {
    /// The relation's id.
    pub id: RelationId,
    /// Whether the relation is Alive or Dying.
    pub life: Life,
    /// The relation's provider, or its peer endpoint.
    pub provider: EndpointId,
    /// The relation's requirer, or its peer endpoint again.
    pub requirer: EndpointId,
    /// The name of the relation's protocol.
    pub interface: String,
    /// Which units see each other.
    pub scope: Scope,
}

/// # Model: status
impl View {
    /// Every application, unit, machine and relation with its status, as `juju status` gives them.
    #[must_use]
    pub fn model_status(&self) -> ModelStatus {
        let applications = self.applications().map(|application| ApplicationEntry {
            name: application.name().clone(),
            life: application.life(),
            status: self.status_of(application),
            charm: application.charm().cloned(),
            subordinate: application.is_subordinate(),
            units: application.alive_units(),
            constraints: application.constraints().clone(),
        });
        let principals = self.units().filter(|unit| unit.principal().is_none());
        let units =
            principals.flat_map(|unit| [unit].into_iter().chain(self.subordinates(unit.id())));
        let machines = self.machines().map(|machine| MachineEntry {
            id: machine.id().clone(),
            life: machine.life(),
            status: machine.status().clone(),
            instance: machine.instance().cloned(),
            instance_status: machine.instance_status().clone(),
            base: machine.base().into(),
            addresses: machine.addresses().to_vec(),
            hardware: machine.hardware().cloned(),
            zone: machine.zone().map(Into::into),
            tags: machine.tags().clone(),
            constraints: machine.constraints().clone(),
        });
        let mut relations = Vec::from_iter(
            self.relations()
                .filter_map(|relation| relation_entry(relation)),
        );
        relations.sort_by(|a, b| (&a.provider, &a.requirer).cmp(&(&b.provider, &b.requirer)));
        ModelStatus {
            applications: applications.collect(),
            units: units.map(|unit| self.unit_entry(unit)).collect(),
            machines: machines.collect(),
            relations,
        }
    }

    fn unit_entry(&self, unit: &Unit) -> UnitEntry {
        let id = unit.id();
        UnitEntry {
            id: id.clone(),
            life: unit.life(),
            workload: unit.workload_status(),
            agent: unit.agent_status(),
            machine: unit.machine().cloned(),
            principal: unit.principal().cloned(),
            leader: self.leads_now(id),
            hook: self.hook_in_flight(id).map(|hook| hook.kind().clone()),
            ports: unit.ports().cloned().collect(),
            workload_version: unit.workload_version().into(),
            needs_upgrade: self.needs_upgrade(id),
        }
    }
}

fn relation_entry(relation: &Relation) -> Option<RelationEntry> {
    Some(RelationEntry {
        id: *relation.id(),
        life: relation.life(),
        provider: relation.endpoints().last()?.clone(),
        requirer: relation.endpoints().next()?.clone(),
        interface: relation.interface().into(),
        scope: relation.scope(),
    })
}
