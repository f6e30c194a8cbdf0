#![doc = page!("fleet")]

mod application;
mod blockers;
mod cascade;
mod error;
mod hook;
mod life;
mod machine;
mod relation;
mod status;
mod teardown;

pub use application::{
    Application, ApplicationName, ApplicationSpec, Endpoint, EndpointId, Lease, Role, Scope, Unit,
    UnitId,
};
pub use blockers::Blocker;
pub use error::FleetError;
pub use hook::{Hook, HookId, HookKind, HookOutcome, QueuedHook};
pub use life::{Entity, Life};
pub use machine::{
    InstanceId, Job, Label, Machine, MachineId, MachineSpec, Nonce, ProvisionerPlan,
};
pub use relation::{Relation, RelationId, Settings};
pub use status::{AgentStatus, InstanceStatus, MachineStatus, Status, WorkloadStatus};

pub(crate) use hook::{Agent, HOOKS, HookRetries};

use crate::store::Registry;

pub(crate) fn register(schema: &mut impl Registry) {
    schema
        .register::<Machine>()
        .register::<Application>()
        .register::<Unit>()
        .register::<Lease>()
        .register::<Relation>()
        .register::<relation::Membership>()
        .register::<relation::Counterpart>()
        .register::<relation::StoredSettings>()
        .register::<Agent>()
        .register::<QueuedHook>()
        .register::<Hook>();
}
