//! The statuses that agents and clouds report, and those that the engine derives. The engine never
//! acts on a status.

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

    /// Sets the status. Repeating a status keeps its time, and so causes no commit.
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
        /// The agent is not running yet. This can be set only while the machine is unprovisioned.
        Pending = "pending",
        /// The agent is running.
        Started = "started",
        /// The agent has shut down.
        Stopped = "stopped",
        /// The agent has a problem. This status needs a message.
        Error = "error",
        /// The agent's [heartbeats](crate::Transaction::heartbeat) have stopped, or did not begin
        /// in time. Only the engine sets this.
        Down = "down",
    }
}

worded_enum! {
    /// The status of a machine's instance, as its cloud gives it.
    #[non_exhaustive]
    InstanceStatus, "instance status" {
        /// The instance has not been requested yet.
        Pending = "pending",
        /// The instance is being started.
        Allocating = "allocating",
        /// The instance is running.
        Running = "running",
        /// The instance could not be started.
        ProvisioningError = "provisioning error",
        /// The instance has a problem.
        Error = "error",
        /// The cloud reports no status.
        Unknown = "unknown",
        /// The cloud [no longer lists the instance](crate::ProvisionerPlan::missing). Only the
        /// engine sets this.
        Missing = "missing",
    }
}

worded_enum! {
    /// The status of a unit's agent.
    #[non_exhaustive]
    AgentStatus, "agent status" {
        /// The unit is waiting for a machine. This can be set only while the unit is unassigned.
        Allocating = "allocating",
        /// The agent has nothing to do.
        Idle = "idle",
        /// The agent is running a hook.
        Executing = "executing",
        /// The agent is restarting its machine.
        Rebooting = "rebooting",
        /// The agent itself has broken down.
        Failed = "failed",
        /// The agent needs an operator. This status needs a message, and shows as the workload's
        /// status.
        Error = "error",
        /// The unit's machine is [down](MachineStatus::Down). Only the engine sets this.
        Lost = "lost",
    }
}

worded_enum! {
    /// The status of the software that a unit or an application runs. The variants are ordered from
    /// least to most severe.
    #[non_exhaustive]
    WorkloadStatus, "workload status" {
        /// The workload has not reported a status.
        Unknown = "unknown",
        /// The workload has been shut down for good.
        Terminated = "terminated",
        /// The workload is in service.
        Active = "active",
        /// The workload is waiting for something that needs no operator.
        Waiting = "waiting",
        /// The workload is busy setting itself up.
        Maintenance = "maintenance",
        /// The workload needs an operator.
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
