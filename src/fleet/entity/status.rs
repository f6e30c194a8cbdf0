//! What agents and clouds say, and what the engine shows in its place. It never acts on a status.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::fleet::{Entity, FleetError};
use crate::store::Timestamp;
use crate::text::{from_str, worded_enum};

/// A status value with its message, and the time since which both have held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status<S> {
    value: S,
    message: SmolStr,
    since: Timestamp,
}

impl<S: Copy + PartialEq> Status<S> {
    pub(in crate::fleet) fn new(value: S, message: &str, since: Timestamp) -> Self {
        Self {
            value,
            message: message.into(),
            since,
        }
    }

    /// Repeating a status changes nothing, so a heartbeat makes no commit.
    pub(in crate::fleet) fn set(&mut self, value: S, message: &str, now: Timestamp) {
        if self.value != value || self.message != message {
            *self = Self::new(value, message, now);
        }
    }

    /// The value.
    #[must_use]
    pub fn value(&self) -> S {
        self.value
    }

    /// The message, which may be empty.
    #[must_use]
    pub fn message(&self) -> &str {
        &self.message
    }

    /// When the value or the message last changed.
    #[must_use]
    pub fn since(&self) -> Timestamp {
        self.since
    }
}

worded_enum! {
    /// The status of a machine's agent.
    #[non_exhaustive]
    MachineStatus, "machine status" {
        /// Not yet running. It can be set only while the machine is unprovisioned.
        Pending = "pending",
        /// Running.
        Started = "started",
        /// Shut down.
        Stopped = "stopped",
        /// In trouble. It needs a message.
        Error = "error",
        /// Its [heartbeats](crate::Transaction::heartbeat) have stopped, or never began in time. This cannot be set.
        Down = "down",
    }
}

worded_enum! {
    /// The status of a machine's instance, as its cloud gives it.
    #[non_exhaustive]
    InstanceStatus, "instance status" {
        /// Not yet asked for.
        Pending = "pending",
        /// Being started.
        Allocating = "allocating",
        /// Running.
        Running = "running",
        /// It could not be started.
        ProvisioningError = "provisioning error",
        /// In trouble.
        Error = "error",
        /// The cloud does not say.
        Unknown = "unknown",
        /// The cloud has [ceased to list it](crate::ProvisionerPlan::missing). This cannot be set.
        Missing = "missing",
    }
}

worded_enum! {
    /// The status of a unit's agent.
    #[non_exhaustive]
    AgentStatus, "agent status" {
        /// Waiting for a machine. It can be set only while the unit is unassigned.
        Allocating = "allocating",
        /// With nothing to do.
        Idle = "idle",
        /// Running a hook.
        Executing = "executing",
        /// Restarting its machine.
        Rebooting = "rebooting",
        /// The agent itself has broken down.
        Failed = "failed",
        /// In need of an operator. It needs a message, and shows as the workload's status.
        Error = "error",
        /// Its machine is [down](MachineStatus::Down). This cannot be set.
        Lost = "lost",
    }
}

worded_enum! {
    /// The status of the software that a unit or an application runs. A greater one is worse.
    #[non_exhaustive]
    WorkloadStatus, "workload status" {
        /// It has not said.
        Unknown = "unknown",
        /// It has been shut down for good.
        Terminated = "terminated",
        /// It is in service.
        Active = "active",
        /// It is waiting for something that will come by itself.
        Waiting = "waiting",
        /// It is busy setting itself up.
        Maintenance = "maintenance",
        /// It needs an operator.
        Blocked = "blocked",
        /// The unit's agent is in error, or its hook has failed. This cannot be set directly.
        Error = "error",
    }
}

impl WorkloadStatus {
    pub(in crate::fleet) fn require_settable(
        self,
        entity: impl Into<Entity>,
    ) -> Result<(), FleetError> {
        if self != Self::Error {
            return Ok(());
        }
        let reason = "only an agent's status can be set to that";
        Err(FleetError::invalid_status(entity, self.word(), reason))
    }
}

from_str!(FleetError: AgentStatus, InstanceStatus, MachineStatus, WorkloadStatus);
