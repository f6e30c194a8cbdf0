//! Machines, and the applications, units, relations and hooks that run on them.
//!
//! There is no queue of hooks. Each unit has a row for itself, one for each of its relations and
//! one for each counterpart, and indexes on those rows answer each line of the table in
//! `hook::choice` with one look-up. Operations keep the rows current through a `Cascade`.

mod application;
mod cascade;
mod error;
mod hook;
mod life;
mod machine;
mod relation;
mod status;
mod teardown;
mod text;

pub use application::{
    Application, ApplicationName, ApplicationSpec, Endpoint, EndpointId, Lease, Role, Scope, Unit,
    UnitId,
};
pub use error::FleetError;
pub use hook::{Hook, HookId, HookKind, HookOutcome};
pub use life::{Entity, Life};
pub use machine::{InstanceId, Job, Machine, MachineId, MachineSpec, Nonce, ProvisionerPlan};
pub use relation::{Relation, RelationId, Settings};
pub use status::{AgentStatus, InstanceStatus, MachineStatus, Status, WorkloadStatus};
pub use teardown::Blocker;

pub(crate) use hook::Agent;

use crate::store::Registry;

pub(crate) fn register(schema: &mut impl Registry) {
    schema
        .register::<Machine>()
        .register::<Application>()
        .register::<Unit>()
        .register::<Lease>()
        .register::<Relation>()
        .register::<relation::Member>()
        .register::<relation::Counterpart>()
        .register::<relation::Bag>()
        .register::<Agent>()
        .register::<Hook>();
}
