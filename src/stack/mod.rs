//! Stacks: templates, their convergence, and listings from stored records.
//!
//! A request (`request`) stores its template (`stored`) and lays out a graph of nodes (`plan`).
//! A traversal (`traversal`) runs each node once nothing holds it back (`step`), which may queue
//! an action. The host claims and reports actions (`queue`, `report`), and each report lets the
//! traversal go on. All of it is rows, so a restored or replicated state carries on exactly.

mod action;
mod error;
mod event;
mod filter;
mod id;
mod limits;
mod listing;
mod mask;
mod outcome;
mod outputs;
mod phase;
mod plan;
mod preview;
mod purge;
mod queue;
mod record;
mod report;
mod request;
mod resource;
mod spec;
mod step;
mod stored;
mod template;
mod traversal;
mod values;

pub use action::{Action, ActionKind};
pub use error::StackError;
pub use event::StackEvent;
pub use filter::ResourceFilter;
pub use id::{ActionId, ResourceId, StackId};
pub use limits::StackLimits;
pub use listing::ListedResource;
pub use outcome::Outcome;
pub use phase::{Operation, Phase, Progress};
pub use preview::{Effect, Preview, PreviewEntry};
pub use record::Stack;
pub use resource::Resource;
pub use spec::StackSpec;
pub use template::{
    AttributesRead, Condition, DeletionPolicy, Expr, Graph, GraphResource, OutputSpec,
    ParameterConstraint, ParameterSpec, ParameterType, ResolveError, ResourceSpec, Template,
    TemplateError, TemplateFault, TemplateSite,
};
pub use values::ResourceValues;

pub(crate) use request::{TIMEOUT, time_out};

use crate::Error;
use crate::store::{Record, Row, Schema, StoreError, Transaction, View};

pub(crate) fn register(schema: &mut Schema) {
    schema
        .register::<Stack>()
        .register::<StackEvent>()
        .register::<Resource>()
        .register::<ResourceValues>()
        .register::<resource::Requirements>()
        .register::<stored::StoredTemplate>()
        .register::<stored::StoredDefinition>()
        .register::<stored::StoredOutput>()
        .register::<plan::Choice>()
        .register::<plan::Node>()
        .register::<plan::Successors>()
        .register::<Action>()
        .register::<queue::Turn>();
}

/// A row that another one refers to. Only a damaged image can lack it.
fn referred<R: Record>(view: &View, key: &R::Key) -> Result<Row<R>, Error> {
    view.get(key).ok_or_else(|| {
        let (table, key) = (R::TABLE, format!("{key:?}"));
        StoreError::RowNotFound { table, key }.into()
    })
}

/// The rows whose keys start with `owner`.
fn owned_by<'a, R: Record<Key = (O, K)>, O: Ord, K>(
    view: &'a View,
    owner: &O,
) -> impl DoubleEndedIterator<Item = &'a Row<R>> + use<'a, R, O, K> {
    view.prefixed::<R, O>(|key| &key.0, owner)
}

/// Removes the rows whose keys start with `owner`.
fn erase_owned<R: Record<Key = (O, K)>, O: Ord, K>(
    tx: &mut Transaction<'_>,
    owner: &O,
) -> Result<(), Error> {
    let keys: Vec<_> = owned_by::<R, O, K>(tx, owner).map(|r| r.key()).collect();
    keys.iter().try_for_each(|key| tx.erase::<R>(key).map(drop))
}
