//! The state core of an orchestrator.
#![warn(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    clippy::expect_used,
    clippy::panic,
    clippy::print_stderr,
    clippy::print_stdout,
    clippy::unreachable,
    clippy::unwrap_used
)]

pub mod manual;

mod error;
mod fleet;
mod stack;
mod state;
mod store;
mod sync;
mod watch;

/// The version of the crate whose `select!` takes a [`Watcher::channel`].
pub use crossbeam_channel;

pub use error::Error;
pub use fleet::{
    AgentStatus, Application, ApplicationName, ApplicationSpec, Blocker, Endpoint, EndpointId,
    Entity, FleetError, Hook, HookId, HookKind, HookOutcome, InstanceId, InstanceStatus, Job,
    Lease, Life, Machine, MachineId, MachineSpec, MachineStatus, Nonce, ProvisionerPlan, Relation,
    RelationId, Role, Scope, Settings, Status, Unit, UnitId, WorkloadStatus,
};
pub use stack::{
    Action, ActionId, ActionKind, AttributesRead, Condition, DeletionPolicy, Effect, Expr, Graph,
    GraphResource, ListedResource, Operation, Outcome, OutputSpec, ParameterConstraint,
    ParameterSpec, ParameterType, Phase, Preview, PreviewEntry, Progress, ResolveError, Resource,
    ResourceFilter, ResourceId, ResourceSpec, ResourceValues, Stack, StackError, StackEvent,
    StackId, StackLimits, StackSpec, Template, TemplateError, TemplateFault, TemplateSite,
};
pub use state::{State, StateBuilder, Stats};
pub use store::{
    ChangeSet, Digest, EncodingError, Index, Indexes, Key, Position, Record, Revision, Row,
    Snapshot, StoreError, Timestamp, Transaction, View, Writable,
};
pub use watch::{
    AnyChange, AnyKey, AnyRow, Baseline, Change, ChangeKind, Changes, Event, Events, NetChanges,
    Stopper, WatchError, Watcher,
};
