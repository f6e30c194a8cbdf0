#![doc = page!("stacks")]

mod action;
mod converge;
mod data;
mod error;
mod format1;
mod id;
mod invariants;
mod limits;
mod model;
mod query;
mod spec;
mod template;

pub use action::{Action, ActionKind, ClaimSpec, Outcome, Replaced};
pub use error::StackError;
pub use id::{ActionId, ResourceId, StackId};
pub use limits::StackLimits;
pub use model::event::StackEvent;
pub use model::phase::{Operation, Phase, Progress};
pub use model::resource::Resource;
pub use model::stack::Stack;
pub use model::values::ResourceValues;
pub use query::{
    ActionStage, Blocker, Effect, ListedResource, Preview, PreviewEntry, ResourceFilter,
};
pub use spec::StackSpec;
pub use template::{
    AttributesRead, Condition, DeletionPolicy, Environment, Expr, Function, Graph, GraphResource,
    OutputSpec, ParameterConstraint, ParameterSpec, ParameterType, ResolveError, ResourceSpec,
    Template, TemplateError, TemplateFault, TemplateSite,
};

pub(crate) use action::{ACTIONS, ActionBackoff};
pub(crate) use converge::{TIMEOUT, time_out};
pub(crate) use invariants::audit;
#[cfg(feature = "testing")]
pub(crate) use template::{Kind, owned::owner_of};

pub(crate) fn register(schema: &mut impl crate::store::Registry) {
    data::register(schema);
    model::register(schema);
    action::register(schema);
    converge::register(schema);
    format1::register(schema);
}
