//! What the status of a model holds.

use serde::{Deserialize, Serialize};

use crate::fleet::{
    Address, AgentStatus, ApplicationName, CharmId, Constraints, EndpointId, Hardware, HookKind,
    InstanceId, InstanceStatus, Life, MachineId, MachineStatus, OpenPort, Relation, RelationId,
    Scope, Status, Tags, Unit, UnitId, WorkloadStatus,
};
use crate::store::View;

/// The whole model at a glance, from [`View::model_status`]. It serializes, prints as tables, and
/// has no setting, option or hook's reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelStatus {
    /// By name.
    pub applications: Vec<ApplicationEntry>,
    /// The principals by id, each followed by its subordinates.
    pub units: Vec<UnitEntry>,
    /// By id, so each is followed by its containers.
    pub machines: Vec<MachineEntry>,
    /// By provider, and then by requirer.
    pub relations: Vec<RelationEntry>,
}

/// An application in a [`ModelStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApplicationEntry {
    /// Its name.
    pub name: ApplicationName,
    /// Whether it is Alive or Dying.
    pub life: Life,
    /// Its [status](View::application_status).
    pub status: Status<WorkloadStatus>,
    /// Its charm, if it has one.
    pub charm: Option<CharmId>,
    /// Whether it is subordinate.
    pub subordinate: bool,
    /// How many of its units are Alive.
    pub units: u64,
    /// Its own constraints.
    pub constraints: Constraints,
}

/// A unit in a [`ModelStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UnitEntry {
    /// Its id.
    pub id: UnitId,
    /// Whether it is Alive or Dying.
    pub life: Life,
    /// The status of its workload, or its error.
    pub workload: Status<WorkloadStatus>,
    /// The status of its agent.
    pub agent: Status<AgentStatus>,
    /// Its machine, once it is assigned.
    pub machine: Option<MachineId>,
    /// The unit that it is a subordinate of.
    pub principal: Option<UnitId>,
    /// Whether it holds a lease that has not ended by the state's clock.
    pub leader: bool,
    /// The hook that it is running.
    pub hook: Option<HookKind>,
    /// Whether it has yet to move to its application's charm.
    pub needs_upgrade: bool,
    /// The ports that it has opened.
    #[serde(default)]
    pub ports: Vec<OpenPort>,
    /// The version of its software, which may be empty.
    #[serde(default)]
    pub workload_version: String,
}

/// A machine or a container in a [`ModelStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MachineEntry {
    /// Its id.
    pub id: MachineId,
    /// How far it is on its way out.
    pub life: Life,
    /// The status of its agent.
    pub status: Status<MachineStatus>,
    /// Its instance, once it is provisioned.
    pub instance: Option<InstanceId>,
    /// The status of that.
    pub instance_status: Status<InstanceStatus>,
    /// Its operating system.
    pub base: String,
    /// What it needs.
    pub constraints: Constraints,
    /// Its addresses, the preferred ones first.
    pub addresses: Vec<Address>,
    /// What its instance has.
    pub hardware: Option<Hardware>,
    /// The availability zone of its instance.
    pub zone: Option<String>,
    /// The host's own tags.
    pub tags: Tags,
}

/// A relation in a [`ModelStatus`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RelationEntry {
    /// Its id.
    pub id: RelationId,
    /// Whether it is Alive or Dying.
    pub life: Life,
    /// Its provider, or its peer endpoint.
    pub provider: EndpointId,
    /// Its requirer, or its peer endpoint again.
    pub requirer: EndpointId,
    /// The name of its protocol.
    pub interface: String,
    /// Which units see each other.
    pub scope: Scope,
}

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
