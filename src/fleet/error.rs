//! What machines, applications, relations and hooks refuse.

use super::{Entity, InstanceId, Job, MachineId};

/// Why an operation on machines, applications, units, relations or hooks was refused.
///
/// ```
/// use orchstate::{Error, FleetError, MachineSpec, Nonce, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let record = || state.transact(|tx| tx.set_provisioned(&id, "i-0a1b", &Nonce::random()));
/// record()?;
/// assert!(matches!(
///     record(),
///     Err(Error::Fleet(FleetError::AlreadyProvisioned { instance, .. })) if instance == "i-0a1b"
/// ));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FleetError {
    /// Text that must be given is empty.
    #[error("cannot use an empty {what}")]
    Empty {
        /// What the text is for, such as "nonce".
        what: &'static str,
    },
    /// A name is too long.
    #[error("cannot use the {what}: it has {length} bytes, and the limit is {limit}")]
    TooLong {
        /// What the name is for.
        what: &'static str,
        /// Its length in bytes.
        length: usize,
        /// The most that it may have.
        limit: usize,
    },
    /// A name or an id breaks its syntax.
    #[error("cannot read the {what} {text:?}: expected {expected}")]
    Malformed {
        /// What the text is for.
        what: &'static str,
        /// The text, or its start if it is very long.
        text: String,
        /// The syntax, in words.
        expected: &'static str,
    },
    /// The entity does not exist.
    #[error("cannot find {entity}")]
    NotFound {
        /// What was asked for.
        entity: Entity,
    },
    /// The operation needs an entity that is Alive.
    #[error("cannot {action} {entity}: it is not alive")]
    NotAlive {
        /// What was tried.
        action: &'static str,
        /// What it was tried on.
        entity: Entity,
    },
    /// Something still depends on the machine.
    #[error("cannot {action} machine {machine}: it still hosts {occupant}")]
    MachineOccupied {
        /// What was tried.
        action: &'static str,
        /// The machine.
        machine: MachineId,
        /// The first container or unit in the way.
        occupant: Entity,
    },
    /// The operation would leave no Alive controller.
    #[error("cannot {action} machine {machine}: no controller would be left alive")]
    LastController {
        /// What was tried.
        action: &'static str,
        /// The machine, which is or contains the last controller.
        machine: MachineId,
    },
    /// Only a Dead machine can be removed.
    #[error("cannot remove machine {machine}: it is not dead")]
    NotDead {
        /// The machine.
        machine: MachineId,
    },
    /// A machine needs a job.
    #[error("cannot add a machine without a job")]
    NoJobs,
    /// A job is listed twice.
    #[error("cannot add a machine: the job {job} is listed twice")]
    RepeatedJob {
        /// The job.
        job: Job,
    },
    /// The parent has declared its container types, and this is not among them.
    #[error("cannot add a container to machine {parent}: it does not support the type {kind:?}")]
    UnsupportedContainer {
        /// The parent.
        parent: MachineId,
        /// The container type.
        kind: String,
    },
    /// Containers are nested too deeply.
    #[error("cannot add a container to machine {parent}: containers nest at most {limit} deep")]
    NestedTooDeep {
        /// The parent.
        parent: MachineId,
        /// The deepest nesting allowed.
        limit: usize,
    },
    /// A container cannot be added with an instance.
    #[error("cannot inject a container into machine {parent}: add it, then provision it")]
    InjectedContainer {
        /// The parent.
        parent: MachineId,
    },
    /// The machine has its instance already. A caller that retries can recognise its own.
    #[error(
        "cannot provision machine {machine}: it is already provisioned with instance {instance}"
    )]
    AlreadyProvisioned {
        /// The machine.
        machine: MachineId,
        /// The instance that it records.
        instance: InstanceId,
    },
    /// Another machine records the instance.
    #[error("cannot record instance {instance}: it belongs to machine {holder}")]
    InstanceInUse {
        /// The instance.
        instance: InstanceId,
        /// The machine that records it.
        holder: MachineId,
    },
    /// The machine does not record this nonce, or none yet. An agent that booted early retries.
    #[error("cannot authenticate machine {machine}: it is not provisioned with this nonce")]
    NotProvisioned {
        /// The machine.
        machine: MachineId,
    },
    /// The status cannot be set now, or not by a caller.
    #[error("cannot set the status of {entity} to {status}: {reason}")]
    InvalidStatus {
        /// Whose status it is.
        entity: Entity,
        /// The value.
        status: &'static str,
        /// The rule that it breaks.
        reason: &'static str,
    },
}

impl FleetError {
    pub(super) fn not_found(entity: impl Into<Entity>) -> Self {
        let entity = entity.into();
        Self::NotFound { entity }
    }

    pub(super) fn invalid_status(
        entity: impl Into<Entity>,
        status: &'static str,
        reason: &'static str,
    ) -> Self {
        Self::InvalidStatus {
            entity: entity.into(),
            status,
            reason,
        }
    }
}
