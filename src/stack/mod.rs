#![doc = page!("stacks")]

mod action;
mod converge;
mod data;
mod error;
mod id;
mod invariants;
mod limits;
mod model;
mod patch;
mod query;
mod spec;
mod template;
mod upgrade;

pub use action::{Action, ActionKind, ClaimSpec, Outcome, Replaced};
pub use error::StackError;
pub use id::{ActionId, ResourceId, StackId};
pub use limits::StackLimits;
pub use model::event::StackEvent;
pub use model::object::Object as ResourceValues;
pub use model::phase::{Operation, Phase, Progress};
pub use model::resource::Resource;
pub use model::stack::Stack;
pub use patch::StackPatch;
pub use query::{
    ActionStage, Blocker, Effect, ListedResource, Preview, PreviewEntry, ResourceFilter,
};
pub use spec::StackSpec;
pub use template::{
    AttributesRead, Condition, DeletionPolicy, Environment, Expr, Function, Graph, GraphResource,
    OutputSpec, ParameterConstraint, ParameterSpec, ParameterType, ResolveError, ResourceSpec,
    Template, TemplateError, TemplateFault, TemplateSite, TemplateWarning, YaqlError,
};

pub(crate) use action::{ACTIONS, ActionBackoff};
pub(crate) use converge::{TIMEOUT, end_pause, time_out};
pub(crate) use id::{ObjectId, TemplateId};
pub(crate) use invariants::audit;
pub(crate) use model::node::PAUSE;
pub(crate) use upgrade::past_times;

pub(crate) fn register(schema: &mut impl crate::store::Registry) {
    data::register(schema);
    model::register(schema);
    action::register(schema);
    upgrade::register(schema);
}
