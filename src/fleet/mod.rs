#![doc = page!("fleet")]

mod application;
#[cfg(feature = "yaml")]
mod bundle;
mod cascade;
mod charm;
mod context;
mod diagnostics;
mod entity;
mod error;
mod file;
mod hook;
mod machine;
mod model;
mod relation;
mod secret;
mod task;
mod teardown;
mod upgrade;

pub use application::{
    Application, ApplicationName, ApplicationSpec, EndpointId, Lease, OpenPort, PortRange,
    Protocol, Unit, UnitId,
};
#[cfg(feature = "yaml")]
pub use bundle::{Bundle, BundleChange, BundleError, BundleFault, CharmSource};
pub use charm::{
    Charm, CharmError, CharmFault, CharmId, OptionSpec, OptionType, OptionValue, Options,
    RefreshFault, RefreshSpec,
};
pub use context::{Format, HookContext, Reply, Tool, ToolError, Values};
pub use diagnostics::{
    ApplicationEntry, Blocker, MachineEntry, ModelStatus, RelationEntry, UnitEntry,
};
pub use entity::{
    AgentStatus, Entity, InstanceStatus, Life, MachineStatus, Status, WorkloadStatus,
};
pub use error::FleetError;
pub use file::FileFault;
pub use hook::{Hook, HookId, HookKind, HookOutcome, QueuedHook};
pub use machine::{
    Address, AddressScope, Constraints, Hardware, InstanceId, Job, Label, Machine, MachineId,
    MachineSpec, Nonce, ProvisionerPlan, ProvisioningPolicy, Start, Tags,
};
pub use relation::{Endpoint, Relation, RelationId, Role, Scope, Settings};
pub use secret::{
    Rotation, Secret, SecretContent, SecretError, SecretId, SecretOwner, SecretRevision, SecretSpec,
};
pub use task::{Task, TaskError, TaskId, TaskLine, TaskSpec, TaskState};

pub(crate) use diagnostics::audit;
pub(crate) use hook::{Agent, HOOKS, HookRetries};
pub(crate) use machine::STARTS;
pub(crate) use model::UPDATE_STATUS;
pub(crate) use secret::{SECRET_EXPIRY, SECRET_ROTATION};
pub(crate) use task::{KeptTasks, TASKS};
pub(crate) use upgrade::past_times;

use crate::store::Registry;

pub(crate) fn register(schema: &mut impl Registry) {
    schema
        .register::<Machine>()
        .register::<machine::OpenStarts>()
        .register::<machine::Absence>()
        .register::<Application>()
        .register::<Unit>()
        .register::<Lease>()
        .register::<Relation>()
        .register::<relation::Membership>()
        .register::<relation::Presence>()
        .register::<relation::CursorRange>()
        .register::<relation::Setting>()
        .register::<charm::StoredCharm>()
        .register::<charm::StoredOption>()
        .register::<charm::StoredDigest>()
        .register::<machine::ModelConstraints>()
        .register::<relation::Counterpart>()
        .register::<relation::StoredSettings>()
        .register::<Agent>()
        .register::<QueuedHook>()
        .register::<Hook>()
        .register::<hook::Notice>()
        .register::<model::Model>()
        .register::<application::LeaderSettings>()
        .register::<application::LeaderSetting>()
        .register::<Task>()
        .register::<TaskLine>()
        .register::<Secret>()
        .register::<SecretRevision>()
        .register::<secret::Grant>()
        .register::<secret::Tracker>();
}
