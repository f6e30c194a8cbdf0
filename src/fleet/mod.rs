#![doc = page!("fleet")]

mod application;
mod blockers;
#[cfg(feature = "yaml")]
mod bundle;
mod cascade;
mod charm;
mod constraints;
mod context;
#[cfg(feature = "yaml")]
mod document;
mod endpoint;
mod error;
mod file_fault;
mod format1;
mod hook;
mod invariants;
mod life;
mod machine;
mod model;
mod relation;
mod report;
mod secret;
mod status;
mod task;
mod teardown;

pub use application::{
    Application, ApplicationName, ApplicationSpec, EndpointId, Lease, OpenPort, PortRange,
    Protocol, Unit, UnitId,
};
pub use blockers::Blocker;
#[cfg(feature = "yaml")]
pub use bundle::{Bundle, BundleChange, BundleError, BundleFault, CharmSource};
pub use charm::{
    Charm, CharmError, CharmFault, CharmId, OptionSpec, OptionType, OptionValue, Options,
    RefreshFault, RefreshSpec,
};
pub use constraints::Constraints;
pub use context::{Format, HookContext, Reply, Tool, ToolError, Values};
pub use endpoint::{Endpoint, Role, Scope};
pub use error::FleetError;
pub use file_fault::FileFault;
pub use hook::{Hook, HookId, HookKind, HookOutcome, QueuedHook};
pub use life::{Entity, Life};
pub use machine::{
    Address, AddressScope, Hardware, InstanceId, Job, Label, Machine, MachineId, MachineSpec,
    Nonce, ProvisionerPlan, ProvisioningPolicy, Start, Tags,
};
pub use relation::{Relation, RelationId, Settings};
pub use report::{ApplicationEntry, MachineEntry, ModelStatus, RelationEntry, UnitEntry};
pub use secret::{
    Rotation, Secret, SecretContent, SecretError, SecretId, SecretOwner, SecretRevision, SecretSpec,
};
pub use status::{AgentStatus, InstanceStatus, MachineStatus, Status, WorkloadStatus};
pub use task::{Task, TaskError, TaskId, TaskLine, TaskSpec, TaskState};

pub(crate) use format1::past_times;
pub(crate) use hook::{Agent, HOOKS, HookRetries};
pub(crate) use invariants::audit;
pub(crate) use machine::STARTS;
pub(crate) use model::UPDATE_STATUS;
pub(crate) use secret::{SECRET_EXPIRY, SECRET_ROTATION};
pub(crate) use task::{KeptTasks, TASKS};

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
        .register::<constraints::ModelConstraints>()
        .register::<format1::Counterpart>()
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
