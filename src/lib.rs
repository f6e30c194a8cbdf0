//! The state core of an orchestrator: an in-memory, transactional store with watchers, and the
//! machines, stacks and relation hooks that are built on it. The crate decides what to do and
//! records it. The program that links it, called the *host*, does all the I/O.
//!
//! ```
//! # #[cfg(feature = "fleet")] {
//! use orchstate::{Machine, MachineSpec, Nonce, State};
//!
//! let state = State::new();
//! let mut watcher = state.watch_all();
//! assert!(watcher.recv()?.is_snapshot());
//!
//! let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
//! let nonce = Nonce::random(); // The host starts an instance and hands it this.
//! state.transact(|tx| tx.set_provisioned(&id, "i-0a1b", &nonce))?;
//!
//! assert!(state.snapshot().machine(&id)?.check_provisioned(&nonce));
//! assert_eq!(watcher.recv()?.rows::<Machine>().count(), 2);
//! # }
//! # Ok::<(), orchstate::Error>(())
//! ```
//!
//! Everything starts from a [`State`]. Every write is a method of [`Transaction`], every read is a
//! method of [`View`], and a [`Watcher`] follows changes.
//!
//! | To | Read |
//! |---|---|
//! | start | [`manual::tutorial`] |
//! | add tables of your own | [`store`] |
//! | follow changes | [`watch`] |
//! | serve tenants and other clients | [`manual::tenants`] |
//! | write controllers, with queues, retries and deadlines | [`work`] |
//! | provision machines on a cloud | [`manual::provisioning`] |
//! | run applications and their hooks | [`fleet`] |
//! | deploy charms and bundles, and run charm code | [`manual::charms`], [`manual::agents`] |
//! | converge stacks | [`manual::templates`], [`stack`], [`manual::nesting`] |
//! | survive a crash, or replicate | [`manual::hosting`] |
//! | back up and restore | [`manual::backups`] |
//! | change the shape of stored rows | [`migration`] |
//! | find out why something is stuck | [`manual::troubleshooting`] |
//! | write property tests | [`testing`] |
//! | know how it works, and how fast | [`manual::architecture`], [`manual::performance`] |
//!
//! Each module has all the names of its subject, and the common ones are at the root too.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `fleet` | on | machines, applications, charms, relations and hooks |
//! | `stack` | on | templates and stacks |
//! | `yaml` | on | templates, environments, charms and bundles in YAML |
//! | `json` | on | [`Event::write_json`], and [`watch::JsonEvent`] and [`watch::LocalCopy`] for clients |
//! | `stream` | off | `futures_core::Stream` for [`Watcher`] and [`Outbox`] |
//! | `testing` | off | a kit for property tests, on proptest |
//! | `tracing` | off | spans for transactions, waits and batches |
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
// The store and the plumbing have parts that only one feature uses.
#![cfg_attr(
    not(all(
        feature = "fleet",
        feature = "json",
        feature = "stack",
        feature = "yaml"
    )),
    allow(dead_code, unused_imports, unused_macros, unused_variables)
)]

#[macro_use]
pub mod manual;

#[cfg(feature = "fleet")]
pub mod fleet;
#[cfg(feature = "stack")]
pub mod stack;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
pub mod watch;
pub mod work;

#[cfg(any(feature = "stack", feature = "fleet"))]
mod columns;
mod error;
mod rows;
mod state;
mod sync;
mod text;
#[cfg(any(feature = "stack", feature = "yaml"))]
mod yaml;

/// The version of the crate whose `select!` takes a [`Watcher::channel`].
pub use crossbeam_channel;

pub use error::Error;
#[cfg(feature = "fleet")]
pub use fleet::{
    AgentStatus, Application, ApplicationName, ApplicationSpec, Blocker, Endpoint, EndpointId,
    Entity, FleetError, Hook, HookId, HookKind, HookOutcome, InstanceId, InstanceStatus, Job,
    Lease, Life, Machine, MachineId, MachineSpec, MachineStatus, Nonce, ProvisionerPlan, Relation,
    RelationId, Role, Scope, Settings, Status, Unit, UnitId, WorkloadStatus,
};
#[cfg(feature = "stack")]
pub use stack::{
    Action, ActionId, ActionKind, AttributesRead, Condition, DeletionPolicy, Effect, Environment,
    Expr, Graph, GraphResource, ListedResource, Operation, Outcome, OutputSpec,
    ParameterConstraint, ParameterSpec, ParameterType, Phase, Preview, PreviewEntry, Progress,
    ResolveError, Resource, ResourceFilter, ResourceId, ResourceSpec, ResourceValues, Stack,
    StackError, StackEvent, StackId, StackLimits, StackSpec, Template, TemplateError,
    TemplateFault, TemplateSite,
};
pub use state::{State, StateBuilder, Stats, Ticket, Timer, migration};
pub use store::{
    Batch, ChangeSet, Digest, EncodingError, Index, Indexes, Key, Outbox, Position, Record,
    Revision, Row, Snapshot, StoreError, Timestamp, Transaction, View, Writable,
};
pub use watch::{
    AnyChange, AnyKey, AnyRow, Baseline, Change, ChangeKind, Changes, Event, Events, NetChanges,
    Stopper, TypedWatcher, WatchError, Watcher,
};
pub use work::{Next, Queue};
